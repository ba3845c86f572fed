"""scripts/bench builds its programs and gives a table. No time is asserted."""

import shutil
import subprocess

import pytest

from benchmarks.table import Figure, bound, compare
from gpu_harness import old_nccl, simulator
from harness import ROOT

LINES_BY_ROW = {
    **{"torch": 1, "torch-nccl": 1, "mpi": 2, "nccl": 2, "throw": 1, "raise": 2, "report": 4},
    **{"ddp": 2, "lammps": 2, "start": 2, "memory": 3, "watcher": 1},
    **{"verdict": 4, "large": 9, "nodes": 3, "values": 5},
}


def bench(*arguments):
    command = [ROOT / "scripts/bench", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=400, check=False)


@pytest.mark.parametrize(("row", "lines"), LINES_BY_ROW.items())
def test_a_tiny_run_gives_a_table(row, lines):
    if row == "nccl":
        simulator(), old_nccl()
    if row == "lammps" and not shutil.which("lmp"):
        pytest.skip("lammps is not installed: scripts/setup --all")
    if row in ("ddp", "lammps") and not shutil.which("perf"):
        pytest.skip("perf is not installed: scripts/setup --all")
    done = bench("--tiny", row)
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]
    assert table[0] == ["Measure", "ranktrace", "Peer", "Ratio", "Target", "Result"]
    assert len(table[2:]) == lines, done.stderr
    results = {result for *_, target, result in table[2:] if target}
    assert results <= {"met", "not met", "not resolved"}
    assert done.returncode == ("not met" in results)
    # Unlike the times, these do not depend on the machine's load.
    assert all(line[-1] == "met" for line in table if line[0].startswith("Named"))


def test_noise_above_the_limit_gives_no_result():
    assert bound("start", Figure(-259, "ms", noise=862), 20).cells()[-1] == "not resolved"
    assert bound("start", Figure(900, "ms", noise=30), 20).cells()[-1] == "not met"
    assert compare("call", Figure(-9, "ns"), "Peer", Figure(-8, "ns"), 0.25).is_met is None


def test_an_unknown_row_is_refused():
    done = bench("warp")
    assert done.returncode == 2
    assert "there is no row warp" in done.stderr


def test_a_target_is_met_up_to_its_limit():
    floor = Figure(60, "ns")
    assert compare("call", Figure(240, "ns"), "Floor", floor, 4).cells()[3:] == (
        "4.000",
        "ratio ≤ 4",
        "met",
    )
    assert compare("call", Figure(241, "ns"), "Floor", floor, 4).is_met is False
    assert bound("start", Figure.of([19, 21, 23], "ms"), 20).cells()[1::4] == (
        "21.0 ± 5.0 ms",
        "not resolved",
    )
    assert compare("call", Figure(241, "ns", noise=9), "Floor", floor, 4).is_met is None
