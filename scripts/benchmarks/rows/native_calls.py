"""The time added to an MPI or NCCL call, beside the least that any recorder must do."""

from collections.abc import Callable, Iterator, Sequence

from repro.runner.jobs import ROOT, NotRun

from ..lab import PROGRAMS, Lab
from ..rounds import Job, Times, added, alternate, bare_and_traced, typical
from ..table import Figure, Line, compare

SIMULATOR = ROOT / "build/doubles/gpu"
NCCL = ROOT / ".venvs/nccl-2.14"
FLOORS_FOR_MPI = 1.5
FLOORS_FOR_NCCL = 3


def beside_floor(
    measure: str,
    launches: Sequence[Times],
    cost: Callable[[Times], float],
    limit: float | None,
) -> Line:
    floor = Figure.of((typical(times, "bare", "floor") for times in launches), "ns")
    return compare(measure, Figure.of(map(cost, launches), "ns"), "Floor", floor, limit)


def added_to_all_reduce(times: Times) -> float:
    return added(times, "traced", "all_reduce")


def measure_mpi(lab: Lab) -> Iterator[Line]:
    variants = bare_and_traced(lab, [lab.compile("mpi_rounds")])
    works = ["floor", "all_reduce", "exchange"]
    launches = [
        alternate(variants, works, lab.scaled(5000), lab.scaled(60)) for _ in range(lab.scaled(9))
    ]
    yield beside_floor("Added to `MPI_Allreduce`", launches, added_to_all_reduce, FLOORS_FOR_MPI)
    measure = "Added to each of `MPI_Irecv`, `MPI_Send`, `MPI_Wait`"
    yield beside_floor(
        measure, launches, lambda times: added(times, "traced", "exchange") / 3, FLOORS_FOR_MPI
    )


def compile_for_simulator(lab: Lab, name: str) -> str:
    if not (SIMULATOR / "libcuda.so.1").exists() or not (NCCL / ".installed").exists():
        raise NotRun("it needs the simulated GPU and NCCL 2.14: run scripts/setup --tests")
    folders = [NCCL / "include", *(SIMULATOR / "include-folders.txt").read_text().splitlines()]
    libraries = [
        f"-L{NCCL}/lib",
        "-lnccl",
        f"-L{SIMULATOR}",
        "-l:libcudart.so.11.0",
        "-l:libcuda.so.1",
    ]
    found_at_run_time = [f"-Wl,-rpath,{NCCL}/lib,--disable-new-dtags,-rpath-link,{SIMULATOR}"]
    includes = [f"-isystem{folder}" for folder in folders]
    return lab.compile(name, *includes, *libraries, *found_at_run_time)


def measure_nccl(lab: Lab) -> Iterator[Line]:
    command = [compile_for_simulator(lab, "nccl_rounds")]

    def start(*, traced: bool) -> Job:
        shared = lab.new_path("gpu")
        shared.mkdir()
        environment = lab.environment(
            traced=traced,
            RANKTRACE_CUDA_EVENTS="0",
            LD_LIBRARY_PATH=str(SIMULATOR),
            SIMULATED_GPU_DIR=str(shared),
            NCCL_TOPO_FILE=str(PROGRAMS / "nccl_topology.xml"),
            NCCL_CUDA_PATH=f"{shared}/",
            NCCL_SOCKET_IFNAME="lo",
            NCCL_IB_DISABLE="1",
            NCCL_NET_PLUGIN="none",
        )
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        return Job(lab, command, environment)

    variants = {
        "bare": lambda: start(traced=False),
        "traced": lambda: start(traced=True),
    }
    works = ["floor", "all_reduce", "ask_driver"]
    launches = [
        alternate(variants, works, lab.scaled(2000), lab.scaled(60)) for _ in range(lab.scaled(9))
    ]
    yield beside_floor(
        "Added to `ncclAllReduce`, events apart", launches, added_to_all_reduce, FLOORS_FOR_NCCL
    )
    yield beside_floor(
        "The same, less the simulated driver's two calls",
        launches,
        lambda times: added_to_all_reduce(times) - typical(times, "bare", "ask_driver"),
        limit=None,
    )
