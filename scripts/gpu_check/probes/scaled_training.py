"""Train with a loss scaler under DDP and FSDP2, and print a digest of the weights."""

import hashlib
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from job_setup import start

device = start(needs_gpu=True)


def make_network() -> torch.nn.Module:
    torch.manual_seed(0)
    return torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(3))).to(device)


def train(model: torch.nn.Module, scaler: torch.amp.GradScaler) -> None:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    torch.manual_seed(1 + dist.get_rank())
    for step in range(12):
        # The last step overflows on one rank alone.
        size = 1e4 if step == 11 and dist.get_rank() == 1 else 1
        with torch.autocast("cuda", torch.float16, enabled=scaler.is_enabled()):
            output = model(torch.randn(16, 256, device=device))
        loss = (output.float() * size).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        dist.all_reduce(loss.detach())


replicated = DistributedDataParallel(make_network())
train(replicated, torch.amp.GradScaler(init_scale=2.0**28))
digest = hashlib.sha256()
for parameter in replicated.parameters():
    digest.update(parameter.detach().cpu().numpy().tobytes())

for shape in ((dist.get_world_size(),), (dist.get_world_size(), 1)):
    mesh = init_device_mesh("cuda", shape, mesh_dim_names=("replica", "shard")[-len(shape) :])
    sharded = fully_shard(make_network(), mesh=mesh)
    train(sharded, torch.amp.GradScaler(enabled=False))
    for parameter in sharded.parameters():
        digest.update(parameter.full_tensor().detach().cpu().numpy().tobytes())
if dist.get_rank() == 0:
    sys.stderr.write(f"weights: {digest.hexdigest()[:16]}\n")
dist.destroy_process_group()
