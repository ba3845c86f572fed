"""Checks the simulated GPU without ranktrace: the tests on it prove only what it enforces."""

import signal
import textwrap
import time

import pytest

from doubles_harness import nccl_double
from gpu_harness import (
    GPU_NAME,
    bus_id,
    gpu_uuid,
    run_scenario,
    simulator_environment,
    start_scenario,
)
from harness import JOBS, PYTHON, ROOT
from torch_gpu_harness import BACKENDS, run_torch, torch_environment

TORCH_JOB = JOBS / "simulated_torch.py"

PRELUDE = """
import threading, time
from concurrent.futures import ThreadPoolExecutor
from ctypes import *

cuda, runtime = CDLL("libcuda.so.1"), CDLL("libcudart.so.13")
cuda.simulated_kernel.restype = c_void_p
GLOBAL, THREAD_LOCAL, RELAXED = range(3)

def made(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle

def launch(name, stream):
    kernel = c_void_p(cuda.simulated_kernel(name))
    return cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, None, None)

def on_another_thread(function, *arguments, mode=GLOBAL, with_context=True):
    def work():
        if with_context:
            cuda.cuCtxSetCurrent(context)
        cuda.cuThreadExchangeStreamCaptureMode(byref(c_int(mode)))
        return function(*arguments)
    return ThreadPoolExecutor().submit(work).result()

def end_capture():
    return runtime.cudaStreamEndCapture(stream, byref(c_void_p()))

def in_background(function, *arguments):
    def work():
        cuda.cuCtxSetCurrent(context)
        thread.result = function(*arguments)
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread

def still_waits(thread):
    thread.join(0.2)
    return thread.is_alive()

def result_of(thread):
    thread.join()
    return thread.result

stream = made(runtime.cudaStreamCreate)
event = made(cuda.cuEventCreate, 0)
context = made(cuda.cuCtxGetCurrent)
"""

# Two ranks in one process.
NCCL_PRELUDE = """
nccl, pair = CDLL("libnccl.so.2"), (c_void_p * 2)()
assert nccl.ncclCommInitAll(pair, 2, (c_int * 2)(0, 0)) == 0
comms = [c_void_p(comm) for comm in pair]
streams = [made(runtime.cudaStreamCreateWithFlags, 1) for _ in comms]
buffer = made(runtime.cudaMalloc, c_size_t(64))

def all_reduce(rank, count=1):
    return nccl.ncclAllReduce(buffer, buffer, c_size_t(count), 7, 0, comms[rank], streams[rank])

def on_both(call):
    assert nccl.ncclGroupStart() == call(0) == call(1) == nccl.ncclGroupEnd() == 0

def async_error(rank):
    error = c_int()
    assert nccl.ncclCommGetAsyncError(comms[rank], byref(error)) == 0
    return error.value

def await_async_error(rank):
    while not (error := async_error(rank)):
        time.sleep(0.01)
    return error
"""


def run_calls(sandbox, calls, **env):
    script = sandbox.write("calls.py", PRELUDE + textwrap.dedent(calls))
    environment = {**simulator_environment(sandbox), **env}
    return sandbox.run([PYTHON, script], preload=False, env=environment)


def check_calls(sandbox, calls, **env):
    result = run_calls(sandbox, calls, **env)
    assert result.status == 0, result.output


def check_nccl_calls(sandbox, calls, **env):
    prelude = NCCL_PRELUDE.replace("libnccl.so.2", str(nccl_double()))
    check_calls(sandbox, prelude + textwrap.dedent(calls), **env)


@pytest.mark.parametrize(("scenario", "ranks"), [("healthy", 2), ("healthy", 3), ("graph", 2)])
def test_a_healthy_job_passes(sandbox, scenario, ranks):
    result = run_scenario(sandbox, scenario, ranks, preload=False)
    assert (result.status, result.output.count("done")) == (0, ranks), result.output


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("sticky", "rank 1: cudaStreamSynchronize(stream) failed with 700"),
        ("null_buffer", "rank 1: cudaStreamSynchronize(stream) failed with 700"),
        ("xid", "rank 1: cudaStreamSynchronize(stream) failed with 719"),
        ("out_of_memory", "failed with 2: out of memory"),
        ("bad_root", "failed with 4: invalid argument"),
        ("dead_peer", "rank 0: state failed with 6"),
    ],
)
def test_a_fault_ends_the_job(sandbox, scenario, message):
    result = run_scenario(sandbox, scenario, preload=False)
    assert result.status != 0
    assert message in result.output


