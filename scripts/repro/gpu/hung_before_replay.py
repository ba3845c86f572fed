"""Prepare each request and replay a graph; on one GPU the preparation spins ahead of the replay."""
# repro: env=RANKTRACE_STALL_SECONDS=4 stop_after=spinning+10

import sys

import torch
import torch.distributed as dist

from job_setup import capture, cycles, start

device = start(needs_gpu=True)
hidden = torch.zeros(256, device=device)


def step() -> None:
    dist.all_reduce(hidden.mul_(0.5))


step()
graph = capture(step)

for request in range(6):
    hangs = request == 3 and dist.get_rank() == 1
    if hangs:
        sys.stderr.write("spinning\n")
    # The kernel ends by itself, so the GPU is free again even if nothing stops the job.
    torch.cuda._sleep(cycles(seconds=25 if hangs else 0.005))  # <- cause
    graph.replay()  # <- cause
    hidden.cpu()

graph.reset()
dist.destroy_process_group()
