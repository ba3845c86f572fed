"""Capture a step with an all-reduce in a CUDA graph, and mix its replays with eager collectives."""

import torch
import torch.distributed as dist

from job_setup import capture, cycles, start

device = start(needs_gpu=True)
size = dist.get_world_size()
batch = torch.zeros(1024, device=device)
total = torch.empty_like(batch)
metric = torch.zeros(1, device=device)


def step() -> None:
    torch.cuda._sleep(cycles(seconds=0.005))
    total.copy_(batch)
    dist.all_reduce(total)


step()
graph = capture(step)

for value in range(1, 6):
    batch.copy_(torch.full((1024,), float(value)))
    graph.replay()
    dist.all_reduce(metric)
    assert total[0].item() == value * size

# NCCL does not destroy a communicator while a graph refers to it.
graph.reset()
dist.destroy_process_group()
