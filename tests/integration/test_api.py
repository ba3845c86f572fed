"""The C header and the Python package."""

import os
import shutil
import subprocess

import pytest

from harness import JOBS, PYTHON, RANKTRACE, ROOT, marked_lines, mpirun, torchrun
from harness import ranktrace as command
from ranktrace import Location, Report, ReportError, format_exception, load_report, step

API_JOB = JOBS / "api_job.cpp"
HEADER = f"-I{ROOT / 'api'}"
PACKAGE = {"PYTHONPATH": ROOT / "api/python", "MPI4PY_MPIABI": "openmpi"}
STORED = ROOT / "tests/unit/data/format-1/rank-0.rec", ROOT / "tests/unit/data/format-1/rank-1.rec"


@pytest.fixture(scope="module")
def api_job(tmp_path_factory):
    program = tmp_path_factory.mktemp("api") / "api_job"
    flags = ["-g", "-O1", "-pthread", "-DOMPI_SKIP_MPICXX", HEADER]
    subprocess.run(["mpicxx.openmpi", *flags, API_JOB, "-o", program, "-ldl"], check=True)
    return program


@pytest.fixture(autouse=True)
def command_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{RANKTRACE.parent}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c99", "clang -std=c99", "g++ -xc++ -std=c++11", "gcc -std=c11 -no-pie"]
)
def test_the_header_is_plain_c_and_needs_no_library(sandbox, compiler):
    source = sandbox.write(
        "plain.c",
        """
        #include <ranktrace.h>
        int main(void) {
          ranktrace_step(1);
          return ranktrace_is_recording() + ranktrace_print_exception() + (dlerror() != NULL);
        }
        """,
    )
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", HEADER]
    program = sandbox.folder / "plain"
    subprocess.run([*compiler.split(), *strict, source, "-o", program, "-ldl"], check=True)
    for preload in (False, True):
        result = sandbox.run([program], preload=preload)
        assert (result.status, result.output) == (0, "")


def test_a_mismatch_is_given_with_its_step(sandbox, api_job):
    result = sandbox.run(mpirun("openmpi", 3, api_job, "part"), env={"RANKTRACE_ON_HANG": "abort"})
    result.assert_blames("mismatch", [1], API_JOB)
    assert result.verdict["summary"].endswith(", in step 1,002")
    assert result.verdict["step"] == 1002


def test_caught_cpp_exceptions_are_printed_and_the_job_stays_healthy(sandbox, api_job):
    result = sandbox.run(mpirun("openmpi", 2, api_job))
    assert result.output.count("recording: 0, then 1; printed: 0") == 2
    assert result.output.count("[rank1]: ranktrace: caught std::out_of_range: no shard 7") == 2
    assert result.output.count(f"api_job.cpp:{marked_lines(API_JOB, 'thrown')[0]} in ") == 2
    assert "[ranktrace]" not in result.output and "plainly" not in result.output
    assert (result.status, result.verdict["kind"], result.verdict["step"]) == (0, "healthy", None)
    assert [rank["step"] for rank in result.report["ranks"]] == [1004, 1004]


@pytest.mark.parametrize("without", [{"LD_PRELOAD": None}, {"RANKTRACE_WATCHER": "/bin/true"}])
def test_the_caller_learns_that_nothing_was_printed(sandbox, api_job, without):
    result = sandbox.run(mpirun("openmpi", 2, api_job), env=without)
    assert (result.status, result.output.count("plainly: no shard 7")) == (0, 2), result.output


def test_a_torch_job_prints_a_caught_error_and_fails_in_a_step(sandbox):
    script = sandbox.write(
        "train.py",
        """
        import torch
        import torch.distributed as dist

        import ranktrace

        dist.init_process_group("gloo")
        assert ranktrace.is_recording()
        for step in torch.arange(4800, 4820):
            ranktrace.step(step)
            if dist.get_rank() == 0 and step == 4801:
                try:
                    torch.ones(2, 3) @ torch.ones(4, 5)
                except RuntimeError:
                    ranktrace.print_exception()
            if dist.get_rank() == 1 and step == 4812:
                raise ValueError("bad batch")  # <- cause
            dist.all_reduce(torch.ones(1))
        """,
    )
    result = sandbox.run(torchrun(ROOT / ".venv", 2, script), env=PACKAGE)
    result.assert_blames("exception", [1], script)
    caught = result.output[result.output.index("[rank0]: ranktrace: caught RuntimeError: ") :]
    assert caught.index("[rank0]:   train.py:12 in <module>") < caught.index("structured_mm::meta")

    report = load_report(result.records)
    assert report.verdict.summary == "rank 1 raised ValueError at train.py:16, in step 4,812"
    assert report.verdict.location == Location(str(script), 16, "<module>")
    assert (report.verdict.culprit_ranks, report.verdict.step) == ((1,), 4812)
    assert [rank.rank for rank in report.ranks] == [0, 1] and not report.is_healthy


def test_countless_printed_exceptions_leave_room_for_the_fatal_one(sandbox):
    script = sandbox.write(
        "retry.py",
        """
        from mpi4py import MPI

        import ranktrace

        texts = [ranktrace.format_exception(OSError("x" * 9000)) for _ in range(300)]
        assert texts[0].startswith("[rank0]: ranktrace: caught OSError: xxx"), texts[0][:80]
        assert texts[-1].startswith("OSError: xxx"), texts[-1][:80]
        MPI.COMM_WORLD.Barrier()
        raise KeyError("last")  # <- cause
        """,
    )
    result = sandbox.run(mpirun("openmpi", 1, PYTHON, script), env=PACKAGE)
    result.assert_blames("exception", [0], script)


def test_without_the_library_python_gives_its_own_traceback():
    step(3)
    try:
        {}["key"]
    except KeyError:
        text = format_exception()
    assert text.startswith("Traceback") and text.endswith("KeyError: 'key'\n")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: step(1.5), TypeError),
        (lambda: step(2**63), OverflowError),
        (format_exception, ValueError),
        (lambda: format_exception("text"), TypeError),
    ],
)
def test_a_wrong_call_fails_with_the_library_or_without(call, error):
    with pytest.raises(error):
        call()


def test_a_saved_report_reads_as_the_records_do():
    saved = command("report", *STORED, "--format", "json").stdout
    for content in (saved, "\ufeff" + saved.replace("\n", "\r\n"), saved.encode("utf-16")):
        assert Report.from_json(content) == load_report(*STORED)
    assert "recent_operations" in load_report(*STORED, operations=True).data["ranks"][0]
    for other in ("", "[]", '{"ranks": []}', "[" * 100_000):
        with pytest.raises(ReportError, match="not a report"):
            Report.from_json(other)


def test_bad_input_to_load_report_names_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "--help").mkdir()
    with pytest.raises(ReportError, match="no readable record"):
        load_report("--help")
    shutil.copy(STORED[0], tmp_path)
    (tmp_path / "rank-1.rec").write_bytes(STORED[1].read_bytes()[:5000])
    with pytest.warns(UserWarning, match=r"rank-1\.rec"):
        assert [rank.rank for rank in load_report(tmp_path).ranks] == [0]
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ReportError, match="nor on the PATH"):
        load_report(tmp_path)
