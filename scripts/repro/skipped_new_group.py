"""Make a group for evaluation, which one rank thinks it can do without, and then the pairs."""

from datetime import timedelta

import torch
import torch.distributed as dist

TIMEOUT = timedelta(seconds=8)

dist.init_process_group("gloo", timeout=TIMEOUT)
rank = dist.get_rank()
if rank != 3:
    evaluators = dist.new_group([0, 1, 2], timeout=TIMEOUT)  # <- cause
pairs = [dist.new_group(members, timeout=TIMEOUT) for members in ([0, 1], [2, 3])]

gradients = torch.ones(8)
for _ in range(4):
    dist.all_reduce(gradients, group=pairs[rank // 2])
    dist.barrier()
dist.destroy_process_group()
