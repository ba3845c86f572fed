"""Average a loss at every step, and stop when it is not finite; one rank's loss is NaN once."""

import math

import torch
import torch.distributed as dist

from job_setup import start

device = start()

for step in range(6):
    is_all_masked = step == 3 and dist.get_rank() == 1
    loss = torch.tensor([math.nan if is_all_masked else 0.5]).to(device)
    dist.all_reduce(loss)  # <- cause
    if not math.isfinite(loss.item()):
        raise FloatingPointError(f"the loss diverged in step {step}")
dist.destroy_process_group()
