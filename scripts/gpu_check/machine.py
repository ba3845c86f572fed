"""What this machine has: GPUs, a driver, and the versions of the tools."""

import json
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from repro.runner.jobs import NotRun
from repro.runner.tools import Tools, find_nvcc

from .budget import Budget

ASK_TORCH = """
import platform, torch
nccl = torch.version.cuda and torch.distributed.is_nccl_available() and torch.cuda.nccl.version()
release = ".".join(map(str, nccl)) if nccl else "missing"
print(f"answer: {torch.__version__}, with NCCL {release}, on Python {platform.python_version()}")
"""
# A machine that has just started reads torch, and wakes its GPUs, for the first time.
COLD_SECONDS = 120


@dataclass(frozen=True)
class Gpus:
    names: list[str]
    driver: str


def answer_of(budget: Budget, who: str, *command: str) -> str:
    """The marked line, among whatever warnings a program prints."""
    said = budget.ask(who, *command, seconds=COLD_SECONDS)
    if answer := re.search(r"^answer: (.*)$", said, re.MULTILINE):
        return answer[1]
    raise NotRun(f"{who} gave no answer")


def find_gpus(budget: Budget) -> Gpus:
    program = Path(__file__).with_name("driver.py")
    return Gpus(**json.loads(answer_of(budget, "the NVIDIA driver", sys.executable, str(program))))


def system_release() -> str:
    return f"Linux {platform.release()}, {' '.join(platform.libc_ver())}, {platform.machine()}"


def torch_release(tools: Tools, budget: Budget) -> str:
    python = tools.python()
    return answer_of(budget, f"torch in {python}", python, "-c", ASK_TORCH)


def nvcc_release(budget: Budget) -> str:
    return budget.ask("nvcc", str(find_nvcc()), "--version").rpartition("\n")[2]


def nccl_release(tools: Tools) -> tuple[int, ...]:
    """That of the compiled jobs; torch brings its own."""
    header = (tools.nccl() / "include/nccl.h").read_text()
    return tuple(map(int, re.findall(r"#define NCCL_(?:MAJOR|MINOR|PATCH) (\d+)", header)))


def mpi_release(tools: Tools, budget: Budget) -> str:
    release = re.search(r"\d+\.\d+\S*", budget.ask("mpirun", tools.from_mpi("mpirun"), "--version"))
    return f"{tools.mpi} {release[0] if release else 'of an unknown release'}"
