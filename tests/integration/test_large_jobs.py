"""Reports on generated jobs of thousands of ranks, in tensor, data and pipeline groups."""

import json
import subprocess

import pytest

from harness import RANKTRACE, ranktrace
from record_harness import operation_slots

RANKS, CULPRIT = 2048, 1365


def generate(folder, fault, ranks=RANKS, operations=100):
    command = [RANKTRACE.with_name("generate_job"), folder, str(ranks), str(operations), "grid"]
    subprocess.run([*command, fault], check=True, timeout=120)


def report(*arguments):
    return json.loads(ranktrace("report", *arguments, "--format", "json").stdout)


@pytest.mark.parametrize("fault", ["none", "mismatch", "stuck", "exception"])
def test_the_report_names_the_rank_on_one_screen(tmp_path, fault):
    generate(tmp_path, fault)
    expected = ("healthy", []) if fault == "none" else (fault, [CULPRIT])
    for history in ([], ["--history", "20"]):
        verdict = report(tmp_path, *history)["verdict"]
        assert (verdict["kind"], verdict["culprit_ranks"]) == expected
        is_noted = any("operations were compared" in note for note in verdict["notes"])
        assert is_noted == (bool(history) and fault != "exception")
    text = ranktrace("report", tmp_path).stdout
    verdict_lines = [line for line in text.splitlines() if line.startswith("[ranktrace]")]
    assert len(verdict_lines) <= 12 and sum(map(len, verdict_lines)) <= 1500
    assert ("on group data and 6 like it" in text) == (fault == "stuck")
    assert len(text.splitlines()) <= 36, text


def test_a_culprit_whose_old_operations_are_damaged_is_not_believed(tmp_path):
    generate(tmp_path, "mismatch", ranks=128)
    record = tmp_path / "rank-85.rec"
    damaged = bytearray(record.read_bytes())
    damaged[operation_slots(damaged)[0] + 30] ^= 1
    record.write_bytes(damaged)
    found = report(tmp_path, "--history", "20")
    assert found["verdict"]["culprit_ranks"] == []
    assert [file["path"] for file in found["unreadable"]] == [str(record)]


def test_a_bundle_gives_the_same_verdict_however_it_was_saved(tmp_path):
    generate(tmp_path / "job", "mismatch", ranks=128)
    lines = ranktrace("collect", tmp_path / "job").stdout.splitlines()
    expected = report(tmp_path / "job")["verdict"]
    forms = {
        "plain": "\n".join(lines).encode(),
        "windows": "\r\n".join(["", *lines, ""]).encode("utf-16"),
        "marked": ("\ufeff" + " \n".join(lines)).encode(),
        "logged": "".join(f"user@head: note\n 7: {line}\n" for line in reversed(lines)).encode(),
        "twice": "\n".join(lines * 2).encode(),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        assert report(tmp_path / name)["verdict"] == expected, name

    (tmp_path / "cut").write_text("\n".join(lines[:-1]))
    refused = ranktrace("report", tmp_path / "cut")
    assert refused.returncode == 2 and "lines are missing or damaged" in refused.stderr


def test_collect_names_each_file_that_it_leaves_out(tmp_path):
    generate(tmp_path / "job", "mismatch", ranks=128)
    record = sorted((tmp_path / "job").iterdir())[0]
    record.write_bytes(record.read_bytes()[:100])
    (tmp_path / "job/summaries.bundle").write_text(
        "\n".join(ranktrace("collect", tmp_path / "job").stdout.splitlines()[:-1])
    )
    collected = ranktrace("collect", tmp_path / "job")
    assert collected.returncode == 0
    assert f"{record}: " in collected.stderr
    assert "summaries.bundle: lines are missing or damaged" in collected.stderr
