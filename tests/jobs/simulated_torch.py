"""Uses torch's NCCL back end, to check the simulated GPU. Usage: simulated_torch.py BACKEND STEP...

Only copies and collectives change a tensor there, so values are made and compared on the host.
"""

import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

BACKEND, *STEPS = sys.argv[1:]
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = list(range(SIZE))
DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"]))


def on_gpu(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).to(DEVICE)


def expect(tensor, *values):
    assert tensor.cpu().tolist() == list(values), (tensor.cpu(), values)


def expect_members(group, members):
    total = on_gpu(RANK)
    dist.all_reduce(total, group=group)
    expect(total, sum(members))


def collectives():
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int64):
        dist.all_reduce(total := on_gpu(RANK, 1, dtype=dtype))
        expect(total, sum(RANKS), SIZE)
    dist.all_reduce(mean := on_gpu(2 * RANK), op=dist.ReduceOp.AVG)
    expect(mean, SIZE - 1)
    dist.reduce(most := on_gpu(RANK), dst=0, op=dist.ReduceOp.MAX)
    expect(most, RANK or SIZE - 1)
    dist.broadcast(large := on_gpu(*[RANK] * 100_000), src=1)
    expect(large, *[1] * 100_000)
    dist.all_gather_into_tensor(each := torch.empty(SIZE, device=DEVICE), on_gpu(RANK))
    expect(each, *RANKS)
    dist.reduce_scatter_tensor(own := on_gpu(0), each)
    expect(own, SIZE * RANK)
    dist.all_to_all_single(each, on_gpu(*[10 * RANK + peer for peer in RANKS]))
    expect(each, *[10 * peer + RANK for peer in RANKS])
    dist.scatter(own, [on_gpu(7 + peer) for peer in RANKS] if RANK == 0 else None, src=0)
    expect(own, 7 + RANK)
    dist.barrier()


def batches():
    received = on_gpu(-1)
    after, before = (RANK + 1) % SIZE, (RANK - 1) % SIZE
    ring = [dist.P2POp(dist.isend, on_gpu(RANK), after), dist.P2POp(dist.irecv, received, before)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    expect(received, before)
    short, long = on_gpu(1), on_gpu(2, 3)
    with dist._coalescing_manager():
        dist.all_reduce(short)
        dist.all_reduce(long)
    expect(short, SIZE)
    expect(long, 2 * SIZE, 3 * SIZE)


def graph():
    dist.all_reduce(power := on_gpu(1))
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        dist.all_reduce(power)
    for _ in range(3):
        captured.replay()
    expect(power, SIZE**4)


def run_ahead():
    dist.all_reduce(total := on_gpu(1))
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    torch.cuda._sleep(1_000_000_000)
    dist.all_reduce(total)
    end.record()
    assert not end.query()
    expect(total, SIZE**2)
    assert start.elapsed_time(end) >= 1000


def train(model):
    for _ in range(2):
        model(torch.randn(4, 8, device=DEVICE)).sum().backward()
    torch.cuda.synchronize()


def ddp():
    layer = torch.nn.Linear(8, 8).to(DEVICE)
    train(torch.nn.parallel.DistributedDataParallel(layer))
    assert layer.weight.grad is not None


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)).to(DEVICE)
    for part in [*model, model]:
        fully_shard(part)
    train(model)
    assert model[0].weight.grad.to_local().shape == (8 // SIZE, 8)


def triton_kernel():
    import triton
    import triton.language as tl

    @triton.jit
    def clear(values):
        tl.store(values, 0.0)

    clear[(1,)](on_gpu(1))
    torch.cuda.synchronize()


def split():
    halves = [RANKS[::2], RANKS[1::2]]
    expect_members(dist.split_group(split_ranks=halves), halves[RANK % 2])


def shrink():
    group = dist.new_group(RANKS)
    expect_members(group, RANKS)
    if RANK != 1:
        expect_members(dist.shrink_group([1], group), [rank for rank in RANKS if rank != 1])


def reconfigure():
    """All ranks, then all but the last, and then all again."""
    store = dist.distributed_c10d._get_default_store()
    for number, members in enumerate([RANKS, RANKS[:-1], RANKS], 1):
        if RANK in members:
            store.set(f"handle-{number}-{RANK}", dist._get_reconfigure_handle())
            handles = [store.get(f"handle-{number}-{rank}").decode() for rank in members]
            dist._reconfigure(number, handles).wait()
            expect_members(None, members)


def steps_with_a_short_timeout():
    dist.barrier()
    set_timeout = getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout
    set_timeout(timedelta(seconds=3))
    for step in range(4):
        dist.all_reduce(total := on_gpu(1))
        if total.item() != SIZE:
            time.sleep(60)  # Until torch ends the rank.
        print(f"rank {RANK} ended step {step}\n", end="", flush=True)


def illegal_address():
    if RANK == 1:
        torch.cuda._sleep(-31)
    torch.cuda.synchronize()


torch.cuda.set_device(DEVICE)
if "reconfigure" in STEPS:
    dist.init_process_group(BACKEND, enable_reconfigure=True)
else:
    dist.init_process_group(BACKEND, device_id=DEVICE if "split" in STEPS else None)
for name in STEPS:
    globals()[name]()
print(f"rank {RANK} is done\n", end="", flush=True)
dist.destroy_process_group()
