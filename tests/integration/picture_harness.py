"""Jobs for the tests of the page and the timeline."""

import subprocess
import textwrap

from harness import PYTHON, RANKTRACE, TIME_LIMIT, mpirun

HOSTILE = "</script></title><b id=x>\"'\\&lt;"

PRELUDE = f"""
import json, os, subprocess, time
import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD

def wait_until_the_others_wait_in(name):
    live = os.environ["RANKTRACE_LIVE_DIR"]
    while True:
        command = ["{RANKTRACE}", "report", live, "--format", "json"]
        report = subprocess.run(command, capture_output=True, env={{}}).stdout or '{{"ranks": []}}'
        last = [rank["last_operation"] or "" for rank in json.loads(report)["ranks"]]
        if sum(each.startswith(name) for each in last) == world.size - 1:
            return
        time.sleep(0.05)
"""


def run_python(sandbox, source, name="job.py", env=None):
    """Runs three ranks of an mpi4py script."""
    script = sandbox.write(name, PRELUDE + textwrap.dedent(source))
    command = mpirun("openmpi", 3, PYTHON, "-m", "mpi4py", script)
    return sandbox.run(command, env={**sandbox.mpi4py_on("openmpi"), **(env or {})})


def generate(folder, ranks, layout, fault, operations=40):
    command = [RANKTRACE.with_name("generate_job"), folder, str(ranks), str(operations)]
    subprocess.run([*command, layout, fault], check=True, timeout=TIME_LIMIT)
    return folder
