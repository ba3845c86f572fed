"""Tier 4: healthy jobs of real torch on its NCCL back end, on the simulated GPU."""

import pytest

from harness import JOBS
from torch_gpu_harness import BACKENDS, run_torch, torch_environment

JOB = JOBS / "torch_nccl_healthy.py"
CASES = ["graphs", "coalesced", "batched", "early_receive", "far_ahead", "split"]


def run(sandbox, way, *cases, back_ends="{}", **options):
    release, backend = BACKENDS[way]
    venv = torch_environment(release)
    return run_torch(sandbox, 3, JOB, back_ends.format(backend), *cases, venv=venv, **options)


def torch_calls(result, rank, name):
    calls = result.operations[rank]
    return [each for each in calls if (each["runtime"], each["name"]) == ("torch", name)]


@pytest.mark.parametrize("waits", ["sleeps", "spins"])
@pytest.mark.parametrize("way", BACKENDS)
def test_legal_programs_are_healthy_and_every_group_is_compared(sandbox, way, waits):
    shrinks = [] if way == "lazy" else ["shrunk"]  # That back end cannot.
    result = run(sandbox, way, *CASES, *shrinks, spins=waits == "spins")
    result.assert_healthy()
    assert [gap["why"] for gap in result.verdict["gaps"]] == []
    if not shrinks:
        return
    ranks = result.json("report", "--operations")["ranks"]
    shrunk = [
        group["members"]
        for group in ranks[1]["groups"]
        if group["runtime"] == "torch" and group["size"] == 2
    ][-2:]
    assert shrunk == [[{"first": 1, "count": 2, "stride": 1}]] * 2


@pytest.mark.parametrize("marks", ["0", "1"])
@pytest.mark.parametrize("way", BACKENDS)
def test_a_replay_takes_the_numbers_that_plain_calls_would(sandbox, way, marks):
    result = run(sandbox, way, "graphs", env={"RANKTRACE_CUDA_GRAPH_MARKS": marks})
    result.assert_healthy()
    replayed, plain = (torch_calls(result, rank, "all_reduce") for rank in (0, 2))
    captured = [each["sequence"] for each in replayed if each["state"] == "captured"]
    assert captured == [None] * 7
    by_number = {each["sequence"]: each["reduction"] for each in plain}
    replays = [each for each in replayed if each["replay"]]
    assert all(by_number[each["sequence"]] == each["reduction"] for each in replays)
    assert {(each["replay"], each["state"]) for each in replays} == {
        (replay, "completed") for replay in (1, 2, 3)
    }
    assert len(replays) == (21 if marks == "1" else 15)
    assert replayed[-1]["sequence"] == plain[-1]["sequence"] == 26


@pytest.mark.parametrize("adapter", ["1", "0"])
@pytest.mark.parametrize("way", BACKENDS)
def test_each_back_end_of_a_group_has_its_own_numbers(sandbox, way, adapter):
    settings = {"RANKTRACE_TORCH_ADAPTER": adapter}
    result = run(sandbox, way, "async_save", back_ends="cpu:gloo,cuda:{}", env=settings)
    result.assert_healthy()
    for rank in result.json("report", "--operations")["ranks"]:
        counts = {group["name"]: group["collectives"] for group in rank["groups"]}
        assert counts["default"] == 21 and counts["default:gloo"] > 0


def test_a_reconfigured_group_counts_anew(sandbox):
    result = run(sandbox, "current", "reconfigured")
    result.assert_healthy()
    assert [each["sequence"] for each in torch_calls(result, 0, "all_reduce")] == [2, 2, 2]
    last = [torch_calls(result, rank, "broadcast")[-1] for rank in range(3)]
    assert len({each["group"] for each in last}) == 1
    assert [each["peer"] for each in last] == [2, 2, 2]
