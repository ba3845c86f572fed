"""Real jobs under a sanitized plugin and watcher. scripts/sanitize names the build."""

import json
import os
import signal
import subprocess

import pytest

from harm_harness import build_habits
from harness import JOBS, ROOT, TIME_LIMIT, Sandbox, mpirun

BUILD = ROOT / os.environ["SANITIZED_BUILD"]
RUNTIME = f"lib{BUILD.name.removeprefix('build-')}.so"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    builder = Sandbox(tmp_path_factory.mktemp("programs"))
    hangs = builder.compile(JOBS / "hangs.cpp", "-g1", "-DOMPI_SKIP_MPICXX")
    return {"habits": build_habits(builder.folder), "hangs": hangs}


@pytest.fixture
def sandbox(tmp_path):
    box = Sandbox(tmp_path)
    yield box
    box.end_processes()


def run(sandbox, *command, **settings):
    """Returns the job's exit status, and the kind and the culprits of its verdict."""
    runtime = subprocess.check_output(["gcc", f"-print-file-name={RUNTIME}"], text=True).strip()
    preload = f"LD_PRELOAD={runtime}:{BUILD / 'lib/libranktrace.so'}"
    # The jobs crash on purpose, and a sanitizer would call our hooks before they can run.
    no_handlers = "handle_segv=0:handle_sigbus=0:handle_sigfpe=0:use_sigaltstack=0"
    common = f"log_path={sandbox.folder}/finding:{no_handlers}"
    options = {
        "ASAN_OPTIONS": f"{common}:detect_leaks=0",  # Open MPI leaks.
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:suppressions={ROOT / 'tests/sanitized/tsan.supp'}",
        "RANKTRACE_SNAPSHOTS": "0",  # Only a wait would bring them about in every run.
    }
    result = sandbox.run(
        mpirun("openmpi", 2, "env", preload, *command), preload=False, env=options | settings
    )
    findings = "".join(path.read_text() for path in sandbox.folder.glob("finding.*"))
    assert not findings, findings
    assert "runtime error" not in result.output
    assert "raw frames" not in result.output

    report = [BUILD / "bin/ranktrace", "report", result.records, "--format", "json"]
    done = subprocess.run(report, capture_output=True, text=True, timeout=TIME_LIMIT, check=False)
    assert done.returncode in (0, 1), done.stderr + result.output
    assert done.stderr == ""
    verdict = json.loads(done.stdout)["verdict"]
    return result.status, verdict["kind"], verdict["culprit_ranks"]


@pytest.mark.parametrize("habit", ["threads", "children"])
def test_a_healthy_job(sandbox, programs, habit):
    assert run(sandbox, programs["habits"], habit) == (0, "healthy", [])


def test_the_start_of_the_watcher_leaves_no_red_zones_behind(sandbox):
    program = sandbox.compile(JOBS / "checks_unmapping.cpp", "-rdynamic", "-DOMPI_SKIP_MPICXX")
    assert run(sandbox, program) == (0, "healthy", [])


@pytest.mark.parametrize(
    ("ending", "status", "kind"),
    [
        ("exit", 3, "exited"),
        ("throw", 128 + signal.SIGABRT, "exception"),
        ("fault", 128 + signal.SIGSEGV, "crash"),
    ],
)
def test_a_failing_job(sandbox, programs, ending, status, kind):
    assert run(sandbox, programs["habits"], "nothing", ending) == (status, kind, [1])


def test_snapshots_of_a_slow_rank(sandbox, programs):
    assert run(sandbox, programs["hangs"], "slow", RANKTRACE_SNAPSHOTS="1") == (0, "healthy", [])


def test_a_deadlock(sandbox, programs):
    settings = {"RANKTRACE_SNAPSHOTS": "1", "RANKTRACE_ON_HANG": "abort"}
    outcome = run(sandbox, programs["hangs"], "ring", **settings)
    assert outcome == (86, "deadlock", [0, 1])
