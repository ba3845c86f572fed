"""Where processes spend their time, by the samples of perf."""

import math
import re
import shutil
from pathlib import Path

from repro.runner.jobs import NotRun

from .lab import Failed, Lab
from .table import Figure

SAMPLES_PER_SECOND = 9973  # A prime, so that they do not keep step with a loop.


def recorder(samples: Path) -> list[str]:
    """The command's start. `-p PIDS` or a command follows."""
    if shutil.which("perf") is None:
        raise NotRun("it needs perf: run scripts/setup --all")
    rate = f"--freq={SAMPLES_PER_SECOND}"
    return [
        "perf",
        "record",
        "--quiet",
        "--no-buildid",
        "-e",
        "cpu-clock",
        rate,
        "-o",
        str(samples),
    ]


def share_of_plugin(lab: Lab, samples: Path, *options: str) -> Figure:
    """Of the samples, those in ranktrace's libraries, and all that read the clock."""
    command = ["perf", "report", "-i", str(samples), "--stdio", "--fields=sample,dso", *options]
    counts = re.findall(r"(?m)^ +(\d+) +(\S+)", lab.run(command))
    total = sum(int(count) for count, _ in counts)
    ours = sum(int(count) for count, name in counts if name.startswith(("libranktrace", "[vdso]")))
    if total == 0:
        raise Failed("perf took no samples")
    return Figure(100 * ours / total, "%", 100 * 1.96 * math.sqrt(ours + 1) / total)
