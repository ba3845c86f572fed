"""The list of slow tests follows the tests."""

import subprocess
import sys

from harness import ROOT, TIME_LIMIT
from slow_tests import PATTERNS, matches


def collect(*options):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *options]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=TIME_LIMIT)
    lines = (line.removeprefix("tests/integration/") for line in output.splitlines())
    return [line.split("::", 1) for line in lines if line.startswith("test_")]


def test_every_pattern_names_a_test():
    """Else a slow test that was renamed would be among the quick ones."""
    tests = collect("-m", "")
    unused = [
        f"{file}: {pattern}"
        for file, patterns in PATTERNS.items()
        for pattern in patterns.split()
        if not any(its_file == file and matches(pattern, name) for its_file, name in tests)
    ]
    assert unused == []
