"""Times variants of a job in short, alternating rounds, so that a busy machine slows all alike.

A program reads "WORK COUNT" from its input, does that work so many times, and answers with the
nanoseconds that one took. It ends with its input.
"""

import contextlib
import json
import math
import select
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from repro.runner.jobs import RANKTRACE
from repro.runner.process import stop

from .lab import TIME_LIMIT, Failed, Lab

ROUNDS_SECONDS = 6  # Of a launch. A slow or busy machine gets fewer rounds.

# For each variant and kind of work, the time in each round.
Times = dict[tuple[str, str], list[float]]


class Job:
    """Each rank gets its number, the number of ranks, and a path at which to meet the others."""

    def __init__(
        self, lab: Lab, command: Sequence[str], environment: Mapping[str, str], ranks: int = 1
    ) -> None:
        self.lab = lab
        self.records = environment.get("RANKTRACE_DIR")  # None without the plugin.
        self.log = lab.new_path("log")
        meeting = lab.new_path("meeting")
        with self.log.open("ab") as log:
            self.ranks = [
                subprocess.Popen(
                    [*command, str(rank), str(ranks), str(meeting)],
                    env=environment,
                    cwd=lab.folder,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                )
                for rank in range(ranks)
            ]

    def time(self, work: str, count: int) -> float:
        """The slowest rank's."""
        for rank in self.ranks:
            assert rank.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                rank.stdin.write(f"{work} {count}\n".encode())
        return max(map(self.answer_of, self.ranks))

    def answer_of(self, rank: subprocess.Popen[bytes]) -> float:
        assert rank.stdout is not None
        has_answer = select.select([rank.stdout], [], [], TIME_LIMIT)[0]
        try:
            return float(rank.stdout.readline() if has_answer else "")
        except ValueError:
            raise Failed(f"{rank.args!r} gave no time:\n{self.log.read_text()[-2000:]}") from None

    def recorded_operations(self) -> int:
        """Those of rank 0, by its live record."""
        pid = self.ranks[0].pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()  # Of a launcher.
        records = [
            line.split(maxsplit=5)[5]
            for process in (pid, *children)
            for line in Path(f"/proc/{process}/maps").read_text().splitlines()
            if line.endswith(".rec")
        ]
        if not records:
            return 0
        folder = str(Path(records[0]).parent)
        report = json.loads(self.lab.run([str(RANKTRACE), "report", folder, "--format", "json"]))
        return int(report["ranks"][0]["operations"])

    def close(self) -> None:
        for rank in self.ranks:
            assert rank.stdin is not None
            rank.stdin.close()
        for rank in self.ranks:
            with rank:
                try:
                    rank.wait(30)
                except subprocess.TimeoutExpired:
                    stop(rank)


@contextlib.contextmanager
def started(variants: Mapping[str, Callable[[], Job]]) -> Iterator[dict[str, Job]]:
    with contextlib.ExitStack() as stack:
        yield {
            name: stack.enter_context(contextlib.closing(start()))
            for name, start in variants.items()
        }


def alternate(
    variants: Mapping[str, Callable[[], Job]], works: Sequence[str], count: int, rounds: int
) -> Times:
    """One launch of each variant. The first two rounds only warm them up."""
    times: Times = {(name, work): [] for name in variants for work in works}
    with started(variants) as jobs:
        order = list(jobs)
        deadline = math.inf
        for done in range(rounds + 2):
            if time.monotonic() > deadline:
                break
            if done == 2:
                deadline = time.monotonic() + ROUNDS_SECONDS
            order.reverse()
            for work in works:
                for name in order:
                    times[name, work].append(jobs[name].time(work, count))
        for name, job in jobs.items():
            if job.records and job.recorded_operations() == 0:
                raise Failed(f"the job '{name}' was not traced:\n{job.log.read_text()[-2000:]}")
    return {key: values[2:] for key, values in times.items()}


def typical(times: Times, variant: str, work: str) -> float:
    return statistics.median(times[variant, work])


def added(times: Times, variant: str, work: str) -> float:
    """The median difference from the variant "bare" in the same round."""
    pairs = zip(times[variant, work], times["bare", work])
    return statistics.median(ours - bare for ours, bare in pairs)


def bare_and_traced(
    lab: Lab, command: Sequence[str], ranks: int = 1, **variables: str
) -> dict[str, Callable[[], Job]]:
    return {
        "bare": lambda: Job(lab, command, lab.environment(traced=False, **variables), ranks),
        "traced": lambda: Job(lab, command, lab.environment(traced=True, **variables), ranks),
    }
