"""Queue many steps ahead of the GPU, and read the result once, at the end."""

import sys
import time

import torch
import torch.distributed as dist

from job_setup import cycles, start

device = start(needs_gpu=True)
peak = torch.tensor([float(dist.get_rank())], device=device)
gradients = torch.zeros(4096, device=device)


def step():
    torch.cuda._sleep(cycles(seconds=0.05))
    work = dist.all_reduce(gradients, async_op=True)
    dist.all_reduce(peak, op=dist.ReduceOp.MAX)
    work.wait()


# The first launch of a kernel loads it, which can wait for the GPU.
step()
torch.cuda.synchronize()

for _ in range(60):
    step()
queued = time.monotonic()
assert peak.item() == dist.get_world_size() - 1
sys.stderr.write(f"the host was {time.monotonic() - queued:.1f} s ahead\n")
dist.destroy_process_group()
