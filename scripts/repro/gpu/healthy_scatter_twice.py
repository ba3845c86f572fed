"""Hand every rank its slice of two consecutive batches."""
# repro: env=TORCH_SHOW_CPP_STACKTRACES=1

import torch
import torch.distributed as dist

from job_setup import start

device = start()
rank, size = dist.get_rank(), dist.get_world_size()
mine = torch.empty(64, device=device)

for batch in range(2):
    slices = None
    if rank == 0:
        slices = [torch.full((64,), float(batch + r)).to(device) for r in range(size)]
    dist.scatter(mine, scatter_list=slices, src=0)
    assert mine[0].item() == batch + rank
dist.destroy_process_group()
