"""Jobs for the tests of the page and the timeline."""

import struct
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


def checksum_of(data):
    """`mix_bytes` of common/hash.h."""
    mixed, mask = 0, 2**64 - 1
    words = (data[at : at + 8] for at in range(0, len(data) + 1, 8))
    for value in (len(data), *(int.from_bytes(word, "little") for word in words)):
        product = (mixed ^ value ^ 0x2545F4914F6CDD1D) * 0x9E3779B97F4A7C15 & mask
        mixed = (product ^ product >> 29) * 0xBF58476D1CE4E5B9 + (mixed >> 31) & mask
    return (mixed | 1).to_bytes(8, "little")


def rename_host(records, name):
    """Gives the records a name that no real host may have. The header is their first section."""
    seal, header_checksum = slice(16, 24), slice(40, 48)
    for path in records.rglob("*.rec"):
        record = bytearray(path.read_bytes())
        sections, header, header_size = struct.unpack_from("<12xI16xII", record)
        struct.pack_into("72s", record, header + 88, name)
        record[header_checksum] = checksum_of(record[header : header + header_size])
        record[seal] = bytes(8)
        record[seal] = checksum_of(record[: 24 + 24 * sections])
        path.write_bytes(record)


def generate(folder, ranks, layout, fault, operations=40):
    command = [RANKTRACE.with_name("generate_job"), folder, str(ranks), str(operations)]
    subprocess.run([*command, layout, fault], check=True, timeout=TIME_LIMIT)
    return folder
