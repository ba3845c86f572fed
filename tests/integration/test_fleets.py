"""Metrics, the OpenTelemetry event and the termination message."""

import os
import re
import signal
import time

import pytest
from test_nodes import mpirun as mpirun_on_hosts

from cluster_harness import NODES, check_namespaces
from fleet_harness import Outputs
from harness import (
    HEADLINE,
    JOBS,
    LIBRARY,
    RANKTRACE,
    ROOT,
    Sandbox,
    marked_lines,
    mpirun,
    wait_for,
)

WARNING = re.compile(r"(RANKTRACE_\w+)=\S+ cannot be written \((.*)\)")


@pytest.fixture
def outputs(sandbox):
    return Outputs(sandbox.folder)


@pytest.fixture(scope="module")
def fleet_job(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("fleet")).compile(JOBS / "fleet.cpp", f"-I{ROOT}/api")


def in_container(script, *command):
    """The command is the first process, so all others are killed when it exits."""
    check_namespaces()
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    return [*unshare, "sh", "-c", f'{script} && exec "$@"', "sh", *command]


def ready_ranks(sandbox, count):
    sandbox.wait_for_output("ready", count)
    return {int(rank): int(pid) for rank, pid in re.findall(r"ready (\d) (\d+)", sandbox.output())}


def test_an_exception_reaches_all_three_before_its_container_ends(sandbox, outputs, faults, mpi):
    outputs.termination_log.write_text("an older and longer message\n" * 200)
    relative = {name: path.name for name, path in outputs.env.items()}
    name = 'a "job"\\\n} 1'
    command = ["env", f"LD_PRELOAD={LIBRARY}", *mpirun(mpi, 3, faults(mpi), "throw_controls")]
    result = sandbox.run(
        in_container("touch mounted && mount --bind termination-log mounted", *command),
        preload=False,
        umask=0o077,
        env=relative
        | {"RANKTRACE_TERMINATION_LOG": "mounted", "RANKTRACE_JOB": name, "SLURM_JOB_ID": 8812},
    )
    summary = result.verdict["summary"]
    assert outputs.message().startswith(f"verdict: {summary}\n  red \\x1b[31m\\x0d\\x07\\xff\n")
    assert "older" not in outputs.message() and not WARNING.search(result.output)

    (event,) = outputs.events()
    assert outputs.blamed() == [("exception", [1])] and event["severity"] == "ERROR"
    assert event["exception.type"] == "std::runtime_error"
    assert event["exception.message"] == result.verdict["message"]
    assert "::reject" in event["exception.stacktrace"] and summary in event["body"]
    assert [event["code.line.number"]] == marked_lines(JOBS / "faults.cpp", "throw")
    assert event["process.pid"] == result.report["ranks"][1]["pid"]

    (metrics,) = outputs.metrics()
    assert metrics.kind == "exception" and metrics.by("rank", "rank_culprit") == {"1": 1}
    assert metrics.by("job_name", "world_size") == {name.replace("\n", "\\x0a"): 3}
    assert metrics.by("slurm_job_id", "verdict_culprits") == {"8812": 1}
    assert list(metrics.by("job_id", "verdict")) == [event["ranktrace.job_id"]]
    assert {path.stat().st_mode & 0o777 for path in outputs.metrics_folder.glob("*.prom")} == {
        0o644
    }
    metrics.assert_alerts(sandbox.folder, "JobFailed", among="Job.*")


def test_a_wait_shows_while_it_lasts_and_a_healthy_end_leaves_nothing(sandbox, outputs, fleet_job):
    sandbox.start(
        mpirun("openmpi", 3, fleet_job), env={**outputs.env, "RANKTRACE_STALL_SECONDS": 2}
    )
    ready_ranks(sandbox, 3)
    outputs.wait_for_kind("healthy")
    (sandbox.folder / "stall").touch()
    stuck = outputs.wait_for_kind("stuck")
    waits = stuck.by("rank", "rank_wait_seconds")
    assert waits["1"] == 0 and max(waits.values()) >= 2
    assert outputs.message().startswith("notice: rank 1 kept the others waiting")

    (sandbox.folder / "stall").unlink()
    healthy = outputs.wait_for_kind("healthy")
    (sandbox.folder / "end").touch()
    assert sandbox.finish().status == 0
    assert outputs.message() == "" and not outputs.otlp_file.exists()
    assert list(outputs.metrics_folder.iterdir()) == []
    assert healthy.by("rank", "rank_culprit") == {} and healthy.value("running") == 1
    stuck.assert_alerts(sandbox.folder, "JobHangs", among="Job.*")


