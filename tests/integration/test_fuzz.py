"""A short seeded run of the fuzzer; `fuzz --scale 100` makes a long one."""

import os
import re
import subprocess

from harness import ROOT, TIME_LIMIT


def fuzz(folder, *arguments):
    return subprocess.run(
        [ROOT / "build/bin/fuzz", *arguments],
        env={**os.environ, "TMPDIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=3 * TIME_LIMIT,
        check=False,
    )


def test_every_reader_survives_damaged_input(tmp_path):
    done = fuzz(tmp_path, "--seed", "2", "--scale", "3")
    assert done.returncode == 0, done.stderr
    targets = fuzz(tmp_path, "--help").stderr.split("\n  ")[1:]
    assert re.findall(r"(?m)^(\w+): \d+ inputs", done.stdout) == [name.strip() for name in targets]


def test_a_seed_gives_the_same_run(tmp_path):
    first, again, other = (fuzz(tmp_path, "--seed", seed, "names").stdout for seed in "334")
    assert first == again != other
