"""Print which graph a capture gives, and what CUDA's events say around its replay."""

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_uint64, c_void_p

import torch
import torch.distributed as dist

from job_setup import cycles, start

WITH_TIMING = 0  # CUevent_flags
NOT_READY = 600
GLOBAL_CAPTURE = 0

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


def mark(stream: torch.cuda.Stream) -> c_void_p:
    event = c_void_p()
    call("cuEventCreate", byref(event), WITH_TIMING)
    call("cuEventRecord", event, handle(stream))
    return event


def spin(stream: torch.cuda.Stream, seconds: float) -> None:
    with torch.cuda.stream(stream):
        torch.cuda._sleep(cycles(seconds))


def reached(event: c_void_p) -> None:
    call("cuEventSynchronize", event)


def between(earlier: c_void_p, later: c_void_p) -> float:
    milliseconds = c_float()
    # The second version is that of CUDA 12.8 and later.
    version = "_v2" if hasattr(driver, "cuEventElapsedTime_v2") else ""
    call(f"cuEventElapsedTime{version}", byref(milliseconds), earlier, later)
    return milliseconds.value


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
time_replay(capture_step())
dist.destroy_process_group()
