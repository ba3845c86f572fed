"""What real programs on two ranks spend in ranktrace, and how much slower they run."""

import re
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from repro.runner.jobs import NotRun

from ..lab import PROGRAMS, Failed, Lab, mpirun
from ..profile import recorder, share_of_plugin
from ..rounds import added, alternate, bare_and_traced, started, typical
from ..table import Figure, Line, bound

RANKS = 2
PERCENT_ALLOWED = 0.3
SAMPLED_SECONDS = 12


def by_the_clock(pairs: Sequence[tuple[float, float]]) -> Line:
    """Each pair holds a step's milliseconds without the plugin, and those that it adds."""
    bare = Figure.of((step for step, _ in pairs), "ms")
    percent = Figure.of((100 * extra / step for step, extra in pairs), "%")
    line = bound("Added to that step, by the clock", percent, PERCENT_ALLOWED)
    return replace(line, peer=f"Bare: {bare}", ratio=1 + percent.value / 100)


def measure_ddp(lab: Lab) -> Iterator[Line]:
    variants = bare_and_traced(lab, lab.python("torch_rounds"), RANKS)
    samples = lab.new_path("samples")
    with started({"traced": variants["traced"]}) as jobs:
        job = jobs["traced"]
        job.time("train", 3)
        pids = ",".join(str(rank.pid) for rank in job.ranks)
        with subprocess.Popen([*recorder(samples), "-p", pids]) as perf:
            try:
                deadline = time.monotonic() + lab.scaled(SAMPLED_SECONDS, 2)
                while time.monotonic() < deadline:
                    job.time("train", 20)
            finally:
                perf.send_signal(signal.SIGINT)
    share = share_of_plugin(lab, samples)
    yield bound("Share of ranktrace in a DDP training step", share, PERCENT_ALLOWED)

    launches = [alternate(variants, ["train"], 1, lab.scaled(60)) for _ in range(lab.scaled(4))]
    yield by_the_clock(
        [
            (typical(times, "bare", "train") / 1e6, added(times, "traced", "train") / 1e6)
            for times in launches
        ]
    )


def lammps_step(lab: Lab, runs: int, *wrapper: str, traced: bool) -> float:
    size = ["-var", "runs", str(lab.scaled(runs))]
    command = mpirun(RANKS, "lmp", "-in", str(PROGRAMS / "melt.lmp"), "-log", "none", *size)
    output = lab.run([*wrapper, *command], lab.environment(traced=traced))
    times = re.findall(r"Loop time of (\S+) on \d+ procs for (\d+) steps", output)
    if not times:
        raise Failed(f"LAMMPS gave no time:\n{output[-2000:]}")
    return statistics.median(1e3 * float(seconds) / int(steps) for seconds, steps in times)


def measure_lammps(lab: Lab) -> Iterator[Line]:
    if shutil.which("lmp") is None:
        raise NotRun("it needs LAMMPS: run scripts/setup --all")
    samples = lab.new_path("samples")
    lammps_step(lab, 700, *recorder(samples), traced=True)
    share = share_of_plugin(lab, samples, "--comms=lmp")
    yield bound("Share of ranktrace in a LAMMPS time step", share, PERCENT_ALLOWED)

    pairs = []
    for launch in range(lab.scaled(10)):
        order = (False, True) if launch % 2 == 0 else (True, False)
        step = {traced: lammps_step(lab, 20, traced=traced) for traced in order}
        pairs.append((step[False], step[True] - step[False]))
    yield by_the_clock(pairs)
