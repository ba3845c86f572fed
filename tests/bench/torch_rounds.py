"""A torch rank that serves the rounds of scripts/benchmarks/rounds.py."""

import functools
import os
import sys
import time

import torch
import torch.distributed as dist

rank, size, meeting = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
# With its threads on one core, gloo hands work from one to the other at a steady cost.
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[-1 - rank % len(cores)]})
backend = os.environ.get("BACKEND", "gloo")
dist.init_process_group(backend, init_method=f"file://{meeting}", rank=rank, world_size=size)
value = torch.zeros(1, device="cuda" if backend == "nccl" else "cpu")


def all_reduce(count):
    """In processor time, of all threads: gloo completes the work on one of its own."""
    start = time.process_time_ns()
    for _ in range(count):
        dist.all_reduce(value)
    return time.process_time_ns() - start


def enqueue_all_reduce(count):
    """In the processor time of the thread that launches the job's kernels."""
    start = time.thread_time_ns()
    for _ in range(count):
        dist.all_reduce(value)
    took = time.thread_time_ns() - start
    torch.cuda.synchronize()
    return took


@functools.cache
def training():
    torch.manual_seed(rank)
    layers = [torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0) for _ in range(2)]
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Sequential(*layers), bucket_cap_mb=0.25
    )
    return model, torch.optim.SGD(model.parameters(), lr=1e-3), torch.randn(32, 8, 128)


def train(count):
    model, optimizer, batch = training()
    dist.barrier()
    start = time.monotonic_ns()
    for _ in range(count):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return time.monotonic_ns() - start


def look_up(table):
    return table["key"]


def look_up_often(table, count):
    start = time.thread_time_ns()
    for _ in range(count):
        try:  # noqa: SIM105 - a context manager would take most of the time
            look_up(table)
        except KeyError:
            pass
    return time.thread_time_ns() - start


works = {
    "all_reduce": all_reduce,
    "enqueue_all_reduce": enqueue_all_reduce,
    "train": train,
    "hit": functools.partial(look_up_often, {"key": 1}),
    "miss": functools.partial(look_up_often, {}),
}
for line in sys.stdin:
    work, count = line.split()
    print(works[work](int(count)) / int(count), flush=True)
dist.destroy_process_group()
