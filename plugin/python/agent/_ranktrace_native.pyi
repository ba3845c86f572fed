"""What the plugin gives its Python modules. Text is passed as bytes without NUL."""

from types import CodeType
from typing import Any

# File, function, context manager, line, end line, column, end column, flags, inline depth.
RawFrame = tuple[bytes, bytes, bytes, int, int, int, int, int, int]

# The entries of the C++ type and stack, whether another thread threw, and the Python line then.
Throw = tuple[int, int, int, int]

def watch_worker() -> None:
    """In a rank's DataLoader worker: let the watcher see where its main thread is."""

def load(name: str, /) -> Any:
    """Return one of the plugin's Python modules, running it on first use."""

def has_record(for_failure: bool, /) -> int:
    """Whether this process has a record and has not failed yet. A failure may open one."""

def find_throw(
    error: object, first_argument: object, code: CodeType | None, offset: int, /
) -> Throw:
    """The C++ throw behind an exception, given its innermost frame; all zero if there is none."""

def add_exception(
    type_name: bytes,
    message: bytes,
    frames: tuple[RawFrame, ...],
    throw: Throw,
    cause: int,
    cause_is_explicit: bool,
    link: int,
    /,
) -> int:
    """Store an exception, outermost frame first, and return its entry."""

def add_site(frames: tuple[RawFrame, ...], /) -> int:
    """Store a call site, outermost frame first, and return its entry."""

def report(entry: int, fatal: bool, /) -> None:
    """List a stored exception among the rank's errors. A fatal one is printed."""

def may_ask() -> int:
    """Whether the watcher can be asked about one more exception."""

def ask(entry: int, /) -> int:
    """A descriptor of the watcher's report on a stored exception, or -1."""

def note_packages(folders: bytes, /) -> None:
    """Record the folders of the packages that are not installed, one on each line."""

def note_module(name: bytes, /) -> None:
    """Record the torch module from which the latest stored exception came."""

def time_collection(phase: str, details: dict[str, int], /) -> None:
    """A callback for the garbage collector."""

def label_step(step: int, /) -> None: ...
def resign() -> int:
    """Say that this process is a launcher. Zero if it has made operations, and stays a rank."""

def note_shutdown() -> None: ...
