"""The recipes of docs/guide/start.md for launchers that no other test uses."""

import importlib.util
import socket

import pytest

from cluster_harness import check_namespaces
from harness import JOBS, PYTHON, RANKTRACE, ROOT, mpirun

ON_CPU = {"ACCELERATE_USE_CPU": "true", "HF_HUB_OFFLINE": "1", "PYTHONPATH": ROOT / "api/python"}


def needs(package):
    reason = f"{package} is not installed: scripts/setup --all"
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=reason)


def run(sandbox, *command):
    return sandbox.run([RANKTRACE, "run", "--", *command], preload=False, env=ON_CPU)


def test_run_as_the_first_process_of_a_container(sandbox, nodes_job):
    """When that process ends, the kernel kills all others, and the watcher with them."""
    check_namespaces()
    (sandbox.folder / "go").touch()
    message = sandbox.write("termination-log", "")
    container = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    job = mpirun("openmpi", 4, nodes_job("openmpi"), "crash")
    env = {"RANKTRACE_TERMINATION_LOG": message}
    result = sandbox.run([*container, RANKTRACE, "run", "--", *job], preload=False, env=env)
    result.assert_blames("crash", [3], JOBS / "nodes.cpp", "crash")
    assert result.verdict["summary"] in message.read_text()


@needs("accelerate")
def test_accelerate_launch(sandbox):
    """--multi_gpu chooses the launcher, and the job then chooses gloo."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = JOBS / "foreign_accelerate.py"
    options = ["--multi_gpu", "--num_processes=3", f"--main_process_port={port}"]
    result = run(sandbox, PYTHON.with_name("accelerate"), "launch", *options, job, "--fault")
    result.assert_blames("mismatch", [1], job)


@needs("lightning")
@pytest.mark.parametrize("failing", [0, 1, -1], ids=["parent", "child", "none"])
def test_lightning_starting_its_own_ranks(sandbox, failing):
    """Each process first imports mpi4py, and is then rank 0 of an MPI world of its own."""
    job = JOBS / "foreign_lightning.py"
    result = run(sandbox, PYTHON, job, str(failing))
    assert len(result.report["ranks"]) == 2, result.output
    if failing < 0:
        result.assert_healthy()
    else:
        result.assert_blames("exception", [failing], job)
        assert result.verdict["summary"].endswith(", in step 3")