def test_a_straggler_shows_while_the_job_runs(sandbox, outputs, fleet_job):
    (sandbox.folder / "straggle").touch()
    sandbox.start(mpirun("openmpi", 3, fleet_job), env=outputs.env)
    metrics = outputs.wait_for_kind("straggler")
    (sandbox.folder / "end").touch()
    sandbox.finish()
    ratios = metrics.by("rank", "rank_wait_ratio")
    assert min(ratios, key=ratios.get) == "1" and metrics.by("rank", "rank_culprit") == {"1": 1}
    assert min(metrics.by("rank", "rank_operations_total").values()) >= 20
    assert outputs.blamed()[0] == ("straggler", [1]) and outputs.events()[0]["severity"] == "WARN"
    metrics.assert_alerts(sandbox.folder, "RankStraggles")


def test_two_jobs_share_a_folder_and_clear_only_stale_files_of_ours(sandbox, outputs, faults):
    folder = outputs.metrics_folder
    stale, recent = (folder / f"ranktrace-{digit * 16}.prom" for digit in "01")
    foreign = folder / "ranktrace-mine.prom"
    for path, age in ((stale, 3700), (recent, 3000), (foreign, 3700)):
        path.touch()
        os.utime(path, (time.time() - age,) * 2)
    job = f"{faults()} nothing go"
    sandbox.start(["sh", "-c", f"TMPDIR=$(mktemp -dp .) {job} & {job}; wait"], env=outputs.env)

    def running():
        return [each for each in outputs.metrics() if each.samples]

    wait_for(lambda: not stale.exists(), "the stale file to go")
    recent.rename(sandbox.folder / "recent")
    wait_for(lambda: len(list(folder.glob("*.prom"))) == 3, "both jobs' files")
    first, second = running()
    (sandbox.folder / "go").touch()
    sandbox.finish()
    assert first.by("attempt", "running").keys() != second.by("attempt", "running").keys()
    assert list(folder.iterdir()) == [foreign]
    first.assert_alerts(sandbox.folder)


def test_a_killed_rank_is_named_with_its_step_though_the_launcher_lives(
    sandbox, outputs, fleet_job
):
    job = sandbox.start(mpirun("openmpi", 3, fleet_job), env=outputs.env)
    pids = ready_ranks(sandbox, 3)
    job.send_signal(signal.SIGSTOP)
    os.kill(pids[1], signal.SIGKILL)
    metrics = outputs.wait_for_kind("killed")
    assert re.match(r"verdict( so far)?: rank 1 was killed", outputs.message())
    job.send_signal(signal.SIGCONT)
    result = sandbox.finish()
    assert metrics.by("rank", "rank_step") == {"1": 4812}
    assert [rank["step"] for rank in result.report["ranks"]] == [None, 4812, None]
    assert [operation["step"] for operation in result.operations[1]][:2] == [None, 4812]
    (event,) = outputs.events()
    assert event["exception.type"] == "ranktrace.killed"
    assert (
        event["ranktrace.step"] == metrics.value("verdict_step") == result.verdict["step"] == 4812
    )
    assert outputs.message().startswith(f"verdict: {result.verdict['summary']}\n")
    (ended,) = outputs.metrics()
    assert ended.value("running") == 0 and ended.by("fate", "ranks")["running"] == 0


@pytest.mark.parametrize("has_logged", [False, True])
def test_run_does_a_dead_watchers_work_once(sandbox, outputs, faults, has_logged):
    command = [RANKTRACE, "run", "--", *mpirun("openmpi", 2, faults(), "nothing", "go")]
    sandbox.start(command, preload=False, env=outputs.env)
    pids, watcher = ready_ranks(sandbox, 2), sandbox.watcher()
    (launcher,) = (pid for pid, name in sandbox.processes().items() if name.startswith("mpirun"))
    os.kill(launcher, signal.SIGSTOP)
    if not has_logged:
        os.kill(watcher, signal.SIGKILL)
    os.kill(pids[1], signal.SIGABRT)
    if has_logged:
        wait_for(lambda: any(sandbox.live.rglob("logged")), "the watcher's event")
        os.kill(watcher, signal.SIGKILL)
    wait_for(lambda: pids[1] not in sandbox.processes(), "the rank to end")
    os.kill(launcher, signal.SIGCONT)
    summary = sandbox.finish().verdict["summary"]
    assert outputs.blamed() == [("crash", [1])]
    assert outputs.message().startswith(f"verdict: {summary}\n")
    (metrics,) = outputs.metrics()
    assert (metrics.kind, metrics.value("running")) == ("crash", 0)


