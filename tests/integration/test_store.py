"""torch jobs on three hosts that have no folder in common, with LD_PRELOAD alone."""

import json
import shlex
import subprocess
import time

import pytest

from cluster_harness import ADDRESSES, NODES
from harness import HEADLINE, JOBS, PYTHON, ROOT, Result, marked_lines, ranktrace, wait_for

JOB = JOBS / "torch_nodes.py"
NOTICE = "[ranktrace]: notice: "
STORE = f"{ADDRESSES['node-a']}:29500"

# Gives each key of ranktrace's with its value, after it has set those in argv[2].
VISITOR = """
import json, sys
import torch.distributed as dist
host, port = sys.argv[1].split(":")
store = dist.TCPStore(host, int(port))
print("connected", flush=True)
for line in sys.stdin:
    for key, value in json.loads(line).items():
        store.set(key, value.encode("latin-1"))
    keys = [key for key in store.list_keys() if key.startswith("ranktrace")]
    print(json.dumps({key: store.get(key).decode("latin-1") for key in keys}), flush=True)
"""


class Job:
    def __init__(self, sandbox, cluster):
        self.sandbox, self.cluster = sandbox, cluster
        self.go = sandbox.folder / "go"
        self.visitor = None

    def start(self, commands, **env):
        """All hosts write to one log, as under Slurm, and each to its own, as under Kubernetes."""
        lines = [
            f"{shlex.join(self.cluster.apart(name, *command))} 2>&1"
            f" | LD_PRELOAD= tee {shlex.quote(str(self.sandbox.folder / name))}"
            for name, command in zip(NODES, commands)
        ]
        settings = {"GLOO_SOCKET_IFNAME": "eth0", "RANKTRACE_DIR": None, **env}
        self.sandbox.start(["bash", "-c", " & ".join([*lines, "wait"])], env=settings)
        self.sandbox.wait_for_output("working", len(NODES))

    def torchrun(self, way, *options, venv=ROOT / ".venv", **env):
        common = [venv / "bin/torchrun", "--nnodes=3", f"--master-addr={ADDRESSES['node-a']}"]
        self.start(
            [[*common, f"--node-rank={node}", *options, JOB, way, self.go] for node in range(3)],
            **env,
        )

    def without_launcher(self, way, venv=ROOT / ".venv", **env):
        """Rank 0 has the store."""
        meeting = {"MASTER_ADDR": ADDRESSES["node-a"], "MASTER_PORT": 29500, "WORLD_SIZE": 3}
        command = [venv / "bin/python", JOB, way, self.go]
        commands = [["env", f"RANK={rank}", *command] for rank in range(3)]
        self.start(commands, **meeting, **env)

    def store(self, changes=None):
        if self.visitor is None:
            command = self.cluster.on("head", PYTHON, "-c", VISITOR, STORE)
            self.visitor = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            assert self.visitor.stdout.readline() == "connected\n"
        print(json.dumps(changes or {}), file=self.visitor.stdin, flush=True)
        return json.loads(self.visitor.stdout.readline())

    def wait_for_introductions(self):
        wait_for(lambda: sum("/summary/" in key for key in self.store()) == 3, "each node's word")

    def log_of(self, name):
        return (self.sandbox.folder / name).read_text()

    def saved_on(self, name):
        return self.cluster.local_folder(name) / "ranktrace-records"

    def finish(self):
        self.go.touch()
        done = self.sandbox.finish()
        return Result(done.status, done.output, self.saved_on("node-a"))


@pytest.fixture
def job(sandbox, cluster):
    started = Job(sandbox, cluster)
    yield started
    if started.visitor is not None:
        started.visitor.kill()
        started.visitor.communicate()


def headlines(output):
    return [line for line in output.splitlines() if line.startswith(HEADLINE)]


def assert_silent(result):
    """torch itself warns of these hosts' addresses, which have no name server."""
    said = [line for line in result.output.splitlines() if "hostname of the client" not in line]
    assert "".join(said) == "working" * 3, result.output


def test_each_attempt_of_an_elastic_job_gets_its_own_verdict(job):
    job.torchrun("restarts", "--max-restarts=1")
    result = job.finish()
    (first,), (second,) = marked_lines(JOB, "first"), marked_lines(JOB, "second")
    assert headlines(result.output) == [
        f"{HEADLINE}rank 1 raised ValueError at {JOB}:{first}",
        f"{HEADLINE}rank 2 raised KeyError at {JOB}:{second}",
    ], result.output
    assert headlines(job.log_of("node-a")) == headlines(result.output)
    result.assert_blames("exception", [2], JOB, "second")
    assert len(result.report["ranks"]) == 3
    assert "the log of host node-c has the full report on rank 2" in job.log_of("node-a")
    assert "[rank0]: ranktrace: victim of rank 1" in job.log_of("node-a")

    assert "ranktrace: uncaught ValueError: the secret is swordfish" in job.log_of("node-b")
    assert "swordfish" not in job.log_of("node-a") + json.dumps(result.report)


