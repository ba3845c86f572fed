"""Print what CUDA's events say across streams and around a graph's replay, and what they cost."""

import ctypes
import statistics
import sys
import time
from ctypes import byref, c_float, c_int, c_uint64, c_void_p

import torch
import torch.distributed as dist

from job_setup import cycles, start

WITH_TIMING, WITHOUT_TIMING = 0, 2  # CUevent_flags
NOT_READY = 600
GLOBAL_CAPTURE = 0
# Few enough that the launch queue never fills, which would make a record wait for the GPU.
RECORDS, ROUNDS = 200, 9

start(needs_gpu=True)
major = int(torch.version.cuda.split(".")[0])
driver, runtime = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(f"libcudart.so.{major}")
first, second = torch.cuda.Stream(), torch.cuda.Stream()


def call(function: str, *arguments: object) -> None:
    library = runtime if function.startswith("cuda") else driver
    if error := getattr(library, function)(*arguments):
        sys.exit(f"{function} returned error {error}")


def handle(stream: torch.cuda.Stream) -> c_void_p:
    return c_void_p(stream.cuda_stream)


def new_event(flags: int = WITH_TIMING) -> c_void_p:
    event = c_void_p()
    call("cuEventCreate", byref(event), flags)
    return event


def mark(stream: torch.cuda.Stream) -> c_void_p:
    event = new_event()
    call("cuEventRecord", event, handle(stream))
    return event


def spin(stream: torch.cuda.Stream, seconds: float) -> None:
    with torch.cuda.stream(stream):
        torch.cuda._sleep(cycles(seconds))


def reached(event: c_void_p) -> float:
    """When the host saw the event complete, in milliseconds."""
    call("cuEventSynchronize", event)
    return time.perf_counter() * 1e3


def between(earlier: c_void_p, later: c_void_p) -> float:
    milliseconds = c_float()
    # The second version is that of CUDA 12.8 and later.
    version = "_v2" if hasattr(driver, "cuEventElapsedTime_v2") else ""
    call(f"cuEventElapsedTime{version}", byref(milliseconds), earlier, later)
    return milliseconds.value


def time_across_streams() -> None:
    """The streams never wait for each other, and the GPU is idle for a part of the time."""
    for pause in (0.05, 0.2, 1.0):
        spin(first, 0.01)
        earlier = mark(first)
        begin = reached(earlier)
        time.sleep(pause)
        spin(second, 0.05)
        later = mark(second)
        by_host = reached(later) - begin
        by_events = between(earlier, later)
        print(f"across streams: {by_events:.3f} ms by events, {by_host:.3f} ms by the host")


def time_records(events: list[c_void_p]) -> tuple[float, float]:
    """Microseconds for one record on the host, and for a short kernel with a record on the GPU."""
    record, stream, on_host = driver.cuEventRecord, handle(first), []
    # Holds the stream until everything is queued, so that the GPU never waits for the host.
    spin(first, 0.05)
    earlier = mark(first)
    for event in events:
        spin(first, 0)
        begin = time.perf_counter()
        error = record(event, stream)
        on_host.append(time.perf_counter() - begin)
        assert not error, f"cuEventRecord returned error {error}"
    later = mark(first)
    reached(later)
    return statistics.median(on_host) * 1e6, between(earlier, later) * 1e3 / len(events)


def compare_records() -> None:
    kinds = {"with": WITH_TIMING, "without": WITHOUT_TIMING}
    events = {kind: [new_event(flags) for _ in range(RECORDS)] for kind, flags in kinds.items()}
    rounds = [{kind: time_records(events[kind]) for kind in kinds} for _ in range(ROUNDS)]
    for kind in kinds:
        host, gpu = map(statistics.median, zip(*(times[kind] for times in rounds)))
        print(f"a record {kind} timing: {host:.3f} us on the host, {gpu:.3f} us on the GPU")


def forked_step() -> None:
    """Its work is on a second stream, as that of an asynchronous collective is."""
    spin(first, 0)
    second.wait_stream(first)
    spin(second, 0.2)
    first.wait_stream(second)


def capturing_graph(stream: torch.cuda.Stream) -> int:
    status, number, graph = c_int(), c_uint64(), c_void_p()
    # Before CUDA 13, the call of this name gives no graph.
    function = "cudaStreamGetCaptureInfo" + ("" if major >= 13 else "_v2")
    call(function, handle(stream), byref(status), byref(number), byref(graph), None, None, None)
    return graph.value or 0


def capture_step() -> c_void_p:
    graph = c_void_p()
    call("cudaStreamBeginCapture", handle(first), GLOBAL_CAPTURE)
    at_start = capturing_graph(first)
    forked_step()
    on_fork = capturing_graph(second)
    call("cudaStreamEndCapture", handle(first), byref(graph))
    print(
        f"graphs: {at_start:#x} at the start, {on_fork:#x} on a fork, {graph.value:#x} at the end"
    )
    return graph


def time_replay(graph: c_void_p) -> None:
    earlier = mark(first)
    forked_step()
    later = mark(first)
    reached(later)
    eager = between(earlier, later)

    runnable = c_void_p()
    call("cudaGraphInstantiateWithFlags", byref(runnable), graph, c_uint64(0))
    earlier = mark(first)
    call("cudaGraphLaunch", runnable, handle(first))
    later = mark(first)
    reached(earlier)
    state = "pending" if driver.cuEventQuery(later) == NOT_READY else "not pending"
    reached(later)
    replay = between(earlier, later)
    print(f"replay: {replay:.3f} ms, and {eager:.3f} ms without a graph; its end was {state}")


forked_step()  # Loads the kernel.
torch.cuda.synchronize()
time_across_streams()
compare_records()
time_replay(capture_step())
dist.destroy_process_group()
