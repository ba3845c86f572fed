"""Judges what ranktrace said about a job. Each judge returns a summary, or raises Failed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.runner.jobs import NotRun, marked_lines

Json = dict[str, Any]

CULPRIT = 1
LEAD_SECONDS = 0.5
OUT_OF_MEMORY, ILLEGAL_ADDRESS, DEVICE_ASSERT = 2, 700, 710
HEADLINE = "[ranktrace]: verdict: "
WAIT_ENDED = "wait has ended"
# What ProcessGroupNCCL and ProcessGroupNCCL2 print.
TORCH_TIMEOUT = r"Watchdog caught collective operation timeout|timeout watchdog detected"
BAD_STORAGE = {"missing", "unregistered", "overrun"}
NOT_TRANSFERS = {"init", "finalize", "new_group", "create_group", "free_group", "wait"}


class Failed(Exception):
    """A check found something wrong."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


@dataclass(frozen=True)
class Run:
    source: Path
    status: int
    log: str
    report: Json  # Of `report --operations`; empty for a job without ranktrace.
    size: int = 2
    runtime: str = "nccl"  # Whose operations are judged; on gloo, there are only torch's.
    text: str = ""  # The report as a user reads it.

    @property
    def verdict(self) -> Json:
        return dict(self.report["verdict"])

    @property
    def ranks(self) -> dict[int, Json]:
        ranks = {rank["rank"]: rank for rank in self.report["ranks"]}
        require(len(ranks) >= self.size, f"there are records of ranks {sorted(ranks)} only")
        return ranks

    def transfers(self, rank: int) -> list[Json]:
        found = [
            operation
            for operation in self.ranks[rank]["recent_operations"]
            if operation["runtime"] == self.runtime and operation["kind"] not in NOT_TRANSFERS
        ]
        require(found, f"rank {rank} recorded no {self.runtime} operation")
        return sorted(found, key=lambda operation: operation["number"])

    def is_marked(self, location: Json | None, *markers: str) -> bool:
        if not location or Path(location["file"]).name != self.source.name:
            return False
        return any(location["line"] in marked_lines(self.source, marker) for marker in markers)

    def verdict_text(self) -> str:
        """The verdict with the lines under it, and without the ranks' own reports."""
        _, headline, rest = self.text.partition(HEADLINE)
        return "\n".join(re.findall(r"^\[ranktrace\]: .*", headline + rest, re.MULTILINE))

    def ranktrace_lines(self) -> list[str]:
        return re.findall(r"^(?:\[ranktrace\]|\[rank\d+\]: ranktrace): .*", self.log, re.MULTILINE)


def place(location: Json | None) -> str:
    return f"{Path(location['file']).name}:{location['line']}" if location else "no line"


def storage_of(operations: Iterable[Json]) -> set[str]:
    return {operation[side]["storage"] for operation in operations for side in ("send", "receive")}


def healthy(run: Run, notices: int = 0) -> str:
    require(run.status == 0, f"exit status {run.status}: {run.verdict['summary']}")
    require(run.verdict["kind"] == "healthy", f"a false alarm: {run.verdict['summary']}")
    printed = run.ranktrace_lines()
    require(len(printed) <= notices, f"ranktrace printed {printed[-1:]}")
    for rank in run.ranks:
        bad = storage_of(run.transfers(rank)) & BAD_STORAGE
        require(not bad, f"a good buffer of rank {rank} is called {', '.join(sorted(bad))}")
    return f"healthy; rank 0 made {len(run.transfers(0))} {run.runtime} operations"


def all_completed(run: Run) -> str:
    healthy(run)
    for rank in run.ranks:
        for operation in run.transfers(rank):
            name, state = f"rank {rank}'s {operation['name']}", operation["state"]
            require(state == "completed", f"{name} is {state}, not completed")
            if run.source.suffix == ".py":
                require(operation["parent"], f"{name} is not the child of a torch operation")
    return "every NCCL operation completed"


def captured(run: Run) -> str:
    healthy(run)
    for rank in run.ranks:
        states = {operation["state"] for operation in run.transfers(rank)}
        require("captured" in states, f"rank {rank} has no captured operation")
    return "healthy; the graph's collective is recorded as captured"


