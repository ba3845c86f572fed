"""The summary. Each line is printed and saved at once, so an interrupted run leaves its part."""

from collections import Counter
from collections.abc import Callable, Mapping

from repro.runner.jobs import NotRun

from . import machine
from .bench import Bench
from .checks import FAIL, NOT_RUN, PASS, Check, outcome_of


def say(bench: Bench, line: str = "") -> None:
    with (bench.output / "table.txt").open("a") as table:
        print(line, file=table)
    print(line, flush=True)


def print_machine(bench: Bench, release: str, gpus: machine.Gpus | None) -> None:
    tools, budget = bench.tools, bench.budget
    facts = {"ranktrace": release, "system": machine.system_release()}
    questions: dict[str, Callable[[], str]] = {"torch": bench.torch}
    if gpus:
        is_shared = len(gpus.names) < bench.ranks
        layout = "taking turns on a GPU, so times are not typical" if is_shared else "a GPU each"
        facts["GPUs"] = ", ".join(f"{n} x {name}" for name, n in Counter(gpus.names).items())
        facts |= {"driver": gpus.driver, "ranks": f"{bench.ranks}, {layout}"}
        questions |= {
            "nvcc": lambda: machine.nvcc_release(budget),
            "NCCL": lambda: f"{'.'.join(map(str, machine.nccl_release(tools)))}, in {tools.nccl()}",
            "MPI": lambda: machine.mpi_release(tools, budget),
        }
    else:
        facts["ranks"] = f"{bench.ranks}, on gloo, so no row says anything about a GPU"
    for name, fact in facts.items():
        say(bench, f"{name:9} {fact}")
    for name, ask in questions.items():
        try:
            say(bench, f"{name:9} {ask()}")
        except NotRun as reason:
            say(bench, f"{name:9} missing: {reason}")
    say(bench)


def run_checks(bench: Bench, checks: Mapping[str, Check]) -> Counter[str]:
    width = max(map(len, checks))
    outcomes: Counter[str] = Counter()
    say(bench, f"{'check':{width}}  {'result':7}  {'time':>5}  detail")
    for name, check in checks.items():
        before = bench.budget.spent()
        outcome, detail = outcome_of(check, bench)
        outcomes[outcome] += 1
        seconds = bench.budget.spent() - before
        say(bench, f"{name:{width}}  {outcome:7}  {seconds:3.0f} s  {' '.join(detail.split())}")
    say(bench)
    passed = f"{outcomes[PASS]} passed{' on gloo' if bench.on_gloo else ''}"
    rest = f"{outcomes[FAIL]} failed, {outcomes[NOT_RUN]} not run"
    say(bench, f"{passed}, {rest}, in {bench.budget.spent():.0f} s")
    say(bench, f"The logs, records and reports are in {bench.output}")
    return outcomes
