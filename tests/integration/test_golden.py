"""`ranktrace report` says of each saved job in tests/golden what was pinned beside it."""

import difflib
import json
import os
import shutil

import pytest

from harness import ROOT, ranktrace
from schema_harness import validated

GOLDEN = ROOT / "tests/golden"
# What a case's folder may hold, and the options that keep the report off this machine's binaries.
INPUTS = {"job.bundle": [], "records": ["--raw"], "dumps": []}
# Git keeps no file times, so every input gets this one, long after it was recorded.
FILE_TIME = 2_000_000_000


def copy_input(case, folder):
    (name,) = (name for name in INPUTS if (case / name).exists())
    (shutil.copytree if (case / name).is_dir() else shutil.copy)(case / name, folder / name)
    for path in folder.rglob("*"):
        os.utime(path, (FILE_TIME, FILE_TIME))
    return name


def with_short_stack(part):
    """Keeps the ends of a stack overflow, whose frames would take megabytes."""
    if len(part.get("stack") or []) > 1000:
        del part["stack"][20:-20]
    return part


def reports_of(name, folder):
    """By the name of the file that pins each."""
    text, document = (
        ranktrace("report", name, *INPUTS[name], "--format", form, cwd=folder, env={"TZ": "UTC"})
        for form in ("text", "json")
    )
    assert document.returncode == text.returncode, document.stderr
    assert document.stdout, document.stderr
    parsed = validated("report", json.loads(document.stdout, object_hook=with_short_stack))
    reports = {
        "report.txt": text.stderr + text.stdout,
        "report.json": json.dumps(parsed, indent=1, ensure_ascii=False) + "\n",
        "status": f"{text.returncode}\n",
    }
    return {file: report.replace(f"{folder}/", "") for file, report in reports.items()}


def differences(pinned, actual):
    expected = pinned.read_text() if pinned.exists() else ""
    lines = (text.splitlines(keepends=True) for text in (expected, actual))
    return "".join(difflib.unified_diff(*lines, str(pinned.relative_to(ROOT)), "now"))


@pytest.mark.parametrize("case", sorted(GOLDEN.iterdir()), ids=lambda case: case.name)
def test_the_report_is_as_pinned(case, tmp_path, pytestconfig):
    reports = reports_of(copy_input(case, tmp_path), tmp_path)
    if pytestconfig.getoption("--update-golden"):
        for file, report in reports.items():
            (case / file).write_text(report)
    if diff := "".join(differences(case / file, report) for file, report in reports.items()):
        pytest.fail(f"{diff}\nIf the change is meant, pin it with --update-golden.", pytrace=False)
