"""Train a small transformer under DDP, and print the time of a step."""

import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from job_setup import start

WIDTH, BLOCKS, STEPS_EACH = 256, 11, 10

device = start(needs_gpu=True)
# Attention is then made of ordinary kernels, which are the same on every GPU.
torch.backends.cuda.enable_mem_efficient_sdp(False)
layer = torch.nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True)
# Its kernels are short and its buckets small, so a cost on the host is not hidden by the GPU.
model = DistributedDataParallel(torch.nn.TransformerEncoder(layer, 4).to(device), bucket_cap_mb=1)
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 128, WIDTH, device=device)


def seconds_a_step() -> float:
    begin = time.perf_counter()
    for _ in range(STEPS_EACH):
        model(batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()
    return (time.perf_counter() - begin) / STEPS_EACH


seconds_a_step()  # Loads the kernels, and lets DDP settle its buckets.
median = statistics.median(seconds_a_step() for _ in range(BLOCKS))
if dist.get_rank() == 0:
    sys.stderr.write(f"{BLOCKS * STEPS_EACH} steps: {median * 1e3:.4f} ms each\n")
dist.destroy_process_group()
