"""The job's results, exit status and signals are the same with and without the plugin."""

import os
import re
import resource
import signal
import stat

import pytest

from harm_harness import on_small_disk
from harness import PYTHON, mpirun


@pytest.mark.parametrize(
    "action",
    ["print_state", "survive_faults", "crash_in_child", "handle_own_errors", "catch_many"],
)
def test_a_healthy_job_prints_the_same(sandbox, faults, mpi, action):
    command = mpirun(mpi, 2, faults(mpi), action)
    plain, traced = sandbox.run(command, preload=False), sandbox.run(command)
    traced.assert_healthy()
    assert traced.output == plain.output
    assert "sum 1" in traced.output


@pytest.mark.parametrize(
    "action",
    [
        *("fault", "throw", "overflow", "abort_in_handler", "handler_exits", "handler_raises"),
        *("exit", "terminated", "bad_rank"),
    ],
)
def test_a_failing_job_keeps_its_exit_status(sandbox, faults, mpi, action):
    # The status of MPICH's launcher varies from run to run by itself, so there the rank runs alone.
    command = [*(mpirun(mpi, 2) if mpi == "openmpi" else []), faults(mpi), action]
    plain, traced = sandbox.run(command, preload=False), sandbox.run(command)
    assert traced.status == plain.status != 0, plain.output + traced.output


def test_open_mpis_own_error_message_stays(sandbox, faults):
    # Open MPI 4.1's launcher often loses the message by itself, more so if it merges messages.
    unmerged = {"OMPI_MCA_orte_base_help_aggregate": "0"}
    for _ in range(30):
        result = sandbox.run(mpirun("openmpi", 2, faults(), "bad_rank"), env=unmerged)
        if "show_help.c" not in result.output:
            break
    assert "*** An error occurred in MPI_Send" in result.output
    assert "MPI_ERRORS_ARE_FATAL" in result.output


@pytest.mark.parametrize("watcher", [None, "/gone"])
def test_a_healthy_job_leaves_nothing_behind(sandbox, faults, watcher):
    settings = {"RANKTRACE_DIR": None, "RANKTRACE_WATCHER": watcher}
    result = sandbox.run(mpirun("openmpi", 2, faults(), "nothing"), env=settings)
    assert (result.status, result.output) == (0, "sum 1\n")
    left = {str(path.relative_to(sandbox.folder)) for path in sandbox.folder.rglob("*")}
    assert left == {"log-1", "live", f"live/ranktrace-{os.geteuid()}"}


def test_a_failed_job_is_kept_privately_where_it_ran(sandbox, faults):
    secret = {"RANKTRACE_DIR": None, "API_TOKEN": "a-secret-in-the-environment"}
    result = sandbox.run(mpirun("openmpi", 2, faults(), "fault"), env=secret)
    folder = (
        sandbox.folder
        / re.search(r"more: ranktrace report (ranktrace-records/\S+)", result.output)[1]
    )
    assert sorted(path.name for path in folder.iterdir()) == [
        "rank-0.rec",
        "rank-1.rec",
        "report.txt",
    ]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for path in folder.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert b"a-secret" not in path.read_bytes()


def test_other_programs_are_left_alone(sandbox):
    script = (
        "trap 'echo caught' TERM; kill $$; false; (exit 3); echo $?; python3 -c '1/0' 2>&-; echo $?"
    )
    result = sandbox.run(mpirun("openmpi", 1, "bash", "-c", script))
    assert (result.status, result.output) == (0, "caught\n3\n1\n")
    assert not sandbox.live.exists()


def test_switched_off(sandbox, faults):
    result = sandbox.run(
        mpirun("openmpi", 2, faults(), "throw"), env={"RANKTRACE_ENABLED": "false"}
    )
    assert result.status == 128 + signal.SIGABRT
    assert "ranktrace:" not in result.output
    assert not sandbox.live.exists()


def test_the_job_survives_its_watcher(sandbox, faults):
    sandbox.start(mpirun("openmpi", 2, faults(), "nothing", "go"))
    sandbox.wait_for_output("ready", 2)
    os.kill(sandbox.watcher(), signal.SIGKILL)
    (sandbox.folder / "go").touch()
    sandbox.finish().assert_healthy()


def test_a_library_with_its_own_cxx_runtime(sandbox):
    """Its exceptions must stay in that runtime, even once another is loaded globally."""
    source = sandbox.write(
        "plugin.cpp",
        """
        #include <stdexcept>
        extern "C" int rethrow() {
          try {
            try { throw std::runtime_error("inner"); } catch (...) { throw; }
          } catch (const std::exception&) { return 7 + std::uncaught_exceptions(); }
        }
        """,
    )
    own = sandbox.compile(
        source, "-shared", "-fPIC", "-static-libstdc++", compiler="g++", name="own.so"
    )
    shared = sandbox.compile(source, "-shared", "-fPIC", compiler="g++", name="shared.so")
    script = sandbox.write(
        "job.py",
        f"""
        import ctypes
        own = ctypes.CDLL({str(own)!r})
        shared = ctypes.CDLL({str(shared)!r}, ctypes.RTLD_GLOBAL)
        print(own.rethrow(), shared.rethrow())
        """,
    )
    result = sandbox.run([PYTHON, script])
    assert (result.status, result.output) == (0, "7 7\n")