def test_a_hang_is_proved_and_shown_by_the_culprits_own_node(job):
    job.torchrun("mismatch", RANKTRACE_ON_HANG="abort")
    result = job.finish()
    result.assert_blames("mismatch", [2], JOB, "mismatch")
    assert result.output.count(HEADLINE) == 1, result.output
    assert "ending the job with status 86" in job.log_of("node-a")
    assert "[rank2]:     dist.broadcast(is_told, 0)" in job.log_of("node-c")
    assert "dist.broadcast" not in job.log_of("node-a")

    # A bundle of the leader alone has the verdict, and the culprit's node adds the rest.
    bundle = job.sandbox.folder / "job.bundle"
    for name, is_summary in (("node-a", True), ("node-c", False)):
        with bundle.open("a") as file:
            file.write(ranktrace("collect", job.saved_on(name)).stdout)
        report = ranktrace("report", bundle).stdout
        assert headlines(report) == headlines(result.output), report
        assert ("node-c has the full report" in report) == is_summary, report


def test_a_healthy_job_writes_nothing_to_the_store_while_it_runs(job):
    job.torchrun("healthy")
    job.wait_for_introductions()
    wait_for(lambda: any(key.endswith("/round") for key in job.store()), "the leader's first word")
    before = job.store()
    time.sleep(3)
    assert job.store() == before
    assert sum(map(len, before.values())) < 4096
    result = job.finish()
    assert_silent(result)
    assert not any(job.saved_on(name).exists() for name in NODES)


def test_the_store_alone_ends_no_job_and_forges_no_line(job):
    job.torchrun("healthy", RANKTRACE_ON_HANG="abort")
    job.wait_for_introductions()
    (key,) = wait_for(lambda: [key for key in job.store() if key.endswith("/round")], "a round")
    forged = json.loads(job.store()[key])
    forged |= {"term": 9, "number": 9, "ends_job": True, "printer": 1}
    forged["verdict"] = "[rank1]: \x1b[2Jforged\n"
    damaged = {other: "\xff" * 99 for other in job.store() if not other.endswith("/round")}
    job.store({**damaged, key: json.dumps(forged)})
    answers = key.replace("/round", "/answers/1")
    wait_for(lambda: len(job.store().get(answers, "")) >= 16, "the other nodes to hear it")
    time.sleep(6)
    assert_silent(job.finish())


def test_a_wait_that_ends_is_no_finding(job, venv):
    """torch 2.4 also has a second server, which is less forgiving."""
    job.without_launcher("slow", venv, USE_LIBUV=None if venv == ROOT / ".venv" else 0)
    assert_silent(job.finish())
    assert not any(job.saved_on(name).exists() for name in NODES)


def test_a_stuck_rank_gets_a_notice_and_its_stack_on_its_own_node(job, venv):
    job.torchrun("stuck", venv=venv, RANKTRACE_STALL_SECONDS=3)
    job.go.touch()
    job.sandbox.wait_for_output(f"{NOTICE}rank 1 kept the others waiting")
    wait_for(lambda: "time.sleep(100)" in job.log_of("node-b"), "the stuck rank's stack")
    assert f"{JOB}:{marked_lines(JOB, 'stuck')[0]}" in job.log_of("node-a")


def test_a_killed_rank_is_named_though_records_are_kept_on_each_node(job, cluster):
    job.torchrun("killed", RANKTRACE_DIR=cluster.local / "ranktrace-records")
    result = job.finish()
    result.assert_blames("killed", [1])
    assert result.output.count(HEADLINE) == 1 and len(result.report["ranks"]) == 3, result.output


def test_the_rank_that_has_the_store_fails(job):
    job.without_launcher("raises")
    result = job.finish()
    result.assert_blames("exception", [0], JOB, "raises")
    assert result.output.count(HEADLINE) == 1, result.output
    assert "[rank2]: ranktrace: victim of rank 0" in result.output


def test_a_lost_node_is_named(job, cluster):
    job.torchrun("healthy")
    job.wait_for_introductions()
    cluster.power_off("node-c")
    job.sandbox.wait_for_output(f"{NOTICE}host node-c (rank 2) stopped answering")


@pytest.mark.parametrize(("way", "title"), [("power_off", NOTICE), ("kill", HEADLINE)])
def test_a_dead_store_is_named(job, cluster, way, title):
    job.torchrun("healthy")
    job.wait_for_introductions()
    getattr(cluster, way)("node-a")
    said = f"{title}the job's store at {STORE} stopped answering"
    for name in NODES[1:]:
        wait_for(lambda name=name: said in job.log_of(name), f"the word of {name}")
