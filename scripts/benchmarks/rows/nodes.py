"""From a hang to its verdict: on one node, on two that meet in their store, and on 12,500."""

import contextlib
import json
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from repro.runner.jobs import RANKTRACE

from ..lab import TIME_LIMIT, Failed, Lab, tools
from ..table import Figure, Line, bound

SIMULATION = RANKTRACE.with_name("simulate_nodes")
SERVER = """
import sys, torch.distributed as dist
store = dist.TCPStore("127.0.0.1", 0, is_master=True)
print(store.port, flush=True)
sys.stdin.read()
"""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def hang_once(lab: Lab, fault: str, nodes: int, ranks_of_node: int) -> float:
    """The seconds from the last rank's call to the verdict."""
    environment = lab.environment(traced=True)
    del environment["RANKTRACE_DIR"]
    torchrun = [tools().from_venv("torchrun"), f"--nnodes={nodes}", f"--master-port={free_port()}"]
    job = [f"--nproc-per-node={ranks_of_node}", lab.python("torch_hang")[1], fault]
    log, deadline = lab.new_path("log"), time.monotonic() + TIME_LIMIT
    with log.open("wb") as output, contextlib.ExitStack() as stack:
        launchers = []
        for node in range(nodes):
            command = [*torchrun, f"--node-rank={node}", *job]
            launcher = subprocess.Popen(
                command, env=environment, cwd=lab.folder, stdout=output, stderr=output
            )
            launchers.append(stack.enter_context(launcher))
            stack.callback(launcher.terminate)
        while "[ranktrace]: verdict: " not in (text := log.read_text(errors="replace")):
            if time.monotonic() > deadline or all(each.poll() is not None for each in launchers):
                raise Failed(f"the job gave no verdict:\n{text[-2000:]}")
            time.sleep(0.005)
        printed = time.monotonic_ns()
    if {"deadlock": "deadlocked", "mismatch": "verdict: rank 1 called"}[fault] not in text:
        raise Failed(f"the verdict is no {fault}:\n{text[-2000:]}")
    return (printed - max(map(int, re.findall(r"waiting since (\d+) ns", text)))) / 1e9


def measure(lab: Lab) -> Iterator[Line]:
    def delay(fault: str, nodes: int, launches: int) -> Figure:
        runs = range(lab.scaled(launches))
        return Figure.of((hang_once(lab, fault, nodes, 4 // nodes) for _ in runs), "s")

    yield bound("From a mismatch to its verdict, on one node", delay("mismatch", 1, 6), 0.5)
    yield bound("The same on two nodes, through their store", delay("mismatch", 2, 3), 0.5)
    yield Line("From a deadlock on two nodes to its verdict", str(delay("deadlock", 2, 3)))


def simulate(lab: Lab, records: Path, ranks: int) -> Iterator[Line]:
    """`records` are those of a generated job with a mismatch."""
    command = [tools().from_venv("python"), "-c", SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        address = f"127.0.0.1:{int(server.stdout.readline())}"
        output = lab.run([str(SIMULATION), address, str(records), str(ranks)])
    figures = json.loads(output.splitlines()[-1])
    if f"verdict: rank {ranks * 2 // 3} " not in output:
        raise Failed(f"the simulated nodes gave no right verdict:\n{output[-2000:]}")
    nodes = ranks // 8
    yield Line(
        f"From a mismatch on {nodes:,} simulated nodes to its verdict",
        str(Figure(figures["seconds"], "s")),
    )
    yield Line("Requests to the store until then", f"{figures['requests']:,}")
    yield Line(
        "Bytes to and from the store until then", str(Figure(figures["bytes"] / 2**20, "MiB"))
    )
    yield Line(
        "The summary of a node's 8 ranks, short and in full",
        f"{figures['recent_bytes']:,} and {figures['whole_bytes']:,} B",
    )
    yield Line(
        "Requests to the store while that job is healthy",
        str(Figure(figures["idle_requests_per_second"], "a second")),
    )
