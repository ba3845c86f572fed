"""Train a sharded model, whose collectives come from side streams and from autograd's thread."""

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

from job_setup import cycles, start

device = start(needs_gpu=True)
model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(6))).to(device)
for module in [*model, model]:
    fully_shard(module)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for _ in range(5):
    # Lets the host run ahead.
    torch.cuda._sleep(cycles(seconds=0.2))
    model(torch.randn(8, 64, device=device)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
torch.cuda.synchronize()
dist.destroy_process_group()
