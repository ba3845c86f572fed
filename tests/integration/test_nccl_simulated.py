"""Tier 1: real NCCL 2.14.3, several ranks, on the simulated GPU."""

import shutil
import subprocess

import pytest

from gpu_harness import (
    GPU_JOB,
    GPU_NAME,
    bus_id,
    cuda_flags,
    gpu_uuid,
    nccl_operations,
    run_scenario,
    simulator_environment,
    start_scenario,
    suspect_lines,
)
from harness import HEADLINE, JOBS, marked_lines, mpirun


def line_of(marker):
    return marked_lines(GPU_JOB, marker)[0]


def stop_when_diagnosed(sandbox, scenario, text="[ranktrace]: notice: "):
    job = start_scenario(sandbox, scenario, 3, env={"RANKTRACE_STALL_SECONDS": "2"})
    sandbox.wait_for_output(text)
    job.terminate()
    return sandbox.finish()


def test_a_healthy_job_is_silent_and_every_operation_completes(sandbox):
    result = run_scenario(sandbox, "healthy", 3)
    result.assert_healthy()
    assert result.output.count("done") == 3
    by_rank = nccl_operations(result)
    for rank, operations in enumerate(by_rank):
        assert [(each["name"], each["sequence"]) for each in operations] == [
            *[("ncclCommInitRank", 1), ("ncclAllReduce", 1), ("ncclBcast", 2)],
            *[("ncclBroadcast", 3), ("ncclReduce", 4), ("ncclAllGather", 5)],
            *[("ncclReduceScatter", 6), ("ncclAllReduce", None), ("ncclAllReduce", 7)],
            *[("ncclSend", 1), ("ncclRecv", 1), ("ncclCommInitRankConfig", 1)],
            *[("ncclAllReduce", 1), ("ncclCommDestroy", None), ("ncclCommDestroy", None)],
        ]
        assert {each["state"] for each in operations} == {"completed"}
        assert [each["group"] for each in operations] == [each["group"] for each in by_rank[0]]
        assert operations[1]["location"]["line"] == line_of("first")
        storage = [(each["send"]["storage"], each["receive"]["storage"]) for each in operations]
        at_root = "present" if rank == 0 else "unused"
        assert storage[3:5] == [(at_root, "present"), ("present", at_root)]
        assert storage[7:9] == [("empty", "empty"), ("in_place", "present")]
        assert (operations[5]["send"]["count"], operations[5]["receive"]["count"]) == (256, 768)
        assert (operations[9]["peer"], operations[10]["peer"]) == ((rank + 1) % 3, (rank + 2) % 3)
        (gpu,) = result.report["ranks"][rank]["gpus"]
        identity = [gpu[field] for field in ("index", "uuid", "bus_id", "name")]
        assert identity == [rank, gpu_uuid(rank), bus_id(rank), GPU_NAME]
    first = result.json("report", "--operations")["ranks"][0]["first_failed_call"]
    assert first["kind"] == "cuda_error" and first["stack"]


def test_a_capture_survives_the_monitor(sandbox):
    result = run_scenario(sandbox, "graph")
    result.assert_healthy()
    states = {each["location"]["line"]: each["state"] for each in nccl_operations(result)[0]}
    assert (states[line_of("pending")], states[line_of("captured")]) == ("completed", "captured")


def test_without_events_nothing_is_claimed_about_completion(sandbox):
    result = run_scenario(sandbox, "healthy", env={"RANKTRACE_CUDA_EVENTS": "0"})
    result.assert_healthy()
    reductions = [each for each in nccl_operations(result)[0] if each["name"] == "ncclAllReduce"]
    assert {each["state"] for each in reductions} == {"untracked"}


def test_a_skipped_collective_stays_pending(sandbox):
    result = stop_when_diagnosed(sandbox, "skipped")
    result.assert_blames("stuck", [1], GPU_JOB, "asleep")
    last = [(each[-1]["sequence"], each[-1]["state"]) for each in nccl_operations(result)]
    assert last == [(2, "posted"), (1, "completed"), (2, "posted")]


def test_a_count_mismatch(sandbox):
    result = stop_when_diagnosed(sandbox, "count_mismatch", HEADLINE)
    result.assert_blames("mismatch", [1], GPU_JOB, "mismatch")
    last = [each[-1] for each in nccl_operations(result)]
    assert [each["receive"]["count"] for each in last] == [256, 128, 256]
    assert len({(each["group"], each["sequence"], each["state"]) for each in last}) == 1


def test_a_hang_in_init_names_the_absent_rank(sandbox):
    result = stop_when_diagnosed(sandbox, "absent_in_init")
    result.assert_blames("stuck", [1], GPU_JOB, "asleep")
    assert "ranks 0,2  wait for rank 1 in ncclCommInitRank" in result.output
    waiting = result.json("report", "--operations")["ranks"][0]
    assert waiting["recent_operations"][-1]["state"] == "started"
    assert waiting["groups"][-1]["members"] == [{"first": 0, "count": 3, "stride": 1}]
    assert nccl_operations(result)[1] == []


