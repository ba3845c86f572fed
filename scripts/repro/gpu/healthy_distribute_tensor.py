"""Shard two weight matrices over a device mesh and reassemble them."""
# repro: env=TORCH_SHOW_CPP_STACKTRACES=1

import time

import torch
import torch.distributed as dist
from torch.distributed._tensor import Shard, distribute_tensor
from torch.distributed.device_mesh import init_device_mesh

from job_setup import start

device = start()
mesh = init_device_mesh(device.type, (dist.get_world_size(),))

for rows in (16, 11):
    weight = torch.arange(rows * 4.0).view(rows, 4)
    sharded = distribute_tensor(weight.to(device), mesh, [Shard(0)])
    assert torch.equal(sharded.full_tensor().cpu(), weight)

# torch 2.4 can deadlock on shutdown while gloo is still releasing tensors.
time.sleep(0.5)
dist.destroy_process_group()
