"""What the plugin gives its torch modules. A group is the address of its C++ ProcessGroup."""

# Count, element size, element and storage, numbered as in record/vocabulary.h.
Buffer = tuple[int, int, int, int]

def start_world(rank: int, size: int, rendezvous: bytes, /) -> int:
    """Open the record if need be and start a default group. Zero if tracing is off."""

def has_adapter() -> int: ...
def begin_setup(name: str, members: tuple[int, ...], by_all: bool, /) -> int:
    """Record a call that makes or destroys groups, and return its number."""

def schema(index: int, /) -> tuple[str, str, int] | None:
    """An operator's name, its kind and whether its sizes may differ; None after the last."""

def begin(
    schema_index: int,
    group: int,
    send: Buffer,
    receive: Buffer,
    peer: int,
    message_tag: int,
    dimensions: int,
    shape: tuple[int, ...],
    shape_digest: int,
    reduction: int,
    flags: int,
    /,
) -> int:
    """Record an operator's call, and return its number."""

def advance(operation: int, state: int, /) -> None: ...
def enclose_in(operation: int, /) -> int:
    """Make this thread's next operations children of that one; return the one to restore."""

def add_group(
    group: int, name: str, label: str, members: tuple[int, ...], is_world: bool, /
) -> None: ...
def remove_group(group: int, /) -> None: ...
