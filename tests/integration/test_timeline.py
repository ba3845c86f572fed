"""`report --format perfetto`, as Perfetto's trace processor reads it."""

import json

import pytest
from trace_processor import trace_processor

from harness import ranktrace
from picture_harness import HOSTILE, generate, run_python
from record_harness import rename_host

EVENTS = """
    select process.name as process, thread.name as thread, slice.* from slice
    join thread_track on track_id = thread_track.id
    join thread using (utid) join process using (upid)
    """


def argument(name):
    return f"extract_arg(arg_set_id, 'args.{name}') as \"{name}\""


@pytest.fixture(scope="module")
def processor():
    with trace_processor() as started:
        yield started


@pytest.fixture
def load(processor):
    """Loads a job's timeline, and gives a function that selects from its events."""

    def load_timeline(records):
        done = ranktrace("report", records, "--format", "perfetto")
        assert done.returncode < 2, done.stderr
        events = json.loads(done.stdout)["traceEvents"]
        processor.load(done.stdout.encode())
        count = sum(event["ph"] != "M" for event in events)
        assert processor.query("select count(*) as count from slice") == [(count,)]
        return lambda columns, where: processor.query(
            f"select {columns} from ({EVENTS}) where {where} order by ts"
        )

    return load_timeline


def test_a_failed_job_has_its_operations_its_error_and_its_verdict(load, sandbox):
    source = f"""
        first, second = numpy.zeros(4), numpy.zeros(8, "int32")
        requests = [world.Iallreduce(MPI.IN_PLACE, first), world.Iallreduce(MPI.IN_PLACE, second)]
        MPI.Request.Waitall(requests)
        if world.rank == 1:
            wait_until_the_others_wait_in("MPI_Barrier")
            raise ValueError({HOSTILE!r} + "\\x1b\\u202e")
        world.Barrier()
        """
    result = run_python(sandbox, source)
    rename_host(result.records, HOSTILE.encode() + b"\xff")
    select = load(result.records)
    host = HOSTILE + "\\xff"

    columns = f"thread, ts, ts + dur as end, {argument('sequence')}, {argument('receive')}"
    first, second = select(columns, "name = 'MPI_Iallreduce' and process like 'rank 0 %'")
    assert (first[0], second[0]) == ("operations", "overlapping operations")
    assert first[1] < second[1] < first[2]
    assert (first[3:], second[3:]) == ((1, "4 x float64"), (2, "8 x int32"))

    columns = f"process, {argument('group')}, {argument('site')}"
    line = (sandbox.folder / "job.py").read_text().splitlines().index("world.Barrier()") + 1
    assert sorted(select(columns, "name = 'MPI_Barrier (unfinished)' and dur > 0")) == [
        (f"rank {rank} on {host}", "MPI_COMM_WORLD", f"job.py:{line}") for rank in (0, 2)
    ]
    errors = select(f"process, name, {argument('message')}", "category = 'error'")
    assert errors[0] == (f"rank 1 on {host} (culprit)", "ValueError", HOSTILE + "\\x1b\\u202e")
    assert select("name", "category = 'verdict'") == [(result.verdict["summary"],)]


def test_nodes_are_aligned_by_their_collectives(load, tmp_path):
    """Each generated rank has a later clock than the last, and takes 0.5 to 0.75 ms a call."""
    select = load(generate(tmp_path, 256, "flat", "none", operations=13))
    ends = select("process, ts + dur as end", "extract_arg(arg_set_id, 'args.sequence') = 7")
    first_by_host = {}
    for process, end in sorted(ends, key=lambda row: row[1]):
        first_by_host.setdefault(process.split()[-1], end)
    assert len(first_by_host) == 32
    assert max(first_by_host.values()) - min(first_by_host.values()) <= 1_000_000
    assert "common collectives" in select(argument("clocks"), "category = 'note'")[0][0]


def test_a_node_without_a_common_collective_is_said_not_to_be_aligned(load, tmp_path):
    select = load(generate(tmp_path, 16, "flat", "stuck", operations=1))
    processes = {process for (process,) in select("process", "category = 'end'")}
    assert {"rank 0 on gpu-1 (clock not aligned)", "rank 10 on gpu-2 (culprit)"} <= processes
