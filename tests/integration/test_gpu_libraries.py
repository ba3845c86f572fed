"""Tier 2: the real current NCCL and CUDA runtime, with no GPU to use."""

import re
import subprocess

import pytest

from gpu_harness import cuda_flags, nccl_operations
from harness import JOBS, LIBRARY, PYTHON, ROOT, mpirun, torchrun

SOURCE = JOBS / "no_driver.cpp"
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "NCCL_SOCKET_IFNAME": "lo"}


def wheel_library(name, venv=ROOT / ".venv"):
    found = sorted(venv.glob(f"lib/python3*/site-packages/nvidia/*/lib/{name}"))
    if not found:
        pytest.skip(f"this torch comes without {name}")
    return found[0]


def link(library):
    return [library, f"-Wl,-rpath,{library.parent}"]


def includes():
    return [flag for flag in cuda_flags() if flag.startswith("-isystem")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = tmp_path_factory.mktemp("no-driver") / "no_driver"
    libraries = [*link(wheel_library("libnccl.so.2")), *link(wheel_library("libcudart.so.*"))]
    flags = ["-g", "-O1", "-DOMPI_SKIP_MPICXX", *includes()]
    subprocess.run(["mpicxx.openmpi", *flags, SOURCE, *libraries, "-o", built], check=True)
    return built


def test_handled_errors_print_nothing_and_keep_their_codes(sandbox, program):
    command = mpirun("openmpi", 2, program, "nothing")
    traced = sandbox.run(command, env=NO_GPU)
    traced.assert_healthy()
    assert traced.output == sandbox.run(command, env=NO_GPU, preload=False).output
    assert re.fullmatch(r"(results (\d+) \2 4 \2\n){2}", traced.output)


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        *[
            (how, "cuda_error")
            for how in ("exit", "mpi_abort", "assert", "throw", "clean_exit", "nccl_init")
        ],
        ("nccl", "comm_error"),
        ("unrelated_exit", "exited"),
        ("unrelated_throw", "exception"),
    ],
)
def test_a_rank_that_gives_up_is_blamed_at_the_failed_call(sandbox, program, how, kind):
    result = sandbox.run(mpirun("openmpi", 3, program, how), env=NO_GPU)
    result.assert_blames(kind, [1], SOURCE, how)


def test_each_library_keeps_its_own_cuda_runtime(sandbox, venv):
    runtimes = [wheel_library("libcudart.so.*"), wheel_library("libcudart.so.*", venv)]
    source = sandbox.write(
        "caller.c",
        """
        int cudaMalloc(void**, unsigned long);
        const char* cudaGetErrorName(int);
        int allocate(void) { void* memory; return cudaMalloc(&memory, 8) != 0; }
        void name(const char** text) { *text = cudaGetErrorName(2); }
        """,
    )
    callers = [
        sandbox.compile(
            source,
            "-shared",
            "-fPIC",
            "-Wl,--no-as-needed",
            *link(runtime),
            compiler="gcc",
            name=f"{index}.so",
        )
        for index, runtime in enumerate(runtimes)
    ]
    script = f"""if True:
        import ctypes
        for caller, runtime in {list(zip(map(str, callers), map(str, runtimes)))}:
            own = ctypes.CDLL(runtime, ctypes.RTLD_GLOBAL).cudaGetErrorName
            own.restype = ctypes.c_void_p
            text = ctypes.c_void_p()
            ctypes.CDLL(caller).name(ctypes.byref(text))
            assert text.value == own(2) and ctypes.CDLL(caller).allocate()
    """
    result = sandbox.run([PYTHON, "-c", script], env=NO_GPU)
    assert (result.status, result.output) == (0, "")


def test_no_cuda_or_nccl_appears_where_there_is_none(sandbox):
    script = """if True:
        import ctypes
        everywhere = ctypes.CDLL(None)
        everywhere.dlsym.restype = ctypes.c_void_p
        everywhere.dlerror.restype = ctypes.c_char_p
        dlsym, dlerror = everywhere.dlsym, everywhere.dlerror
        for name in ("cudaMalloc", "ncclAllReduce", "ncclProfiler_v5", "__cudaLaunchKernel"):
            assert not hasattr(everywhere, name), name
            assert dlsym(None, name.encode()) is None and name.encode() in dlerror(), name
        assert dlsym(None, b"malloc") and dlerror() is None
    """
    result = sandbox.run([PYTHON, "-c", script])
    assert (result.status, result.output) == (0, "")


