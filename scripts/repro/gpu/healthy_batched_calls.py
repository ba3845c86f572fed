"""Coalesce sums and batch a ring of messages, while a receive waits on a split group."""

import time

import torch
import torch.distributed as dist

from job_setup import start

device = start(needs_gpu=True)
rank, size = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % size, (rank - 1) % size
# One communicator's kernels run in order, so an early receive needs a communicator of its own.
pipeline = dist.split_group(split_ranks=[[0, 1]])
mine = torch.full((64,), float(rank)).to(device)
from_ring, activations = torch.empty_like(mine), torch.empty_like(mine)
buckets = [torch.empty_like(mine) for _ in range(3)]


def exchange() -> None:
    for bucket in buckets:
        bucket.copy_(mine)
    with dist._coalescing_manager():
        for bucket in buckets:
            dist.all_reduce(bucket)
    ring = [dist.P2POp(dist.isend, mine, after), dist.P2POp(dist.irecv, from_ring, before)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert buckets[-1][0].item() == sum(range(size))
    assert from_ring[0].item() == before


# The first use of a kernel or of a peer can block the host, so no receive is open during it.
exchange()
for step in range(4):
    if rank == 1:
        arrival = dist.irecv(activations, src=0, group=pipeline)
        if step == 2:
            time.sleep(2)
    if step > 0:
        exchange()
    if rank == 0:
        dist.send(mine, dst=1, group=pipeline)
    elif rank == 1:
        arrival.wait()
torch.cuda.synchronize()
dist.barrier()
dist.destroy_process_group()
