"""Runs real, unmodified torch with its NCCL back end on the simulated GPU of tests/doubles."""

import os
import tempfile
from pathlib import Path

import pytest

from doubles_harness import nccl_double
from gpu_harness import DOUBLES, simulator
from harness import ROOT, optional_environment, torchrun

CURRENT_TORCH = ROOT / ".venv"
WHEELS = DOUBLES / "wheels"

# The ways in which torch implements NCCL: a release, and the name for init_process_group.
BACKENDS = {
    "current": ("current", "nccl"),
    "lazy": ("current", "nccl-lazy"),
    "2.11": ("2.11", "nccl"),
}

# After a timeout, torch waits for 15 s or four times that before it ends a rank.
SHORT_AFTERMATH = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 1000}


def torch_environment(release):
    """The virtual environment of "current", "2.11" or "2.4", or a skip."""
    if release == "current":
        return CURRENT_TORCH
    return optional_environment(f"torch-{release}", needs="a Python that this torch supports")


def torch_on_simulator(sandbox, venv=CURRENT_TORCH, *, spins=False):
    """The variables for one job, with a new folder for what its ranks share, or a skip."""
    nccl_double()
    runtimes = list(venv.glob("lib/python3*/site-packages/nvidia/*/lib/libcudart.so.*"))
    if not runtimes or not (WHEELS.joinpath(*runtimes[0].parts[-4:])).exists():
        pytest.skip(f"the simulator was not built for {venv}: it needs PyPI's CUDA build of torch")
    paths = [ROOT / "tests/doubles/startup", WHEELS, os.environ.get("PYTHONPATH")]
    return {
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "LD_LIBRARY_PATH": simulator(),
        "SIMULATED_GPU_DIR": Path(tempfile.mkdtemp(prefix="gpu-", dir=sandbox.folder)),
        "SIMULATED_GPU_WHEELS": WHEELS,
        "SIMULATED_GPU_SPIN": int(spins),
        "CUDA_VISIBLE_DEVICES": None,
        "NCCL_PROFILER_PLUGIN": None,
        "TRITON_LIBCUDA_PATH": simulator(),
        "TRITON_CACHE_DIR": DOUBLES / "triton",
        "DISABLE_ADDMM_CUDA_LT": "1",  # cuBLASLt is not simulated.
    }


def start_torch(sandbox, ranks, *command, venv=CURRENT_TORCH, spins=False, env=None, **options):
    """Sandbox.start for a script and its arguments, under torchrun."""
    environment = {**torch_on_simulator(sandbox, venv, spins=spins), **(env or {})}
    return sandbox.start(torchrun(venv, ranks, *command), env=environment, **options)


def run_torch(sandbox, ranks, *command, **options):
    start_torch(sandbox, ranks, *command, **options)
    return sandbox.finish()
