"""MPI jobs on several hosts with LD_PRELOAD alone. They meet in their working folder."""

import time

import pytest

from cluster_harness import NODES, mpirun
from harness import HEADLINE, JOBS, Result, wait_for

SOURCE = JOBS / "nodes.cpp"


@pytest.fixture
def start(sandbox, cluster, nodes_job):
    def start_job(way, mpi="openmpi", is_told=True, wrapper=(), **env):
        if is_told:
            (sandbox.folder / "go").touch()
        command = mpirun(cluster, mpi, 2, *wrapper, nodes_job(mpi), way, nodes=NODES)
        job = sandbox.start(command, env={"UCX_TLS": "tcp,self", "RANKTRACE_DIR": None, **env})
        sandbox.records = sandbox.folder / "ranktrace-records"
        sandbox.wait_for_output("working")
        return job

    return start_job


def test_a_healthy_job_never_writes_there(sandbox, start):
    start("slow", is_told=False)
    (sandbox.folder / "go").touch()
    changed = sandbox.folder.stat().st_mtime_ns
    result = sandbox.finish()
    assert (result.status, result.output) == (0, "working\n")
    assert sandbox.folder.stat().st_mtime_ns == changed


def test_a_long_wait_that_ends_leaves_nothing_behind(sandbox, start):
    start("slow", RANKTRACE_STALL_SECONDS=2)
    wait_for(sandbox.records.exists, "the nodes to meet")
    result = sandbox.finish()
    assert result.status == 0 and HEADLINE not in result.output
    assert not sandbox.records.exists()


def test_a_crash_gets_one_verdict_that_knows_all_nodes(sandbox, start, mpi):
    start("crash", mpi)
    result = sandbox.finish()
    result.assert_blames("crash", [3], SOURCE, "crash")
    assert result.output.count(HEADLINE) == 1, result.output
    assert "ranks 0-2,4-5 are victims" in result.output
    assert len(list(sandbox.records.glob("job-*"))) == 1


@pytest.mark.parametrize("way", ["killed", "killed_late"])
def test_a_killed_rank_reaches_a_distant_launcher(sandbox, start, way):
    """In the late case, the nodes have met before the failure."""
    start(way, RANKTRACE_STALL_SECONDS=2).wait(60)
    assert f"{HEADLINE}rank 3 was killed from outside" in sandbox.output()


def test_a_hang_is_proved_and_ended(sandbox, start):
    start("ring", RANKTRACE_ON_HANG="abort", RANKTRACE_STALL_SECONDS=2)
    result = sandbox.finish()
    result.assert_blames("deadlock", list(range(6)), SOURCE, "ring")
    assert (result.status, result.output.count(HEADLINE)) == (86, 1), result.output


def test_a_lost_node_is_named_by_its_ranks(sandbox, cluster, start):
    start("healthy", is_told=False)
    time.sleep(1)
    cluster.power_off("node-c")
    sandbox.wait_for_output("notice: the node or nodes of ranks 4-5 stopped answering")


def test_a_node_speaks_for_itself_if_the_folder_is_its_own(sandbox, cluster, start):
    enter = ["sh", "-c", 'cd "$0" && touch go && exec "$@"', cluster.local]
    start("crash", wrapper=enter)
    output = sandbox.finish().output
    assert f"{HEADLINE}rank 3 crashed with SIGSEGV" in output
    saved = Result(1, "", cluster.local_folder("node-b") / "ranktrace-records")
    assert (saved.verdict["culprit_ranks"], len(saved.report["ranks"])) == ([3], 2)
