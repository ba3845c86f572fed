"""FSDP2 with a distributed checkpoint. With --fault, rank 1 cannot write its part."""

import errno
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


class Position:
    def __reduce__(self):
        if "--fault" in sys.argv and dist.get_rank() == 1:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")  # <- cause
        return int, (7,)


dist.init_process_group("gloo")
model = fully_shard(torch.nn.Linear(4, 4), mesh=init_device_mesh("cpu", (2,)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(torch.randn(2, 4)).sum().backward()
    optimizer.step()
dcp.save({**model.state_dict(), f"position-{dist.get_rank()}": Position()}, checkpoint_id="saved")
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
dist.destroy_process_group()
