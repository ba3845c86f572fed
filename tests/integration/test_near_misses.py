"""With RANKTRACE_ON_HANG=abort a false proof would end a good job. These come close to a proof."""

import pytest

from harness import JOBS, ROOT, mpirun, torchrun

ABORT = {"RANKTRACE_ON_HANG": "abort"}
TORCH_JOB = JOBS / "false_trails.py"
MPI_CASES = """
    old_request unrecorded_request handler_jumps handler_throws unlike_sides callback_of_finalize
    callback_of_free polls_a_worker_that_has_left becomes_another_program many_freed_communicators
    woken_by_another_process
"""


@pytest.mark.parametrize("case", MPI_CASES.split())
def test_mpi(sandbox, cases_job, mpi, case):
    sandbox.run(mpirun(mpi, 3, cases_job("near_misses", mpi), case), env=ABORT).assert_healthy()


@pytest.mark.parametrize("case", ["caught_timeouts", "timer_ends_the_cycle"])
def test_torch(sandbox, venv, case):
    sandbox.run(torchrun(venv, 3, TORCH_JOB, case), env=ABORT).assert_healthy()


def test_shapes_that_complete_are_named_and_end_no_job(sandbox):
    result = sandbox.run(torchrun(ROOT / ".venv", 3, TORCH_JOB, "shapes_that_complete"), env=ABORT)
    assert result.status == 0
    result.assert_blames("mismatch", [1], TORCH_JOB, "shapes_that_complete")


def test_idle_python_threads_hide_no_deadlock(sandbox):
    job = torchrun(ROOT / ".venv", 3, TORCH_JOB, "deadlock_beside_idle_threads")
    result = sandbox.run(job, env=ABORT)
    result.assert_blames("deadlock", [0, 1, 2])
    assert result.verdict["certainty"] == "proved"


@pytest.mark.parametrize("case", ["deadlock_beside_idle_thread", "deadlock_beside_future_and_join"])
def test_an_idle_native_thread_hides_no_deadlock(sandbox, cases_job, mpi, case):
    job = mpirun(mpi, 3, cases_job("false_trails", mpi), case)
    result = sandbox.run(job, env=ABORT)
    result.assert_blames("deadlock", [0, 1, 2])
    assert result.status == 86


@pytest.mark.parametrize(
    ("case", "is_logged"), [("some_imbalance", False), ("gross_imbalance", True)]
)
def test_the_log_hears_of_imbalance_only_if_it_halves_the_speed(
    sandbox, cases_job, case, is_logged
):
    result = sandbox.run(mpirun("openmpi", 3, cases_job("false_trails"), case), env=ABORT)
    result.assert_blames("straggler", [1])
    assert (result.status, "ranktrace" in result.output) == (0, is_logged), result.output
