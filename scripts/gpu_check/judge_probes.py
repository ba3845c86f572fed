"""Judges the probes: jobs that ask how the real driver, NCCL and CUPTI behave."""

import math
import re
import statistics
from collections.abc import Sequence

from .judge import CULPRIT, Failed, Run, healthy, require, sticky_error, storage_of

STORAGE = {
    "device": "present",
    "pinned": "present",
    "expandable": "present",
    "pageable": "unregistered",
    "freed": "unregistered",
    "short": "overrun",
}
# A spinning kernel counts cycles, so its time follows the GPU's clock.
REPLAY_SLACK_SHARE = 0.25
# Student's t for an interval of 95%, from one degree of freedom fewer than there are rounds.
STEP_ROUNDS, STUDENT_T = 4, 3.182


def printed(run: Run, pattern: str, what: str) -> re.Match[str]:
    if found := re.search(pattern, run.log):
        return found
    refusal = re.search(r"\w+ returned error \d+", run.log)
    reason = refusal[0] if refusal else f"exit status {run.status}"
    raise Failed(f"the log does not give {what} ({reason})")


def unseen_fault(run: Run, code: int) -> str:
    seen, rank = sticky_error(run, code), run.ranks[CULPRIT]
    threads = sorted(set(re.findall(r"driver log on (the main|another) thread", run.log)))
    require(rank["driver_log"] or not threads, "the driver logged a line that ranktrace missed")
    if "driver log unavailable" in run.log:
        log = "this driver has no log"
    else:
        where = f" on {' and '.join(threads)} thread" if threads else ""
        log = f"driver log{where}: {rank['driver_log'][-1:] or 'empty'}"
    return f"{seen}; {log}; Xids: {[xid['xid'] for xid in rank['xids']] or 'none'}"


def buffer_kind(run: Run, name: str) -> str:
    said = printed(run, rf"buffer {name} of (\d+) elements: (.*)", f"the {name} buffer")
    count, expected = int(said[1]), STORAGE[name]
    operations = [op for op in run.transfers(0) if op["send"]["count"] == count]
    found = storage_of(operations) - {"in_place"}
    require(found == {expected}, f"recorded as {sorted(found)}, not {expected}; driver: {said[2]}")
    return f"{expected}; driver: {said[2]}"


def same_weights(plain: Run, *traced: Run) -> str:
    digests = {
        printed(run, r"weights: (\w+)", "the weights' digest")[1] for run in (plain, *traced)
    }
    require(len(digests) == 1, f"the weights differ: {sorted(digests)}")
    for run in traced:
        healthy(run)
        inputs = {operation["input"] for operation in run.ranks[CULPRIT]["recent_operations"]}
        require("finite" in inputs and inputs & {"infinite", "nan"}, f"the checks found {inputs}")
    return "bit for bit as without ranktrace; the scaler's overflow is seen, and is healthy"


def number_formats(run: Run) -> str:
    held = printed(run, r"inputs: (.*)", "what the buffers held")[1].split()
    for rank, facts in run.ranks.items():
        found = [op["input"] for op in facts["recent_operations"] if op["name"] == "all_reduce"]
        wrong = [number for number, pair in enumerate(zip(held, found), 1) if pair[0] != pair[1]]
        require(len(found) == len(held), f"rank {rank} has {len(found)} of {len(held)} calls")
        require(not wrong, f"rank {rank} is wrong about the inputs of calls {wrong}")
    return f"all {len(held)} buffers are classed rightly"


def profiler_plugin(run: Run, without_plugin: Run) -> str:
    loaded = printed(run, r"(?i)PROFILER/Plugin: Loaded (.*ranktrace.*)", "the plugin")
    healthy(run)
    count, usual = len(run.transfers(0)), len(without_plugin.transfers(0))
    require(count >= usual, f"{count} NCCL operations with the plugin, but {usual} without")
    return f"NCCL loaded {loaded[1]}; {count} NCCL operations, and {usual} without it"


def profiled_events(run: Run) -> int:
    return int(printed(run, r"the profiler got (\d+) GPU events", "the profiler's result")[1])


def torch_profiler(run: Run, with_cupti: bool = False) -> str:
    """CUPTI takes one subscriber, so in CUPTI mode either side may go without."""
    healthy(run, notices=run.size if with_cupti else 0)
    events, notices = profiled_events(run), run.ranktrace_lines()
    for notice in notices:
        require("cupti" in notice.lower(), f"ranktrace printed {notice}")
    if notices:
        require(events, "ranktrace stepped aside, yet the profiler got no GPU event")
        return f"ranktrace stepped aside; the profiler got {events} GPU events"
    require(events or with_cupti, "the profiler got no GPU event")
    return f"the profiler got {events} GPU events" + ("" if events else ": ranktrace held CUPTI")


def overhead(run: Run, plain: Run) -> str:
    pattern = r"(\d+) all-reduces: ([\d.]+) us to call, ([\d.]+) us to complete"
    ours, theirs = printed(run, pattern, "a time"), printed(plain, pattern, "plain NCCL's time")
    healthy(run)
    require(run.ranks[0]["operations"] >= int(ours[1]), "not every timed call was recorded")
    ratios = []
    for field, what in ((2, "call"), (3, "complete")):
        before, after = float(theirs[field]), float(ours[field])
        ratios.append(f"{after / before:.2f}x to {what} ({before:.1f} to {after:.1f} us)")
    return "; ".join(ratios)


def step_milliseconds(run: Run, is_traced: bool) -> float:
    said = printed(run, r"(\d+) steps: ([\d.]+) ms each", "the time of a step")
    if is_traced:
        healthy(run)
        require(run.ranks[0]["operations"] >= int(said[1]), "not every timed step was recorded")
    return float(said[2])


def step_overhead(traced: Sequence[float], plain: Sequence[float]) -> str:
    """Takes the step times of STEP_ROUNDS rounds, each of which has a job of either kind."""
    logs = [math.log(ours / theirs) for ours, theirs in zip(traced, plain, strict=True)]
    middle, noise = statistics.mean(logs), STUDENT_T * statistics.stdev(logs) / math.sqrt(len(logs))
    ratio, least, most = (math.exp(middle + offset) for offset in (0, -noise, noise))
    before, after = statistics.geometric_mean(plain), statistics.geometric_mean(traced)
    figures = f"{ratio:.3f}x a step ({before:.2f} to {after:.2f} ms)"
    figures += f", between {least:.3f}x and {most:.3f}x with 95% confidence"
    return f"cannot tell it from noise: {figures}" if least <= 1 <= most else figures


def capture_handle(run: Run) -> str:
    pattern = r"graphs: (\w+) at the start, (\w+) on a fork, (\w+) at the end"
    said = printed(run, pattern, "the graph's handles")
    require(len(set(said.groups())) == 1, f"a capture has several {said[0]}")
    return "both streams of a capture give the graph that its end returns"


def replay_bracket(run: Run) -> str:
    pattern = r"replay: ([\d.]+) ms, and ([\d.]+) ms without a graph; its end was (.*)"
    said = printed(run, pattern, "the time of a replay")
    replay, eager = float(said[1]), float(said[2])
    require(said[3] == "pending", "the events on both sides of a replay completed together")
    times = f"{replay:.1f} ms apart, for work of {eager:.1f} ms"
    require(abs(replay - eager) <= REPLAY_SLACK_SHARE * eager, f"the events are {times}")
    return f"the events around a replay complete in turn, {times}"
