"""A planted secret gets into nothing that is saved, published or printed, and no record is lost."""

import base64
import os
import random
import re
import struct
import subprocess

import pytest

from harness import JOBS, RANKTRACE, ROOT, Result, mpirun
from record_harness import contents_of

SOURCE = JOBS / "secrets.cpp"
SECRET = base64.b64encode(random.Random(1).randbytes(1536))
NOTICE = "[ranktrace]: notice: "


@pytest.fixture
def job(sandbox, cases_job):
    (sandbox.folder / "secret").write_bytes(SECRET)
    return lambda case: mpirun("openmpi", 2, cases_job("secrets", "openmpi", "-O0"), case)


def holds_secret(data):
    return any(SECRET[start : start + 8] in data for start in range(0, len(SECRET), 8))


def files_with_secret(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "secret")
    return sorted(path.name for path in files if holds_secret(path.read_bytes()))


def collect(folder, *arguments, into):
    into.write_bytes(subprocess.check_output([RANKTRACE, "collect", *arguments, folder]))
    return into


@pytest.mark.parametrize(("case", "kind"), [("crashes", "crash"), ("throws", "exception")])
def test_a_failure_leaves_frames_only(sandbox, job, case, kind):
    result = sandbox.run(job(case), env={"CLOUD_TOKEN": SECRET.decode()})
    result.assert_blames(kind, [1], SOURCE, case)
    assert files_with_secret(sandbox.folder) == []


def test_a_snapshot_leaves_the_live_folder_as_frames(sandbox, job):
    launcher = sandbox.start(job("is_stuck"), env={"RANKTRACE_STALL_SECONDS": 1})
    sandbox.wait_for_output(NOTICE)
    assert "rank-1.rec" in files_with_secret(sandbox.live)
    bundle = collect(sandbox.live, "--raw", into=sandbox.folder / "job.bundle")
    launcher.terminate()
    sandbox.finish().assert_blames("stuck", [1], SOURCE, "is_stuck")
    assert files_with_secret(sandbox.folder) == []
    assert not holds_secret(contents_of(bundle))
    assert Result(0, "", bundle).verdict["location"]["function"]


@pytest.mark.parametrize("case", ["records_oom_skips_step", "records_format_2_gpu"])
def test_collect_strips_the_records_of_earlier_releases(sandbox, case):
    stack_start, size = 280 + 768 * 4, 280 + 768 * 4 + 65536
    folder = ROOT / "tests/golden" / case / "records"
    entry = re.escape(struct.pack("<II", 7, size)) + b".{%d}(.{256})" % stack_start
    records = b"".join(path.read_bytes() for path in folder.rglob("*.rec"))
    stacks = [stack for stack in re.findall(entry, records, re.DOTALL) if any(stack)]
    assert stacks
    bundle = collect(folder, into=sandbox.folder / "job.bundle")
    assert not any(stack in contents_of(bundle) for stack in stacks)
    assert Result(0, "", bundle).verdict["kind"] == Result(0, "", folder).verdict["kind"]


def test_without_a_watcher_the_copy_stays_in_the_live_folder(sandbox, job):
    result = sandbox.run(job("crashes"), env={"RANKTRACE_WATCHER": "/no/such/command"})
    assert result.verdict["location"]["file"] == str(SOURCE)
    assert files_with_secret(result.records) == []
    (live,) = sandbox.live.glob("*/*/rank-1.rec")
    assert holds_secret(live.read_bytes())
    assert live.parents[1].stat().st_mode & 0o077 == 0


def test_a_later_job_keeps_the_only_copy_and_frees_its_unused_room(sandbox, job, faults):
    sandbox.run(job("crashes"), env={"RANKTRACE_WATCHER": "/no/such/command"})
    (live,) = sandbox.live.glob("*/*/rank-1.rec")
    before, blocks = live.read_bytes(), live.stat().st_blocks
    os.utime(live.parent, (0, 0))
    sandbox.run(mpirun("openmpi", 2, faults(), "nothing"))
    assert live.read_bytes() == before
    assert live.stat().st_blocks < blocks / 2
    sandbox.run(mpirun("openmpi", 2, faults(), "nothing"), env={"RANKTRACE_KEEP_DAYS": 30})
    assert not live.parent.exists()


def test_old_records_go_only_if_that_is_asked_for(sandbox, job):
    env = {"RANKTRACE_DIR": sandbox.folder / "kept"}
    sandbox.run(job("crashes"), env=env)
    (old,) = env["RANKTRACE_DIR"].iterdir()
    os.utime(old, (0, 0))
    sandbox.run(job("crashes"), env=env)
    assert old.exists()
    sandbox.run(job("crashes"), env={**env, "RANKTRACE_KEEP_DAYS": 30})
    assert not old.exists()
