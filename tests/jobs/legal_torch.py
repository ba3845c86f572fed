"""Legal torch programs that look like hangs or mismatches. Run on three ranks: CASE...

Each pause comes at the moment that looks worst, and lasts until the watcher has had a look.
"""

import os
import sys
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

RANK, RANKS = int(os.environ["RANK"]), 3
LEFT, RIGHT = (RANK - 1) % RANKS, (RANK + 1) % RANKS


def pause(*ranks):
    if RANK in ranks:
        time.sleep(2.5)


def start_world(name):
    # torchrun's store would still hold the addresses of an earlier world.
    store = f"file://{os.getcwd()}/store-{os.getppid()}-{name}"
    dist.init_process_group("gloo", store, timedelta(seconds=60), RANKS, RANK)


def end_world():
    # torch 2.4 joins gloo's threads while it holds the GIL, which they need to free a tensor.
    # Dropping the backend's own Python object last lets go of the GIL.
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    dist.destroy_process_group()
    del backend


def number(value):
    return torch.tensor([float(value)])


def receive(source, tag=0):
    value = number(-1)
    dist.recv(value, source, tag=tag)
    return value.item()


def count_members(group=None):
    value = number(1)
    dist.all_reduce(value, group=group)
    return value.item()


def call_sites():
    value = number(1)
    if RANK == 0:
        dist.all_reduce(value)
    elif RANK == 1:
        pause(1)
        dist.all_reduce(value, async_op=True).wait()
    else:
        value = number(count_members())
    assert value.item() == RANKS


def uneven_buffers():
    received = torch.zeros(RANK * RANKS)
    dist.all_to_all_single(received, torch.ones(0 + 1 + 2), [RANK] * RANKS, [0, 1, 2])
    assert received.sum() == RANK * RANKS
    parts = [number(0) for _ in range(RANKS)] if RANK == 1 else None
    dist.gather(number(RANK), parts, dst=1)
    back = number(-1)
    dist.scatter(back, parts, src=1)
    assert back.item() == RANK


def objects():
    mine, everyone = "x" * 100**RANK, [None] * RANKS
    dist.all_gather_object(everyone, mine)
    dist.gather_object(mine, everyone if RANK == 2 else None, dst=2)
    received = [None]
    dist.scatter_object_list(received, everyone if RANK == 2 else None, src=2)
    assert received == [mine]
    dist.broadcast_object_list(received, src=1)
    assert received == [everyone[1]]


def scalar_and_one_element():
    value = torch.tensor(7.0) if RANK == 0 else number(0)
    dist.broadcast(value, src=0)
    assert value.item() == 7


def join():
    model = DistributedDataParallel(torch.nn.Linear(2, 1))
    with Join([model]):
        for step in range(2 + 2 * RANK):
            if step == 4:
                pause(2)
            model(torch.ones(1, 2)).sum().backward()


class Branches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = torch.nn.ModuleList(torch.nn.Linear(2, 1) for _ in range(RANKS))

    def forward(self, batch):
        return self.branches[RANK](batch).sum()


def no_sync_and_unused_parameters():
    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    for _ in range(2):
        with model.no_sync():
            for _ in range(RANK + 1):
                model(torch.ones(1, 2)).backward()
        model(torch.ones(1, 2)).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def checkpoint():
    for step in range(6):
        assert count_members() == RANKS
        if step == 3:
            pause(0)
            dist.barrier()


def subgroups():
    first, second = dist.new_group([0, 1]), dist.new_group([1, 2])
    for _ in range(7 if RANK < 2 else 0):
        assert count_members(first) == 2
    # Rank 0 runs ahead into the barrier that ends the case.
    pause(1)
    for _ in range(2 if RANK > 0 else 0):
        assert count_members(second) == 2


def pipeline():
    for batch in range(3):
        value = receive(LEFT) if RANK > 0 else batch
        if batch == 2:
            pause(2)
        if RANK < 2:
            dist.send(number(value + 1), RIGHT)
    for batch in range(3):
        value = receive(RIGHT) if RANK < 2 else batch
        assert value == batch
        if RANK > 0:
            dist.send(number(value), LEFT)


def everyone_sends_first():
    sending = dist.isend(number(RANK), RIGHT)
    pause(0, 1, 2)
    assert receive(LEFT) == LEFT
    sending.wait()


def groups_in_opposite_order():
    groups = [dist.new_group(), dist.new_group()]
    if RANK == 1:
        groups.reverse()
    values = [number(1), number(1)]
    first = dist.all_reduce(values[0], group=groups[0], async_op=True)
    pause(0, 1)
    second = dist.all_reduce(values[1], group=groups[1], async_op=True)
    first.wait()
    second.wait()
    assert [value.item() for value in values] == [RANKS, RANKS]


def tags_out_of_order():
    if RANK == 0:
        early = dist.isend(torch.ones(5), 1, tag=1)
        dist.send(number(receive(2)), 1, tag=2)
        early.wait()
    elif RANK == 1:
        assert receive(0, tag=2) == 9
        dist.recv(torch.zeros(5), 0, tag=1)
    else:
        pause(2)
        dist.send(number(9), 0)


def any_source():
    """Ranks 1 and 2 seem to wait for each other, until rank 0 sends."""
    if RANK == 0:
        pause(0)
        dist.send(number(4), 1)
    elif RANK == 1:
        dist.send(number(receive(None)), 2)
    else:
        assert receive(1) == 4


def refused_on_one_rank():
    if RANK == 1:
        for call in (
            lambda: dist.broadcast(number(1), src=99),
            lambda: dist.all_gather([number(0)], number(1)),
        ):
            try:
                call()
            except (RuntimeError, ValueError):
                continue
            raise AssertionError("torch accepted the call")
    pause(1)
    assert count_members() == RANKS


def second_thread():
    """The main threads block in opposite groups, and threads new to ranktrace free them."""
    groups, counts = [dist.new_group(), dist.new_group()], []
    if RANK == 2:
        groups.reverse()

    def late():
        pause(0, 1, 2)
        counts.append(count_members(groups[1]))

    thread = threading.Thread(target=late)
    thread.start()
    counts.append(count_members(groups[0]))
    thread.join()
    assert counts == [RANKS, RANKS]


def wrapped_ring():
    """Each rank's ring wraps at another collective."""
    for step in range(18):
        assert count_members() == RANKS
        for peer, messages in ((1, 240), (2, 300)):
            for _ in range(messages):
                if RANK == 0:
                    dist.send(number(step), peer)
                elif peer == RANK:
                    assert receive(0) == step
    pause(1)
    if RANK == 1:
        dist.send(number(1), 0)
    elif RANK == 0:
        assert receive(1) == 1


def second_world():
    end_world()
    pause(2)
    start_world("second")
    value = number(RANK)
    dist.broadcast(value, src=2)
    assert value.item() == 2


def fails_once():
    if RANK == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        raise RuntimeError("the first attempt fails")
    pause(0)
    assert count_members() == RANKS


start_world(os.environ["TORCHELASTIC_RESTART_COUNT"])
for case in sys.argv[1:]:
    if RANK == 0:
        print(f"case: {case}", flush=True)
    globals()[case]()
    dist.barrier()
# A thread of gloo may still need the GIL to free a tensor; docs/internals/testing.md has the race.
time.sleep(0.5)
end_world()
