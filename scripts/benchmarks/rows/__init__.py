"""One module a row. Each measures ranktrace beside its peer, and yields lines of the table."""

from collections.abc import Callable, Iterator

from ..lab import Lab
from ..table import Line
from . import (
    applications,
    first_report,
    footprint,
    native_calls,
    nodes,
    python_raise,
    throw,
    torch_collective,
    values,
    verdict,
)

ROWS: dict[str, Callable[[Lab], Iterator[Line]]] = {
    "torch": torch_collective.measure_gloo,
    "torch-nccl": torch_collective.measure_nccl,
    "mpi": native_calls.measure_mpi,
    "nccl": native_calls.measure_nccl,
    "values": values.measure,
    "throw": throw.measure,
    "raise": python_raise.measure,
    "report": first_report.measure,
    "ddp": applications.measure_ddp,
    "lammps": applications.measure_lammps,
    "start": footprint.measure_start,
    "memory": footprint.measure_memory,
    "watcher": footprint.measure_watcher,
    "verdict": verdict.measure_beside_fr_trace,
    "large": verdict.measure_large,
    "nodes": nodes.measure,
}
