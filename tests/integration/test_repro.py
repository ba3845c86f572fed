"""Every job in scripts/repro gets its verdict, through the runner and `ranktrace run`.

The GPU jobs get theirs from scripts/gpu-check; test_gpu_scripts.py has what needs no GPU.
"""

import pytest

from gpu_check.checks import REPROS as GPU_EXPECTED
from harness import HEADLINE, MPIRUN, REPRO, ROOT, Result
from repro.runner.jobs import all_jobs

EXPECTED = {
    "barrier_in_finally": ("exception", [1]),
    "compiled_index_error": ("exception", [2]),
    "compiled_trace_error": ("exception", [1]),
    "data_loader_error": ("exception", [2]),
    "early_stop_on_one_rank": ("exited", [1]),
    "evaluation_error": ("exception", [3]),
    "freed_storage": (None, [2]),  # gloo faults on it, or hangs.
    "gather_shape_mismatch": ("mismatch", [2]),
    "healthy_caught_exceptions": ("healthy", []),
    "healthy_different_call_sites": ("healthy", []),
    "healthy_mpi_asymmetric_args": ("healthy", []),
    "interrupted": ("interrupted", []),
    "killed_during_checkpoint": ("killed", [2]),
    "metric_order_swaps_ops": ("mismatch", [2]),
    "mpi_abort_without_message": ("exited", [1]),
    "mpi_early_exit": ("exited", [1]),
    "mpi_killed": ("killed", [2]),
    "mpi_null_buffer": (None, [1]),  # One MPI checks the buffer, and the other faults on it.
    "mpi_recv_recv_deadlock": ("deadlock", [1, 2]),
    "mpi_segfault_empty_rank": ("crash", [3]),
    "mpi_stack_overflow": ("crash", [2]),
    "mpi_truncated_message": ("mismatch", [2]),
    "mpi_uncaught_exception": ("exception", [2]),
    "nan_guard_raises": ("exception", [2]),
    "native_call_holds_gil": ("stuck", [2]),
    "native_segfault": ("crash", [3]),
    "no_grad_nested_op_error": ("exception", [3]),
    "oom_skips_step": ("mismatch", [2]),
    "rank0_logs_synced_metric": ("mismatch", [0]),
    "raw_frames": ("exception", [1]),
    "skipped_new_group": ("mismatch", [3]),
    "spawned_rank_error": ("exception", [1]),
    "stale_lock_wait_chain": ("stuck", [3]),
    "straggler_slow_input": ("straggler", [2]),
    "two_groups_opposite_order": ("deadlock", [3]),
}
EXITS_ZERO = ("metric_order_swaps_ops", "straggler_slow_input")
SOURCES = {job.stem: job for job in REPRO.iterdir() if job.suffix in (".py", ".cpp")}
CASES = [
    pytest.param(name, mpi, id=f"{name}-{mpi}" if source.suffix == ".cpp" else name)
    for name, source in sorted(SOURCES.items())
    for mpi in (sorted(MPIRUN) if source.suffix == ".cpp" else ["openmpi"])
]


def test_every_job_has_an_expectation():
    assert sorted(all_jobs()) == sorted([*EXPECTED, *GPU_EXPECTED])


@pytest.mark.parametrize(("name", "mpi"), CASES)
def test_verdict(sandbox, name, mpi):
    records = sandbox.folder / "kept"
    command = [REPRO / "run", name, "--mpi", mpi, "--records", records]
    runner = sandbox.run(command, preload=False)
    assert runner.status == 0, runner.output
    status = int(runner.output.split("(exit status ")[1].split(";")[0])
    result = Result(status, (records / "job.log").read_text(errors="replace"), records)

    kind, ranks = EXPECTED[name]
    if kind == "healthy":
        result.assert_healthy()
        assert "symbolizing" not in result.output
        assert [rank["operations"] > 0 for rank in result.report["ranks"]] == [True] * 4
        return
    assert (status == 0) == (
        name in EXITS_ZERO
    ) or mpi == "mpich"  # Its launcher may report 0 for a failed job.
    result.assert_blames(kind or result.verdict["kind"], ranks, SOURCES[name] if ranks else None)
    last_words = result.output[result.output.rindex(HEADLINE) :].splitlines()
    assert all(line.startswith("[ranktrace]: ") for line in last_words), result.output
    if result.verdict["kind"] in ("exception", "crash"):
        assert f"[rank{ranks[0]}]: ranktrace: " in result.output
    if name in ("freed_storage", "mpi_null_buffer"):
        assert "buffer has no storage for" in "\n".join(last_words)
    if name == "evaluation_error":
        check_readme(result)


def check_readme(result):
    shown = (ROOT / "README.md").read_text().split("```")
    sample = next(block for block in shown if HEADLINE in block)
    varying = ("host ", "mat1 and mat2", " frames", "(libtorch")
    for line in sample.splitlines():
        if line.startswith("[rank") and not any(word in line for word in varying):
            assert line in result.output
