"""The time that ranktrace and Flight Recorder each add to a torch collective."""

from collections.abc import Callable, Iterator

from repro.runner.jobs import ROOT, NotRun

from ..lab import Lab
from ..rounds import Job, added, alternate
from ..table import Figure, Line, compare
from .native_calls import SIMULATOR

WHEELS = SIMULATOR.with_name("wheels")


def beside_recorder(
    lab: Lab, work: str, launches: int, variables: Callable[[], dict[str, str]]
) -> tuple[Figure, Figure]:
    def variant(*, traced: bool, entries: int) -> Callable[[], Job]:
        return lambda: Job(
            lab,
            lab.python("torch_rounds"),
            lab.environment(traced=traced, TORCH_FR_BUFFER_SIZE=str(entries), **variables()),
        )

    variants = {
        "bare": variant(traced=False, entries=0),
        "traced": variant(traced=True, entries=0),
        "recorder": variant(traced=False, entries=2000),
    }
    all_times = [
        alternate(variants, [work], lab.scaled(200), lab.scaled(100))
        for _ in range(lab.scaled(launches))
    ]
    ours, peer = (
        Figure.of((added(times, name, work) for times in all_times), "ns")
        for name in ("traced", "recorder")
    )
    return ours, peer


def measure_gloo(lab: Lab) -> Iterator[Line]:
    ours, peer = beside_recorder(lab, "all_reduce", 12, dict)
    yield compare("Added to a torch `all_reduce` on gloo", ours, "Flight Recorder", peer, 0.1)


def measure_nccl(lab: Lab) -> Iterator[Line]:
    if not WHEELS.exists():
        raise NotRun("it needs the simulated GPU and torch's CUDA build: run scripts/setup --tests")

    def simulated() -> dict[str, str]:
        shared = lab.new_path("gpu")
        shared.mkdir()
        return {
            "BACKEND": "nccl",
            "PYTHONPATH": f"{ROOT}/tests/doubles/startup:{WHEELS}",
            "LD_LIBRARY_PATH": str(SIMULATOR),
            "SIMULATED_GPU_DIR": str(shared),
            "SIMULATED_GPU_WHEELS": str(WHEELS),
            "CUDA_VISIBLE_DEVICES": "0",
        }

    ours, peer = beside_recorder(lab, "enqueue_all_reduce", 6, simulated)
    measure = "Host time added to a torch `all_reduce` on simulated NCCL, with events"
    yield compare(measure, ours, "Flight Recorder", peer, 0.25)