@pytest.mark.parametrize("scenario", ["skipped", "count_mismatch", "absent_in_init"])
def test_a_hang_lasts(sandbox, scenario):
    job = start_scenario(sandbox, scenario, preload=False)
    sandbox.wait_for_output("waiting", 2)
    time.sleep(0.5)
    output = sandbox.output()
    job.terminate()
    sandbox.finish()
    assert "done" not in output
    assert "failed" not in output


def test_only_a_relaxed_thread_may_poll_during_a_global_capture(sandbox):
    check_calls(
        sandbox,
        """
        assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == 0
        assert on_another_thread(cuda.cuEventQuery, event, mode=RELAXED) == 0
        assert end_capture() == 0
        assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == 0
        assert on_another_thread(cuda.cuEventQuery, event) == 900
        assert end_capture() == 901
        """,
    )


def test_no_thread_may_poll_a_captured_event(sandbox):
    check_calls(
        sandbox,
        """
        assert runtime.cudaStreamBeginCapture(stream, RELAXED) == 0
        assert cuda.cuEventRecord(event, stream) == 0
        assert on_another_thread(cuda.cuEventQuery, event, mode=RELAXED) == 907
        assert end_capture() == 901
        """,
    )


def test_the_legacy_stream_is_unusable_during_a_capture(sandbox):
    check_calls(
        sandbox,
        """
        assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == 0
        assert cuda.cuStreamIsCapturing(None, byref(c_int())) == 906
        assert launch(b"good", stream) == 0
        assert cuda.cuEventRecord(event, None) == 906
        assert end_capture() == 901
        """,
    )


def test_an_event_needs_the_right_context(sandbox):
    check_calls(
        sandbox,
        """
        assert on_another_thread(cuda.cuEventCreate, byref(event), 0, with_context=False) == 201
        assert runtime.cudaSetDevice(1) == 0
        assert cuda.cuEventRecord(event, None) == 400
        assert cuda.simulated_count(b"contexts_created") == 2
        assert runtime.cudaPeekAtLastError() == 0
        """,
    )


def test_an_event_does_not_outlive_a_reset(sandbox):
    calls = "runtime.cudaDeviceReset(); runtime.cudaFree(None); cuda.cuEventQuery(event)"
    result = run_calls(sandbox, calls)
    assert result.status == -signal.SIGABRT
    assert "an event was used after its device was reset" in result.output


def test_a_fault_reaches_events_the_log_and_nvml(sandbox):
    check_calls(
        sandbox,
        f"""
        nvml, text, lines = CDLL("libnvidia-ml.so.1"), create_string_buffer(32), []
        log = CFUNCTYPE(None, c_void_p, c_int, c_char_p, c_size_t)(lambda *a: lines.append(a[2]))
        assert cuda.cuLogsRegisterCallback(log, None, None) == 0
        assert cuda.cuDeviceGetPCIBusId(text, 32, 0) == 0 and text.value == b"{bus_id(5)}"
        assert nvml.nvmlInit_v2() == 0
        device, events = c_void_p(), made(nvml.nvmlEventSetCreate)
        assert nvml.nvmlDeviceGetHandleByUUID(b"{gpu_uuid(5)}", byref(device)) == 0
        assert nvml.nvmlDeviceRegisterEvents(device, c_uint64(8), events) == 0

        assert launch(b"slow", stream) == launch(b"assert", stream) == 0
        assert cuda.cuEventRecord(event, stream) == 0
        assert cuda.cuEventQuery(event) == 600
        data = (c_uint64 * 4)()
        assert nvml.nvmlEventSetWait_v2(events, data, 30000) == 0
        assert data[:3] == [device.value, 8, 43]
        assert cuda.cuEventQuery(event) == 710
        assert len(lines) == 2 and lines[0].startswith(b"Sticky error detected")
        assert lines[1].startswith(b"Returning 710 (CUDA_ERROR_ASSERT) from cuEventQuery")
        """,
        CUDA_VISIBLE_DEVICES="5",
    )


@pytest.mark.parametrize(("blocking", "expected"), [("0", 0), ("1", 700)])
def test_a_blocking_launch_returns_its_own_fault(sandbox, blocking, expected):
    calls = f"assert launch(b'illegal', stream) == {expected}"
    check_calls(sandbox, calls, CUDA_LAUNCH_BLOCKING=blocking)


