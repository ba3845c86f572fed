"""Training whose numbers go wrong, or only seem to. The argument names the scenario."""

import math
import sys
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def network():
    layers = torch.nn.Sequential()
    layers.add_module("trunk", torch.nn.Linear(8, 8))
    layers.add_module("head", torch.nn.Linear(8, 2))
    return layers


def train(model, optimizer, steps, after_backward=lambda step: None):
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.randn(16, 8)).square().mean().backward()  # <- gradient
        after_backward(step)
        optimizer.step()  # <- step


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def nan_in_gradient():
    inner, steps = network(), iter(range(100))
    inner.trunk.weight.register_hook(
        lambda gradient: gradient * (math.nan if next(steps) == 4 and rank == 1 else 1)
    )
    model = DistributedDataParallel(inner)
    train(model, sgd(model), 9)


def nan_in_one_metric():
    for step in range(6):
        metrics = {name: torch.ones(()) for name in ("accuracy", "loss", "tokens")}
        if step == 4 and rank == 2:
            metrics["loss"] /= 0
        for value in metrics.values():
            dist.all_reduce(value)  # <- metric
        assert metrics["loss"].isfinite(), "the loss is not finite"


def stuck_scaler():
    model, scaler = DistributedDataParallel(network()), torch.amp.GradScaler("cpu")
    optimizer = sgd(model)
    for step in range(40):
        optimizer.zero_grad()
        batch = torch.randn(16, 8) * (math.nan if step >= 10 and rank == 1 else 1)
        scaler.scale(model(batch).square().mean()).backward()  # <- scaler
        scaler.step(optimizer)
        scaler.update()


def unrelated_error_after_overflow():
    model, scaler = DistributedDataParallel(network()), torch.amp.GradScaler("cpu")
    optimizer = sgd(model)
    for step in range(6):
        optimizer.zero_grad()
        factor = math.inf if step == 5 and rank == 1 else 1
        scaler.scale(model(torch.randn(16, 8)).square().mean() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    if rank == 2:
        raise OSError("the disk is full")  # <- unrelated
    dist.barrier()


def late_drift():
    inner = network()
    model = DistributedDataParallel(inner)

    def change(step):
        if step == 39 and rank == 2:
            inner.head.bias.grad += 1

    train(model, sgd(model), 700, change)


def hybrid_drift():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (size, 1), mesh_dim_names=("replica", "shard"))
    torch.manual_seed(0)
    model = fully_shard(network(), mesh=mesh)

    def change(step):
        if step == 2 and rank == 1:
            model.head.bias.grad.to_local().add_(1)

    train(model, torch.optim.SGD(model.named_parameters(), lr=0.01), 6, change)


def swapped_keys():
    def log(metrics):
        device = f"cpu:{rank}"  # noqa: F841 - a string that differs by design
        for key in sorted(metrics, reverse=rank == 1):
            reduce = lambda: dist.all_reduce(metrics[key])  # noqa: B023, E731  # <- keys
            reduce()

    for _ in range(3):
        log({name: torch.ones(()) for name in ("loss", "accuracy", "tokens")})


def legal():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    # Each rank updates its own shard, and they exchange them within the outer step.
    model = DistributedDataParallel(network())
    train(model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam), 10)

    # Ranks that run out of data make fewer steps, in each of two epochs.
    model = DistributedDataParallel(network())
    optimizer = sgd(model)
    for _ in range(2):
        with model.join():
            train(model, optimizer, 4 + 3 * rank)

    # Local SGD.
    model = DistributedDataParallel(network())
    with model.no_sync():
        train(model, sgd(model), 10)

    # The job changes each result the moment that it has it.
    model = DistributedDataParallel(network(), gradient_as_bucket_view=True)
    train(model, sgd(model), 10)
    for _ in range(100):
        values = torch.ones(100_000)
        dist.all_reduce(values, async_op=True).get_future().wait()
        values[-1] = rank
        dist.broadcast(values, 0)
        values[-1] = rank

    # Each rank takes the tasks in its own order, with a step for each.
    weight = torch.ones(2, requires_grad=True)
    for task in sorted(("translate", "summarize"), reverse=rank == 1):
        (weight * len(task)).sum().backward()
        dist.all_reduce(weight.grad)

    # A scaler of the job's own skips its first steps, and its last.
    model = DistributedDataParallel(network())
    optimizer = sgd(model)
    for step in range(12):
        optimizer.zero_grad()
        scale = math.inf if (step < 3 and rank == 0) or (step == 11 and rank == 1) else 1
        (model(torch.randn(16, 8)).square().mean() * scale).backward()
        if all(each.grad.isfinite().all() for each in model.parameters()):
            optimizer.step()

    dist.all_reduce(torch.ones(4, 4).to_sparse())
    dist.all_reduce(torch.ones(0))
    dist.all_gather_object([None] * size, "x" * rank)


dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(rank)
globals()[sys.argv[1]]()
dist.barrier()
dist.destroy_process_group()
time.sleep(0.5)  # gloo's threads abort the process if Python exits before they are idle.
