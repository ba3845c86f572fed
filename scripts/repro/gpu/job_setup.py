"""The set-up that the torchrun jobs in this folder share."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist

NOT_RUN = 77
LIFETIME_SECONDS = 120


def start(*, needs_gpu: bool = False, timeout: float = 60, backend: str = "nccl") -> torch.device:
    """Joins the default group, and returns this rank's device."""
    limit = timedelta(seconds=timeout)
    if not (torch.cuda.is_available() and dist.is_nccl_available()):
        if needs_gpu:
            sys.stderr.write("not run: this job needs a GPU, and torch finds none\n")
            sys.exit(NOT_RUN)
        dist.init_process_group("gloo", timeout=limit)
        if dist.get_rank() == 0:
            sys.stderr.write("no GPU: falling back to gloo on the CPU\n")
        return torch.device("cpu")

    # No timeout of torch reaches a replay, a split or a blocked abort, and the GPU would spin on.
    signal.alarm(LIFETIME_SECONDS)
    gpus = torch.cuda.device_count()
    if int(os.environ["LOCAL_WORLD_SIZE"]) > gpus:
        share_gpus()
    # A collective that connects on first use can block in the call, where no timeout reaches.
    os.environ.setdefault("NCCL_RUNTIME_CONNECT", "0")
    # After a timeout, torch would wait up to a minute for its own dump.
    os.environ.setdefault("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "500")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus)
    torch.cuda.set_device(device)
    dist.init_process_group(backend, timeout=limit, device_id=device)
    return device


def shorten_timeout(seconds: float) -> None:
    """For after the first step, since the ranks of a busy machine start far apart."""
    set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    set_timeout(timedelta(seconds=seconds))


def capture(step: Callable[[], None]) -> torch.cuda.CUDAGraph:
    """The step's kernels and collectives must have run before, since a capture cannot load them."""
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph


def cycles(seconds: float) -> int:
    """What torch.cuda._sleep needs to spin that long at 2 GHz, which is an H100's clock."""
    return int(seconds * 2e9)


def share_gpus() -> None:
    """NCCL refuses two ranks of one host on one GPU, so each rank poses as a host."""
    os.environ["NCCL_HOSTID"] = f"{socket.gethostname()}-{os.environ['RANK']}"
    os.environ.update(NCCL_NET="Socket", NCCL_MNNVL_ENABLE="0", NCCL_NVLS_ENABLE="0")
    if os.environ["LOCAL_WORLD_SIZE"] == os.environ["WORLD_SIZE"]:
        os.environ["NCCL_SOCKET_IFNAME"] = "lo"
