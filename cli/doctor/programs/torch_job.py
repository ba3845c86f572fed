"""The self-test on torch: rank 1 fails in C++ while rank 0 waits for it."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
for step in range(3):
    batch = torch.ones(4, 7 if step == 2 and dist.get_rank() == 1 else 8)
    loss = (batch @ torch.ones(8, 2)).sum()  # <- cause
    dist.all_reduce(loss)
