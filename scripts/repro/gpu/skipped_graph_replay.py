"""Replay a graph with an all-reduce for each request; one rank skips a replay, and ends early."""
# repro: env=RANKTRACE_STALL_SECONDS=4 stop_after=idle+8

import sys
import time

import torch
import torch.distributed as dist

from job_setup import capture, start

device = start(needs_gpu=True)
hidden = torch.zeros(256, device=device)


def step() -> None:
    dist.all_reduce(hidden.mul_(0.5))


step()
graph = capture(step)

for request in range(6):
    if request == 3 and dist.get_rank() == 1:
        continue
    graph.replay()
    hidden.cpu()

# Stands for the wait for more requests. The others are still in their last replay.
sys.stderr.write("idle\n")
time.sleep(30)  # <- cause
graph.reset()
dist.destroy_process_group()
