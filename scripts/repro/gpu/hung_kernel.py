"""Sum gradients at every step; on one GPU a kernel spins, though every host queues the same."""
# repro: env=RANKTRACE_STALL_SECONDS=4 stop_after=spinning+10

import sys

import torch
import torch.distributed as dist

from job_setup import cycles, start

device = start(needs_gpu=True)
gradients = torch.zeros(256, device=device)

for step in range(6):
    hangs = step == 3 and dist.get_rank() == 1
    if hangs:
        sys.stderr.write("spinning\n")
    # The kernel ends by itself, so the GPU is free again even if nothing stops the job.
    torch.cuda._sleep(cycles(seconds=25 if hangs else 0.005))  # <- cause
    dist.all_reduce(gradients)  # <- cause
    gradients.cpu()
dist.destroy_process_group()