def test_another_preloaded_library_still_finds_its_next(sandbox):
    source = sandbox.write(
        "counter.c",
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int getpgrp(void) {
          int (*next)(void) = dlsym(RTLD_NEXT, "getpgrp");
          puts(next == getpgrp ? "itself" : "next");
          return 0;
        }
        """,
    )
    other = sandbox.compile(source, "-shared", "-fPIC", compiler="gcc", name="counter.so")
    for order in (f"{LIBRARY}:{other}", f"{other}:{LIBRARY}"):
        command = [PYTHON, "-c", "import os; os.getpgrp()"]
        assert sandbox.run(command, env={"LD_PRELOAD": order}).output == "next\n"


def test_another_cuda_wrapper_works_on_either_side(sandbox, program):
    source = sandbox.write(
        "wrapper.c",
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int cudaMalloc(void** memory, size_t size) {
          int (*next)(void**, size_t) = dlsym(RTLD_NEXT, "cudaMalloc");
          puts("wrapped");
          return next(memory, size);
        }
        """,
    )
    other = sandbox.compile(source, "-shared", "-fPIC", compiler="gcc", name="wrapper.so")
    for order in (f"{LIBRARY}:{other}", f"{other}:{LIBRARY}"):
        command = mpirun("openmpi", 1, program, "nothing")
        result = sandbox.run(command, env={**NO_GPU, "LD_PRELOAD": order})
        assert (result.status, result.output.count("wrapped")) == (0, 1), result.output


def test_nccl_is_reached_by_dlsym_as_vllm_does_it(sandbox):
    script = sandbox.write(
        "job.py",
        f"""
        import ctypes, sys, time, os
        nccl = ctypes.CDLL("{wheel_library("libnccl.so.2")}")
        if os.environ["RANK"] == "1":
            result = nccl.ncclAllReduce(None, None, 0, 7, 0, None, None)  # <- cause
            sys.exit(result)
        time.sleep(100)
        """,
    )
    result = sandbox.run(torchrun(ROOT / ".venv", 2, script), env=NO_GPU)
    result.assert_blames("comm_error", [1], script)
    assert [each["state"] for each in nccl_operations(result)[-1]] == ["failed"]


def test_cuda_torch_loads_and_its_probe_is_not_blamed(sandbox, venv):
    wheel_library("libnccl.so.2", venv)
    script = sandbox.write(
        "job.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        assert not torch.cuda.is_available() and torch.cuda.nccl.version() > (2, 14)
        dist.barrier()
        if dist.get_rank() == 1:
            raise ValueError("no labels")  # <- cause
        dist.barrier()
        """,
    )
    sandbox.run(torchrun(venv, 2, script), env=NO_GPU).assert_blames("exception", [1], script)


def test_a_cuda_error_is_known_by_its_message_alone(sandbox):
    script = sandbox.write(
        "job.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            raise RuntimeError("CUDA error: device-side assert triggered")  # <- cause
        dist.barrier()
        """,
    )
    result = sandbox.run(torchrun(ROOT / ".venv", 2, script), env=NO_GPU)
    result.assert_blames("cuda_error", [1], script)
    assert result.verdict["cuda"]["sticky"]
    assert "the error only surfaced here, and the faulting launch was not recorded" in result.output


def test_the_texts_of_sticky_errors_are_the_runtimes():
    table = (ROOT / "common/gpu_errors.h").read_text()
    rows = re.findall(r'\{(\d+), "(cudaError\w+)"(?:,\s+"(.*)")?\}', table)
    script = f"""if True:
        import ctypes
        runtime = ctypes.CDLL("{wheel_library("libcudart.so.*")}")
        runtime.cudaGetErrorName.restype = runtime.cudaGetErrorString.restype = ctypes.c_char_p
        for code, name, text in {rows}:
            assert runtime.cudaGetErrorName(int(code)).decode() == name, name
            assert text in runtime.cudaGetErrorString(int(code)).decode(), name
    """
    assert len(rows) > 50
    subprocess.run([PYTHON, "-c", script], check=True)
