"""Stores an exception in the record, with what only the live interpreter knows about its frames."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
from typing import TYPE_CHECKING

import _ranktrace_native as native

if TYPE_CHECKING:
    from types import FrameType, TracebackType

    import _ranktrace_frames as frames
else:
    frames = native.load("_ranktrace_frames")

_MAX_CHAIN = 6
_MAX_FRAMES = 400
_MAX_OUTER_FRAMES = 100
_WORKER_ERROR = re.compile(r"Caught \S+ in .*\.\nOriginal Traceback \(most recent call last\):\n")


def store(error: BaseException, depth: int = 1) -> int:
    """Store the exception and those that it was raised from; return its entry."""
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    cause_entry = store(cause, depth + 1) if cause is not None and depth < _MAX_CHAIN else 0

    entries = _entries_of(error.__traceback__)
    throw = _find_throw(error, entries)
    message = _message_of(error)
    found = [frame for entry in entries for frame in _frames_for(entry)]
    with contextlib.suppress(Exception):
        message, inner = _frames_beyond_traceback(error, message, entries, throw[3])
        found += inner
    if len(found) > _MAX_FRAMES:
        found = found[:_MAX_OUTER_FRAMES] + found[_MAX_OUTER_FRAMES - _MAX_FRAMES :]
    return native.add_exception(
        _encoded(_public_name(type(error))),
        _encoded(message),
        tuple(_raw(frame) for frame in found),
        throw,
        cause_entry,
        error.__cause__ is not None,
    )


def describe(error: BaseException) -> str:
    """The watcher's report on an exception that the job has caught; empty if there is none."""
    answer = native.ask(store(error)) if native.may_ask() else -1
    if answer < 0:
        return ""
    with open(answer, encoding="utf-8", errors="replace") as file:
        return file.read()


def _encoded(text: str) -> bytes:
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace")


def _raw(frame: frames.Frame) -> native.RawFrame:
    return (
        os.fsencode(frame.file),
        _encoded(frame.function),
        _encoded(frame.context_manager),
        frame.line,
        frame.end_line,
        frame.column,
        frame.end_column,
        frame.flags,
        frame.inline_depth,
    )


def _public_name(kind: type) -> str:
    module = kind.__module__
    if module in ("builtins", "__main__", "__mp_main__"):
        return kind.__qualname__
    package = module.partition(".")[0]
    is_exported = vars(sys.modules.get(package, sys)).get(kind.__name__) is kind
    return f"{package if is_exported else module}.{kind.__qualname__}"


def _message_of(error: BaseException) -> str:
    try:
        # KeyError shows its argument as a literal, line breaks and all.
        first = error.args[0] if error.args else None
        return first if isinstance(first, str) and _WORKER_ERROR.match(first) else str(error)
    except Exception:
        return "(its message could not be made)"


def _entries_of(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback is not None:
        if not traceback.tb_frame.f_code.co_filename.startswith("<_ranktrace_"):
            entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def _find_throw(error: BaseException, entries: list[TracebackType]) -> native.Throw:
    if not entries:
        return (0, 0, 0, 0)
    innermost = entries[-1]
    first = error.args[0] if error.args else None
    throw = native.find_throw(error, first, innermost.tb_frame.f_code, innermost.tb_lasti)
    # These pass an exception on from a deeper frame, which its traceback then lacks.
    if not throw[1] and innermost.tb_frame.f_globals.get("__name__", "").startswith(
        ("torch.fx.graph_module", "torch.distributed.distributed_c10d", "torch._ops")
    ):
        return native.find_throw(error, first, None, 0)
    return throw


def _frames_for(entry: TracebackType) -> list[frames.Frame]:
    code = entry.tb_frame.f_code
    frame = frames.Frame(_file_of(entry.tb_frame), code.co_name, entry.tb_lineno or 0)
    if sys.version_info >= (3, 11) and entry.tb_lasti >= 0:
        positions = itertools.islice(code.co_positions(), entry.tb_lasti // 2, None)
        frame.set_position(*next(positions, (None, None, None, None)))
    with contextlib.suppress(Exception):
        frame.context_manager = _context_manager_of(entry.tb_frame)
        if "torch.fx" in sys.modules:
            inlined = native.load("_ranktrace_compiled").frames_behind(entry)
            frame.flags |= frames.GENERATED if inlined else 0
            return [frame, *inlined]
    return [frame]


def _file_of(frame: FrameType) -> str:
    """Cython names its source as it was at build time; the extension's folder says whose it is."""
    file, module = frame.f_code.co_filename, frame.f_globals.get("__file__")
    if not os.path.isabs(file) and isinstance(module, str) and module.endswith(".so"):
        return os.path.join(os.path.dirname(module), os.path.basename(file))
    return file


def _context_manager_of(frame: FrameType) -> str:
    """The context manager that a decorator's wrapper frame entered, or nothing."""
    module, free = frame.f_globals.get("__name__"), frame.f_code.co_freevars
    if module == "torch.utils._contextlib" and "ctx_factory" in free:
        factory = frame.f_locals["ctx_factory"]
        manager = getattr(factory, "__self__", factory)
        if getattr(manager, "__name__", None) == "ctx_factory":
            manager = manager.__closure__[0].cell_contents
    elif module == "torch.amp.autocast_mode" and "autocast_instance" in free:
        manager = frame.f_locals["autocast_instance"]
    else:
        return ""
    manager = getattr(manager, "func", manager)
    return _public_name(manager if hasattr(manager, "__qualname__") else type(manager))


def _frames_beyond_traceback(
    error: BaseException, message: str, entries: list[TracebackType], line_at_throw: int
) -> tuple[str, list[frames.Frame]]:
    """The user's frames that the traceback lacks, and the message without their text."""
    if isinstance(error, SyntaxError) and error.filename:
        return message, [frames.Frame(error.filename, "<module>", error.lineno or 0)]
    if header := _WORKER_ERROR.match(message):
        where = header.group().partition("\n")[0].partition(" in ")[2].rstrip(".")
        body = message[header.end() :]
        last = "\n".join(itertools.dropwhile(lambda text: text[:1] == " ", body.splitlines()))
        return f"{last.partition(': ')[2] or last} (in {where})", frames.parse(body)
    if "torch.fx" in sys.modules and entries:
        compiled = native.load("_ranktrace_compiled")
        return message, compiled.frames_after(error, entries[-1], line_at_throw)
    return message, []
