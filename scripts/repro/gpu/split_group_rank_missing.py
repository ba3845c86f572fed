"""Split off a group of trainers; the one rank that is no member leaves out the call."""
# repro: fewest_ranks=3 env=RANKTRACE_STALL_SECONDS=4 stop_after=skipping+8

import sys

import torch
import torch.distributed as dist

from job_setup import start

device = start(needs_gpu=True)
weights = torch.zeros(64, device=device)
dist.broadcast(weights, src=0)
torch.cuda.synchronize()

trainers = [rank for rank in range(dist.get_world_size()) if rank != 1]
if dist.get_rank() in trainers:
    dist.split_group(split_ranks=[trainers])  # <- cause
else:
    sys.stderr.write("skipping\n")
dist.all_reduce(weights)  # <- cause
torch.cuda.synchronize()
dist.destroy_process_group()
