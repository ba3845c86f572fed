"""Train under DDP; in one step, one number of one rank's weights is overwritten."""
# repro: fewest_ranks=3 env=RANKTRACE_VALUES=all

import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from job_setup import start

device = start()
network = torch.nn.Sequential()
network.add_module("encoder", torch.nn.Linear(1024, 1024))
network.add_module("head", torch.nn.Linear(1024, 1))
model = DistributedDataParallel(network.to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

for step in range(1, 9):
    model(torch.randn(8, 1024, device=device)).square().mean().backward()
    optimizer.step()  # <- cause
    optimizer.zero_grad()
    if step == 4 and dist.get_rank() == 1:
        network.encoder.weight.data[700, 3:4].copy_(torch.tensor([0.25]))

# torch 2.4 can deadlock on shutdown while gloo is still releasing tensors.
time.sleep(0.5)
dist.destroy_process_group()
