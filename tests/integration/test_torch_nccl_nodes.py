"""Tier 4 on three hosts whose clocks differ, with one simulated GPU on each."""

import pytest

from cluster_harness import NODES
from harness import JOBS
from torch_gpu_harness import SHORT_AFTERMATH, torch_on_simulator

JOB = JOBS / "torch_nccl_faults.py"


@pytest.fixture
def start(sandbox, cluster):
    def start_fault(*fault, **env):
        settings = {"GLOO_SOCKET_IFNAME": "eth0", "RANKTRACE_STALL_SECONDS": 3, **env}
        command = cluster.torchrun(JOB, "nccl", *fault)
        sandbox.start(command, env={**torch_on_simulator(sandbox), **SHORT_AFTERMATH, **settings})

    return start_fault


def test_the_watchdog_is_a_symptom(sandbox, start):
    start("watchdog_among_nodes")
    result = sandbox.finish()
    result.assert_blames("stuck", [1], JOB, "asleep_for_a_while")
    assert "the job goes on" not in result.output[result.output.rindex("has started") :]


def test_a_hung_gpu_is_named_with_its_host(sandbox, start):
    start("hung_until_timeout")
    result = sandbox.finish()
    result.assert_blames("stuck", [1], JOB, "hung_until_timeout")
    assert result.verdict["hung_gpu"]["host"] == "node-b"
    assert "the cause is not on this rank" not in result.output


def test_a_silent_network_is_given_with_its_hosts(sandbox, start):
    start("network", "timeout", SIMULATED_GPU_NETWORK="silent:6")
    result = sandbox.finish()
    result.assert_blames("comm_error", [])
    assert any(all(name in note for name in NODES) for note in result.verdict["notes"])


def test_the_rank_whose_transport_failed_is_named(sandbox, start):
    start("network", SIMULATED_GPU_NETWORK="1:6")
    sandbox.finish().assert_blames("comm_error", [1], JOB, "network")


def test_a_slow_gpu(sandbox, start):
    start("slow_gpu")
    result = sandbox.finish()
    assert (result.verdict["kind"], result.verdict["culprit_ranks"]) == ("straggler", [1])
    assert result.verdict["slow_part"] == "gpu"
