"""Every job in scripts/repro gets its verdict, through the runner and `ranktrace run`.

The GPU jobs get theirs from scripts/gpu-check; test_gpu_scripts.py has what needs no GPU.
"""

import pytest

from gpu_check.checks import REPROS as GPU_EXPECTED
from harness import HEADLINE, MPIRUN, REPRO, Result
from repro.runner.jobs import all_jobs
from repro_verdicts import EXPECTED, SOURCES

EXITS_ZERO = (
    "metric_order_swaps_ops",
    "mpi_slow_pipeline_stage",
    "one_replica_drifts",
    "straggler_slow_input",
)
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
    if name == "mpi_slow_pipeline_stage":
        assert result.report["losses"][0]["cause"] == "stage"
        return
    last_words = result.output[result.output.rindex(HEADLINE) :].splitlines()
    assert all(line.startswith("[ranktrace]: ") for line in last_words), result.output
    if result.verdict["kind"] in ("exception", "crash"):
        assert f"[rank{ranks[0]}]: ranktrace: " in result.output
    if name in ("freed_storage", "mpi_null_buffer"):
        assert "buffer has no storage for" in "\n".join(last_words)
