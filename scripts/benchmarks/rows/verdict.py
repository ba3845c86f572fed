"""From the saved records of a large job to its verdict."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from repro.runner.jobs import RANKTRACE, NotRun

from ..lab import Failed, Lab, tools
from ..table import Figure, Line, bound, compare
from .nodes import simulate

GENERATOR = RANKTRACE.with_name("generate_job")
OPERATIONS = 2000
LARGE_OPERATIONS = 100
LARGE_HISTORY = 20


@dataclass(frozen=True)
class Cost:
    seconds: Figure
    memory: Figure


def cost_of(lab: Lab, command: Sequence[str], expected: str, runs: int) -> Cost:
    seconds, memory = [], 0
    # The first run of several pays for memory that a virtual machine has yet to be given.
    warm_ups = 1 if lab.scaled(runs) > 1 else 0
    for _ in range(warm_ups + lab.scaled(runs)):
        log = lab.new_path("log")
        with log.open("wb") as output:
            start = time.monotonic()
            with subprocess.Popen(command, stdout=output, stderr=output) as process:
                memory = max(memory, os.wait4(process.pid, 0)[2].ru_maxrss)
                seconds.append(time.monotonic() - start)
        if expected not in (text := log.read_text(errors="replace")):
            raise Failed(f"{command[0]} did not say {expected!r}:\n{text[-2000:]}")
    return Cost(Figure.of(seconds[warm_ups:], "s"), Figure(memory / 1024, "MiB"))


def generate(lab: Lab, ranks: int, shape: str, fault: str, operations: int) -> Path:
    if not GENERATOR.exists():
        raise NotRun("generate_job is not built: scripts/setup --tests")
    folder = lab.new_path("job")
    lab.run(
        [str(GENERATOR), str(folder), str(ranks), str(lab.scaled(operations, 60)), shape, fault]
    )
    os.sync()  # Or the kernel would write while the report is timed.
    return folder


def report(lab: Lab, folder: Path, ranks: int, *options: str) -> Cost:
    command = [str(RANKTRACE), "report", *options, str(folder)]
    return cost_of(lab, command, f"verdict: rank {ranks * 2 // 3} ", runs=5)


def measure_beside_fr_trace(lab: Lab) -> Iterator[Line]:
    ranks = lab.scaled(256, 8)
    dumps = lab.new_path("dumps")
    lab.run([*lab.python("flight_dumps"), str(dumps), str(ranks), str(lab.scaled(OPERATIONS, 60))])
    ours = report(lab, generate(lab, ranks, "flat", "mismatch", OPERATIONS), ranks)
    fr_trace = [tools().from_venv("torchfrtrace"), "--prefix", "trace_", str(dumps)]
    peer = cost_of(lab, fr_trace, "SIZE_OR_SYNTAX_MISMATCH", runs=1)
    measure = f"Verdict from {ranks} ranks of {OPERATIONS:,} operations"
    yield compare(measure, ours.seconds, "fr_trace", peer.seconds, 0.01)
    yield compare("Memory for it", ours.memory, "fr_trace", peer.memory, None)
    imported = report(lab, dumps, ranks)
    measure = "The same, from the dumps that fr_trace reads"
    yield compare(measure, imported.seconds, "fr_trace", peer.seconds, 0.05)
    yield compare("Memory for it", imported.memory, "fr_trace", peer.memory, None)


def measure_large(lab: Lab) -> Iterator[Line]:
    few, many = lab.scaled(9984, 128), lab.scaled(100_096, 1280)
    folder = generate(lab, many, "grid", "mismatch", LARGE_OPERATIONS)
    large = report(lab, folder, many)
    yield bound(f"Verdict from {many:,} ranks in three kinds of group", large.seconds, 10)
    yield bound("Memory for it", large.memory, 2048)
    # By default, the smaller job would read ten times as much of each rank.
    smaller = generate(lab, few, "grid", "mismatch", LARGE_OPERATIONS)
    small = report(lab, smaller, few, f"--history={LARGE_HISTORY}")
    peer, limit = f"{few:,} ranks", round(1.2 * many / few, 1)
    yield compare("That time, to a tenth of the ranks", large.seconds, peer, small.seconds, limit)
    yield compare("That memory, to a tenth of the ranks", large.memory, peer, small.memory, limit)
    yield from simulate(lab, folder, many)
    shutil.rmtree(folder)
