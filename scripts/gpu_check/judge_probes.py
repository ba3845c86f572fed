"""Judges the probes: jobs that ask how the real driver, NCCL and CUPTI behave."""

import re

from .judge import CULPRIT, Failed, Run, healthy, require, sticky_error, storage_of

STORAGE = {
    "device": "present",
    "pinned": "present",
    "expandable": "present",
    "pageable": "unregistered",
    "freed": "unregistered",
    "short": "overrun",
}


def printed(run: Run, pattern: str, what: str) -> re.Match[str]:
    if found := re.search(pattern, run.log):
        return found
    raise Failed(f"the log does not give {what} (exit status {run.status})")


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
