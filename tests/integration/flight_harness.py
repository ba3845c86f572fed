"""Generates the Flight Recorder dumps that no job here can write: NCCL's, and older gloo's."""

import json
import pickle

from harness import ranktrace

SECOND = 10**9
START = 1_700_000_000 * SECOND
TIMEOUT = 600


def report(*paths):
    done = ranktrace("report", "--format", "json", *paths)
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def gaps(*paths):
    return {gap["why"] for gap in report(*paths)["verdict"]["gaps"]}


def blame(*paths):
    verdict = report(*paths)["verdict"]
    return verdict["kind"], verdict["culprit_ranks"]


class Rank:
    """Keeps its counters as ProcessGroupNCCL does. Version 2.1 is torch 2.4's."""

    def __init__(self, number, groups, version, backend, start):
        self.number, self.version, self.backend, self.start = number, version, backend, start
        self.groups = {name: ranks for name, ranks in groups.items() if number in ranks}
        self.counts = {name: {"collective": 0, "p2p": 0, "op": 0} for name in self.groups}
        self.descriptions = {}
        self.status = {}
        self.entries = []

    def description(self, group):
        return "default_pg" if group == "0" else self.descriptions.get(group, "undefined")

    def add(self, name, sizes, group, state, **fields):
        counts, pg_id = self.counts[group], list(self.groups).index(group)
        is_over = state == "completed"
        is_old_gloo = self.backend == "gloo"
        status = self.status.setdefault(str(pg_id), {"last_completed_collective": -1})
        number = counts["p2p" if name.startswith(("send", "recv")) else "collective"]
        status["last_enqueued_collective"] = number
        if is_over:
            status["last_completed_collective"] = number
        time = self.start + len(self.entries)
        entry = {
            "record_id": len(self.entries),
            "pg_id": pg_id,
            "op_id": counts["op"],
            "process_group": (group, self.description(group)),
            "collective_seq_id": counts["collective"],
            "p2p_seq_id": counts["p2p"],
            "is_p2p": name.startswith(("send", "recv")),
            "profiling_name": f"{self.backend}:{name}",
            "input_sizes": sizes,
            "output_sizes": sizes,
            "input_dtypes": ["Float"] * len(sizes),
            "output_dtypes": ["Float"] * len(sizes),
            "state": "scheduled" if is_old_gloo else state,
            "retired": is_over,
            "time_created_ns": time,
            "time_discovered_completed_ns": time + 1 if is_over and not is_old_gloo else None,
            "frames": [{"name": "step", "filename": "/jobs/train.py", "line": len(name)}],
        }
        if self.version != "2.1":
            entry["timeout_ms"] = TIMEOUT * 1000
        self.entries.append(entry | fields)

    def call(self, name="all_reduce", size=4, group="0", state="completed", **fields):
        self.counts[group]["p2p" if name.startswith(("send", "recv")) else "collective"] += 1
        self.counts[group]["op"] += 1
        self.add(name, [[size]], group, state, **fields)

    def wait(self, name="all_reduce", **options):
        self.call(name, state="scheduled", **options)

    def batch(self, names, state="completed", is_closed=True):
        is_p2p = names[0].startswith(("send", "recv")) and self.version != "2.1"
        self.counts["0"]["p2p" if is_p2p else "collective"] += 1
        for name in names:
            self.counts["0"]["op"] += 1
            self.add(name, [[4]], "0", "scheduled")
        if is_closed:
            self.add("coalesced", [], "0", state)

    def dump(self, ring, only_active=False):
        config = {
            "" if self.backend == "gloo" else name: {
                "name": name,
                "desc": self.description(name),
                "ranks": str(ranks),
            }
            for name, ranks in self.groups.items()
        }
        status = {} if self.version == "2.1" else {"pg_status": self.status}
        entries = self.entries[-ring:]
        if only_active:
            entries = [entry for entry in entries if entry["state"] != "completed"]
        return {"version": self.version, "pg_config": config, **status, "entries": entries}


def make_ranks(size=4, groups=None, version="2.10", backend="nccl", start=START):
    groups = {"0": list(range(size)), **(groups or {})}
    return [Rank(number, groups, version, backend, start) for number in range(size)]


def save(ranks, folder, ring=2000, only_active=False):
    folder.mkdir(parents=True, exist_ok=True)
    for rank in ranks:
        path = folder / f"nccl_trace_rank_{rank.number}"
        path.write_bytes(pickle.dumps(rank.dump(ring, only_active), protocol=2))
    return folder
