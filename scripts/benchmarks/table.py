"""Figures, and the Markdown table that shows them."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

HEADINGS = ("Measure", "ranktrace", "Peer", "Ratio", "Target", "Result")

# Student's t for a 95% interval, by the number of samples. It changes little after these.
T_BY_COUNT = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 9: 2.31, 10: 2.26}


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    noise: float | None = None

    @staticmethod
    def of(samples: Iterable[float], unit: str) -> "Figure":
        """The median of independent samples. The noise is half of a 95% interval of their mean."""
        values = list(samples)
        if len(values) == 1:
            return Figure(values[0], unit)
        error = statistics.stdev(values) / math.sqrt(len(values))
        return Figure(statistics.median(values), unit, T_BY_COUNT.get(len(values), 2.2) * error)

    def __str__(self) -> str:
        size = max(abs(self.value), self.noise or 0)
        decimals = 0 if size >= 30 else 1 if size >= 3 else 2
        noise = "" if self.noise is None else f" ± {self.noise:,.{decimals}f}"
        space = "" if self.unit.startswith("%") else " "
        return f"{self.value:,.{decimals}f}{noise}{space}{self.unit}"


@dataclass(frozen=True)
class Line:
    measure: str
    ours: str
    peer: str = ""
    ratio: float | None = None  # Ours to the peer's.
    target: str = ""
    is_met: bool | None = None  # None without a target, or if the noise hides the answer.

    def cells(self) -> tuple[str, ...]:
        ratio = "" if self.ratio is None else f"{self.ratio:.3f}"
        unknown = "not resolved" if self.target else ""
        result = {True: "met", False: "not met", None: unknown}[self.is_met]
        return self.measure, self.ours, self.peer, ratio, self.target, result


def judge(value: float, noise: float | None, limit: float) -> bool | None:
    """None if the limit lies within the noise."""
    return None if abs(value - limit) < (noise or 0) else value <= limit


def compare(measure: str, ours: Figure, peer_name: str, peer: Figure, limit: float | None) -> Line:
    """`limit` is the highest ratio that meets the target."""
    ratio = ours.value / peer.value if peer.value > 0 else math.inf
    line = Line(measure, str(ours), f"{peer_name}: {peer}", ratio)
    if limit is None:
        return line
    noise = math.hypot(ours.noise or 0, limit * (peer.noise or 0))
    is_met = judge(ours.value, noise, limit * peer.value) if peer.value > 0 else None
    return replace(line, target=f"ratio ≤ {limit:g}", is_met=is_met)


def bound(measure: str, ours: Figure, limit: float) -> Line:
    target = f"≤ {limit:g}{'' if ours.unit.startswith('%') else ' '}{ours.unit}"
    return Line(measure, str(ours), target=target, is_met=judge(ours.value, ours.noise, limit))


def render(lines: Sequence[Line]) -> str:
    rows = [HEADINGS, *(line.cells() for line in lines)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
