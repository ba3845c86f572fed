"""Train under DDP; one rank clips its gradients after they were averaged, and the others do not."""
# repro: env=RANKTRACE_VALUES=all

import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo", timeout=timedelta(seconds=30))
network = torch.nn.Sequential()
network.add_module("trunk", torch.nn.Linear(8, 8))
network.add_module("head", torch.nn.Linear(8, 1))
model = DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(1, 13):
    optimizer.zero_grad()
    model(torch.randn(16, 8)).square().mean().backward()
    if step >= 5 and dist.get_rank() == 3:
        torch.nn.utils.clip_grad_value_([network.head.weight], 1e-6)
    optimizer.step()  # <- cause
dist.destroy_process_group()
time.sleep(0.5)  # gloo's threads abort the process if Python exits before they are idle.
