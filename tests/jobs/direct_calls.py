"""Collectives that pass no function of torch.distributed. Rank 0 calls its back end itself, and
rank 1 makes the same calls through its group."""

import time

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

dist.init_process_group("gloo")
rank, group = dist.get_rank(), dist.group.WORLD
via = group._get_backend(torch.device("cpu")) if rank == 0 else group
one, parts = torch.ones(3), [torch.ones(3), torch.ones(3)]
options = dist.ReduceOptions()
options.rootRank, options.reduceOp = 1, dist.ReduceOp.MAX

via.allreduce([one]).wait()  # <- all_reduce
via.allreduce(one, op=dist.ReduceOp.MIN).wait()  # <- all_reduce
via.broadcast(one, root=1).wait()  # <- broadcast
via.reduce([one], options).wait()  # <- reduce
via.allgather(parts, one).wait()  # <- all_gather
via.alltoall_base(torch.ones(4), torch.ones(4), [], []).wait()  # <- all_to_all
via.barrier().wait()  # <- barrier
(via.send if rank == 0 else via.recv)([one], 1 - rank, 5).wait()  # <- message


def summed(tensor):
    return functional.all_reduce(tensor * 2, "sum", group) + 1  # <- functional


assert summed(torch.ones(2)).tolist() == [5, 5]
for backend in ("eager", "aot_eager"):
    torch.compiler.reset()
    result = torch.compile(summed, backend=backend)(torch.ones(2))  # <- compiled_call
    assert result.tolist() == [5, 5]
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
dist.destroy_process_group()
