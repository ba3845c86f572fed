"""The time that all checks share. Every program is started here, so none can outlast it."""

import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from repro.runner.jobs import NotRun
from repro.runner.process import GRACE_SECONDS, KILL_SECONDS, run_logged

from .judge import Failed

# What it may take to stop the last program and to finish the table.
RESERVE_SECONDS = GRACE_SECONDS + KILL_SECONDS + 3


class OutOfTime(NotRun):
    def __init__(self) -> None:
        super().__init__("the time for all checks ran out")


class Budget:
    def __init__(self, seconds: float) -> None:
        self.start = time.monotonic()
        self.deadline = self.start + seconds - RESERVE_SECONDS

    def spent(self) -> float:
        return time.monotonic() - self.start

    def run(
        self,
        command: Sequence[str],
        log: Path,
        seconds: float,
        environment: Mapping[str, str] | None = None,
        stop_after: str | None = None,
    ) -> int:
        """A program that passes its own limit has failed; one that the budget cuts off has not."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        log.parent.mkdir(parents=True, exist_ok=True)
        log.with_suffix(".command").write_text(shlex.join(command) + "\n")
        status = run_logged(command, log, min(seconds, left), environment, stop_after)
        if status is not None:
            return status
        if left < seconds:
            raise OutOfTime
        raise Failed(f"stopped after {seconds} s; see {log}")

    def ask(self, who: str, *command: str, seconds: float = 20) -> str:
        """What a program prints about this machine."""
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            try:
                status = self.run(command, log, seconds)
            except Failed:
                raise NotRun(f"{who} did not answer within {seconds} s") from None
            except OSError as error:
                raise NotRun(f"{who} does not start: {error.strerror}") from error
            said = log.read_text(errors="replace").strip()
        if status != 0:
            raise NotRun(said.rpartition("\n")[2] or f"{who} ended with status {status}")
        return said
