"""Legal torch programs on NCCL that look like mismatches or hangs. On three ranks: BACKEND CASE...

The simulated GPU computes nothing, but collectives move data, so each case checks its results.
"""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

RANK, RANKS = int(os.environ["RANK"]), 3
LEFT, RIGHT = (RANK - 1) % RANKS, (RANK + 1) % RANKS
DEVICE = torch.device("cuda", RANK)


def number(value=1):
    return torch.tensor([float(value)], device=DEVICE)


def count_members(group=None):
    value = number()
    dist.all_reduce(value, group=group)
    return value.item()


def pause(*ranks):
    """Until the watcher has had a look."""
    if RANK in ranks:
        time.sleep(2)


def async_save():
    """The checkpoint's gloo collectives fall between other NCCL ones on each rank."""
    import torch.distributed.checkpoint as dcp

    weights = torch.ones(64, device=DEVICE)
    saving = dcp.async_save({"weights": weights}, checkpoint_id="checkpoint")
    for _ in range(20):
        time.sleep(0.01 * RANK)
        dist.all_reduce(weights)
    saving.result()


def graphs():
    """Rank 0 captures later than rank 1, and rank 2 runs the same step without a graph."""
    value, weights, graph = number(), number(RANK), torch.cuda.CUDAGraph()

    def step():
        for _ in range(6):
            dist.all_reduce(value, op=dist.ReduceOp.MAX)
        dist.all_reduce(value, async_op=True).wait()

    for stage in ("broadcast", "capture") if RANK == 0 else ("capture", "broadcast"):
        if stage == "broadcast":
            dist.broadcast(weights, src=2)
            torch.cuda.synchronize()
        elif RANK != 2:
            with torch.cuda.graph(graph):
                step()
    for _ in range(3):
        step() if RANK == 2 else graph.replay()
        dist.all_reduce(weights, op=dist.ReduceOp.MIN)
    assert (value.item(), weights.item()) == (27, 2)


def coalesced():
    values = [number(), number(2)]
    with dist._coalescing_manager(device=DEVICE):
        for value in values:
            dist.all_reduce(value)
    with dist._coalescing_manager(device=DEVICE):
        dist.broadcast(values[0], src=0)
        dist.broadcast(values[1], src=1)
    assert [value.item() for value in values] == [3, 6]


def batched():
    """The ranks list their messages in different orders."""
    for _ in range(3):
        received = number(-1)
        calls = [
            dist.P2POp(dist.isend, number(RANK), RIGHT),
            dist.P2POp(dist.irecv, received, LEFT),
        ]
        for work in dist.batch_isend_irecv(calls[:: 1 if RANK else -1]):
            work.wait()
        assert received.item() == LEFT


def early_receive():
    line, value = dist.new_group([0, 1]), number(RANK)
    for step in range(2):  # The first message connects the two, which holds both hosts.
        arrival = dist.irecv(value, src=0, group=line) if RANK == 1 else None
        if step > 0:
            pause(1)
            assert count_members() == RANKS
        if RANK == 0:
            dist.send(value, dst=1, group=line)
        elif arrival:
            arrival.wait()
    assert value.item() == (2 if RANK == 2 else 0)


def far_ahead():
    value = number(RANK)
    torch.cuda._sleep(2_500_000_000)
    for _ in range(300):
        dist.all_reduce(value, op=dist.ReduceOp.MAX)
    assert value.item() == 2


def split():
    pair = dist.split_group(split_ranks=[[2, 0]])
    if RANK != 1:
        assert count_members(pair) == 2
    assert count_members() == RANKS


def shrunk():
    """The default group loses rank 0, which leaves. torch then numbers the rest from 0."""
    if RANK == 0:
        sys.exit()
    dist.shrink_group([0])
    pause(1)
    assert count_members() == count_members(dist.new_group([0, 1])) == 2


def reconfigured():
    """Rank 1 sits the second round out, and so has made fewer collectives in the third."""
    store = dist.FileStore("store", RANKS)
    for uuid, members in enumerate([(0, 1, 2), (2, 0), (1, 2, 0)], 1):
        if RANK not in members:
            continue
        store.set(f"{uuid}/{RANK}", dist._get_reconfigure_handle())
        handles = [store.get(f"{uuid}/{member}").decode() for member in members]
        dist._reconfigure(uuid, handles, timeout=timedelta(seconds=60)).wait()
        dist.broadcast(number(), group_src=uuid % 2)
        assert count_members() == len(members)


backend, cases = sys.argv[1], sys.argv[2:]
torch.cuda.set_device(DEVICE)
if cases == ["reconfigured"]:
    dist.init_process_group(backend, enable_reconfigure=True)
else:
    dist.init_process_group(backend, device_id=DEVICE)
    assert count_members() == RANKS
for case in cases:
    globals()[case]()
torch.cuda.synchronize()
dist.destroy_process_group()