def ran_ahead(run: Run) -> str:
    all_completed(run)
    leads = [float(lead) for lead in re.findall(r"the host was ([\d.]+) s ahead", run.log)]
    require(leads, "the log does not say how far the hosts were ahead")
    if min(leads) < LEAD_SECONDS:
        raise NotRun(f"healthy, but a host was only {min(leads)} s ahead of its GPU")
    return f"healthy, with every host {min(leads)} s or more ahead of its GPU"


def names_culprit(run: Run, *kinds: str) -> None:
    verdict = run.verdict
    is_right = verdict["kind"] in kinds and verdict["culprit_ranks"] == [CULPRIT]
    require(is_right, f"expected {' or '.join(kinds)} on rank {CULPRIT}: {verdict['summary']}")


def blames_culprit(run: Run, *kinds: str) -> None:
    names_culprit(run, *kinds)
    printed = [line for line in run.log.splitlines() if line.startswith(HEADLINE)]
    expected = HEADLINE + run.verdict["summary"]
    require(printed[-1:] == [expected], "the log ends with another verdict")


def place_of_cause(run: Run) -> str:
    location = run.verdict["location"]
    require(run.is_marked(location, "cause"), f"the wrong place: {place(location)}")
    return place(location)


def stuck(run: Run) -> str:
    require(run.status != 0, "the job did not fail")
    blames_culprit(run, "stuck")
    return f"rank {CULPRIT} is stuck at {place_of_cause(run)}"


def hung_gpu(run: Run) -> str:
    summary, rank, said = stuck(run), run.ranks[CULPRIT], run.verdict_text()
    parts = [stop["part"] for stop in run.verdict["standstills"] if stop["rank"] == CULPRIT]
    require(parts == ["gpu"], f"what stopped is given as {parts}, not as the GPU")
    has_host = re.search(rf"\b{re.escape(rank['host'])}\b", said)
    require(has_host, f"the verdict does not name the host, {rank['host']}")
    bus_ids = [gpu["bus_id"] for gpu in rank["gpus"] if gpu["bus_id"]]
    named = [bus_id for bus_id in bus_ids if bus_id.lower() in said.lower()]
    require(named, f"the verdict does not name the GPU's bus id, of {bus_ids}")
    return f"{summary}, on GPU {named[0]} of {rank['host']}"


def watchdog_timeout(run: Run) -> str:
    require(re.search(TORCH_TIMEOUT, run.log), "the log shows no timeout of torch's watchdog")
    summary, printed = stuck(run), run.ranktrace_lines()
    # Only a wait that got a notice could be said to have ended.
    require(any(": notice: " in line for line in printed), "the long wait got no notice")
    is_cleared = any(WAIT_ENDED in line for line in printed)
    require(not is_cleared, "a wait that timed out is said to have ended")
    return f"{summary}, before and after torch's timeout"


def out_of_order(run: Run, kinds: tuple[str, ...] = ("mismatch", "deadlock")) -> str:
    blames_culprit(run, *kinds)
    return f"{run.verdict['kind']} on rank {CULPRIT} at {place_of_cause(run)}"


def slow_gpu(run: Run) -> str:
    require(run.status == 0, f"exit status {run.status}: {run.verdict['summary']}")
    names_culprit(run, "straggler")
    where, is_on_gpu = place_of_cause(run), re.search(r"\b(its|the) GPU\b", run.verdict_text())
    require(is_on_gpu, "the verdict does not say that the time went on the GPU")
    clocks = re.findall(r"\d+ MHz", run.text)
    require(clocks, "the report gives no clock from NVML")
    return f"rank {CULPRIT}'s GPU is the straggler at {where}; clocks: {', '.join(clocks)}"


def bad_value(run: Run, problem: str) -> list[str]:
    """Returns the names that the verdict gives."""
    blames_culprit(run, "bad_value")
    value = run.verdict["value"]
    require(value["problem"] == problem, f"the problem is given as {value['problem']}")
    names: list[str] = value["names"]
    return names


def nan_input(run: Run) -> str:
    require(run.status != 0, "the job did not fail")
    bad_value(run, "nan")
    return f"rank {CULPRIT} gave the first NaN at {place_of_cause(run)}"


def nan_gradient(run: Run) -> str:
    names, steps = bad_value(run, "nan"), run.verdict["training_steps"]
    require(names, "the verdict names no parameter")
    require(steps == 4, f"it is placed after training step {steps}, and not 4")
    either = " or ".join(names)
    return f"rank {CULPRIT} gave the first NaN, for {either}, at {place_of_cause(run)}"


