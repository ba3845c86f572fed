"""Replay one graph for short requests and one for long ones; on one GPU, the second one spins."""
# repro: env=RANKTRACE_STALL_SECONDS=4,RANKTRACE_CUDA_GRAPH_MARKS=1 stop_after=spinning+10

import sys

import torch
import torch.distributed as dist

from job_setup import capture, cycles, start

device = start(needs_gpu=True)
hidden = torch.zeros(256, device=device)
hangs = dist.get_rank() == 1


def step(seconds: float = 0.005) -> None:
    torch.cuda._sleep(cycles(seconds))  # <- cause
    dist.all_reduce(hidden)  # <- cause


step()
short = capture(step)
# The kernel ends by itself, so the GPU is free again even if nothing stops the job.
long = capture(lambda: step(25 if hangs else 0.01))

for graph in (short, short, short, long, short):
    if graph is long and hangs:
        sys.stderr.write("spinning\n")
    graph.replay()  # <- cause
    hidden.cpu()

short.reset()
long.reset()
dist.destroy_process_group()
