"""Measures each row beside its peer, and prints one table."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from repro.runner.jobs import NotRun

from .lab import Failed, Lab
from .rows import ROWS
from .table import Line, render


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="Exit status: 0 if no target is missed, 1 if one is, 2 if a row did not run.",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; else all")
    parser.add_argument(
        "--tiny", action="store_true", help="only try the programs: the figures mean nothing"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    lines: list[Line] = []
    all_ran = True
    with tempfile.TemporaryDirectory(prefix="ranktrace-bench-") as folder:
        lab = Lab(Path(folder), arguments.tiny)
        for name in arguments.rows or ROWS:
            start = time.monotonic()
            try:
                lines.extend(ROWS[name](lab))
                print(f"bench: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            except (Failed, NotRun) as problem:
                all_ran = False
                print(f"bench: {name} did not run: {problem}", file=sys.stderr)
    print(render(lines))
    if not all_ran:
        return 2
    return 1 if any(line.is_met is False for line in lines) else 0
