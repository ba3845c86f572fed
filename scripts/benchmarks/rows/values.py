"""What the checks of values add to a collective on the host, beside `RANKTRACE_VALUES=off`."""

from collections.abc import Iterator, Sequence

from ..lab import Lab, mpirun
from ..rounds import Job, Times, added, alternate, typical
from ..table import Figure, Line, bound, compare

SAMPLE_LIMIT_NS = 150


def measure(lab: Lab) -> Iterator[Line]:
    double = lab.compile("idle_all_reduce", "-shared", "-fPIC")
    program = lab.compile("value_rounds", double)

    def start(checks: str) -> Job:
        environment = lab.environment(traced=True, RANKTRACE_VALUES=checks)
        return Job(lab, mpirun(2, program), environment)

    def launches(checks: str, works: Sequence[str], count: int) -> list[Times]:
        variants = {"bare": lambda: start("off"), "checked": lambda: start(checks)}
        return [
            alternate(variants, works, lab.scaled(count), lab.scaled(30))
            for _ in range(lab.scaled(5))
        ]

    def cost(runs: Sequence[Times], size: str, unit: str = "ns", scale: int = 1) -> Figure:
        return Figure.of(
            (added(times, "checked", f"reduce_{size}") / scale for times in runs), unit
        )

    sizes = ["8_B", "2_KiB", "32_MiB"]
    runs = launches("sample", [f"reduce_{size}" for size in sizes], 5000)
    for size in sizes:
        title = f"`sample` adds to an all-reduce of {size.replace('_', ' ')}"
        yield bound(title, cost(runs, size), SAMPLE_LIMIT_NS)
    for size, count in (("256_KiB", 200), ("32_MiB", 2)):
        runs = launches("all", [f"reduce_{size}", f"copy_{size}"], count)
        copy = Figure.of((typical(times, "bare", f"copy_{size}") / 1000 for times in runs), "µs")
        title = f"`all` adds to an all-reduce of {size.replace('_', ' ')}"
        yield compare(title, cost(runs, size, "µs", 1000), "`memcpy`", copy, 2)
