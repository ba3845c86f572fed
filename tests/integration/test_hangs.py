"""Mismatches, deadlocks, stuck ranks and stragglers, while the job still runs."""

import json
import os
import platform
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    HEADLINE,
    JOBS,
    RANKTRACE,
    ROOT,
    marked_lines,
    mpirun,
    ranktrace,
    torchrun,
    wait_for,
)

SOURCE = JOBS / "hangs.cpp"
NOTICE = "[ranktrace]: notice: "
ABORT = {"RANKTRACE_ON_HANG": "abort"}
IMPATIENT = {"RANKTRACE_STALL_SECONDS": "2"}
EXIT_ON_HANG = 86


@pytest.fixture(scope="module")
def hangs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hangs")

    def command(way, mpi="openmpi", optimize="-O1"):
        program = folder / f"hangs-{mpi}{optimize}"
        if not program.exists():
            flags = ["-std=c++17", "-g", optimize]
            subprocess.run([f"mpicxx.{mpi}", *flags, SOURCE, "-o", program], check=True)
        return mpirun(mpi, 3, program, way)

    return command


def stop_at(sandbox, text, command, **options):
    job = sandbox.start(command, **options)
    sandbox.wait_for_output(text)
    job.terminate()
    return sandbox.finish()


def place(marker):
    return f"hangs.cpp:{marked_lines(SOURCE, marker)[0]}"


@pytest.mark.parametrize(
    ("way", "marker", "odd_side"),
    [
        ("operation", "broadcast", "MPI_Bcast #2"),
        ("type", "reduce", "4 x float32"),
        ("size", "reduce", "8 x int32"),
        ("room", "gather", "4 x int32 into 24 x int32"),
        ("reduction", "reduce", "max"),
        ("root", "broadcast", "root 1"),
        ("group", "group", "MPI_Comm_dup"),
        ("swallowed", "swallowed", "MPI_Barrier"),
    ],
)
def test_a_mismatch_shows_both_sides(sandbox, hangs, mpi, way, marker, odd_side):
    result = sandbox.run(hangs(way, mpi), env=ABORT)
    result.assert_blames("mismatch", [1], SOURCE, marker)
    usual, odd = result.verdict["sides"]
    assert (usual["ranks"], odd["ranks"]) == ([0, 2], [1])
    assert odd_side in odd["text"] and odd_side not in usual["text"]
    assert usual["location"] and odd["text"] in result.output


@pytest.mark.parametrize(("way", "cycle"), [("ring", [0, 1, 2]), ("requests", [1, 2])])
def test_a_deadlock_is_printed_while_the_job_hangs(sandbox, hangs, mpi, way, cycle):
    result = stop_at(sandbox, HEADLINE, hangs(way, mpi))
    result.assert_blames("deadlock", cycle, SOURCE, way)
    edges = result.verdict["sides"]
    assert [edge["ranks"] for edge in edges] == [[rank] for rank in cycle]
    assert {edge["location"]["line"] for edge in edges} == set(marked_lines(SOURCE, way))


def test_abort_on_hang_gives_a_distinct_status(sandbox, hangs, mpi):
    result = sandbox.run(hangs("ring", mpi), env=ABORT)
    result.assert_blames("deadlock", [0, 1, 2])
    assert result.status == EXIT_ON_HANG


