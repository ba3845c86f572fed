"""Sum activations and gradients in two groups, on one stream; one rank swaps the two."""
# repro: fewest_ranks=3 env=RANKTRACE_STALL_SECONDS=4 stop_after=swapping+8

import sys

import torch
import torch.distributed as dist

from job_setup import start

device = start(needs_gpu=True)
activation_group, gradient_group = dist.new_group(), dist.new_group()
activations, gradients = torch.zeros(32, device=device), torch.zeros(8, device=device)

for step in range(5):
    flushes_early = step == 3 and dist.get_rank() == 1
    if flushes_early:
        sys.stderr.write("swapping\n")
        dist.all_reduce(gradients, group=gradient_group)  # <- cause
    dist.all_reduce(activations, group=activation_group)
    if not flushes_early:
        dist.all_reduce(gradients, group=gradient_group)
    torch.cuda.synchronize()
dist.destroy_process_group()