def check_one_line_and_job_goes_on(result, reason):
    assert result.status == 0
    (line,) = [line for line in result.output.splitlines() if line != "sum 3"]
    assert line.startswith("[ranktrace]: tracing is off: ")
    assert reason in line


def test_an_unwritable_live_folder(sandbox, faults):
    command = mpirun("openmpi", 3, faults(), "nothing")
    result = sandbox.run(command, env={"RANKTRACE_LIVE_DIR": "/proc/no\nway"})
    check_one_line_and_job_goes_on(result, "set RANKTRACE_LIVE_DIR")


def test_an_unwritable_records_folder_costs_no_verdict(sandbox, faults):
    command = mpirun("openmpi", 3, faults(), "throw")
    result = sandbox.run(command, env={"RANKTRACE_DIR": "/proc/no\nway"})
    assert result.output.count("RANKTRACE_DIR is ignored: cannot write in /proc/no\\x0away") == 1
    result.records = sandbox.folder / "ranktrace-records"
    result.assert_blames("exception", [1])


def test_a_live_folder_that_others_can_write(sandbox, faults):
    planted = sandbox.live / f"ranktrace-{os.geteuid()}"
    planted.mkdir(parents=True)
    planted.chmod(0o777)
    result = sandbox.run(mpirun("openmpi", 3, faults(), "nothing"))
    check_one_line_and_job_goes_on(result, "Operation not permitted")
    assert not any(planted.iterdir())


@pytest.mark.parametrize("size", ["64k", "4m"], ids=["for all ranks", "for the later ranks"])
def test_a_full_disk(sandbox, faults, size):
    disk, command = on_small_disk(sandbox, size, mpirun("openmpi", 3, faults(), "nothing"))
    result = sandbox.run(command, env={"RANKTRACE_LIVE_DIR": disk})
    check_one_line_and_job_goes_on(result, "No space left on device")


def test_a_verdict_survives_a_full_record_folder(sandbox, faults):
    disk, command = on_small_disk(sandbox, "4k", mpirun("openmpi", 2, faults(), "throw"))
    result = sandbox.run(command, env={"RANKTRACE_DIR": disk})
    result.records = re.findall(r"more: ranktrace report (\S+)", result.output)[-1]
    result.assert_blames("exception", [1])


def test_a_file_size_limit(sandbox):
    source = sandbox.write("job.py", "import torch, time; time.sleep(0.1); print('sum 3')")
    as_torchrun = {"TORCHELASTIC_RUN_ID": "none", "RANK": 0, "WORLD_SIZE": 1}
    result = sandbox.run(
        [PYTHON, source],
        env=as_torchrun,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    check_one_line_and_job_goes_on(result, "File too large")


def test_a_closed_stderr_adds_no_sigpipe(sandbox):
    source = sandbox.write(
        "job.cpp", "#include <mpi.h>\nint main() { MPI_Init(0, 0); __builtin_trap(); }"
    )
    program = sandbox.compile(source, compiler="mpicxx.mpich")
    reader, writer = os.pipe()
    os.close(reader)
    result = sandbox.run([program], stderr=writer, env={"UCX_HANDLE_ERRORS": "none"})
    os.close(writer)
    assert result.status in (-signal.SIGILL, -signal.SIGTRAP)


def test_a_bad_setting_gives_one_warning_and_the_default(sandbox, faults):
    bad = {"RANKTRACE_SYMBOLIZE": "perhaps\x1b"}
    result = sandbox.run(mpirun("openmpi", 3, faults(), "throw"), env=bad)
    warning = "[ranktrace]: RANKTRACE_SYMBOLIZE=perhaps\\x1b is neither on nor off; using 1\n"
    assert result.output.count(warning) == 1
    assert "raw frames" not in result.output


def test_a_child_that_outlives_its_rank_does_not_become_one(sandbox):
    child = sandbox.write(
        "child.py",
        """
        import os, time
        parent = os.getppid()
        print(flush=True)
        while os.getppid() == parent:
            time.sleep(0.01)
        import torch
        """,
    )
    script = sandbox.write(
        "job.py",
        f"""
        import subprocess, sys
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
        subprocess.Popen([sys.executable, "{child}"], **pipes).stdout.readline()
        raise ValueError("the rank's own")  # <- cause
        """,
    )
    result = sandbox.run(mpirun("openmpi", 1, PYTHON, script))
    result.assert_blames("exception", [0], script)
    assert result.report["earlier_jobs"] == []


def test_a_child_does_not_take_its_dying_rank_for_a_launcher(sandbox):
    """A process loses its environment early in its exit, and so does one whose main thread ends."""
    child = sandbox.write(
        "child.py",
        """
        import os, pathlib, time
        while ") Z " not in pathlib.Path(f"/proc/{os.getppid()}/stat").read_text():
            time.sleep(0.01)
        import torch
        print("imported")
        """,
    )
    script = sandbox.write(
        "job.py",
        f"""
        import ctypes, os, subprocess, sys, threading
        child = subprocess.Popen([sys.executable, "{child}"])
        threading.Thread(target=lambda: os._exit(child.wait())).start()
        ctypes.CDLL(None).pthread_exit(None)
        """,
    )
    result = sandbox.run(mpirun("openmpi", 1, PYTHON, script))
    assert (result.status, result.output) == (0, "imported\n")
    assert not list(sandbox.records.rglob("*.rec"))
