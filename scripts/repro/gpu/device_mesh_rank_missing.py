"""Build a device mesh, while one rank is still downloading its data."""
# repro: fewest_ranks=4 env=RANKTRACE_STALL_SECONDS=4 stop_after=downloading+8

import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from job_setup import start

device = start(needs_gpu=True)
size = dist.get_world_size()
width = 1 if size % 2 else 2
dist.barrier()

if dist.get_rank() == 1:
    sys.stderr.write("downloading\n")
    time.sleep(30)  # <- cause
mesh = init_device_mesh("cuda", (size // width, width), mesh_dim_names=("data", "tensor"))
dist.all_reduce(torch.zeros(8, device=device), group=mesh.get_group("data"))
torch.cuda.synchronize()
dist.destroy_process_group()
