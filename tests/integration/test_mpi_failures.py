"""One rank of a real MPI job fails, with LD_PRELOAD alone."""

import os
import re
import signal
import time

import pytest

from harness import HEADLINE, JOBS, LIBRARY, PYTHON, mpirun, send_to_all, state_of, wait_for

SOURCE = JOBS / "faults.cpp"


@pytest.mark.parametrize(
    ("action", "kind", "marker", "words"),
    [
        ("fault", "crash", "fault", "SIGSEGV: nothing is mapped at address 0x0"),
        ("throw", "exception", "throw", "uncaught std::runtime_error: no mesh"),
        ("throw_in_thread", "exception", "throw", "uncaught std::runtime_error: no mesh"),
        ("throw_in_future", "exception", "throw", "uncaught std::runtime_error: no mesh"),
        ("overflow", "crash", "overflow", "SIGSEGV: stack overflow"),
        ("overflow_in_thread", "crash", "overflow", "SIGSEGV: stack overflow"),
        ("abort_in_handler", "exited", "throw", "called MPI_Abort with code 7"),
        ("assert_in_handler", "crash", "assert", "SIGABRT"),
        ("handler_exits", "crash", "fault", "SIGSEGV: nothing is mapped at address 0x0"),
        ("handler_raises", "crash", "fault", "SIGSEGV: nothing is mapped at address 0x0"),
        ("exit", "exited", "exit", "exited with status 3"),
        ("bad_rank", "comm_error", "bad rank", "rank"),
        ("bad_rank_after_reset", "comm_error", "bad rank", "rank"),
    ],
)
def test_failure(sandbox, faults, mpi, action, kind, marker, words):
    result = sandbox.run(mpirun(mpi, 3, faults(mpi), action))
    result.assert_blames(kind, [1], SOURCE, marker)
    assert re.search(rf"(?m)^\[rank1\]: ranktrace: .*{words}", result.output)
    assert result.output.count("]: ranktrace: ") == 1
    assert len(result.text().splitlines()) < 40
    assert "libranktrace" not in result.text("--full")


def test_call_through_a_null_pointer(sandbox, faults):
    command = mpirun("mpich", 2, faults("mpich"), "null_call")
    result = sandbox.run(command, env={"UCX_HANDLE_ERRORS": "none"})
    result.assert_blames("crash", [1], SOURCE, "null call")


def test_victims_are_folded_into_ranges(sandbox, faults):
    result = sandbox.run(mpirun("openmpi", 5, faults(), "throw"))
    assert "ranks 0,2-4 are victims: they waited for rank 1 in MPI_Allreduce #2" in result.output


def test_early_finalize_is_reported_while_the_job_hangs(sandbox, faults):
    launcher = sandbox.start(mpirun("openmpi", 3, faults(), "finalize"))
    sandbox.wait_for_output(HEADLINE)
    assert launcher.poll() is None
    launcher.terminate()
    sandbox.finish().assert_blames("exited", [1], SOURCE, "finalize")


def start_waiting_job(sandbox, faults, mpi):
    launcher = sandbox.start(mpirun(mpi, 3, faults(mpi), "nothing", "go"))
    sandbox.wait_for_output("ready", 3)
    found = re.findall(r"ready (\d) (\d+)", sandbox.output())
    return launcher, {int(rank): int(pid) for rank, pid in found}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("rank", [0, 2])
def test_one_rank_is_killed(sandbox, faults, mpi, rank, number):
    _, pids = start_waiting_job(sandbox, faults, mpi)
    os.kill(pids[rank], number)
    sandbox.finish().assert_blames("killed", [rank], SOURCE, "last")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_launcher_is_stopped(sandbox, faults, mpi, number):
    launcher, _ = start_waiting_job(sandbox, faults, mpi)
    launcher.send_signal(number)
    sandbox.finish().assert_blames("interrupted", [])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_scheduler_signals_every_process(sandbox, faults, mpi, number):
    launcher, pids = start_waiting_job(sandbox, faults, mpi)
    # Stopped first, so that this test's own delays cannot let one rank outlive another.
    others = [pid for pid, name in sandbox.processes().items() if name.startswith("hydra")]
    everyone = [*pids.values(), *others, launcher.pid]
    for each in (signal.SIGSTOP, number, signal.SIGCONT):
        send_to_all(everyone, each)
    result = sandbox.finish()
    assert result.verdict["culprit_ranks"] == []
    assert result.verdict["kind"] in ("interrupted", "incomplete")


@pytest.mark.parametrize("launcher_answers", [True, False], ids=["killed_first", "taken_late"])
def test_ranks_that_cannot_take_the_schedulers_signal(sandbox, faults, mpi, launcher_answers):
    launcher, pids = start_waiting_job(sandbox, faults, mpi)
    helpers = [pid for pid, name in sandbox.processes().items() if name.startswith("hydra")]
    frozen = [pids[0], pids[1], *([] if launcher_answers else [*helpers, launcher.pid])]
    send_to_all(frozen, signal.SIGSTOP)
    wait_for(lambda: all(state_of(pid) == "T" for pid in frozen), "the processes to stop")
    send_to_all([pids[0], pids[1], pids[2]], signal.SIGTERM)
    if not launcher_answers:
        time.sleep(4)  # The watcher would have given its verdict by now.
        send_to_all(frozen, signal.SIGCONT)
    result = sandbox.finish()
    result.assert_blames("interrupted", [])
    assert HEADLINE + "rank" not in result.output


