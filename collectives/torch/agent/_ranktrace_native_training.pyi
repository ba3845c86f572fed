"""What the plugin gives the module that follows a job's models."""

from typing import Literal

# A parameter's name, and the address and the size of its bytes.
Memory = tuple[str, int, int]

def chosen_checks() -> Literal["off", "sample", "all"]: ...
def training_steps() -> int:
    """How many have begun. Optimizers that follow one backward pass make one step."""

def name_parameter(tensor: int, name: str, /) -> None:
    """Say what a parameter under DDP is called. `tensor` is the address of its TensorImpl."""

def check_replica(
    group: int, model: int, is_on_cpu: bool, stream: int, parameters: tuple[Memory, ...], /
) -> None:
    """Take the digests of a model. Its number among the group's is equal on all members."""
