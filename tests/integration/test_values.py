"""Wrong numbers in MPI jobs: who gave the first NaN, and whose result differs."""

import random
import struct

import pytest

from harness import JOBS, MPIRUN, Sandbox, mpirun

SOURCE = JOBS / "numbers.cpp"
ALL = {"RANKTRACE_VALUES": "all"}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    builder = Sandbox(tmp_path_factory.mktemp("numbers"))
    return {mpi: builder.compile(SOURCE, compiler=f"mpicxx.{mpi}", name=mpi) for mpi in MPIRUN}


@pytest.fixture
def run(sandbox, programs):
    def start(ranks=4, mpi="openmpi", env=None, **options):
        pairs = (f"{name}={value}" for name, value in options.items())
        return sandbox.run(mpirun(mpi, ranks, programs[mpi], *pairs), env=env)

    return start


@pytest.mark.parametrize("seed", range(12))
def test_the_first_bad_input_is_blamed(run, seed):
    choose = random.Random(seed)
    pairs = seed % 3 == 0
    ranks = 4 if pairs else choose.randint(2, 4)
    culprit, step, bad = (
        choose.randrange(ranks),
        choose.randint(8, 19),
        choose.choice(["nan", "infinity"]),
    )
    options = {
        "type": choose.choice(["float", "double"]),
        "count": choose.choice([1, 7, 500, 20000]),
        "call": choose.choice(["plain", "in_place", "request", "reduce"]),
        "end": choose.choice(["aborts", "goes_on"]),
        # The job got over a NaN of another rank's before.
        "passing_step": choose.choice([-1, 3]),
        "passing_rank": (culprit + 1) % ranks,
    }
    result = run(ranks, steps=24, culprit=culprit, step=step, bad=bad, pairs=int(pairs), **options)
    result.assert_blames("bad_value", [culprit], SOURCE)
    assert result.verdict["value"] == {"problem": bad, "ranks": [culprit], "names": []}
    if not pairs and options["call"] != "reduce":
        assert f"llreduce #{step + 1}," in result.verdict["summary"]


def test_the_first_nan_outlasts_the_ring(run):
    result = run(2, "mpich", steps=6000, culprit=1, step=5)
    result.assert_blames("bad_value", [1], SOURCE)
    assert "MPI_Allreduce #6," in result.verdict["summary"]
    assert "stayed NaN or infinite in all 5995 calls" in result.output


def test_nobody_is_blamed_if_all_go_bad_at_once(run):
    result = run(culprit_is="all", step=5)
    result.assert_blames("bad_value", [])
    assert "all ranks gave a NaN to MPI_Allreduce #6 at once" in result.output


def test_what_a_sample_misses_is_found_in_a_rerun(run):
    options = {"culprit": 2, "step": 5, "count": 20000, "place": 777}
    sampled = run(**options)
    sampled.assert_blames("bad_value", [])
    assert "RANKTRACE_VALUES=all" in sampled.verdict["next_step"]
    run(env=ALL, **options).assert_blames("bad_value", [2], SOURCE)


def test_a_nan_that_the_job_gets_over_is_healthy(run):
    run(culprit=1, step=5, end="recovers").assert_healthy()
    # Even in the last step, once the job has shown that it does.
    run(culprit=1, step=19, passing_step=3, passing_rank=2, end="recovers").assert_healthy()


def test_an_infinity_in_a_maximum_is_healthy_and_a_nan_is_not(run):
    run(culprit=1, step=5, operator="max", bad="infinity").assert_healthy()
    run(culprit=1, step=19, operator="max").assert_blames("bad_value", [1], SOURCE)


def test_a_crash_of_another_kind_stays_the_verdict(run):
    result = run(culprit=2, step=5, crash_step=15)
    result.assert_blames("crash", [0])
    assert "earlier, rank 2 gave a NaN to MPI_Allreduce #6" in result.text()


def test_with_the_checks_off_no_buffer_is_read(run):
    result = run(culprit=1, step=5, env={"RANKTRACE_VALUES": "off"})
    result.assert_healthy()
    assert {operation["input"] for operation in result.operations[1]} == {None}


@pytest.mark.parametrize(
    ("steps", "words"), [(20, "MPI_Ibcast #8"), (1500, "collectives #1 to #15")]
)
def test_a_result_that_differs_names_the_odd_rank(run, steps, words):
    result = run(3, env=ALL, job="corrupt", culprit=2, step=7, steps=steps)
    result.assert_blames("bad_value", [2], SOURCE, "corrupt")
    assert words in result.verdict["summary"]


def test_of_two_results_neither_is_the_odd_one(run):
    run(2, env=ALL, job="corrupt", culprit=1, step=7).assert_blames("bad_value", [])


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi", 3), ("openmpi", 6), ("mpich", 3)])
def test_legal_buffers_are_healthy(run, mpi, ranks):
    run(ranks, mpi, env=ALL, job="legal").assert_healthy()


def test_memory_that_the_host_cannot_read_does_no_harm(run):
    result = run(2, job="unreadable")
    assert (result.status, result.output) == (0, "refused 1, blocked 0\n" * 2)


def test_a_record_holds_no_number_of_the_jobs(run):
    result = run(2, env=ALL, count=4)
    for record in result.records.rglob("*.rec"):
        assert not any(struct.pack("d", number) in record.read_bytes() for number in (1.1, 2.1))
    assert result.operations[0][2]["input"] == "finite"