@pytest.mark.parametrize(("spin", "state"), [("0", "S"), ("1", "R")], ids=["sleeps", "spins"])
def test_a_waiting_host_sleeps_or_spins(sandbox, spin, state):
    check_calls(
        sandbox,
        f"""
        def keeps_state(thread, state):
            in_a_row, deadline = 0, time.monotonic() + 30
            while in_a_row < 10 and time.monotonic() < deadline:
                time.sleep(0.005)
                with open(f"/proc/self/task/{{thread.native_id}}/stat") as status:
                    now = status.read().rpartition(") ")[2][0]
                in_a_row = in_a_row + 1 if now == state else 0
            return in_a_row == 10

        memory = made(runtime.cudaMalloc, c_size_t(4))
        sleepy_event = made(cuda.cuEventCreate, 1)
        go = threading.Event()
        hold = CFUNCTYPE(None, c_void_p)(lambda _: go.wait() and None)
        assert runtime.cudaLaunchHostFunc(stream, hold, None) == 0
        assert cuda.cuEventRecord(event, stream) == cuda.cuEventRecord(sleepy_event, stream) == 0
        assert {{launch(b"good", stream) for _ in range(1021)}} == {{0}}
        threads = []
        for state, *call in [
            ("{state}", runtime.cudaStreamSynchronize, stream),
            ("{state}", runtime.cudaEventSynchronize, event),
            ("{state}", runtime.cudaDeviceSynchronize),
            ("{state}", runtime.cudaMemcpy, byref(c_int()), memory, c_size_t(4), 2),
            ("{state}", launch, b"the 1,025th entry", stream),
            ("S", runtime.cudaEventSynchronize, sleepy_event),
        ]:
            threads.append(in_background(*call))
            assert keeps_state(threads[-1], state), call
        go.set()
        assert {{result_of(thread) for thread in threads}} == {{0}}
        """,
        SIMULATED_GPU_SPIN=spin,
    )


def test_the_host_cannot_read_device_memory(sandbox):
    result = run_calls(sandbox, "string_at(made(runtime.cudaMalloc, c_size_t(4)), 4)")
    assert result.status == -signal.SIGSEGV


def test_a_preload_does_not_see_the_runtime_call_the_driver(sandbox):
    source = sandbox.write("hook.c", "int cuStreamSynchronize(void* stream) { return 999; }")
    hook = sandbox.compile(source, "-shared", "-fPIC", compiler="cc", name="hook.so")
    calls = """
        assert CDLL(None).cuStreamSynchronize(stream) == 999
        assert runtime.cudaStreamSynchronize(stream) == 0
        """
    check_calls(sandbox, calls, LD_PRELOAD=hook)


def test_a_function_that_is_not_simulated_says_so(sandbox):
    result = run_calls(sandbox, "assert cuda.cuMemPoolCreate(None, None) == 801")
    assert (result.status, result.output) == (
        0,
        "simulated GPU: cuMemPoolCreate is not simulated\n",
    )


def test_an_event_has_the_time_at_which_its_stream_came_to_it(sandbox):
    check_calls(
        sandbox,
        """
        end, untimed, took = made(cuda.cuEventCreate, 0), made(cuda.cuEventCreate, 2), c_float()
        began = time.monotonic()
        assert cuda.cuEventRecord(event, stream) == launch(b"slow", stream) == 0
        assert cuda.cuEventRecord(end, stream) == cuda.cuEventRecord(untimed, stream) == 0
        assert cuda.cuStreamSynchronize(stream) == 0
        longest = 1000 * (time.monotonic() - began)
        time.sleep(0.1)
        for elapsed in (cuda.cuEventElapsedTime, cuda.cuEventElapsedTime_v2):
            assert elapsed(byref(took), event, end) == 0 and 200 <= took.value <= longest
            assert elapsed(byref(took), event, untimed) == 400
        """,
    )


def test_a_graph_can_be_cloned_and_captured_in_another(sandbox):
    check_calls(
        sandbox,
        """
        def capture(work):
            status, number, graph, ended = c_int(), c_uint64(), c_void_p(), c_void_p()
            asked = [stream, byref(status), byref(number), byref(graph)]
            assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == work() == 0
            assert cuda.cuStreamGetCaptureInfo_v2(*asked, None, None) == 0
            assert cuda.cuStreamGetCaptureInfo_v3(*asked, None, None, None) == 0
            assert runtime.cudaStreamEndCapture(stream, byref(ended)) == 0
            assert (status.value, graph.value) == (1, ended.value)
            return graph, number.value

        runs = []
        note = CFUNCTYPE(None, c_void_p)(runs.append)
        inner, first = capture(lambda: runtime.cudaLaunchHostFunc(stream, note, None))
        clone = made(runtime.cudaGraphClone, inner)
        assert runtime.cudaGraphDestroy(inner) == 0
        child = made(runtime.cudaGraphInstantiateWithParams, clone, (c_uint64 * 4)())
        outer, second = capture(lambda: runtime.cudaGraphLaunch(child, stream))
        assert cuda.cuGraphExecDestroy(child) == cuda.cuStreamSynchronize(stream) == 0
        assert first != second and runs == []
        parent = made(cuda.cuGraphInstantiateWithFlags, outer, c_uint64(0))
        assert cuda.cuGraphLaunch(parent, stream) == cuda.cuGraphLaunch(parent, stream) == 0
        assert cuda.cuStreamSynchronize(stream) == 0 and len(runs) == 2
        """,
    )


