"""Faults of torch jobs on NCCL, for the simulated GPU. Run on three ranks: BACKEND FAULT

Rank 1 is the culprit wherever there is one. A comment marks the lines that a test expects.
"""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = torch.device("cuda", RANK)
IS_CULPRIT = RANK == 1
FOR_EVER = 10**13  # In nanoseconds.


def read_batch(step):
    if IS_CULPRIT and step == 2:
        time.sleep(3600)  # <- asleep
    return torch.ones(4, 8, device=DEVICE)


def shorten_timeout(group=None):
    """Only after the start, which is slow on a busy machine."""
    dist.barrier(group)
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=5), group)


def capture(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph


def run_ahead():
    """Rank 0 blocks in `item`, and rank 2 in a full launch queue."""
    for step in range(3):
        batch = read_batch(step)
        for _ in range(100 if RANK == 0 or step < 2 else 5000):
            dist.all_reduce(batch)
        batch[0, 0].item()


def behind_triton():
    """Rank 2 waits in the driver, behind a replay, and rank 0 only for rank 2."""
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def clear(values):
        tl.store(values, 0.0)

    inner, outer = dist.new_group([1, 2]), dist.new_group([0, 2])
    if RANK != 0:
        dist.all_reduce(data, group=inner)
        graph = capture(lambda: dist.all_reduce(data, group=inner))
    for step in range(3):
        read_batch(step)
        if RANK != 0:
            graph.replay()
        for _ in range(1500 if RANK == 2 else 0):
            clear[(1,)](data)
        if RANK != 1:
            dist.all_reduce(data, group=outer)
        torch.cuda.synchronize()


def sharded():
    from torch.distributed.fsdp import fully_shard

    layers = {name: torch.nn.Linear(8, 8) for name in ("first", "second")}
    model = torch.nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    for module in [*layers.values(), model.to(DEVICE)]:
        fully_shard(module)
    for step in range(3):
        loss = model(read_batch(step)).sum()
        loss.backward()  # <- sharded_backward
        loss.item()


def pipeline():
    """The stages run from 1 to 2 to 0, and each sends in a batch what the next receives in one."""
    before, after = {1: (None, 2), 2: (1, 0), 0: (2, None)}[RANK]
    for step in range(3):
        batch = read_batch(step)
        for call, peer in ((dist.irecv, before), (dist.isend, after)):
            if peer is not None:
                for work in dist.batch_isend_irecv([dist.P2POp(call, batch, peer)]):
                    work.wait()
    torch.cuda.synchronize()


def watchdog():
    """After the abort, the others' own group runs on until the watchdog ends them."""
    others = dist.new_group([0, 2])
    if not IS_CULPRIT:
        dist.all_reduce(data, group=others)
    shorten_timeout()
    for step in range(3):
        dist.all_reduce(read_batch(step), async_op=True).wait()
        if not IS_CULPRIT:
            dist.all_reduce(data, group=others)
        data[0].item()
    time.sleep(3600)


def watchdog_among_nodes():
    """No launcher ends rank 1 when the others have failed, so it wakes up and leaves."""
    shorten_timeout()
    if IS_CULPRIT:
        time.sleep(20)  # <- asleep_for_a_while
    dist.all_reduce(data)
    torch.cuda.synchronize()
    time.sleep(0 if IS_CULPRIT else 3600)


def timeout_on_leaving():
    """The others wait only in `destroy_process_group`, which may give up without an error."""
    shorten_timeout()
    dist.all_reduce(read_batch(2), async_op=True)


def own_failure():
    """Rank 1 fails while its GPU has been waiting for the others, which are only busy."""
    if IS_CULPRIT:
        dist.all_reduce(data)
    time.sleep(2 if IS_CULPRIT else 3600)
    os.abort()  # <- own_failure


def opposite_order():
    first, second = dist.new_group(), dist.new_group()
    dist.all_reduce(data, group=second)
    shorten_timeout(first)
    if IS_CULPRIT:
        dist.all_reduce(data, group=second)  # <- opposite_order
    dist.all_reduce(data, group=first)
    if not IS_CULPRIT:
        dist.all_reduce(data, group=second)
    torch.cuda.synchronize()
    time.sleep(3600)


def hung_kernel():
    """The hosts run on for more launches than a report of a fault lists."""
    dist.all_reduce(data)  # <- last_completed
    data.zero_()  # <- launch
    torch.cuda._sleep(FOR_EVER if IS_CULPRIT else 1)  # <- launch
    dist.all_reduce(data)  # <- hung_kernel
    for _ in range(600):
        data.add_(1)
    print("queued", flush=True)
    torch.cuda.synchronize()


def hung_until_timeout():
    shorten_timeout()
    torch.cuda._sleep(15 * 10**9 if IS_CULPRIT else 1)
    dist.all_reduce(data)  # <- hung_until_timeout
    time.sleep(3600)


def hung_under_host():
    torch.cuda._sleep(FOR_EVER if IS_CULPRIT else 1)  # <- hangs_first
    data[0].item()  # <- hung_under_host
    dist.all_reduce(data)
    torch.cuda.synchronize()


def network():
    """The simulator's switch makes the fault."""
    if sys.argv[3:] == ["timeout"]:
        shorten_timeout()
    for _ in range(10):
        dist.all_reduce(data)  # <- network
        data[0].item()
    time.sleep(3600)


def missing_from_mesh():
    from torch.distributed.device_mesh import init_device_mesh

    read_batch(2)
    mesh = init_device_mesh("cuda", (1, RANKS), mesh_dim_names=("data", "tensor"))
    dist.all_reduce(data, group=mesh.get_group("tensor"))
    torch.cuda.synchronize()


def missing_from_split():
    if not IS_CULPRIT:
        dist.split_group(split_ranks=[[0, 2]])
    dist.all_reduce(data)  # <- missing_from_split
    torch.cuda.synchronize()


def layers_of_step(tensor, nanoseconds=0):
    for layer in range(6):
        torch.cuda._sleep(nanoseconds if layer == 3 else 0)
        dist.all_reduce(tensor)  # <- captured


def skipped_replay():
    graph = capture(lambda: layers_of_step(data))
    for step in range(3):
        read_batch(step)
        graph.replay()
        data[0].item()


def other_graph():
    halves = [capture(lambda part=part: layers_of_step(part)) for part in (data, data[:4])]
    for step in range(3):
        halves[IS_CULPRIT and step == 2].replay()  # <- other_graph
    torch.cuda.synchronize()


def hung_in_replay():
    graph = capture(lambda: layers_of_step(data, FOR_EVER if IS_CULPRIT else 0))
    for _ in range(3):
        graph.replay()  # <- hung_in_replay
    torch.cuda.synchronize()


def extra_backward():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).to(DEVICE))
    for _ in range(4 if IS_CULPRIT else 3):
        loss = model(read_batch(0)).sum()
        loss.backward()  # <- extra_backward
    dist.all_reduce(loss.detach())
    torch.cuda.synchronize()


def slow_gpu():
    """Twenty steps, with more collectives than the ring holds. Only one of each step is late."""
    for _ in range(20):
        torch.cuda._sleep(500_000_000 if IS_CULPRIT else 50_000_000)
        dist.all_reduce(data)  # <- slow_gpu
        for _ in range(120):
            dist.all_reduce(data)
    torch.cuda.synchronize()


def slow_host():
    for _ in range(40):
        time.sleep(0.2 if IS_CULPRIT else 0.02)  # <- slow_host
        dist.all_reduce(data)
        data[0].item()


def only_waits_for_work():
    for step in range(3):
        dist.all_reduce(read_batch(step), async_op=True).wait()
        torch.cuda.synchronize()


torch.cuda.set_device(DEVICE)
dist.init_process_group(sys.argv[1], device_id=DEVICE)
data = torch.ones(8, device=DEVICE)
dist.all_reduce(data)
torch.cuda.synchronize()
print("has started", flush=True)
globals()[sys.argv[2]]()
dist.destroy_process_group()