def test_run_gives_that_status_for_torchrun_too(sandbox, venv):
    script = sandbox.write(
        "job.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        work = dist.irecv(torch.ones(1), 1 - dist.get_rank())
        work.wait()
        """,
    )
    command = [RANKTRACE, "run", "--", *torchrun(venv, 2, script)]
    result = sandbox.run(command, env=ABORT, preload=False)
    result.assert_blames("deadlock", [0, 1])
    assert result.status == EXIT_ON_HANG


@pytest.mark.parametrize("optimize", ["-O0", "-O2"])
@pytest.mark.parametrize("way", ["sleep", "spin"])
def test_a_stuck_rank_gets_one_notice_and_is_not_ended(sandbox, hangs, way, optimize):
    result = stop_at(sandbox, NOTICE, hangs(way, optimize=optimize), env={**IMPATIENT, **ABORT})
    assert result.output.count(NOTICE) == 1
    assert f"stuck at {SOURCE.parent}/{place(way)}" in result.output.split(HEADLINE)[0]
    # The stall limit is the record's own, so a later report gives the same.
    result.assert_blames("stuck", [1], SOURCE, way)
    assert result.verdict["sides"][0]["text"] == "wait for rank 1 in MPI_Barrier #2"


def test_a_stack_needs_no_right_to_trace(sandbox, hangs):
    without_rights = (
        ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    )
    result = stop_at(sandbox, NOTICE, [*without_rights, *hangs("sleep")], env=IMPATIENT)
    result.assert_blames("stuck", [1], SOURCE, "sleep")


def test_a_wait_that_clears_says_so_and_leaves_the_job_healthy(sandbox, hangs):
    result = sandbox.run(hangs("slow"), env=IMPATIENT)
    assert (result.status, result.verdict["kind"]) == (0, "healthy")
    assert result.output.count(NOTICE) == result.output.count("the long wait has ended") == 1
    assert HEADLINE not in result.output


def test_an_interrupted_job_shows_the_awaited_rank_without_blame(sandbox, hangs):
    job = sandbox.start(hangs("spin"))
    sandbox.wait_for_output("started", 3)
    wait_for(lambda: "for 3 s" in ranktrace("status", sandbox.live).stdout, "a wait of 3 s")
    # As a scheduler does it. mpirun's own SIGKILL may follow its SIGTERM too soon for a stack.
    live = json.loads(ranktrace("report", sandbox.live, "--format", "json").stdout)
    pids = {rank["pid"] for rank in live["ranks"]}
    job.send_signal(signal.SIGSTOP)
    for pid in pids:
        os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not pids & sandbox.processes().keys(), "the ranks to end")
    job.send_signal(signal.SIGCONT)
    result = sandbox.finish()
    result.assert_blames("interrupted", [])
    assert "waiting for rank 1" in result.output and place("spin") in result.output


def test_a_stopped_process_is_named_as_stopped(sandbox, hangs):
    sandbox.start(hangs("stop"), env=IMPATIENT)
    sandbox.wait_for_output(NOTICE)
    assert "rank 1 kept the others waiting" in sandbox.output()
    assert (
        f"stopped by a signal or a debugger after MPI_Barrier #1 at {SOURCE.parent}"
        in sandbox.output()
    )
    live = json.loads(ranktrace("report", sandbox.live, "--format", "json").stdout)
    os.kill(live["ranks"][1]["pid"], signal.SIGCONT)
    assert sandbox.finish().verdict["kind"] == "healthy"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the job makes a system call by hand")
def test_a_blocked_rank_is_unwound_through_frame_pointers(sandbox):
    """Ubuntu's libc has kept them since 24.04, so this job blocks in a function that does."""
    source = sandbox.write(
        "blocked.c",
        """
        #include <mpi.h>
        #include <time.h>
        __attribute__((noinline)) static long nap(int seconds) {
          volatile struct timespec times[3] = {{seconds}};
          long result;
          MPI_Wtime();
          __asm__ volatile("syscall" : "=a"(result) : "a"(35), "D"(times), "S"(0) : "rcx", "r11");
          return result + seconds;
        }
        int main(int argc, char** argv) {
          int rank;
          MPI_Init(&argc, &argv);
          MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          if (rank == 1) nap(60 * argc);  // <- caller
          MPI_Barrier(MPI_COMM_WORLD);
          return MPI_Finalize();
        }
        """,
    )
    program = sandbox.compile(
        source, "-g", "-O2", "-fno-omit-frame-pointer", compiler="mpicc.openmpi"
    )
    launcher = sandbox.start(mpirun("openmpi", 2, program), env={"RANKTRACE_STALL_SECONDS": "2"})
    sandbox.wait_for_output("notice: rank 1")
    launcher.terminate()
    stack = sandbox.finish().verdict["stack"]
    places = [(frame["function"], frame["line"]) for frame in stack if frame["origin"] == "user"]
    assert ("main", *marked_lines(source, "caller")) in places


def test_a_native_straggler_is_placed_at_its_late_call(sandbox, hangs):
    result = sandbox.run(hangs("straggler"))
    result.assert_blames("straggler", [1], SOURCE, "reduce")
    assert result.status == 0


def test_status_and_stacks_show_a_live_job(sandbox, hangs):
    job = sandbox.start(hangs("spin"))
    here = {**os.environ, "RANKTRACE_LIVE_DIR": str(sandbox.live)}
    wait_for(lambda: "ranks 0,2 at #2" in ranktrace("status", env=here).stdout, "the barrier")
    status = ranktrace("status", env=here).stdout
    assert "mpi group MPI_COMM_WORLD: ranks 0,2 at #2; rank 1 at #1" in status
    assert "ranks 0,2  wait for rank 1 in MPI_Barrier #2" in status
    assert "rank 1     outside any operation, after MPI_Barrier #1" in status

    waiting, spinning = ranktrace("stacks", env=here).stdout.split("rank 1:\n")
    assert waiting.startswith("ranks 0,2, in MPI_Barrier #2:\n") and place("barrier") in waiting
    assert place("spin") in spinning

    command = [RANKTRACE, "status", "--watch"]
    with subprocess.Popen(command, env=here, stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout.readline() == "3 of 3 ranks, running\n"
        job.terminate()
        assert watch.communicate(timeout=60)[0].endswith("the job has ended\n")
    sandbox.finish()
    gone = ranktrace("stacks", env=here)
    assert gone.returncode == 2 and "no job of yours runs" in gone.stderr


def test_a_rank_stuck_in_its_data_loader_shows_the_workers_line(sandbox, venv):
    script = sandbox.write(
        "job.py",
        """
        import datetime, time
        import torch, torch.distributed as dist

        class Files(torch.utils.data.Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                if index == 5 and dist.get_rank() == 1:
                    time.sleep(20)  # <- cause
                return torch.ones(1)

        dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=5))
        for batch in torch.utils.data.DataLoader(Files(), num_workers=2):
            dist.all_reduce(batch)
        """,
    )
    result = sandbox.run(torchrun(venv, 2, script))
    result.assert_blames("stuck", [1], script)
    assert "in its DataLoader worker" in result.output


def test_a_stuck_rank_has_one_stack_of_both_languages(sandbox):
    script = sandbox.write(
        "job.py",
        """
        import ctypes, datetime
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=4))
        early = dist.irecv(torch.ones(1), 0, tag=5) if dist.get_rank() == 1 else None
        if dist.get_rank() == 1:
            ctypes.PyDLL(None).sleep(100)  # <- cause
        dist.barrier()
        """,
    )
    result = sandbox.run(torchrun(ROOT / ".venv", 2, script))
    result.assert_blames("stuck", [1], script)
    stack = result.verdict["stack"]
    inner = stack[[frame["language"] for frame in stack].index("python") + 1 :]
    assert any(
        Path(frame["module"]).name == "libc.so.6" and "sleep" in frame["function"]
        for frame in inner
        if frame["function"]
    )


def test_new_group_with_other_members(sandbox):
    script = sandbox.write(
        "job.py",
        """
        import datetime
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        members = [0, 1] if dist.get_rank() == 1 else [0, 1, 2]
        group = dist.new_group(members, timeout=datetime.timedelta(seconds=4))  # <- cause
        # gloo may connect such a group without a complaint, and fail only when it is used.
        dist.all_reduce(torch.ones(64), group=group)
        """,
    )
    sandbox.run(torchrun(ROOT / ".venv", 3, script)).assert_blames("mismatch", [1], script)


def test_a_busy_ranks_stack_outlasts_later_looks_and_sigkill(sandbox):
    source = sandbox.write(
        "busy.cpp",
        """
        #include <mpi.h>
        int main() {
          int rank;
          MPI_Init(nullptr, nullptr);
          MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          for (volatile int is_busy = rank; is_busy;) {}  // <- cause
          MPI_Barrier(MPI_COMM_WORLD);
        }
        """,
    )
    job = mpirun("mpich", 2, sandbox.compile(source, "-g", compiler="mpicxx.mpich"))
    launcher = sandbox.start(job, env={"RANKTRACE_STALL_SECONDS": 1})
    sandbox.wait_for_output("[ranktrace]: notice: ")
    time.sleep(4)  # The watcher looks again meanwhile.
    launcher.kill()
    sandbox.finish().assert_blames("stuck", [1], source)