def replica_drift(run: Run) -> str:
    found = bad_value(run, "replica"), run.verdict["training_steps"]
    require(found == (["encoder.weight"], 4), f"the parameters and the step are {found}")
    return f"rank {CULPRIT}'s encoder.weight parted in step 4, seen at {place_of_cause(run)}"


def cuda_fault(run: Run) -> Json | None:
    require(run.status != 0, "the job did not fail")
    blames_culprit(run, "cuda_error")
    gpus = run.ranks[CULPRIT]["gpus"]
    require(gpus and all(gpu["uuid"] and gpu["bus_id"] for gpu in gpus), "the GPU is not named")
    for xid in run.ranks[CULPRIT]["xids"]:
        require(xid["points_to"] != "hardware", f"Xid {xid['xid']} is put down to the hardware")
    cuda: Json | None = run.verdict["cuda"]
    return cuda


def out_of_memory(run: Run) -> str:
    cuda, where = cuda_fault(run), place_of_cause(run)
    # torch's allocator may refuse a request without asking CUDA.
    if cuda or run.source.suffix != ".py":
        found = cuda and (cuda["code"], cuda["sticky"])
        require(found == (OUT_OF_MEMORY, False), f"the error and its stickiness are {found}")
    return f"cuda_error on rank {CULPRIT} at {where}"


def sticky_error(run: Run, code: int, exact: bool = False) -> str:
    cuda, location = cuda_fault(run) or {}, run.verdict["location"]
    require(cuda.get("code") == code, f"expected error {code}, found {cuda.get('code')}")
    require(cuda["sticky"], f"{cuda['name']} is not called sticky")
    require(
        cuda["exact"] == exact, f"the launch is called {'exact' if cuda['exact'] else 'unsure'}"
    )
    is_fair = not exact and run.is_marked(location, "cause")
    require(is_fair or run.is_marked(location, "launch"), f"the wrong place: {place(location)}")
    launches = [launch["location"] for launch in cuda["launches"]]
    require(
        exact or any(run.is_marked(launch, "launch") for launch in launches),
        f"the faulting launch is not among {[place(launch) for launch in launches]}",
    )
    return f"{cuda['name']} on rank {CULPRIT}, seen by {cuda['call']} at {place(location)}"


def skipped_collective(run: Run) -> str:
    require(run.status != 0 and run.verdict["kind"] != "healthy", "the job is called healthy")
    waiting, skipper = run.transfers(0)[-1], run.transfers(CULPRIT)[-1]
    require(
        (waiting["group"], waiting["sequence"]) == (skipper["group"], skipper["sequence"] + 1),
        f"rank 0 is not one operation ahead of rank {CULPRIT} in the same group",
    )
    name = f"{waiting['name']} #{waiting['sequence']}"
    # Giving up on the communicator may turn a pending operation into a failed one.
    is_pending = waiting["state"] in ("posted", "awaited", "failed")
    require(is_pending, f"{name}, which rank {CULPRIT} never made, is {waiting['state']}")
    require(skipper["state"] == "completed", f"the one before {name} is {skipper['state']}")
    blames_culprit(run, "stuck")
    return f"{name} is {waiting['state']} on rank 0, and rank {CULPRIT} is stuck"


def size_mismatch(run: Run) -> str:
    def counts(rank: int) -> dict[tuple[str, int], int]:
        return {
            (operation["group"], operation["sequence"]): operation["receive"]["count"]
            for operation in run.transfers(rank)
            if operation["kind"] == "all_reduce"
        }

    usual, odd = counts(0), counts(CULPRIT)
    differing = [key for key in usual if key in odd and usual[key] != odd[key]]
    require(len(differing) == 1, f"the counts differ in {len(differing)} operations, not in one")
    key = differing[0]
    verdict = run.verdict
    require(verdict["kind"] == "mismatch", f"expected a mismatch: {verdict['summary']}")
    # Of two ranks, neither is a minority.
    right = [[CULPRIT], []] if run.size == 2 else [[CULPRIT]]
    require(verdict["culprit_ranks"] in right, f"the wrong rank: {verdict['summary']}")
    return f"all_reduce #{key[1]} has {usual[key]} and {odd[key]} elements: a mismatch"