def test_a_launcher_without_the_plugin_leaves_an_honest_gap(sandbox, faults):
    command = mpirun("mpich", 3, "-genv", "LD_PRELOAD", LIBRARY, faults("mpich"), "nothing", "go")
    sandbox.start(command, preload=False)
    sandbox.wait_for_output("ready", 3)
    os.kill(int(re.search(r"ready 2 (\d+)", sandbox.output())[1]), signal.SIGKILL)
    result = sandbox.finish()
    result.assert_blames("incomplete", [])
    assert "set LD_PRELOAD for mpirun itself" in result.output


def test_ranks_behind_a_shell_script(sandbox, faults):
    script = sandbox.write("wrap.sh", '"$@"\nstatus=$?\nfalse\nexit $status\n')
    result = sandbox.run(mpirun("openmpi", 2, "bash", script, faults(), "throw"))
    result.assert_blames("exception", [1], SOURCE, "throw")
    assert result.report["earlier_jobs"] == []


def test_a_program_without_a_launcher(sandbox):
    source = sandbox.write(
        "alone.cpp",
        """
        #include <mpi.h>
        int main() {
          MPI_Init(nullptr, nullptr);
          throw 42;  // <- cause
        }
        """,
    )
    result = sandbox.run([sandbox.compile(source, compiler="mpicxx.mpich")])
    result.assert_blames("exception", [0], source)
    assert "[rank0]: ranktrace: uncaught int" in result.output


def test_a_crash_before_mpi_init(sandbox, mpi):
    source = sandbox.write(
        "early.cpp",
        """
        #include <mpi.h>
        #include <cstdlib>
        #include <string>
        int main() {
          const char* rank = getenv(getenv("PMI_RANK") ? "PMI_RANK" : "OMPI_COMM_WORLD_RANK");
          std::stoi(rank[0] == '1' ? "none" : "5");  // <- cause
          MPI_Init(nullptr, nullptr);
          MPI_Finalize();
        }
        """,
    )
    result = sandbox.run(mpirun(mpi, 2, sandbox.compile(source, compiler=f"mpicxx.{mpi}")))
    result.assert_blames("exception", [1], source)


@pytest.mark.parametrize(
    ("hook", "arguments"),
    [
        ("", ["-m", "mpi4py"]),
        ("sys.excepthook = lambda *error: world.Abort(1)", []),
    ],
)
def test_mpi4py_exception(sandbox, mpi, hook, arguments):
    source = sandbox.write(
        "job.py",
        f"""
        import sys
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        {hook}
        world.Barrier()
        share = 1 / (1 - world.rank)  # <- cause
        world.Barrier()  # <- wait
        """,
    )
    result = sandbox.run(mpirun(mpi, 2, PYTHON, *arguments, source), env=sandbox.mpi4py_on(mpi))
    result.assert_blames("exception", [1], source)
    assert "rank 0 is a victim: it waited for rank 1 in MPI_Barrier #2 (job.py:7)" in result.text()


@pytest.mark.parametrize("symbolize", ["1", "0"])
def test_a_progress_bar_in_a_piped_log_hides_no_start_of_a_line(sandbox, mpi, symbolize):
    source = sandbox.write(
        "job.py",
        """
        import os
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        world.Barrier()
        if world.rank == 1:
            os.write(2, b"epoch 1: 40%")
            os.abort()  # <- cause
        world.Barrier()
        """,
    )
    command = ["sh", "-c", '"$@" 2>&1 | cat', "sh", *mpirun(mpi, 2, PYTHON, source)]
    # Open MPI's own handler of the signal would end the line first.
    env = {**sandbox.mpi4py_on(mpi), "OMPI_MCA_opal_signal": "", "RANKTRACE_SYMBOLIZE": symbolize}
    result = sandbox.run(command, env=env)
    result.assert_blames("crash", [1], source)
    assert "epoch 1: 40%\n[rank1]: ranktrace: fatal signal SIGABRT" in result.output


def test_an_error_that_mpi4py_raises_is_placed_in_the_job(sandbox):
    source = sandbox.write(
        "job.py",
        """
        from mpi4py import MPI
        MPI.COMM_WORLD.send("hello", dest=5)  # <- cause
        """,
    )
    result = sandbox.run(mpirun("openmpi", 1, PYTHON, source), env=sandbox.mpi4py_on("openmpi"))
    result.assert_blames("exception", [0], source)


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran(sandbox, mpi, module):
    source = sandbox.write(
        "solver.f90",
        f"""
        program solver
          use {module}
          implicit none
          integer :: rank, total, status
          integer, pointer :: cell => null()
          call MPI_Init(status)
          call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
          call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, status)
          if (rank == 1) cell = total  ! <- cause
          call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, status)
          call MPI_Finalize(status)
        end program
        """,
    )
    program = sandbox.compile(source, "-g", compiler=f"mpifort.{mpi}")
    result = sandbox.run(mpirun(mpi, 2, program))
    result.assert_blames("crash", [1], source)
    seen = [(op["name"], op["reduction"], op["location"]["line"]) for op in result.operations[0]]
    assert seen[0][0] == "MPI_Init"
    assert seen[1:] == [("MPI_Allreduce", "sum", 8), ("MPI_Allreduce", "max", 10)]
