"""Keep summing on NCCL while another thread saves a checkpoint through the same group's gloo."""

import shutil
import tempfile
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

from job_setup import start

device = start(needs_gpu=True, backend="cpu:gloo,cuda:nccl")
rank = dist.get_rank()
weights = torch.zeros(1024, device=device)
dist.all_reduce(weights)
shared = [tempfile.mkdtemp(prefix="ranktrace-checkpoints-") if rank == 0 else None]
dist.broadcast_object_list(shared, src=0)
(folder,) = shared

for epoch in range(2):
    saving = dcp.async_save({"weights": weights}, checkpoint_id=f"{folder}/epoch-{epoch}")
    for _ in range(8):
        # On each rank, the checkpoint's collectives fall between two other all-reduces.
        time.sleep(0.022 if rank % 2 else 0.002)
        dist.all_reduce(weights)
    saving.result()

torch.cuda.synchronize()
if rank == 0:
    shutil.rmtree(folder)
dist.destroy_process_group()
