"""The report on a job's records, as objects."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_EXIT_FINDING = 1


class ReportError(Exception):
    """No report could be made. The message names the cause."""


@dataclass(frozen=True)
class Location:
    """A line of the user's own code."""

    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Verdict:
    """`kind` is "healthy", "exception", "mismatch" and so on; later releases may add kinds."""

    kind: str
    summary: str
    culprit_ranks: tuple[int, ...]
    location: Location | None
    step: int | None


@dataclass(frozen=True)
class Rank:
    """A rank that left a record. `operations` counts all that it made."""

    rank: int
    host: str | None
    operations: int
    step: int | None


@dataclass(frozen=True)
class Report:
    """`data` is the whole of `ranktrace report --format json`."""

    verdict: Verdict
    ranks: tuple[Rank, ...] = field(repr=False)
    data: dict[str, Any] = field(repr=False, compare=False)

    @property
    def is_healthy(self) -> bool:
        return self.verdict.kind == "healthy"

    @classmethod
    def from_json(cls, text: str | bytes) -> Report:
        """Read what `ranktrace report --format json` has printed."""
        try:
            data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            ranks = tuple(
                Rank(rank["rank"], rank.get("host"), rank["operations"], rank.get("step"))
                for rank in data["ranks"]
            )
            return cls(_verdict_of(data["verdict"]), ranks, data)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ReportError(f"this is not a report of ranktrace: {error!r}") from error


def load_report(
    path: str | os.PathLike[str], *more: str | os.PathLike[str], operations: bool = False
) -> Report:
    """Give the verdict on records, bundles or Flight Recorder dumps, or on folders of them.

    With `operations`, each rank in `data` lists its latest operations too. Files that cannot be
    read give a warning, or ReportError if no other is left.
    """
    options = ["--format", "json", *(["--operations"] if operations else [])]
    paths = [os.path.abspath(each) for each in (path, *more)]
    done = subprocess.run(
        [_find_command(), "report", *options, *paths],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    said = done.stderr.decode(errors="replace").replace("[ranktrace]: ", "").strip()
    if not 0 <= done.returncode <= _EXIT_FINDING:
        raise ReportError(said or f"ranktrace report ended with status {done.returncode}")
    if said:
        warnings.warn(said, stacklevel=2)
    return Report.from_json(done.stdout)


def _verdict_of(data: dict[str, Any]) -> Verdict:
    place = data["location"]
    location = place and Location(place["file"], place["line"], place["function"])
    return Verdict(
        data["kind"], data["summary"], tuple(data["culprit_ranks"]), location, data.get("step")
    )


def _find_command() -> str:
    own = Path(__file__).with_name("bin") / "ranktrace"
    command = str(own) if own.is_file() else shutil.which("ranktrace")
    if command is None:
        raise ReportError(f"the ranktrace command is neither at {own} nor on the PATH")
    return command
