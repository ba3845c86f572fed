"""Jobs on several hosts whose clocks differ, with a shared RANKTRACE_DIR or with `collect`."""

import json
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from cluster_harness import NODES, mpirun
from harness import HEADLINE, JOBS, RANKTRACE, Result, ranktrace, wait_for

SOURCE = JOBS / "nodes.cpp"
NOTICE = "[ranktrace]: notice: "

TRAINING = """
    import datetime, os, sys, time
    import torch, torch.distributed as dist
    way, attempt = sys.argv[1], os.environ["TORCHELASTIC_RESTART_COUNT"]
    store = f"file://{os.getcwd()}/store-{attempt}"
    dist.init_process_group("gloo", store, rank=int(os.environ["RANK"]), world_size=3)
    group = dist.new_group(timeout=datetime.timedelta(seconds=6 if way == "timeout" else 100))
    is_told = torch.zeros(1)
    dist.barrier()
    print("working", flush=True)
    while not is_told:
        is_told += os.path.exists("go")
        dist.all_reduce(is_told, group=group)
        time.sleep(0.02)
    if way == "raises" and dist.get_rank() == 1 and attempt == "0":
        raise ValueError("a bad batch")  # <- cause
    dist.barrier()
    time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
    dist.destroy_process_group()
    """


@pytest.fixture
def start_mpi(sandbox, cluster, nodes_job):
    def start(way, mpi="openmpi", is_told=True, **env):
        if is_told:
            (sandbox.folder / "go").touch()
        job = sandbox.start(
            mpirun(cluster, mpi, 2, nodes_job(mpi), way), env={"UCX_TLS": "tcp,self", **env}
        )
        sandbox.wait_for_output("working")
        return job

    return start


def start_torchrun(sandbox, cluster, way, *options):
    script = sandbox.write("job.py", TRAINING)
    sandbox.start(cluster.torchrun(*options, script, way), env={"GLOO_SOCKET_IFNAME": "eth0"})
    sandbox.wait_for_output("working", 3)
    return script


def wait_for_all_nodes(sandbox, count):
    wait_for(lambda: len(list(sandbox.records.glob("*/node-*.pack"))) == count, "each node's word")


def collect(sandbox, command, name="job.bundle", env=None):
    bundle = sandbox.folder / name
    with bundle.open("ab") as output:
        subprocess.run(command, stdout=output, env=env, cwd=sandbox.folder, check=True, timeout=60)
    return bundle


def test_a_healthy_job_is_silent_and_writes_nothing_while_it_runs(sandbox, start_mpi):
    """Not on MPICH 4.0: over TCP it sometimes hangs in MPI_Finalize, also without the plugin."""
    start_mpi("healthy", is_told=False)
    wait_for_all_nodes(sandbox, 2)
    wait_for(lambda: any(sandbox.records.glob("*/.meeting/round")), "the leader's first word")

    def state():
        return {path: path.stat().st_mtime_ns for path in sandbox.records.rglob("*")}

    before = state()
    time.sleep(3)
    assert state() == before
    running = ranktrace("report", sandbox.records)
    assert running.returncode == 2 and "has saved nothing since it began" in running.stderr

    (sandbox.folder / "go").touch()
    result = sandbox.finish()
    result.assert_healthy()
    assert [rank["host"] for rank in result.report["ranks"]] == ["node-a"] * 2 + ["node-b"] * 2
    assert len(list(sandbox.records.iterdir())) == 1


def test_a_wait_that_ends_is_no_finding(sandbox, start_mpi):
    start_mpi("slow")
    sandbox.finish().assert_healthy()


def test_a_crash_gets_one_verdict_that_knows_the_other_node(sandbox, start_mpi, mpi):
    start_mpi("crash", mpi)
    result = sandbox.finish()
    result.assert_blames("crash", [3], SOURCE, "crash")
    assert result.output.count(HEADLINE) == 1, result.output
    assert "ranks 0-2 are victims" in result.output and "host node-b" in result.output


