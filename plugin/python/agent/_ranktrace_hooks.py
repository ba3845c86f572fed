"""Sees the exceptions that end a rank. This runs as Python starts, so it imports little."""

from __future__ import annotations

import atexit
import sys

import _ranktrace_native as native
import _ranktrace_native_launch as launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

# A launcher that inherited a rank's variables raises these when its own ranks fail.
_LAUNCHER_MODULES = ("torch.distributed.elastic.multiprocessing", "torch.multiprocessing.spawn")

_hooks: list[object] = []


def install() -> None:
    """Wrap whatever hooks are there now. Calling it again picks up newer ones."""
    if not _hooks:
        atexit.register(_at_shutdown)
    if sys.excepthook not in _hooks:
        # Libraries compare the two to learn whether the job has a hook of its own.
        is_default = sys.excepthook is sys.__excepthook__
        sys.excepthook = _reporting_first(sys.excepthook)
        _hooks.append(sys.excepthook)
        if is_default:
            sys.__excepthook__ = sys.excepthook
    if native.has_record(False):
        callbacks = __import__("gc").callbacks
        if native.time_collection not in callbacks:
            callbacks.append(native.time_collection)
    if "torch" in sys.modules and "_ranktrace_children" not in sys.modules:
        native.load("_ranktrace_children").install()


def watch_threads_and_process() -> None:
    """Add the hooks that only matter once this process is known to be a rank."""
    threading: Any = sys.modules.get("threading")
    if threading is not None and threading.excepthook not in _hooks:
        is_default = threading.excepthook is threading.__excepthook__
        threading.excepthook = _noting_thread_errors(threading.excepthook)
        _hooks.append(threading.excepthook)
        if is_default:
            threading.__excepthook__ = threading.excepthook

    native.load("_ranktrace_children").note_launch_stack()

    # multiprocessing prints a child's exception itself, and calls no hook.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        traceback: Any = __import__("traceback")
        if traceback.print_exc not in _hooks:
            traceback.print_exc = _reporting_for_bootstrap(traceback.print_exc)
            _hooks.append(traceback.print_exc)


def before_leaving() -> None:
    """Report the exception for which a handler is now calling exit or MPI_Abort."""
    caller = sys._getframe().f_back
    if caller is not None and _runs(caller, "torch.multiprocessing.spawn", "_wrap"):
        _report(sys.exc_info()[1])
    else:
        _report(_uncaught())


def _runs(frame: FrameType, module: str, function: str) -> bool:
    return frame.f_code.co_name == function and frame.f_globals.get("__name__") == module


def _uncaught() -> BaseException | None:
    """The exception that ended the main program. Test runners and consoles set this too."""
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or error.__traceback__ is None or sys.flags.inspect or hasattr(sys, "ps1"):
        return None
    root = error.__traceback__.tb_frame
    is_main = root.f_back is None and root.f_globals.get("__name__") in ("__main__", "runpy")
    return error if is_main else None


def _is_of_child(error: BaseException) -> bool:
    """Whether the error only passes on that of a rank which this process has started."""
    module = type(error).__module__
    if module == "subprocess":
        return bool(launch.blame_child())
    if not (module.startswith(_LAUNCHER_MODULES) and native.resign()):
        return False
    launch.blame_spawned(getattr(error, "error_pid", getattr(error, "pid", 0)))
    return True


def _report(error: BaseException | None, *, fatal: bool = True) -> None:
    if error is None or isinstance(error, (KeyboardInterrupt, SystemExit)):
        return
    try:
        if not (fatal and _is_of_child(error)) and native.has_record(fatal):
            native.report(native.load("_ranktrace_exceptions").store(error), fatal)
    except Exception:  # noqa: S110 - the job's own error must go on as it would have
        pass


def _at_shutdown() -> None:
    _report(_uncaught())
    native.note_shutdown()


def _reporting_first(previous: Callable[..., object]) -> Callable[..., Any]:
    def excepthook(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> object:
        # A program may call the hook only to print an exception, and go on.
        if error is _uncaught() or (isinstance(error, SyntaxError) and traceback is None):
            _report(error if error is getattr(sys, "last_value", None) else None)
        return previous(kind, error, traceback)

    return excepthook


def _noting_thread_errors(previous: Callable[[Any], object]) -> Callable[[Any], object]:
    def excepthook(arguments: Any) -> object:
        _report(arguments.exc_value, fatal=False)
        return previous(arguments)

    return excepthook


def _reporting_for_bootstrap(previous: Callable[..., None]) -> Callable[..., None]:
    def print_exc(*arguments: object, **keywords: object) -> None:
        if _runs(sys._getframe(1), "multiprocessing.process", "_bootstrap"):
            _report(sys.exc_info()[1])
        previous(*arguments, **keywords)

    return print_exc
