"""What the plugin gives its torch modules. A group is the address of its C++ ProcessGroup."""

from typing import Literal

State = Literal["posted", "awaited", "completed", "failed", "abandoned", "untracked"]

# The fields of TensorFacts in collectives/torch/tags.h, as far as they are known: none for an
# undefined tensor; is_meta and has_storage; sizes, count, element size and TypeFacts; strides,
# storage offset and storage bytes.
TensorFacts = tuple[object, ...]

# A number, or a list of numbers or of tensors.
Value = int | tuple[int | TensorFacts, ...]

def start_world(rank: int, size: int, rendezvous: bytes, /) -> int:
    """Open the record if need be and start a default group. Zero if tracing is off."""

def note_store(address: bytes, /) -> None:
    """Tell the watcher of the job's TCPStore, as "HOST:PORT"."""

def has_adapter() -> int: ...
def begin_setup(name: str, members: tuple[int, ...], by_all: bool, /) -> int:
    """Record a call that makes or destroys groups, and return its number."""

def operator(index: int, /) -> tuple[str, str] | None:
    """An operator's name and kind; None after the last."""

def begin(
    index: int, group: int, is_on_cpu: bool, names: tuple[str, ...], values: tuple[Value, ...], /
) -> int:
    """Record an operator's call, and return its number."""

def offer_to_follow() -> int:
    """Whether the operator `ranktrace::follow(Work, operation)` exists from now on."""

def advance(operation: int, state: State, /) -> None: ...
def enclose_in(operation: int, /) -> int:
    """Make this thread's next operations children of that one; return the one to restore."""

def add_group(
    group: int,
    name: str,
    label: str,
    cpu_back_end: str,
    rank: int,
    size: int,
    members: tuple[int, ...],
    is_world: bool,
    time_limit_seconds: int,
    /,
) -> None:
    """The fields of ProcessGroupFacts in collectives/torch/process_groups.h."""

def remove_group(group: int, /) -> None: ...
