"""Runs jobs on the test doubles of current NCCL and of CUPTI, in tests/doubles."""

import functools
import subprocess
from pathlib import Path

import pytest

from gpu_harness import DOUBLES, build_folder, cuda_flags, simulator, simulator_environment
from harness import JOBS, TIME_LIMIT, mpirun

NEW_NCCL_JOB = JOBS / "new_nccl_job.cpp"
CUPTI_JOB = JOBS / "cupti_job.cpp"
NCCL_RANKS = 4
CUPTI_RANKS = 2


def built(name):
    """That file of the doubles, or a skip."""
    if not (DOUBLES / name).exists():
        pytest.skip(f"the test double {name} is not built: scripts/setup needs NVIDIA's headers")
    return DOUBLES / name


def nccl_double():
    return built("nccl/libnccl.so.2")


def cupti_double():
    return built("cupti/libcupti.so.13")


def users_profiler():
    """A user's own plugin. It prints "users_profiler: rank R saw N Coll events" at finalize."""
    return built("nccl/libusers_profiler.so")


def compile_job(source, name, *flags):
    program = Path(build_folder().name) / name
    common = ["-std=c++20", "-g", "-O1", "-pthread", "-DOMPI_SKIP_MPICXX"]
    command = ["mpicxx.openmpi", *common, source, *flags, "-o", program]
    subprocess.run(command, check=True, timeout=TIME_LIMIT)
    return program


def link_flags(library):
    return [library, f"-Wl,-rpath,{library.parent}"]


@functools.cache
def new_nccl_job(*, static=False):
    """Builds the job once, or skips. A static one makes no NCCL call that a preload can see."""
    if static:
        archive = built("nccl/libnccl_static.a")
        return compile_job(NEW_NCCL_JOB, "static_nccl_job", archive, *cuda_flags("13"), "-ldl")
    return compile_job(NEW_NCCL_JOB, "new_nccl_job", *link_flags(nccl_double()), *cuda_flags("13"))


@functools.cache
def cupti_job():
    """Builds the job once, or skips. Of NVIDIA's libraries it links only the CUPTI double."""
    includes = [flag for flag in cuda_flags() if flag.startswith("-isystem")]
    return compile_job(CUPTI_JOB, "cupti_job", *includes, *link_flags(cupti_double()))


def new_nccl_environment(sandbox):
    """The variables for one job, with a new folder for its ranks to meet in."""
    return {**simulator_environment(sandbox), "NCCL_PROFILER_PLUGIN": None}


def start_new_nccl(sandbox, scenario, *, static=False, env=None, **options):
    command = mpirun("openmpi", NCCL_RANKS, new_nccl_job(static=static), scenario)
    return sandbox.start(command, env={**new_nccl_environment(sandbox), **(env or {})}, **options)


def run_new_nccl(sandbox, scenario, **options):
    start_new_nccl(sandbox, scenario, **options)
    return sandbox.finish()


def run_cupti(sandbox, scenario, *, env=None, **options):
    command = mpirun("openmpi", CUPTI_RANKS, cupti_job(), scenario)
    # Whatever looks for a driver finds the simulated one, not the machine's.
    environment = {"LD_LIBRARY_PATH": simulator(), "CUDA_INJECTION64_PATH": None}
    return sandbox.run(command, env={**environment, **(env or {})}, **options)
