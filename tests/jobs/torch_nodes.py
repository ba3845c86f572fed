"""A job for three hosts. It works until the file argv[2] appears, and then does as argv[1] says."""

import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

way, go = sys.argv[1:]
attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
if attempt == "0":
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=100))
else:  # torchrun keeps its store, in which gloo would find the addresses of the first attempt.
    launchers = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    numbers = {name: int(os.environ[name.upper()]) for name in ("rank", "world_size")}
    dist.init_process_group("gloo", store=dist.PrefixStore(attempt, launchers), **numbers)
rank = dist.get_rank()
is_told = torch.zeros(1)
dist.barrier()
print("working", flush=True)
while not is_told:
    is_told += os.path.exists(go)
    dist.all_reduce(is_told)
    time.sleep(0.02)

if way == "restarts" and attempt == "0" and rank == 1:
    raise ValueError("the secret is " + "swordfish")  # <- first
if way == "restarts" and attempt == "1" and rank == 2:
    raise KeyError("another " + "swordfish")  # <- second
if way == "raises" and rank == 0:
    raise ValueError("a bad batch")  # <- raises
if way == "killed" and rank == 1:
    os.kill(os.getpid(), signal.SIGKILL)
if way == "stuck" and rank == 1:
    time.sleep(100)  # <- stuck
if way == "slow" and rank == 1:
    time.sleep(8)
if way == "mismatch" and rank == 2:
    dist.broadcast(is_told, 0)  # <- mismatch
dist.all_reduce(is_told)
time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
dist.destroy_process_group()
