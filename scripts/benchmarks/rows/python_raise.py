"""A Python exception that is raised and caught in a rank, and the same code when it raises none."""

from collections.abc import Iterator

from ..lab import Lab
from ..rounds import alternate, bare_and_traced, typical
from ..table import Figure, Line, compare

WORKS = {
    "miss": ("A caught Python exception", 1.15),
    "hit": ("The same code when it does not raise", 1.05),
}


def measure(lab: Lab) -> Iterator[Line]:
    variants = bare_and_traced(lab, lab.python("torch_rounds"))
    launches = [
        alternate(variants, list(WORKS), lab.scaled(5000), lab.scaled(100))
        for _ in range(lab.scaled(7))
    ]
    for work, (title, target) in WORKS.items():
        ours, bare = (
            Figure.of((typical(times, variant, work) for times in launches), "ns")
            for variant in ("traced", "bare")
        )
        yield compare(title, ours, "Bare", bare, target)
