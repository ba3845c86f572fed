"""Finds the user's lines behind the code that torch.compile and FX generate."""

from __future__ import annotations

import bisect
import linecache
import re
import sys
from typing import TYPE_CHECKING, Any

import _ranktrace_native as native

if TYPE_CHECKING:
    from types import TracebackType

    import _ranktrace_frames as frames
else:
    frames = native.load("_ranktrace_frames")

_KERNEL_CALL = re.compile(r"\s*(?:cpp|triton_[a-z]+)_fused(_\w*)?_\d+[.(]")


def frames_behind(entry: TracebackType) -> list[frames.Frame]:
    """The inlined frames that a generated frame stands for; none for any other frame."""
    frame = entry.tb_frame
    code, module = frame.f_code, frame.f_globals.get("__name__")
    if code.co_filename.startswith("<eval_with_key>"):
        return _in_graph(frame.f_locals.get("self"), entry.tb_lineno - code.co_firstlineno)
    if module == "torch.fx.interpreter" and code.co_name == "run_node":
        return _inlined(frames.parse(frame.f_locals["n"].stack_trace or ""))
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    if cache is not None and cache.linemaps.get(code.co_filename):
        return _in_inductor(code.co_filename, entry.tb_lineno, *cache.linemaps[code.co_filename])
    return []


def frames_after(
    error: BaseException, innermost: TracebackType, line_at_throw: int
) -> list[frames.Frame]:
    """The inlined frames of an error whose traceback does not reach generated code."""
    if traced := getattr(error, "real_stack", None):
        return _inlined([_from_summary(summary) for summary in traced])
    # An FX module drops the part of the traceback that lies in its generated code.
    frame = innermost.tb_frame
    if frame.f_globals.get("__name__") == "torch.fx.graph_module" and line_at_throw:
        graph_module: Any = frame.f_locals.get("obj", frame.f_locals.get("self"))
        first_line = type(graph_module).forward.__code__.co_firstlineno
        return _in_graph(graph_module, line_at_throw - first_line)
    return []


def _from_summary(summary: Any) -> frames.Frame:
    frame = frames.Frame(summary.filename, summary.name, summary.lineno or 0)
    names = ("lineno", "end_lineno", "colno", "end_colno")
    frame.set_position(*(getattr(summary, name, None) for name in names))
    return frame


def _inlined(found: list[frames.Frame], flags: int = 0) -> list[frames.Frame]:
    # After a graph break, the function at its old line and its continuation are one frame.
    resumes = [frame.function.startswith("torch_dynamo_resume_in_") for frame in found]
    found = [frame for frame, follows in zip(found, [*resumes[1:], False]) if not follows]
    for depth, frame in enumerate(found, 1):
        frame.inline_depth = depth
        frame.flags |= flags
    return found


def _in_graph(graph_module: Any, lines_after_def: int) -> list[frames.Frame]:
    index = graph_module._lineno_map.get(lines_after_def)
    if index is None:
        return []
    return _inlined(frames.parse(list(graph_module.graph.nodes)[index].stack_trace or ""))


def _in_inductor(
    file: str, line: int, starts: tuple[int, ...], traces: tuple[str | None, ...]
) -> list[frames.Frame]:
    """Inductor notes one source line for each step of its wrapper, which a kernel may outlast."""
    last = bisect.bisect_right(starts, line)
    kernel = _KERNEL_CALL.match(linecache.getline(file, line))
    if kernel is None:
        return _inlined(frames.parse(traces[last - 1] or "")) if last else []

    # A CPU kernel is called only when the next step begins, so it holds the steps before this one.
    previous_call = next(
        (at for at in range(line - 1, 0, -1) if _is_call(linecache.getline(file, at))), 0
    )
    first = max(bisect.bisect_right(starts, previous_call) - 1, 0)
    stacks = [stack for trace in traces[first:last] if (stack := frames.parse(trace or ""))]
    operators = {word for word in (kernel.group(1) or "").split("_") if len(word) > 1}
    named = [stack for stack in stacks if operators & _words_at(stack[-1])]
    return _inlined((named or stacks or [[]])[0], frames.APPROXIMATE)


def _is_call(text: str) -> bool:
    return bool(_KERNEL_CALL.match(text)) or "extern_kernels." in text or "torch.ops." in text


def _words_at(frame: frames.Frame) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", linecache.getline(frame.file, frame.line).lower()))