def test_a_bad_target_costs_one_warning_and_nothing_else(sandbox, outputs, faults):
    outputs.metrics_folder.rmdir()
    os.mkfifo(outputs.otlp_file)
    os.mkfifo(outputs.termination_log)
    reader = os.open(outputs.termination_log, os.O_RDONLY | os.O_NONBLOCK)
    command = [RANKTRACE, "run", "--", *mpirun("openmpi", 2, faults(), "fault")]
    result = sandbox.run(command, preload=False, env=outputs.env)
    os.close(reader)
    result.assert_blames("crash", [1])
    assert result.status == 128 + signal.SIGSEGV
    assert sorted(WARNING.findall(result.output)) == [
        ("RANKTRACE_METRICS_DIR", "No such file or directory"),
        ("RANKTRACE_OTLP_FILE", "not a regular file"),
        ("RANKTRACE_TERMINATION_LOG", "not a regular file"),
    ]


def test_a_full_disk_leaves_no_part_of_a_line_or_a_file(sandbox, faults):
    page = os.sysconf("SC_PAGE_SIZE")
    mount = f"mkdir disk && mount -t tmpfs -o size={page} none disk"
    fill = f"{mount} && head -c {page - 100} /dev/zero >disk/events"
    command = [RANKTRACE, "run", "--", *mpirun("openmpi", 2, faults(), "fault")]
    result = sandbox.run(
        in_container(fill, "sh", "-c", '"$@"; cp -r disk kept', "sh", *command),
        preload=False,
        env={"RANKTRACE_OTLP_FILE": "disk/events", "RANKTRACE_METRICS_DIR": "disk"},
    )
    result.assert_blames("crash", [1])
    assert [reason for _, reason in WARNING.findall(result.output)] == [
        "No space left on device"
    ] * 2
    kept = {path.name: path.stat().st_size for path in (sandbox.folder / "kept").iterdir()}
    assert kept == {"events": page - 100}


@pytest.mark.parametrize("kind", ["crash", "mismatch"])
def test_each_node_has_the_verdict_and_one_logs_it(sandbox, cluster, outputs, nodes_job, kind):
    (sandbox.folder / "go").touch()
    own_log = cluster.local / "termination-log"
    result = sandbox.run(
        mpirun_on_hosts(cluster, "openmpi", 2, nodes_job("openmpi"), kind),
        env={**outputs.env, "RANKTRACE_TERMINATION_LOG": own_log, "RANKTRACE_ON_HANG": "abort"},
    )
    result.assert_blames(kind, [3])
    assert result.output.count(HEADLINE) == 1 and outputs.blamed() == [(kind, [3])]
    assert outputs.events()[0]["host.name"] == "node-b"
    for node in NODES[:2]:
        cluster.shell(node, f"cp '{own_log}' '{outputs.termination_log}'")
        assert outputs.message().startswith(f"verdict: {result.verdict['summary']}\n")
    metrics = outputs.metrics()
    assert [each.kind for each in metrics] == [kind, kind]
    assert sorted(list(each.by("node", "rank_culprit")) for each in metrics) == [[], ["node-b"]]
    assert len({job for each in metrics for job in each.by("job_id", "verdict")}) == 1


def test_nodes_that_share_no_folder_do_not_each_log_an_interruption(
    sandbox, cluster, outputs, faults
):
    command = mpirun_on_hosts(cluster, "openmpi", 2, faults(), "nothing", "go")
    job = sandbox.start(command, env={**outputs.env, "RANKTRACE_DIR": None})
    ready_ranks(sandbox, 4)
    job.terminate()
    sandbox.finish()
    assert [each.value("running") for each in outputs.metrics()] == [0, 0]
    assert [culprits for _, culprits in outputs.blamed()] == [[]]
