"""Check ranktrace on this machine's GPUs, within eight minutes, and print a table.

Exit status 0: every check passed. 1: one failed. 2: bad usage. 3: there is no GPU.
4: none failed, but some were not run.
"""

import argparse
import contextlib
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from repro.runner.jobs import IS_KIT, KIT_NOTE, RANKTRACE, ROOT, NotRun
from repro.runner.process import kill_own_descendants
from repro.runner.tools import MPIRUN_OPTIONS, Tools, usual_mpi

from . import table
from .bench import Bench
from .budget import Budget
from .checks import CHECKS, FAIL, PASS
from .machine import find_gpus

TOTAL_SECONDS, FEWEST_SECONDS = 480, 20
# Four ranks have a majority, and more would only start more slowly.
FEWEST_RANKS, USUAL_MOST_RANKS = 2, 4
EXIT_FAILED, EXIT_USAGE, EXIT_NO_GPU, EXIT_INCOMPLETE = 1, 2, 3, 4


class Unusable(Exception):
    """No check can start until the user changes something."""


def exit_status(outcomes: Iterable[str]) -> int:
    seen = set(outcomes)
    if FAIL in seen:
        return EXIT_FAILED
    return 0 if seen == {PASS} else EXIT_INCOMPLETE


def chosen(words: list[str]) -> list[str]:
    return [name for name in CHECKS if any(word in name for word in words or [""])]


def parse_arguments() -> argparse.Namespace:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="only checks with it in the name")
    add("--list", action="store_true", help="name the checks in their order, and run none")
    add("--from", dest="first", metavar="CHECK", help="leave out the checks before this one")
    add("--output", type=absolute, metavar="DIR", help="default: a new temporary folder")
    add("--backend", choices=["nccl", "gloo"], default="nccl", help="gloo needs no GPU")
    add("--ranks", type=int, metavar="N", help="default: one for each GPU, from 2 to 4")
    add("--seconds", type=int, default=TOTAL_SECONDS, metavar="N", help="for everything")
    add("--mpi", choices=sorted(MPIRUN_OPTIONS), help="default: the one that is installed")
    add("--venv", type=absolute, metavar="DIR", help="holds torch; default: .venv, or this Python")
    arguments = parser.parse_args()

    if unknown := [word for word in arguments.words if not any(word in name for name in CHECKS)]:
        parser.error(f"no check has {unknown[0]} in its name; --list names them")
    if arguments.first is not None and arguments.first not in chosen(arguments.words):
        parser.error(f"{arguments.first} is not among the chosen checks; --list names them")
    if arguments.ranks is not None and arguments.ranks < FEWEST_RANKS:
        parser.error(f"--ranks must be {FEWEST_RANKS} or more")
    if arguments.seconds < FEWEST_SECONDS:
        parser.error(f"--seconds must be {FEWEST_SECONDS} or more")
    if arguments.venv and not (arguments.venv / "bin/python").exists():
        parser.error(f"{arguments.venv} has no bin/python; --venv names a virtual environment")
    output = arguments.output
    # Records of an earlier run could be judged in place of a job that left none.
    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        parser.error(f"{output} is not an empty folder; give --output a new one")
    return arguments


def ranktrace_release(budget: Budget) -> str:
    if not RANKTRACE.exists():
        advice = "copy the whole kit" if IS_KIT else "run scripts/setup first"
        raise Unusable(f"there is no {RANKTRACE}; {advice}")
    if not os.access(RANKTRACE, os.X_OK):
        raise Unusable(f"{RANKTRACE} may not be run; chmod +x it, or move it off a noexec mount")
    try:
        release = budget.ask("it", str(RANKTRACE), "--version").split()[-1]
    except NotRun as reason:
        raise Unusable(f"ranktrace does not run on this machine: {reason}") from reason
    return f"{release}, {KIT_NOTE.read_text().strip()}" if IS_KIT else release


def make_output(chosen: Path | None) -> Path:
    try:
        output = chosen or Path(tempfile.mkdtemp(prefix="ranktrace-gpu-check-"))
        output.mkdir(parents=True, exist_ok=True)
        (output / "table.txt").touch()
    except OSError as error:
        raise Unusable(f"cannot write the output folder: {error}") from error
    return output


@contextlib.contextmanager
def adapter_cache() -> Iterator[None]:
    """A kit is a guest: its machine may have no home folder, and nothing should stay in one."""
    if not IS_KIT or os.environ.get("RANKTRACE_CACHE_DIR"):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="ranktrace-gpu-kit-") as cache:
        os.environ["RANKTRACE_CACHE_DIR"] = cache
        yield


def check(arguments: argparse.Namespace, names: list[str]) -> int:
    budget = Budget(arguments.seconds)
    mpi, release = arguments.mpi or usual_mpi(), ranktrace_release(budget)
    try:
        gpus = find_gpus(budget) if arguments.backend == "nccl" else None
    except NotRun as reason:
        print(f"There is no GPU: {reason}.\n--backend gloo runs the checks that need none.")
        print(f"0 passed, 0 failed, {len(names)} not run")
        return EXIT_NO_GPU

    tools = Tools(mpi, arguments.venv or (None if IS_KIT else ROOT / ".venv"))
    count = len(gpus.names) if gpus else 0
    ranks = arguments.ranks or min(max(count, FEWEST_RANKS), USUAL_MOST_RANKS)
    output = make_output(arguments.output)
    bench = Bench(tools, output, budget, ranks, on_gloo=gpus is None, gpus=count)
    table.print_machine(bench, release, gpus)
    with adapter_cache():
        return exit_status(table.run_checks(bench, {name: CHECKS[name] for name in names}))


def main() -> int:
    arguments = parse_arguments()
    names = chosen(arguments.words)
    if arguments.first:
        names = names[names.index(arguments.first) :]
    if arguments.list:
        print("\n".join(names))
        return 0
    # Jobs abort on purpose, and the core of a rank with a GPU is gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Leaving by an exception stops the job that is running.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return check(arguments, names)
    except SystemExit:
        # The signal may have come while a job was being started, before anything would stop it.
        kill_own_descendants()
        raise
    except Unusable as problem:
        print(f"gpu-check: {problem}", file=sys.stderr)
        return EXIT_USAGE
