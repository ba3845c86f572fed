"""The jobs, and what their comments and their logs say."""

import re
from pathlib import Path

REPRO = Path(__file__).resolve().parent.parent
GPU_JOBS = REPRO / "gpu"
ROOT = REPRO.parent.parent
# A kit from scripts/gpu-kit has this note, and its own ranktrace, beside the scripts.
KIT_NOTE = REPRO.parent / "kit.txt"
IS_KIT = KIT_NOTE.exists()
BUILT = REPRO.parent / "ranktrace" if IS_KIT else ROOT / "build"
RANKTRACE = BUILT / "bin/ranktrace"
LIBRARY = BUILT / "lib/libranktrace.so"
FALLBACK = "no GPU: falling back to gloo on the CPU"


class NotRun(Exception):
    """This machine lacks something that a job needs. That is neither a pass nor a failure."""


def jobs_in(folder: Path) -> dict[str, Path]:
    sources = (path for path in sorted(folder.iterdir()) if path.suffix in (".py", ".cpp", ".cu"))
    return {source.stem: source for source in sources if source.stem != "job_setup"}


def all_jobs() -> dict[str, Path]:
    return jobs_in(REPRO) | jobs_in(GPU_JOBS)


def summary_of(job: Path) -> str:
    return job.read_text().splitlines()[0].strip('"/ ')


def options_of(job: Path) -> dict[str, str]:
    comment = re.search(r"^(?:#|//) repro: (.*)$", job.read_text(), re.MULTILINE)
    return dict(word.split("=", 1) for word in comment[1].split()) if comment else {}


def needs_gpu(job: Path) -> bool:
    return job.suffix == ".cu" or "start(needs_gpu=True" in job.read_text()


def marked_lines(job: Path, marker: str) -> list[int]:
    lines = job.read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.endswith(f"<- {marker}")]


def raise_if_not_run(log: str) -> None:
    # torchrun replaces a rank's exit status with its own, so only the log can tell.
    if said := re.search(r"^not run: (.*)$", log, re.MULTILINE):
        raise NotRun(said[1])
