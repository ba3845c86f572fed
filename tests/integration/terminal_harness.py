"""Runs commands on a real pseudo-terminal."""

import contextlib
import os
import pty
import shutil
import subprocess
import threading

import pytest

from harness import TIME_LIMIT


def shell_named(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed: scripts/setup --all")


class Terminal:
    """The command has it for its input and both outputs, unless `options` says otherwise."""

    def __init__(self, command, env=None, **options):
        self.master, slave = pty.openpty()
        self.shown = b""
        environment = {**os.environ, "TERM": "xterm", "NO_COLOR": None, **(env or {})}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", *command],
            env={name: str(value) for name, value in environment.items() if value is not None},
            **{"stdin": slave, "stdout": slave, "stderr": slave, **options},
        )
        os.close(slave)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.reader.join(TIME_LIMIT)
        os.close(self.master)

    def read(self):
        # It fails once nobody has the other end.
        with contextlib.suppress(OSError):
            while piece := os.read(self.master, 1 << 16):
                self.shown += piece

    def type(self, keys):
        os.write(self.master, keys.encode())


def on_terminal(command, **options):
    """All that the command has shown."""
    with Terminal(command, **options) as terminal:
        terminal.process.wait(TIME_LIMIT)
    return terminal.shown.decode(errors="replace").replace("\r\n", "\n")
