"""Records, packs and bundles read the same, however people have saved them."""

import shutil
import subprocess

import pytest

from flight_harness import report
from harness import ROOT, TIME_LIMIT, ranktrace
from record_harness import operation_slots

STORED = ROOT / "tests/unit/data/format-1"
FORMS = {
    "records": ["rank-0.rec", "rank-1.rec"],
    "pack": ["sample.pack"],
    "bundle": ["sample.bundle"],
}
LOG = b"step 17: loss 0.25\n" * 9000


def assert_reads_as_stored(path):
    found = report(path)
    assert (found["unreadable"], found["earlier_jobs"], found["missing_ranks"]) == ([], [], [])
    assert found["verdict"] == report(*(STORED / name for name in FORMS["records"]))["verdict"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("suffix", ["", " (1).txt", ".rec", ".pack"])
def test_renamed_nested_doubled_and_among_logs(tmp_path, form, suffix):
    (tmp_path / "train.log").write_bytes(LOG)
    for folder in (tmp_path / "node a/deep", tmp_path / "backup"):
        folder.mkdir(parents=True)
        for number, name in enumerate(FORMS[form]):
            shutil.copy(STORED / name, folder / f"file {number}{suffix}")
    assert_reads_as_stored(tmp_path)


@pytest.mark.parametrize("form", ["records", "pack"])
@pytest.mark.parametrize("options", [[], ["--raw"], ["--history", "1"]])
def test_collect_takes_renamed_files(tmp_path, form, options):
    for number, name in enumerate(FORMS[form]):
        shutil.copy(STORED / name, tmp_path / f"file-{number}")
    done = ranktrace("collect", *options, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    (tmp_path / "bundle").write_text(done.stdout)
    assert report(tmp_path / "bundle")["verdict"]["culprit_ranks"] == [1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bundle_from_windows(tmp_path, encoding):
    (tmp_path / "job").write_text((STORED / "sample.bundle").read_text(), encoding, newline="\r\n")
    assert_reads_as_stored(tmp_path)


def test_a_bundle_within_a_long_log(tmp_path):
    log = tmp_path / "slurm-7.out"
    log.write_bytes(LOG + (STORED / "sample.bundle").read_bytes())
    assert_reads_as_stored(tmp_path)
    log.write_bytes(log.read_bytes() + LOG)
    assert_reads_as_stored(log)


def test_damage_in_the_unread_part_of_a_renamed_record_is_noticed(tmp_path):
    command = [ROOT / "build/bin/generate_job", tmp_path / "job", "4", "200", "flat", "mismatch"]
    subprocess.run(command, check=True, timeout=TIME_LIMIT)
    (culprit,) = tmp_path.rglob("rank-2.rec")
    data = bytearray(culprit.read_bytes())
    data[operation_slots(data)[0] + 30] ^= 1
    culprit.unlink()
    culprit.with_name("copy").write_bytes(data)
    assert report("--history", "8", tmp_path)["missing_ranks"] == [2]
    done = ranktrace("collect", "--raw", "--history", "8", tmp_path)
    assert "copy: the record is damaged" in done.stderr