def test_the_time_of_day_on_each_host_changes_nothing(sandbox, cluster, nodes_job):
    """Namespaces cannot shift that clock, so libfaketime does, for the ranks and their watchers."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        pytest.skip("libfaketime is not installed: scripts/setup --all")
    (sandbox.folder / "go").touch()
    records = sandbox.folder / "shared"
    env = {"FAKETIME_DONT_FAKE_MONOTONIC": 1, "NO_FAKE_STAT": 1, "RANKTRACE_DIR": records}
    shift = (
        'case "$(hostname)" in node-a) days=+40;; node-b) days=+0;; *) days=-40;; esac;'
        f' FAKETIME=${{days}}d LD_PRELOAD=$LD_PRELOAD:{library} exec "$@"'
    )
    for way, nodes in (("crash", NODES[:2]), ("mismatch", NODES[1:])):
        job = ["sh", "-c", shift, "sh", nodes_job("openmpi"), way]
        command = mpirun(cluster, "openmpi", 2, *job, nodes=nodes)
        done = sandbox.run(command, env={**env, "RANKTRACE_ON_HANG": "abort"})
        result = Result(done.status, done.output, records)
        result.assert_blames(way, [3], SOURCE, way)
    assert len(result.report["earlier_jobs"]) == 1


def test_a_killed_rank_is_told_from_those_that_the_launcher_ends(sandbox, start_mpi, mpi):
    start_mpi("killed", mpi).wait(60)
    assert f"{HEADLINE}rank 3 was killed from outside" in sandbox.output()
    sandbox.finish().assert_blames("killed", [3])
    assert not list(sandbox.records.glob(".launch-*"))


def test_a_launcher_on_another_host_names_a_lost_node_before_it_exits(
    sandbox, cluster, start_mpi, mpi
):
    launcher = start_mpi("healthy", mpi, is_told=False)
    wait_for_all_nodes(sandbox, 2)
    cluster.kill("node-b")
    assert launcher.wait(60) != 0
    assert f"{HEADLINE}host node-b (ranks 2-3) stopped answering" in sandbox.output()


def test_a_killed_rank_on_the_only_node_reaches_a_distant_launcher(sandbox, cluster, nodes_job):
    (sandbox.folder / "go").touch()
    sandbox.start(mpirun(cluster, "mpich", 4, nodes_job("mpich"), "killed", nodes=NODES[:1])).wait(
        60
    )
    assert f"{HEADLINE}rank 3 was killed from outside" in sandbox.output()


@pytest.mark.parametrize(
    ("way", "kind", "culprits"), [("mismatch", "mismatch", [3]), ("ring", "deadlock", [0, 1, 2, 3])]
)
def test_a_hang_across_nodes_is_proved_and_ended(sandbox, start_mpi, way, kind, culprits):
    start_mpi(way, RANKTRACE_ON_HANG="abort")
    result = sandbox.finish()
    result.assert_blames(kind, culprits, SOURCE, way)
    assert (result.status, result.output.count(HEADLINE)) == (86, 1), result.output


def test_a_stuck_rank_on_another_node_shows_its_line(sandbox, start_mpi):
    job = start_mpi("stuck", RANKTRACE_STALL_SECONDS=3)
    sandbox.wait_for_output(NOTICE)
    job.terminate()
    result = sandbox.finish()
    assert result.output.count(NOTICE) == 1
    assert f"{NOTICE}rank 3 kept the others waiting" in result.output
    assert (result.verdict["kind"], result.verdict["culprit_ranks"]) == ("stuck", [3])
    assert "sleep(100)" in result.output


def test_wrong_numbers_are_found_when_the_job_has_ended(sandbox, start_mpi):
    start_mpi("wrong_numbers")
    result = sandbox.finish()
    assert (result.status, result.verdict["kind"], result.verdict["culprit_ranks"]) == (
        0,
        "mismatch",
        [3],
    )
    assert (
        HEADLINE + result.verdict["summary"]
        in next(sandbox.records.glob("*/report.txt")).read_text()
    )


@pytest.mark.parametrize(("lost", "ranks"), [("node-b", "2-3"), ("node-a", "0-1")])
def test_a_node_without_power_is_named_even_if_it_led(sandbox, cluster, start_mpi, lost, ranks):
    start_mpi("healthy", is_told=False)
    wait_for_all_nodes(sandbox, 2)
    cluster.power_off(lost)
    sandbox.wait_for_output(f"{NOTICE}host {lost} (ranks {ranks}) stopped answering")
    report = Result(0, "", sandbox.records).report
    assert (report["verdict"]["kind"], report["verdict"]["culprit_ranks"]) == ("incomplete", [])
    assert [host["host"] for host in report["silent_hosts"]] == [lost]


def test_torchrun_gives_one_verdict_and_names_it_on_the_victims(sandbox, cluster):
    (sandbox.folder / "go").touch()
    script = start_torchrun(sandbox, cluster, "raises")
    result = sandbox.finish()
    result.assert_blames("exception", [1], script)
    assert result.output.count(HEADLINE) == 1, result.output
    for victim in (0, 2):
        assert f"[rank{victim}]: ranktrace: victim of rank 1" in result.output


def test_a_restart_is_kept_apart_from_the_attempt_before(sandbox, cluster):
    (sandbox.folder / "go").touch()
    script = start_torchrun(sandbox, cluster, "raises", "--max-restarts=1")
    result = sandbox.finish()
    assert (result.verdict["kind"], len(result.report["ranks"])) == ("healthy", 3), result.output
    (earlier,) = result.report["earlier_jobs"]
    first = Result(1, result.output, earlier)
    first.assert_blames("exception", [1], script)
    assert len(first.report["ranks"]) == 3


def test_a_killed_node_is_named_by_host_and_ranks(sandbox, cluster):
    start_torchrun(sandbox, cluster, "healthy")
    wait_for_all_nodes(sandbox, 3)
    cluster.kill("node-c")
    result = sandbox.finish()
    result.assert_blames("incomplete", [])
    assert result.verdict["summary"] == "host node-c (rank 2) stopped answering"
    assert result.report["silent_hosts"] == [{"host": "node-c", "ranks": [2]}]


def test_a_cut_link_blames_no_rank(sandbox, cluster):
    start_torchrun(sandbox, cluster, "timeout")
    cluster.cut_link("node-b")
    wait_for(lambda: "ranktrace-watch" not in sandbox.processes().values(), "the watchers to end")
    result = Result(1, sandbox.output(), sandbox.records)
    result.assert_blames("comm_error", [])
    assert "check the network between them" in result.output


def test_two_jobs_in_one_folder_are_kept_apart(sandbox, cluster, nodes_job):
    jobs = [
        shlex.join(mpirun(cluster, "openmpi", 2, nodes_job("openmpi"), way))
        for way in ("crash", "healthy")
    ]
    sandbox.start(["bash", "-c", " & ".join([*jobs, "wait"])])
    sandbox.wait_for_output("working", 2)
    (sandbox.folder / "go").touch()
    sandbox.finish()
    reports = [Result(0, "", folder).report for folder in sandbox.records.iterdir()]
    assert sorted((each["verdict"]["kind"], len(each["ranks"])) for each in reports) == [
        ("crash", 4),
        ("healthy", 4),
    ]


def test_collect_makes_a_bundle_that_needs_no_other_file(sandbox, cluster, mpi):
    source = sandbox.write("gone.cpp", SOURCE.read_text())
    binary = sandbox.compile(source, "-std=c++17", "-g", compiler=f"mpicxx.{mpi}")
    (sandbox.folder / "go").touch()
    on_each_node = cluster.local / "records"
    env = {"RANKTRACE_DIR": on_each_node, "UCX_TLS": "tcp,self"}
    sandbox.run(mpirun(cluster, mpi, 2, binary, "crash"), env=env)
    bundle = collect(sandbox, mpirun(cluster, mpi, 2, RANKTRACE, "collect", on_each_node))
    binary.unlink()
    source.unlink()

    result = Result(1, "", bundle)
    assert (result.verdict["kind"], result.verdict["culprit_ranks"]) == ("crash", [3])
    assert len(result.report["ranks"]) == 4 and not result.report["unreadable"]
    assert "gone.cpp" in result.verdict["summary"] and "raise(SIGSEGV);" in result.text()
    assert "ranks 0-2 are victims" in result.text()


def test_collect_shows_a_hanging_job_one_node_at_a_time(sandbox, cluster, start_mpi):
    start_mpi("mismatch", RANKTRACE_DIR=None)
    exec_in = [
        cluster.on(name, "env", f"RANKTRACE_LIVE_DIR={sandbox.live}", RANKTRACE, "collect")
        for name in NODES[:2]
    ]

    def verdict():
        for command in exec_in:
            bundle = collect(sandbox, command)
        found = json.loads(ranktrace("report", bundle, "--format", "json").stdout)["verdict"]
        return found if found["culprit_ranks"] else None

    found = wait_for(verdict, "all ranks to reach the mismatch")
    assert (found["kind"], found["culprit_ranks"]) == ("mismatch", [3])
