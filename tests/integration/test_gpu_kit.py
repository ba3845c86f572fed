"""scripts/gpu-kit, and its kit on a machine with no network, no checkout and no libdw.

The slow tests build the portable wheel, unless GPU_KIT_WHEEL names one.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile

import pytest

from gpu_check import checks, cli
from gpu_check.bench import SOURCES
from harness import PYTHON, ROOT, optional_environment
from repro.runner.jobs import needs_gpu

GPU_KIT = ROOT / "scripts/gpu-kit"
BUILD_TIME_LIMIT = 3600
UNSHARE = ["unshare", "--net", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]


def run(*command, timeout=60, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, timeout=timeout, check=False, **pipes, **options)


def small_wheel(folder, ballast=0):
    """Has the shape of the portable wheel, and a command that only knows its version."""
    path = folder / "ranktrace-9.9-py3-none-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("ranktrace/bin/ranktrace", "#!/bin/sh\necho ranktrace 9.9\n")
        wheel.writestr("ranktrace.libs/libdw.so", bytes(ballast))
    return path


@pytest.fixture
def small_kit(tmp_path):
    made = run(GPU_KIT, "--wheel", small_wheel(tmp_path), tmp_path / "kit")
    assert made.returncode == 0, made.stdout
    return tmp_path / "kit"


def test_a_kit_uses_its_own_ranktrace_and_the_python_that_runs_it(small_kit, tmp_path):
    moved = small_kit.rename(tmp_path / "moved")
    run(PYTHON, "-m", "venv", "--without-pip", tmp_path / "bare")
    options = ["--backend", "gloo", "--output", tmp_path / "output"]
    done = run(tmp_path / "bare/bin/python", moved / "gpu-check", *options)
    assert done.returncode == cli.EXIT_INCOMPLETE, done.stdout
    assert done.stdout.startswith("ranktrace 9.9, from ranktrace-9.9-py3")
    assert "torch     missing: ModuleNotFoundError: No module named 'torch'" in done.stdout
    assert f"0 passed on gloo, 0 failed, {len(checks.CHECKS)} not run" in done.stdout


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (lambda command: command.chmod(0o644), "chmod +x"),
        (lambda command: command.unlink(), "copy the whole kit"),
        (lambda command: command.write_text("for another processor"), "does not run on this"),
    ],
    ids=["mode", "missing", "foreign"],
)
def test_a_damaged_kit_says_what_to_do(small_kit, damage, advice):
    damage(small_kit / "ranktrace/bin/ranktrace")
    done = run(PYTHON, small_kit / "gpu-check")
    assert done.returncode == cli.EXIT_USAGE
    assert advice in done.stdout


def test_only_a_plain_kit_is_replaced(small_kit, tmp_path):
    again = [GPU_KIT, "--wheel", small_wheel(tmp_path), small_kit]
    stale = small_kit / "repro/gpu/stale.py"
    stale.touch()
    assert run(*again).returncode == 0
    assert not stale.exists()

    (small_kit / "results").mkdir()
    refused = run(*again)
    assert refused.returncode == 2
    assert "holds something other than a kit" in refused.stdout
    assert (small_kit / "results").exists()


def test_a_kit_of_more_than_50_mib_is_not_made(tmp_path):
    made = run(GPU_KIT, "--wheel", small_wheel(tmp_path, 50 << 20), tmp_path / "kit")
    assert made.returncode == 1
    assert "would have 51 MiB, and may have 50" in made.stdout
    assert not (tmp_path / "kit").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--wheel"], "usage"),
        (["--other"], "usage"),
        (["one", "two"], "usage"),
        (["--wheel", "absent.whl"], "there is no file"),
        (["--wheel", "ranktrace-1-linux.whl"], "is not a wheel of scripts/wheel"),
        (["--wheel", "ranktrace-1-manylinux.whl", "kit"], "cannot unpack"),
        (["."], "holds something other than a kit"),
    ],
)
def test_gpu_kit_usage(tmp_path, arguments, complaint):
    for platform in ("linux", "manylinux"):
        (tmp_path / f"ranktrace-1-{platform}.whl").touch()
    done = run(GPU_KIT, *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stdout


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    """The real one, copied to a folder that neither LD_PRELOAD nor a search path can hold."""
    optional_environment("manylinux")
    if run(*UNSHARE, "true").returncode != 0:
        pytest.skip("this user may not make namespaces")
    folder, wheel = tmp_path_factory.mktemp("kit"), os.environ.get("GPU_KIT_WHEEL")
    options = ["--wheel", wheel] if wheel else []
    made = run(GPU_KIT, *options, folder / "made", timeout=BUILD_TIME_LIMIT)
    assert made.returncode == 0, made.stdout
    copy = shutil.copytree(folder / "made", folder / "the kit: a copy")
    shutil.rmtree(folder / "made")
    return copy


def run_cut_off(kit, *options):
    """With only loopback, no home, and of the checkout only the environment that holds torch."""
    listing = run("/sbin/ldconfig", "--print-cache").stdout
    libraries = re.findall(r"(?m)^\s*lib(?:dw|elf|unwind|fmt)\.so\.\d.* => (.*)", listing)
    assert libraries
    folders = [path for path in ROOT.iterdir() if path.is_dir() and path.name != ".venv"]
    steps = [
        "ip link set lo up",
        *(f"mount --bind /dev/null {path}" for path in libraries),
        *(f"mount -t tmpfs none {shlex.quote(str(path))}" for path in folders),
        'exec "$@"',
    ]
    environment = {"PATH": f"{os.defpath}:/usr/sbin:/sbin", "CUDA_VISIBLE_DEVICES": ""}
    command = [*UNSHARE, "sh", "-ec", "\n".join(steps), "sh", PYTHON, "gpu-check", *options]
    return run(*command, cwd=kit, env=environment, timeout=cli.TOTAL_SECONDS + 10)


@pytest.mark.slow
def test_the_kit_is_small_and_gets_as_far_as_the_gpu(kit):
    assert sum(path.stat().st_size for path in kit.rglob("*")) <= 50 << 20
    assert not any(path.is_symlink() for path in kit.rglob("*"))
    done = run_cut_off(kit)
    assert done.returncode == cli.EXIT_NO_GPU, done.stdout
    assert done.stdout.startswith("There is no GPU: the NVIDIA driver")


@pytest.mark.slow
def test_the_kit_runs_the_torch_jobs_on_gloo(kit, tmp_path):
    done = run_cut_off(kit, "--backend", "gloo", "--output", tmp_path)
    assert done.returncode == cli.EXIT_INCOMPLETE, done.stdout
    assert done.stdout == (tmp_path / "table.txt").read_text()
    jobs = [job for job in checks.REPROS if not needs_gpu(SOURCES[job])]
    passed = re.findall(r"(?m)^(\S+) +pass ", done.stdout)
    assert passed == ["adapter/compiles", *(f"repro/{job}" for job in jobs)], done.stdout
    assert done.stdout.count("it needs a GPU") == len(checks.CHECKS) - len(passed)
    for job in jobs:
        assert (tmp_path / job / "job.log").stat().st_size
        assert any((tmp_path / job / "records").iterdir())
        assert len(json.loads((tmp_path / job / "report.json").read_text())["ranks"]) == 2
