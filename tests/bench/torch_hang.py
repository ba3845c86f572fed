"""Trains for a moment, to fill the records with real call sites, and then hangs as told."""

import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
for _ in range(100):
    loss = model(torch.ones(8)).sum()
    loss.backward()
    dist.all_reduce(loss.detach())
print(f"waiting since {time.monotonic_ns()} ns", flush=True)
if sys.argv[1] == "deadlock":
    dist.recv(torch.ones(1), (dist.get_rank() + 1) % dist.get_world_size())
elif dist.get_rank() == 1:
    dist.broadcast(torch.ones(1), 0)
else:
    dist.all_reduce(torch.ones(1))
