"""Other people's programs and frameworks: the same results under ranktrace, and no output."""

import importlib.util
import re
import shutil

import pytest

from harness import JOBS, PYTHON, ROOT, mpirun, torchrun

VENV = ROOT / ".venv"
ACCELERATE_JOB = JOBS / "foreign_accelerate.py"
FSDP_JOB = JOBS / "foreign_fsdp.py"
HPCC_INPUT = JOBS / "foreign_hpccinf.txt"
ON_CPU = {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}


def needs(what, found):
    return pytest.mark.skipif(not found, reason=f"{what} is not installed: scripts/setup --all")


needs_accelerate = needs("accelerate", importlib.util.find_spec("accelerate"))


def assert_traced_in_silence(result, ranks):
    print(result.output)
    result.assert_healthy()
    # Initialization and finalization make two.
    assert [rank["operations"] > 2 for rank in result.report["ranks"]] == [True] * ranks


def compare(sandbox, command, ranks, pattern, *, env=None, results_file=None):
    """Runs without the plugin and with it, and gives the matches, on which both runs agree."""
    found = []
    for preload in (False, True):
        result = sandbox.run(command, preload=preload, env=env)
        assert result.status == 0, result.output
        text = result.output
        if results_file:
            text = results_file.read_text()
            results_file.unlink()
        found.append(sorted(re.findall(pattern, text, re.MULTILINE)))
    assert_traced_in_silence(result, ranks)
    assert found[0] == found[1]
    return found[1]


@needs("hpcc", shutil.which("hpcc"))
def test_hpcc(sandbox):
    shutil.copy(HPCC_INPUT, sandbox.folder / "hpccinf.txt")
    pattern = r"^(Success|HPL_\w*norm\w+|PTRANS_residual|MPIFFT_maxErr|MPI\w+_Errors)=(.*)"
    output = sandbox.folder / "hpccoutf.txt"
    results = dict(compare(sandbox, mpirun("openmpi", 2, "hpcc"), 2, pattern, results_file=output))
    assert results["Success"] == "1"
    assert float(results["HPL_Xnorm1"]) > 0


@needs("lammps", shutil.which("lmp"))
def test_lammps(sandbox):
    command = mpirun("openmpi", 4, "lmp", "-in", JOBS / "foreign_melt.lmp", "-log", "none")
    rows = compare(sandbox, command, 4, r"^ *\d+(?: +-?\d+\.?\d*){4} *$")
    assert len(rows) == 5


@pytest.mark.parametrize(
    ("arguments", "pattern", "lines"),
    [
        ("helloworld", r"I am process \d of 2", 2),
        ("ringtest --size 1024 --loop 100", r"\(2 processes, 1024 bytes\)", 1),
    ],
    ids=["helloworld", "ringtest"],
)
def test_mpi4py_benchmarks(sandbox, mpi, arguments, pattern, lines):
    command = mpirun(mpi, 2, PYTHON, "-m", "mpi4py.bench", *arguments.split())
    assert len(compare(sandbox, command, 2, pattern, env=sandbox.mpi4py_on(mpi))) == lines


@needs_accelerate
def test_accelerates_own_checks(sandbox):
    """The script checks its own numbers, so it needs no second run."""
    script = sandbox.write(
        "job.py",
        """
        import runpy, time
        runpy.run_module("accelerate.test_utils.scripts.test_script", run_name="__main__")
        time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
        """,
    )
    result = sandbox.run(torchrun(VENV, 2, script), env=ON_CPU)
    assert_traced_in_silence(result, 2)
    assert "Training integration test" in result.output


@needs_accelerate
def test_accelerate_training(sandbox):
    command = torchrun(VENV, 2, ACCELERATE_JOB)
    assert len(compare(sandbox, command, 2, r"^loss .*", env=ON_CPU)) == 9


def test_fsdp_training(sandbox):
    assert len(compare(sandbox, torchrun(VENV, 2, FSDP_JOB), 2, r"^loss .*", env=ON_CPU)) == 6


@needs_accelerate
def test_an_extra_gather_is_placed_outside_accelerate(sandbox):
    result = sandbox.run(torchrun(VENV, 3, ACCELERATE_JOB, "--fault"), env=ON_CPU)
    assert result.status != 0, result.output
    result.assert_blames("mismatch", [1], ACCELERATE_JOB)


def test_a_stuck_layer_is_placed_outside_fsdp(sandbox):
    result = sandbox.run(torchrun(VENV, 3, FSDP_JOB, "--fault"), env=ON_CPU)
    assert result.status != 0, result.output
    result.assert_blames("stuck", [2], FSDP_JOB)
