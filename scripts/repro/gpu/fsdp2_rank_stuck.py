"""Train a sharded model; one rank's read stalls, while the other hosts queue a whole step."""
# repro: env=RANKTRACE_STALL_SECONDS=4 stop_after=stalling+8

import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

from job_setup import start

device = start(needs_gpu=True)
model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(6))).to(device)
for module in [*model, model]:
    fully_shard(module)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(5):
    if step == 3 and dist.get_rank() == 1:
        sys.stderr.write("stalling\n")
        time.sleep(30)  # <- cause
    loss = model(torch.randn(8, 64, device=device)).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
dist.destroy_process_group()
