"""Runs a command into a log, under a time limit."""

import contextlib
import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .jobs import RANKTRACE, REPRO, options_of

GRACE_SECONDS = 8
KILL_SECONDS = 2


def environment_of(job: Path, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment = {**defaults, **inherited}
    settings = filter(None, options_of(job).get("env", "").split(","))
    return environment | dict(setting.split("=", 1) for setting in settings)


def traced(command: Sequence[str], records: Path) -> list[str]:
    return [str(RANKTRACE), "run", "--dir", str(records), "--", *command]


def parents() -> dict[tuple[int, int], int]:
    """The parent of each process. A process is its pid and its start time, as pids are reused."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            fields = stat.read_bytes().rpartition(b")")[2].split()
            found[int(stat.parent.name), int(fields[19])] = int(fields[1])
    return found


def family_of(ancestor: int) -> set[tuple[int, int]]:
    everyone = parents()
    family = [process for process in everyone if process[0] == ancestor]
    for pid, _ in family:
        family.extend(process for process, parent in everyone.items() if parent == pid)
    return set(family)


def kill(processes: set[tuple[int, int]]) -> None:
    for pid, _ in processes & parents().keys():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_own_descendants() -> None:
    kill({process for process in family_of(os.getpid()) if process[0] != os.getpid()})


def stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the process and its descendants, and returns within GRACE_SECONDS + KILL_SECONDS."""
    if process.poll() is not None:
        return
    # Launchers give each rank a process group of its own, so one signal would not reach them.
    family = family_of(process.pid)
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        family |= family_of(process.pid)
    kill(family)
    # A process that waits inside a GPU's driver can outlast even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(KILL_SECONDS)


def run_logged(
    command: Sequence[str],
    log: Path,
    seconds: float,
    environment: Mapping[str, str] | None = None,
    stop_after: str | None = None,
) -> int | None:
    """Returns the exit status, or None if the command had to be stopped at the time limit.

    The command gets SIGTERM once it has printed the line `stop_after`. With `WORD+SECONDS`, it
    gets it that long after the line.
    """
    cue, _, delay = (stop_after or "").partition("+")
    deadline, signal_at = time.monotonic() + seconds, math.inf
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=REPRO,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        while process.poll() is None and time.monotonic() < deadline:
            if cue and cue in log.read_text(errors="replace").splitlines():
                signal_at, cue = time.monotonic() + float(delay or 0), ""
            if time.monotonic() >= signal_at:
                process.terminate()
                signal_at = math.inf
            time.sleep(0.05)
        return process.returncode
    finally:
        stop(process)
