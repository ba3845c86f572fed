"""One real job for each class of mistake that MPI's calls can show."""

import pytest

from harness import JOBS, marked_lines, mpirun

SOURCE = JOBS / "mpi_mistakes.cpp"
ABORT = {"RANKTRACE_ON_HANG": "abort"}
IMPATIENT = {"RANKTRACE_STALL_SECONDS": "1.5"}

# The kind, the culprits, the marker if it is not the case's name, and what the report must say.
HANGS = {
    "skipped_write": ("mismatch", [1], None, "where the others called MPI_File_write_at_all"),
    "skipped_fence": ("deadlock", [1], None, "wait for rank 1 in MPI_Win_fence #1 on window"),
    "lock_over_barrier": ("deadlock", [1], None, "rank 1 waits there with a lock"),
    "skipped_exposure": ("deadlock", [1], None, "with target rank 1 on window"),
    "skipped_start": ("deadlock", [1], None, "MPI_Start #3 of MPI_Barrier_init"),
    "skipped_group": ("deadlock", [1], None, "wait for rank 1 in MPI_Comm_create_group"),
    "other_form": ("mismatch", [1], None, "MPI_Ibarrier #1 where the others called MPI_Barrier"),
    "tag_of_one_among_many": ("mismatch", [1], "tag", "tag 5000 where rank 0 expected tag 999"),
    "tag_that_leaves_its_pattern": ("mismatch", [1], "pattern", "rank 0 expected tag 4"),
    "other_communicator": ("mismatch", [], "copy", "rank 1 sent a message on MPI_COMM_WORLD"),
}
SILENT = {
    "other_type": ("mismatch", [1], None, "expected 2 x float32 where rank 0 sent 2 x int32"),
    "odd_sender": ("mismatch", [1], None, "sent 1 x float32 where rank 0 expected 1 x int32"),
    "swapped_fields": ("mismatch", [1], None, "with a different type than the other ranks"),
    "short_block": ("mismatch", [], None, "rank 2 sends 4 bytes less than rank 1 expects"),
    "unfitting_sides": ("mismatch", [0, 1, 2], "sides", "1 x int32 into 3 x float32"),
    "never_received": ("mismatch", [], None, "no receive took the message with tag 6"),
    "forgotten_collective": ("mismatch", [1], None, "never completed the request of MPI_Ibcast"),
    "no_such_target": ("comm_error", [1], None, "rank 1 had a fatal"),
}
FURTHER = {
    "partition_never_ready": ("deadlock", [1], None, "MPI_Start to rank 0 in partitions"),
    "leaks_communicators": ("comm_error", [1], None, "ran out of communicators"),
    "short_pair": ("mismatch", [], None, "rank 0 and rank 2 send each other 4 bytes less"),
}
# One MPI lets each of these pass, and the other refuses it.
MISUSES = {
    "no_closing_fence": ("mismatch", [1], None, "with no fence after its MPI_Put"),
    "beyond_window": ("mismatch", [1], None, "bytes 12 to 19 of a window of 16 bytes"),
}
EXPECTED = {**HANGS, **SILENT, **FURTHER, **MISUSES}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def mistake(cases_job):
    # An optimizer would merge equal calls, and their lines.
    return lambda case, mpi: mpirun(mpi, 3, cases_job("mpi_mistakes", mpi, "-O0"), case)


@pytest.mark.parametrize(
    ("case", "mpi"),
    [
        *((case, "openmpi") for case in [*HANGS, *SILENT]),
        *(slow(case, "mpich") for case in [*HANGS, *SILENT]),
        *((case, "mpich") for case in FURTHER),
        ("no_closing_fence", "openmpi"),
        ("beyond_window", "mpich"),
    ],
)
def test_a_mistake_is_named(sandbox, mistake, case, mpi):
    kind, culprits, marker, words = EXPECTED[case]
    result = sandbox.run(mistake(case, mpi), env=ABORT)
    result.assert_blames(kind, culprits, SOURCE, marker or case)
    assert words in result.text()


@pytest.mark.parametrize(
    ("case", "mpi", "marker"),
    [("beyond_window", "openmpi", "beyond_window"), ("no_closing_fence", "mpich", "early_free")],
)
def test_a_call_that_mpi_refuses_is_the_callers_fault(sandbox, mistake, case, mpi, marker):
    sandbox.run(mistake(case, mpi)).assert_blames("comm_error", [1], SOURCE, marker)


def test_polling_is_waiting(sandbox, mistake):
    job = sandbox.start(mistake("all_poll_for_one", "openmpi"), env=IMPATIENT)
    sandbox.wait_for_output("[ranktrace]: notice: ")
    job.terminate()
    sandbox.finish().assert_blames("stuck", [1], SOURCE, "all_poll_for_one")


def test_work_between_polls_is_no_wait(sandbox, mistake):
    sandbox.run(mistake("works_between_polls", "openmpi"), env=IMPATIENT).assert_healthy()


def test_lapses_are_noted_in_the_report_alone(sandbox, mistake, mpi):
    result = sandbox.run(mistake("leftovers", mpi))
    assert (result.status, result.verdict["kind"]) == (0, "healthy")
    assert "ranktrace" not in result.output
    expected = {
        "communicator": "ranks 0-2 never freed the communicator from MPI_Comm_dup, 6 times in all",
        "request": "rank 1 never completed the request of MPI_Irecv",
        "overlap": "rank 1 gave MPI_Irecv memory that an unfinished receive was using",
        "persistent": "rank 1 never freed the request of MPI_Send_init",
        "ring": "only buffering saved ranks 0-2 from a deadlock",
    }
    assert len(result.verdict["notes"]) == len(expected)
    for marker, start in expected.items():
        place = f"{SOURCE.name}:{marked_lines(SOURCE, marker)[0]})"
        assert any(start in line and line.endswith(place) for line in result.text().splitlines())
