"""Generates the dumps of a job with tensor, pipeline and data groups that has come to a halt."""

from dataclasses import dataclass

from flight_harness import make_ranks

TENSOR, DATA, STAGES = 2, 2, 3
SIZE = TENSOR * DATA * STAGES
LAYERS = 6
AXES = {"TENSOR": (1, TENSOR), "DATA": (TENSOR, DATA), "PIPELINE": (TENSOR * DATA, STAGES)}


def members(axis, rank):
    stride, size = AXES[axis]
    first = rank - rank // stride % size * stride
    return tuple(range(first, first + size * stride, stride))


GROUPS = sorted({(axis, members(axis, rank)) for axis in AXES for rank in range(SIZE)})


@dataclass(frozen=True)
class Call:
    name: str
    axis: str
    key: tuple  # Equal on all its ranks.
    ranks: tuple
    is_posted: bool = False  # Later work does not wait for it.


def program(rank):
    """The calls of each layer. The host waits for its GPU between layers."""
    line = members("PIPELINE", rank)
    stage = line.index(rank)

    def message(layer, name, other, is_posted):
        pair = tuple(sorted((rank, line[other])))
        return Call(name, "PIPELINE", (layer, pair), pair, is_posted)

    for layer in range(LAYERS):
        calls = []
        if stage > 0:
            calls.append(message(layer, f"recv {stage}<-{stage - 1}", stage - 1, False))
        for index, axis in enumerate(["TENSOR", "DATA", "TENSOR"]):
            group = members(axis, rank)
            calls.append(Call("all_reduce", axis, (layer, index, group), group))
        if stage < STAGES - 1:
            calls.append(message(layer, f"send {stage}->{stage + 1}", stage + 1, True))
        yield calls


def halt(stopped_hosts, faulted_gpus):
    """For each rank, the calls that it queued and those that completed.

    Both arguments give ranks with the number of calls after which they stop.
    """
    layers = [list(program(rank)) for rank in range(SIZE)]
    completed = set()

    def queued(rank):
        calls = []
        for layer in layers[rank]:
            if any(call.key not in completed and not call.is_posted for call in calls):
                break
            calls += layer
        return calls[: stopped_hosts.get(rank)]

    def started(rank):
        for call in queued(rank)[: faulted_gpus.get(rank)]:
            yield call
            if call.key not in completed and not call.is_posted:
                return

    while True:
        keys = [{call.key for call in started(rank)} for rank in range(SIZE)]
        ready = {
            call.key
            for rank in range(SIZE)
            for call in started(rank)
            if all(call.key in keys[member] for member in call.ranks)
        }
        if ready <= completed:
            return [queued(rank) for rank in range(SIZE)], completed
        completed |= ready


def halted_ranks(stopped_hosts=None, faulted_gpus=None):
    """A GPU that has faulted has not reported the ends of its last four calls."""
    faulted_gpus = faulted_gpus or {}
    queued, completed = halt(stopped_hosts or {}, faulted_gpus)
    names = {group: str(number) for number, group in enumerate(GROUPS, 1)}
    ranks = make_ranks(SIZE, {name: list(ranks) for (_, ranks), name in names.items()})
    for rank, calls in zip(ranks, queued):
        rank.descriptions = {name: axis for (axis, _), name in names.items()}
        rank.call()
        reported = faulted_gpus.get(rank.number, len(calls) + 4) - 4
        for index, call in enumerate(calls):
            state = "completed" if call.key in completed and index < reported else "scheduled"
            rank.call(
                call.name, group=names[call.axis, members(call.axis, rank.number)], state=state
            )
    return ranks