def test_a_straggler_is_timed_on_its_gpu(sandbox):
    result = run_scenario(sandbox, "straggler", 3)
    result.assert_blames("straggler", [1], GPU_JOB, "straggler")


def test_a_null_buffer_is_blamed_on_the_call_that_passed_it(sandbox):
    result = run_scenario(sandbox, "null_buffer", 3)
    result.assert_blames("cuda_error", [1], GPU_JOB, "null_buffer")
    assert "its send buffer has no storage for 256 x float32" in result.output


def test_a_sticky_error_lists_the_launches_that_may_have_caused_it(sandbox):
    result = run_scenario(sandbox, "sticky", 3)
    result.assert_blames("cuda_error", [1], GPU_JOB, "sticky")
    error = result.verdict["cuda"]
    assert (error["code"], error["call"], error["exact"]) == (700, "cudaStreamSynchronize", False)
    assert suspect_lines(result) == [
        line_of("bad_launch"),
        *marked_lines(GPU_JOB, "good_launch")[::-1],
    ]
    for text in (
        "it comes from one of these launches",
        "RANKTRACE_CUDA_SYNC=1",
        f"GPU 1 ({gpu_uuid(1)}, bus {bus_id(1)})",
        "ranks 0,2 are victims: they waited for rank 1 in ncclAllReduce #2",
    ):
        assert text in result.output
    # The driver says no more of a sticky error than that it is one.
    assert "the driver logged" not in result.output
    assert "Xid 31 (a page fault in GPU memory), which points to the program" in result.text()


def test_sync_mode_names_the_exact_launch(sandbox):
    result = run_scenario(sandbox, "sticky", env={"RANKTRACE_CUDA_SYNC": "1"})
    result.assert_blames("cuda_error", [1], GPU_JOB, "bad_launch")
    assert result.verdict["cuda"]["exact"]
    assert "RANKTRACE_CUDA_SYNC" not in result.output


def test_an_xid_may_point_to_the_hardware(sandbox):
    result = run_scenario(sandbox, "xid")
    result.assert_blames("cuda_error", [1], GPU_JOB, "xid")
    assert [rank["xids"] for rank in result.report["ranks"]] == [
        [],
        [{"xid": 79, "gpu": 1, "points_to": "hardware"}],
    ]
    assert "fallen off the bus), which points to the hardware" in result.output


def test_the_peers_of_a_dead_rank_are_victims(sandbox):
    run_scenario(sandbox, "dead_peer").assert_blames("killed", [1])


@pytest.mark.parametrize(
    ("scenario", "kind", "text"),
    [
        ("bad_root", "comm_error", "ncclInvalidArgument in ncclBroadcast"),
        ("out_of_memory", "cuda_error", "cudaErrorMemoryAllocation in cudaMalloc"),
    ],
)
def test_an_exit_is_traced_to_the_failed_call(sandbox, scenario, kind, text):
    result = run_scenario(sandbox, scenario)
    result.assert_blames(kind, [1], GPU_JOB, scenario)
    assert text in result.verdict["summary"]
    assert result.status == run_scenario(sandbox, scenario, preload=False).status


@pytest.fixture(scope="module", params=["-O0", "-O2 --default-stream per-thread"])
def kernels(request, tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")
    program = tmp_path_factory.mktemp("kernels") / "kernels"
    compiler = ["nvcc", "-ccbin", "mpicxx.openmpi", "-g", "-DOMPI_SKIP_MPICXX", "-cudart", "none"]
    libraries = [flag for flag in cuda_flags("13") if not flag.startswith("-isystem")]
    command = [*compiler, *request.param.split(), JOBS / "kernels.cu", *libraries, "-o", program]
    subprocess.run(command, check=True)
    return program


def test_nvcc_launches_are_named_by_their_kernel_and_line(sandbox, kernels):
    source = JOBS / "kernels.cu"
    result = sandbox.run(mpirun("openmpi", 2, kernels, "exit"), env=simulator_environment(sandbox))
    result.assert_blames("cuda_error", [1], source)
    assert suspect_lines(result) == marked_lines(source, "suspect")[::-1]
    launches = result.verdict["cuda"]["launches"]
    assert [(each["kernel"], each["count"]) for each in launches] == [
        ("model::illegal_read<float>", 1),
        ("scale", 3),
    ]


def test_a_job_may_reset_its_gpu_after_a_fault(sandbox, kernels):
    command = mpirun("openmpi", 2, kernels, "recover")
    result = sandbox.run(command, env=simulator_environment(sandbox))
    result.assert_blames("exited", [1], JOBS / "kernels.cu", "unrelated")
