"""Legal programs that pause where they look most like a hang or a mismatch: never a finding.

Cases share a job, because a start costs seconds. Those that leave the rules less to go on
(wildcards, refused calls, threads, a wrapped ring) come last or apart, so that they hide nothing.
"""

import re
import subprocess

import pytest

from harness import JOBS, ROOT, mpirun, torchrun

RING_SIZE = 4096
TORCH_JOB = JOBS / "legal_torch.py"
TORCH_CASES = """
    call_sites uneven_buffers objects scalar_and_one_element join no_sync_and_unused_parameters
    checkpoint subgroups pipeline everyone_sends_first groups_in_opposite_order tags_out_of_order
    any_source refused_on_one_rank second_thread second_world
"""
# The cases in which what gets recorded depends on the version of torch.
OLD_TORCH_CASES = """
    uneven_buffers objects scalar_and_one_element join no_sync_and_unused_parameters
    any_source refused_on_one_rank second_world
"""
MPI_CASES = {
    "one_thread": """
        uneven_collectives compatible_types intercommunicator sends_head_to_head
        receives_posted_early wait_for_any tags_out_of_order communicators_in_opposite_order
        sendrecv_ring master_and_workers refused_on_one_rank running_ahead
    """,
    "two_threads": "second_thread",
}


def run_cases(sandbox, command, cases):
    result = sandbox.run([*command, *cases.split()])
    # On a failure, this shows in which case ranktrace spoke.
    print(result.output)
    result.assert_healthy()
    assert re.findall(r"case: (\w+)", result.output) == cases.split()
    assert [rank["operations"] > 0 for rank in result.report["ranks"]] == [True] * 3
    return result


@pytest.fixture(scope="module")
def mpi_job(tmp_path_factory):
    """Gives the command that runs tests/jobs/legal_mpi.cpp, built once for each MPI."""
    folder = tmp_path_factory.mktemp("legal")

    def command(mpi):
        program = folder / mpi
        if not program.exists():
            flags = ["-std=c++20", "-g", "-pthread", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
            source = JOBS / "legal_mpi.cpp"
            subprocess.run([f"mpicxx.{mpi}", *flags, source, "-o", program], check=True)
        return mpirun(mpi, 3, program)

    return command


def test_torch(sandbox, venv):
    cases = OLD_TORCH_CASES if venv.name == "torch-2.4" else TORCH_CASES
    run_cases(sandbox, torchrun(venv, 3, TORCH_JOB), cases)


def test_rings_that_wrap_at_different_operations(sandbox):
    result = run_cases(sandbox, torchrun(ROOT / ".venv", 3, TORCH_JOB), "wrapped_ring")
    counts = {rank["operations"] for rank in result.report["ranks"]}
    assert len(counts) == 3
    assert min(counts) > RING_SIZE


def test_the_attempt_after_an_elastic_restart(sandbox):
    result = sandbox.run(torchrun(ROOT / ".venv", 3, "--max-restarts=1", TORCH_JOB, "fails_once"))
    assert "RuntimeError: the first attempt fails" in result.output
    assert (result.status, result.verdict["kind"]) == (0, "healthy"), result.output
    first = result.verdict["first_failure"]
    assert (first["kind"], len(first["ranks"])) == ("exception", 1)
    assert f"in the first one, {first['text']}" in result.text()


@pytest.mark.parametrize("cases", MPI_CASES)
def test_mpi(sandbox, mpi_job, mpi, cases):
    run_cases(sandbox, mpi_job(mpi), MPI_CASES[cases])


def test_snapshots_cut_no_sleep_or_poll_short(sandbox, mpi_job):
    run_cases(sandbox, mpi_job("openmpi"), "undisturbed_sleep undisturbed_poll")