def test_a_user_object_goes_with_the_last_launch_of_its_graph(sandbox):
    check_calls(
        sandbox,
        """
        ends, graph, go = [], c_void_p(), threading.Event()
        hold = CFUNCTYPE(None, c_void_p)(lambda _: go.wait() and None)
        destructor = CFUNCTYPE(None, c_void_p)(ends.append)
        assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == 0
        assert runtime.cudaLaunchHostFunc(stream, hold, None) == 0
        assert runtime.cudaStreamEndCapture(stream, byref(graph)) == 0
        owned = made(runtime.cudaUserObjectCreate, c_void_p(7), destructor, 1, 1)
        assert runtime.cudaGraphRetainUserObject(graph, owned, 1, 1) == 0
        executable = made(runtime.cudaGraphInstantiate, graph, c_uint64(0))
        assert runtime.cudaGraphDestroy(graph) == runtime.cudaGraphLaunch(executable, stream) == 0
        assert runtime.cudaGraphExecDestroy(executable) == 0 and ends == []
        go.set()
        assert runtime.cudaStreamSynchronize(stream) == 0 and ends == [7]
        """,
    )


def test_a_capture_must_join_its_streams(sandbox):
    check_calls(
        sandbox,
        """
        side = made(runtime.cudaStreamCreate)
        assert runtime.cudaStreamBeginCapture(stream, GLOBAL) == 0
        assert cuda.cuEventRecord(event, stream) == cuda.cuStreamWaitEvent(side, event, 0) == 0
        assert launch(b"good", side) == 0
        assert end_capture() == 904
        """,
    )


def test_nvml_tells_a_throttled_gpu_from_its_peers(sandbox):
    check_calls(
        sandbox,
        f"""
        nvml = CDLL("libnvidia-ml.so.1")
        assert nvml.nvmlInit_v2() == 0

        def health(bus_id):
            device = c_void_p()
            assert nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, byref(device)) == 0
            for name, *arguments in [
                ("CurrentClocksEventReasons",), ("CurrentClocksThrottleReasons",),
                ("ClockInfo", 1), ("MaxClockInfo", 1), ("Temperature", 0),
                ("TotalEccErrors", 0, 0), ("TotalEccErrors", 1, 0),
            ]:
                value = c_uint64()
                assert getattr(nvml, "nvmlDeviceGet" + name)(device, *arguments, byref(value)) == 0
                yield value.value

        assert list(health(b"{bus_id(0)}")) == [0, 0, 1410, 1410, 55, 0, 0]
        assert list(health(b"{bus_id(2)}")) == [0x48, 0x48, 210, 1410, 92, 17, 3]
        """,
        SIMULATED_GPU_THROTTLED="2",
        SIMULATED_GPU_ECC="2:17:3",
    )


def test_collective_calls_hold_the_host_and_local_ones_do_not(sandbox):
    check_nccl_calls(
        sandbox,
        """
        windows, room = [c_void_p(), c_void_p()], create_string_buffer(1024)
        for call in [
            all_reduce,  # The first one connects the ranks.
            lambda rank: nccl.ncclCommWindowRegister(
                comms[rank], buffer, c_size_t(64), byref(windows[rank]), 0),
            lambda rank: nccl.ncclDevCommCreate(comms[rank], room, room),
            lambda rank: nccl.ncclCommSuspend(comms[rank], 1),
            lambda rank: nccl.ncclCommResume(comms[rank]),
        ]:
            early = in_background(call, 0)
            assert still_waits(early)
            assert call(1) == result_of(early) == 0
        assert nccl.ncclCommWindowDeregister(comms[0], windows[0]) == 0
        assert nccl.ncclDevCommDestroy(comms[0], room) == 0
        assert all_reduce(0) == 0 and cuda.cuStreamQuery(streams[0]) == 600
        """,
    )


