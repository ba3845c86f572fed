"""Training with FSDP. With --fault, rank 2 stops inside a layer, between two of FSDP's gathers."""

import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(6, 6)
        self.calls = 0

    def forward(self, batch):
        self.calls += 1
        if "--fault" in sys.argv and self.calls == 3 and dist.get_rank() == 2:
            time.sleep(3600)  # <- cause
        return self.linear(batch).tanh()


dist.init_process_group("gloo", timeout=timedelta(seconds=8))
mesh = init_device_mesh("cpu", (dist.get_world_size(),))
torch.manual_seed(0)
model = torch.nn.Sequential(Layer(), Layer(), Layer())
for module in (*model, model):
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

torch.manual_seed(dist.get_rank())
for step in range(6):
    loss = model(torch.randn(4, 6)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"loss {step}: {loss.item()!r}")
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
dist.destroy_process_group()
