"""Four gloo ranks go through the named states, and leave a folder of dumps for each."""

import contextlib
import datetime
import itertools
import json
import os
import sys
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from torch import ones
from torch._C import _distributed_c10d as c10d

warnings.simplefilter("ignore")
dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
store = dist.distributed_c10d._get_default_store()
odd_rank = int(sys.argv[1])


def meet(name):
    """A barrier that is not recorded."""
    if store.add(name, 1) == size:
        store.set(f"{name} is over", "")
    store.wait([f"{name} is over"])


def dump(name):
    for suffix, take in (("", c10d._dump_fr_trace), ("-json", c10d._dump_fr_trace_json)):
        Path(name + suffix).mkdir(exist_ok=True)
        Path(name + suffix, f"trace_{rank}").write_bytes(take())


def all_completed():
    while b'"scheduled"' in c10d._dump_fr_trace_json():
        time.sleep(0.01)


def last_completed():
    """gloo marks an entry only after its call has returned."""
    while json.loads(c10d._dump_fr_trace_json())["entries"][-1]["state"] != "completed":
        time.sleep(0.01)


def mismatch():
    dist.all_reduce(ones(4))
    loss = ones(4, dtype=torch.int32 if rank == odd_rank else torch.float32)
    dist.all_reduce(loss)  # <- mismatch
    all_completed()
    dump("mismatch")


def healthy():
    def blocks():
        return [ones(3) for _ in range(size)]

    pair, trio = dist.new_group([0, 1]), dist.new_group([1, 2, 3])
    dist.broadcast(ones(2, 3), 1)
    dist.reduce(ones(4), 1)
    dist.all_gather(blocks(), ones(3))
    dist.all_gather_into_tensor(ones(3 * size), ones(3))
    dist.all_gather_object([None] * size, "x" * rank)
    dist.gather(ones(3), blocks() if rank == 1 else None, 1)
    dist.scatter(ones(3), blocks() if rank == 2 else None, 2)
    dist.reduce_scatter(ones(3), blocks())
    dist.reduce_scatter_tensor(ones(3), ones(3 * size))
    counts = list(range(1, size + 1))
    dist.all_to_all_single(ones(sum(counts)), ones((rank + 1) * size), counts, [rank + 1] * size)
    dist.all_reduce((torch.eye(4) * (torch.arange(4) <= rank)).to_sparse())
    dist.all_reduce_coalesced([ones(2), ones(3)])
    with dist._coalescing_manager():
        dist.all_reduce(ones(2))
        dist.all_reduce(ones(7))
    if rank == 0:
        dist.send(ones(5), 3)
        dist.send(ones(6), 1)
    elif rank != 2:
        dist.recv(ones(5 if rank == 3 else 6), 0 if rank == 3 else None)
    ring = [(dist.isend, (rank + 1) % size), (dist.irecv, (rank - 1) % size)]
    for work in dist.batch_isend_irecv([dist.P2POp(call, ones(2), peer) for call, peer in ring]):
        work.wait()
    for step in range(size):
        if step == rank:
            dump("scattered")
        if rank < 2:
            dist.all_reduce(ones(9), group=pair)
        if rank > 0:
            dist.all_reduce(ones(8), group=trio)
        dist.barrier()
    last_completed()
    dump("finished")


def late():
    if rank != 2:
        work = dist.all_reduce(ones(4), async_op=True)
    dump("late")
    meet("late")
    if rank == 2:
        work = dist.all_reduce(ones(4), async_op=True)
    work.wait()


def impatient_group(name):
    """On a loaded machine, the short timeout may also fail the making of the group."""
    attempts = itertools.count()
    while True:
        key = f"{name} {next(attempts)}"
        meet(f"before {key}")
        try:
            group = dist.new_group(timeout=datetime.timedelta(seconds=2))
        except RuntimeError:
            store.add(f"{key} failed", 1)
        meet(f"after {key}")
        if store.add(f"{key} failed", 0) == 0:
            return group


def time_out(group):
    with contextlib.suppress(RuntimeError):
        dist.all_reduce(ones(4), group=group)  # <- waits


def stuck():
    group = impatient_group("stuck")
    dist.all_reduce(ones(4))  # <- last call
    all_completed()
    if rank != 2:
        time_out(group)
    dump("stuck")


def deadlock():
    first, second = impatient_group("first"), impatient_group("second")
    time_out(second if rank == 3 else first)
    dump("deadlock")


for state in sys.argv[2:]:
    globals()[state]()
    meet(f"after {state}")
    c10d._reset_fr_trace()
os._exit(0)