@pytest.mark.parametrize(
    ("network", "count"), [("silent:3", 1), (None, 2)], ids=["silent", "mismatch"]
)
def test_a_collective_hangs_without_an_error_until_the_abort(sandbox, network, count):
    """The process counts the kernels of both its ranks."""
    check_nccl_calls(
        sandbox,
        f"""
        on_both(all_reduce)
        assert cuda.cuCtxSynchronize() == all_reduce(0) == all_reduce(1, {count}) == 0
        first, second = [in_background(cuda.cuStreamSynchronize, each) for each in streams]
        assert still_waits(first) and async_error(0) == 0
        assert nccl.ncclCommAbort(comms[0]) == result_of(first) == 0
        assert still_waits(second) and async_error(1) == 0
        """,
        SIMULATED_GPU_NETWORK=network,
    )


def test_a_broken_network_reaches_the_peer_with_the_abort(sandbox):
    check_nccl_calls(
        sandbox,
        """
        nccl.ncclGetLastError.restype = c_char_p
        on_both(all_reduce)
        assert cuda.cuCtxSynchronize() == all_reduce(0) == 0
        assert await_async_error(0) == 2 and b"Network is down" in nccl.ncclGetLastError(None)
        assert all_reduce(1) == 0
        assert still_waits(in_background(cuda.cuStreamSynchronize, streams[1]))
        assert async_error(1) == nccl.ncclCommAbort(comms[0]) == 0
        assert await_async_error(1) == 6
        """,
        SIMULATED_GPU_NETWORK="5:3",
        RANK=5,
    )


def torch_job(sandbox, implementation, ranks, *steps, **options):
    release, backend = BACKENDS[implementation]
    venv = torch_environment(release)
    return run_torch(
        sandbox, ranks, TORCH_JOB, backend, *steps, venv=venv, preload=False, **options
    )


def assert_done(result, ranks):
    assert (result.status, result.output.count("is done")) == (0, ranks), result.output
    assert "is not simulated" not in result.output


@pytest.mark.parametrize("implementation", BACKENDS)
def test_torch_moves_data(sandbox, implementation):
    steps = ["collectives", "batches", "graph", "run_ahead", "ddp"]
    assert_done(torch_job(sandbox, implementation, 2, *steps), 2)


@pytest.mark.slow
@pytest.mark.parametrize("implementation", BACKENDS)
def test_torch_shards_a_model_and_launches_triton_on_hosts_that_spin(sandbox, implementation):
    assert_done(torch_job(sandbox, implementation, 2, "fsdp2", "triton_kernel", spins=True), 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("implementation", "steps", "non_blocking"),
    [
        ("current", "split shrink", "0"),
        ("current", "reconfigure", "0"),
        ("2.11", "split shrink", "0"),
        ("2.11", "batches ddp split", "1"),
    ],
)
def test_torch_changes_its_communicators(sandbox, implementation, steps, non_blocking):
    env = {"TORCH_NCCL_USE_COMM_NONBLOCKING": non_blocking}
    assert_done(torch_job(sandbox, implementation, 3, *steps.split(), env=env), 3)


@pytest.mark.slow
@pytest.mark.parametrize("implementation", BACKENDS)
@pytest.mark.parametrize(
    ("network", "message"), [("silent:4", "timeout"), ("1:4", "unhandled system error")]
)
def test_torchs_watchdog_ends_a_job_whose_network_fails(sandbox, implementation, network, message):
    env = {"SIMULATED_GPU_NETWORK": network, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500"}
    result = torch_job(sandbox, implementation, 2, "steps_with_a_short_timeout", env=env)
    assert message in result.output
    assert "SIGABRT" in result.output
    assert (result.output.count("ended step 1"), result.output.count("ended step 2")) == (2, 0)


@pytest.mark.slow
def test_a_torch_job_can_fault_its_gpu(sandbox):
    env = {"SIMULATED_GPU_DIR": sandbox.folder}
    result = torch_job(sandbox, "current", 2, "illegal_address", env=env)
    assert result.status != 0
    assert "CUDA error: an illegal memory access was encountered" in result.output
    assert (sandbox.folder / "xids").read_text() == "1 31\n"


@pytest.mark.slow
def test_the_script_runs_a_command_by_hand(sandbox):
    nccl_double()
    code = "import gc, torch; print(torch.cuda.get_device_name(), gc.get_threshold()[0])"
    result = sandbox.run(
        [ROOT / "tests/doubles/run", "--spin", "python", "-c", code], preload=False
    )
    assert (result.status, result.output) == (0, f"{GPU_NAME} 100000\n")
