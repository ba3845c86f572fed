"""Jobs of three ranks whose records point away from the truth. The argument names one."""

import contextlib
import importlib
import io
import logging.handlers
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
RANK = dist.get_rank()
PAST_A_PROOF = 3


def caught_timeouts():
    """Each is a cycle of waits until it times out."""
    probe = dist.new_group(timeout=timedelta(seconds=PAST_A_PROOF))
    if RANK == 1:
        with contextlib.suppress(RuntimeError):
            dist.all_reduce(torch.ones(1), group=probe)
    dist.barrier()
    check = dist.new_group()
    if RANK == 0:
        with contextlib.suppress(RuntimeError):
            dist.monitored_barrier(check, timedelta(seconds=PAST_A_PROOF))
    dist.barrier()


def shapes_that_complete():
    if RANK == 0:
        time.sleep(PAST_A_PROOF)
    dist.all_reduce(torch.ones((3, 2) if RANK == 1 else (2, 3)))  # <- shapes_that_complete


def timer_ends_the_cycle():
    if RANK == 0:
        threading.Timer(PAST_A_PROOF, dist.send, (torch.ones(1), 1)).start()
        dist.recv(torch.ones(1), 1)
    elif RANK == 1:
        dist.recv(torch.ones(1), 0)
        dist.send(torch.ones(1), 0)
    dist.barrier()


def deadlock_beside_idle_threads():
    threading.Thread(target=queue.Queue().get, daemon=True).start()
    logging.handlers.QueueListener(queue.SimpleQueue()).start()
    pool = ThreadPoolExecutor()
    pool.submit(int).result()
    importlib.import_module("tqdm").tqdm(file=io.StringIO())
    dist.recv(torch.ones(1), (RANK + 1) % 3)


def polls_for_stuck_rank():
    pair = dist.new_group([1, 2])
    if RANK == 0:
        dist.recv(torch.ones(1), 1)
    elif RANK == 1:
        work = dist.all_reduce(torch.ones(1), group=pair, async_op=True)
        while not work.is_completed():
            time.sleep(0.01)
    time.sleep(100)  # <- polls_for_stuck_rank


def own_store_times_out():
    if RANK == 1:
        store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        store.wait(["never"], timedelta(seconds=1))  # <- own_store_times_out
    dist.barrier()


def mismatch_after_refused_call():
    if RANK == 0:
        with contextlib.suppress(RuntimeError, ValueError):
            dist.all_gather([torch.ones(4)], torch.ones(4))
    reduction = dist.ReduceOp.MAX if RANK == 1 else dist.ReduceOp.SUM
    dist.all_reduce(torch.ones(4), reduction)  # <- mismatch_after_refused_call


globals()[sys.argv[1]]()
dist.barrier()
time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
dist.destroy_process_group()
