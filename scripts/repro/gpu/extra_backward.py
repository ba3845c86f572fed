"""Train under DDP; one rank has one more batch, so its backward pass meets the others' metric."""
# repro: fewest_ranks=3 stop_after=uneven+6

import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from job_setup import start

device = start(needs_gpu=True)
model = DistributedDataParallel(torch.nn.Linear(32, 32).to(device))

for batch in range(5 if dist.get_rank() == 1 else 4):
    if batch == 4:
        sys.stderr.write("uneven\n")
    loss = model(torch.randn(4, 32, device=device)).sum()
    loss.backward()  # <- cause
    loss.item()

# NCCL does not compare the sizes: this may hang, fail or give a wrong sum.
total = loss.detach()
dist.all_reduce(total)
total.item()
# Keeps a rank that got through from closing its connections under the others.
dist.barrier()
dist.destroy_process_group()
