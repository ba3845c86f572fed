"""Faults beside something that seems to excuse them, or to point at another rank."""

import pytest

from harness import HEADLINE, JOBS, PYTHON, ROOT, mpirun, torchrun

SOURCE = JOBS / "false_trails.cpp"
TORCH_JOB = JOBS / "false_trails.py"
NOTICE = "[ranktrace]: notice: "
WRAPPER = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True, close_fds=False)"


@pytest.fixture
def run(sandbox, cases_job):
    def run(case, mpi="openmpi", *flags, wrapper=(), **options):
        job = cases_job("false_trails", mpi, *flags)
        return sandbox.run(mpirun(mpi, 3, *wrapper, job, case), **options)

    return run


def stop_at_notice(sandbox, command):
    job = sandbox.start(command, env={"RANKTRACE_STALL_SECONDS": 2})
    sandbox.wait_for_output(NOTICE)
    job.terminate()
    return sandbox.finish()


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("crash_after_one_survived", "crash"),
        ("exit_after_all_survived", "exited"),
        ("crash_after_handled_fault", "crash"),
    ],
)
def test_a_signal_that_was_survived_excuses_nothing(run, mpi, case, kind):
    run(case, mpi).assert_blames(kind, [1], SOURCE, case)


def test_a_kill_after_a_signal_that_was_survived(run, mpi):
    run("kill_after_all_survived", mpi).assert_blames("killed", [1])


@pytest.mark.parametrize("case", ["all_leave_after_their_step", "one_is_asked_again_as_it_leaves"])
def test_a_job_may_finish_its_step_before_it_obeys(run, case):
    run(case).assert_blames("interrupted", [])


def test_a_python_wrapper_is_not_its_rank(sandbox, run, mpi):
    result = run("crash_after_one_survived", mpi, wrapper=[PYTHON, "-c", WRAPPER])
    result.assert_blames("crash", [1], SOURCE, "crash_after_one_survived")
    assert result.report["earlier_jobs"] == []
    assert "uncaught subprocess.CalledProcessError" not in result.output


def test_a_wrapper_that_imports_torch_is_not_its_rank(sandbox):
    wrapper = sandbox.write("wrapper.py", f"import torch; {WRAPPER}")
    job = torchrun(ROOT / ".venv", 3, wrapper, PYTHON, TORCH_JOB, "own_store_times_out")
    result = sandbox.run(job)
    result.assert_blames("exception", [1], TORCH_JOB, "own_store_times_out")
    assert result.output.count(HEADLINE) == 1


@pytest.mark.parametrize(
    ("case", "culprit", "marker"),
    [
        ("probes_for_stuck_rank", 2, "is_stuck"),
        ("asks_for_status", 2, "is_stuck"),
        ("stuck_after_one_test", 1, "stuck_after_one_test"),
    ],
)
def test_a_rank_that_polls_is_waiting(sandbox, cases_job, case, culprit, marker):
    result = stop_at_notice(sandbox, mpirun("openmpi", 3, cases_job("false_trails"), case))
    result.assert_blames("stuck", [culprit], SOURCE, marker)


def test_a_rank_that_polls_torch_is_waiting(sandbox, venv):
    result = stop_at_notice(sandbox, torchrun(venv, 3, TORCH_JOB, "polls_for_stuck_rank"))
    result.assert_blames("stuck", [2], TORCH_JOB, "polls_for_stuck_rank")


@pytest.mark.parametrize(
    ("case", "kind"),
    [("own_store_times_out", "exception"), ("mismatch_after_refused_call", "mismatch")],
)
def test_torch(sandbox, venv, case, kind):
    sandbox.run(torchrun(venv, 3, TORCH_JOB, case)).assert_blames(kind, [1], TORCH_JOB, case)


def test_a_fatal_error_on_part_of_the_job_ends_it_as_without_the_plugin(run, mpi):
    plain, traced = (
        run("fatal_error_on_a_part", mpi, preload=False),
        run("fatal_error_on_a_part", mpi),
    )
    assert traced.status == plain.status != 0
    traced.assert_blames("comm_error", [1], SOURCE, "fatal_error_on_a_part")


def test_two_faults_are_both_named(run):
    result = run("two_faults")
    result.assert_blames("crash", [1], SOURCE, "two_faults")
    assert "besides, rank 2 was killed from outside" in result.text()


@pytest.mark.parametrize("case", ["bad_read", "overflow"])
def test_a_sanitizer_that_ends_a_rank(run, case):
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    result = run(case, "openmpi", *flags, env={"ASAN_OPTIONS": "detect_leaks=0"})
    result.assert_blames("crash", [1], SOURCE, case)


@pytest.mark.parametrize(
    ("case", "kind", "culprits"),
    [
        ("refused_and_skipped", "mismatch", [2]),
        ("truncated_and_ignored", "mismatch", [2]),
        ("old_type_mismatch", "mismatch", [1]),
        ("mismatch_on_forgotten_communicator", "incomplete", []),
    ],
)
def test_a_job_that_exits_with_0_is_not_called_healthy(run, case, kind, culprits):
    result = run(case)
    assert (result.status, result.verdict["kind"], result.verdict["culprit_ranks"]) == (
        0,
        kind,
        culprits,
    )


def test_a_job_that_fails_because_no_rank_finalizes(run):
    result = run("none_finalizes")
    assert (result.status != 0, result.verdict["kind"]) == (True, "exited")
    assert "it never called MPI_Finalize" in result.text()
