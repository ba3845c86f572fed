"""Sum three buckets a step; one GPU is slow, while the hosts are equally fast and run ahead."""

import torch
import torch.distributed as dist

from job_setup import cycles, start

device = start(needs_gpu=True)
buckets = [torch.zeros(256, device=device) for _ in range(3)]
# Far more than the few milliseconds for which ranks that share a GPU wait for their turn.
seconds = 0.15 if dist.get_rank() == 1 else 0.02

for step in range(24):
    torch.cuda._sleep(cycles(seconds))  # <- cause
    for bucket in buckets:
        dist.all_reduce(bucket)  # <- cause
    if step % 8 == 7:
        buckets[-1].cpu()
dist.destroy_process_group()
