"""Train under DDP in bfloat16; one rank gets a NaN in a batch, and nothing ever checks."""

import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from job_setup import start

device = start()
layers = {"encoder": torch.nn.Linear(512, 512), "head": torch.nn.Linear(512, 1)}
network = torch.nn.Sequential()
for name, layer in layers.items():
    network.add_module(name, layer)
model = DistributedDataParallel(network.to(device, torch.bfloat16))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

for step in range(8):
    batch = torch.randn(8, 512, device=device, dtype=torch.bfloat16)
    if step == 4 and dist.get_rank() == 1:
        batch[0, 0] = torch.nan
    model(batch).square().mean().backward()  # <- cause
    optimizer.step()
    optimizer.zero_grad()

# torch 2.4 can deadlock on shutdown while gloo is still releasing tensors.
time.sleep(0.5)
dist.destroy_process_group()
