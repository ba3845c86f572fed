"""Sum a loss at every step; one rank's read stalls until torch's watchdog has ended the others."""
# repro: env=RANKTRACE_STALL_SECONDS=3

import time

import torch
import torch.distributed as dist

from job_setup import shorten_timeout, start

device = start(needs_gpu=True)
loss = torch.zeros(1, device=device)

for step in range(6):
    if step == 1:
        shorten_timeout(seconds=7)
    if step == 3 and dist.get_rank() == 1:
        # Outlasts the timeout of the ranks that wait, and their abort.
        time.sleep(60)  # <- cause
    dist.all_reduce(loss)
    loss.item()
dist.destroy_process_group()
