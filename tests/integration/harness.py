"""Runs real jobs under the built ranktrace, each in a folder of its own."""

import contextlib
import json
import os
import re
import signal
import subprocess
import textwrap
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest

from schema_harness import validated

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "tests/jobs"
REPRO = ROOT / "scripts/repro"
RANKTRACE = ROOT / "build/bin/ranktrace"
LIBRARY = ROOT / "build/lib/libranktrace.so"
PYTHON = ROOT / ".venv/bin/python"
TIME_LIMIT = 120
HEADLINE = "[ranktrace]: verdict: "

MPIRUN = {
    "openmpi": "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader"
    " --mca mpi_yield_when_idle 1",
    "mpich": "mpirun.mpich",
}


def mpirun(mpi, ranks, *command):
    return [*MPIRUN[mpi].split(), "-n", str(ranks), *command]


def torchrun(venv, ranks, *command):
    local = ["--standalone", "--local-addr", "127.0.0.1", f"--nproc-per-node={ranks}"]
    return [venv / "bin/torchrun", *local, *command]


def optional_environment(name, needs="micromamba"):
    folder = ROOT / ".venvs" / name
    if not any(folder.glob(".installed*")):
        pytest.skip(f"{name} is not installed: scripts/setup --all needs {needs} for it")
    return folder


def old_torch():
    return optional_environment("torch-2.4", needs="Python 3.12 or older, or micromamba,")


def marked_lines(source, marker="cause"):
    lines = source.read_text(errors="replace").splitlines()
    found = [number for number, line in enumerate(lines, 1) if line.endswith(f"<- {marker}")]
    assert found, f"{source} has no line marked {marker}"
    return found


def ranktrace(*arguments, **options):
    command = [RANKTRACE, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=TIME_LIMIT, check=False, **options
    )


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)
    return result


def send_to_all(pids, number):
    """The signal to one process may end another before its turn."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def has_only_dead_children(pid):
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        states = {state_of(child) for child in children}
    except OSError:
        return False
    return states == {"Z"}


@dataclass
class Result:
    status: int
    output: str
    records: Path

    def json(self, subcommand, *options):
        done = ranktrace(subcommand, self.records, "--format", "json", *options)
        assert done.returncode < 2, done.stderr + self.output
        return validated(subcommand, json.loads(done.stdout))

    @cached_property
    def report(self):
        return self.json("report")

    @cached_property
    def operations(self):
        return [rank["recent_operations"] for rank in self.json("report", "--operations")["ranks"]]

    @property
    def verdict(self):
        return self.report["verdict"]

    @property
    def stack(self):
        return self.verdict["errors"][0]["stack"]

    def text(self, *options):
        """The text report, without the prefixes."""
        return re.sub(r"(?m)^\[rank\w+\]: ", "", ranktrace("report", self.records, *options).stdout)

    def assert_healthy(self):
        assert self.status == 0, self.output
        assert "ranktrace" not in self.output.replace(str(ROOT), "")
        assert self.verdict["kind"] == "healthy", self.verdict

    def assert_blames(self, kind, ranks, source=None, marker="cause"):
        """The report names them, and so did the last verdict in the job's own log."""
        verdict = self.verdict
        assert (verdict["kind"], verdict["culprit_ranks"]) == (kind, ranks), self.output
        if source is not None:
            assert verdict["location"], self.output
            assert Path(verdict["location"]["file"]).name == source.name, self.output
            assert verdict["location"]["line"] in marked_lines(source, marker), self.output
        printed = [line for line in self.output.splitlines() if line.startswith(HEADLINE)]
        if kind == "straggler" and not printed:
            return  # The log hears only of one that halves the job's speed.
        assert printed[-1:] == [HEADLINE + verdict["summary"]], self.output


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        self.live = folder / "live"
        self.runs = 0
        self.process = None

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def compile(self, source, *flags, compiler="mpicxx.openmpi", name=None, env=None):
        program = self.folder / (name or source.stem)
        command = [compiler, source, *(flags or ("-g", "-O2")), "-o", program]
        subprocess.run(command, check=True, cwd=self.folder, env={**os.environ, **(env or {})})
        return program

    def mpi4py_on(self, mpi):
        """The variables that make mpi4py's wheel use this MPI."""
        if mpi == "openmpi":
            return {"MPI4PY_MPIABI": "openmpi"}
        # Debian gives MPICH's library another name than the wheel looks for.
        (self.folder / "libmpi.so.12").symlink_to(next(Path("/usr/lib").glob("*/libmpich.so.12")))
        return {"MPI4PY_MPIABI": "mpich", "LD_LIBRARY_PATH": self.folder}

    def start(self, command, *, preload=True, env=None, **options):
        """`env` may unset a variable with None."""
        self.runs += 1
        self.records = self.folder / f"records-{self.runs}"
        self.log = self.folder / f"log-{self.runs}"
        environment = {
            **os.environ,
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "RANKTRACE_DIR": self.records,
            "RANKTRACE_LIVE_DIR": self.live,
            "RANKTRACE_REPORT_SECONDS": "30",
            "LD_PRELOAD": LIBRARY if preload else None,
            "TEST_SANDBOX": self.folder,
            **(env or {}),
        }
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env={name: str(value) for name, value in environment.items() if value is not None},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                **{"stdout": log, "stderr": log, "start_new_session": True, **options},
            )
        return self.process

    def finish(self):
        status = self.wait_for_launcher()
        wait_for(lambda: not self.processes(), "the ranks and the watcher to end", 30)
        return Result(status, self.output(), self.records)

    def wait_for_launcher(self):
        """Ends an Open MPI launcher that outlives its ranks; see docs/internals/testing.md."""
        deadline, outliving = time.monotonic() + TIME_LIMIT, set()
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.process.wait(10)
            launchers = (pid for pid, name in self.processes().items() if name == "mpirun.openmpi")
            earlier, outliving = outliving, set(filter(has_only_dead_children, launchers))
            for pid in earlier & outliving:
                os.kill(pid, signal.SIGKILL)
        return self.process.wait(0)

    def run(self, command, **options):
        self.start(command, **options)
        return self.finish()

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for_output(self, text, count=1):
        wait_for(lambda: self.output().count(text) >= count, f"{text!r} in the log", 120)

    def processes(self):
        """The names of the live processes that this sandbox started, by pid."""
        tag, found = f"TEST_SANDBOX={self.folder}".encode(), {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if tag in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "comm").read_text().strip()
        return found

    def watcher(self):
        def find():
            return [pid for pid, name in self.processes().items() if name == "ranktrace-watch"]

        return wait_for(find, "the watcher")[0]

    def end_processes(self):
        send_to_all(self.processes(), signal.SIGKILL)
        if self.process is not None:
            self.process.wait()
