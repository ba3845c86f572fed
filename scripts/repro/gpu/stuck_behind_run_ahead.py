"""Sum 20 buckets a step; one rank's read stalls, while the other hosts queue them all."""

import time

import torch
import torch.distributed as dist

from job_setup import start

device = start(timeout=10)
buckets = [torch.zeros(64, device=device) for _ in range(20)]

for step in range(6):
    if step == 3 and dist.get_rank() == 1:
        # Outlasts the timeout of the ranks that wait, and their abort.
        time.sleep(60)  # <- cause
    for bucket in buckets:
        dist.all_reduce(bucket)
    buckets[-1].cpu()
dist.destroy_process_group()
