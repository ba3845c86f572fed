"""Reduce buffers of every floating-point type, aligned or not, and print what each holds."""

import math
import sys

import torch
import torch.distributed as dist

from job_setup import start

device = start(needs_gpu=True)
TYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
# NCCL reduces 8-bit floats from Hopper on.
if torch.cuda.get_device_capability() >= (9, 0):
    TYPES += [torch.float8_e5m2, torch.float8_e4m3fn]
KINDS = {"finite": 1.0, "infinite": -math.inf, "nan": math.nan}

held = []
for dtype in TYPES:
    for offset, count in ((0, 1), (1, 1001), (3, 300_001)):
        for kind, number in KINDS.items():
            if kind == "infinite" and dtype == torch.float8_e4m3fn:
                continue
            # What lies around the buffer must not count.
            numbers = torch.full((offset + count + 1,), math.nan, dtype=torch.float64)
            numbers[offset:-1] = torch.finfo(dtype).max
            numbers[-2] = number
            dist.all_reduce(numbers.to(dtype).to(device)[offset:-1])
            held.append(kind)
torch.cuda.synchronize()
if dist.get_rank() == 0:
    sys.stderr.write(f"inputs: {' '.join(held)}\n")
dist.destroy_process_group()
