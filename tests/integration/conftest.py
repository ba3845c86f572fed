import functools
import os
import signal
import subprocess

import pytest

from cluster_harness import Cluster
from harm_harness import Node, build_habits
from harness import JOBS, MPIRUN, ROOT, Sandbox, old_torch
from slow_tests import is_slow

# They would take most of the time that a small job needs to compile.
NO_CXX_BINDINGS = ["-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]


def pytest_configure():
    # A shell's background job or nohup ignores these, and so would every job that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    folders = [str(ROOT / "tests/integration/startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that would skip")
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden reports")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.path.name, item.name):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped here: {report.longrepr[2]}"
    return report


@pytest.fixture
def sandbox(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("job"))
    yield box
    box.end_processes()


@pytest.fixture
def node():
    shared = Node()
    yield shared
    shared.remove()


@pytest.fixture(scope="session")
def habits(tmp_path_factory):
    """Builds tests/jobs/habits.cpp once for each set of flags."""
    return functools.partial(build_habits, tmp_path_factory.mktemp("habits"))


@pytest.fixture(params=sorted(MPIRUN), scope="session")
def mpi(request):
    return request.param


@pytest.fixture(params=["current", pytest.param("2.4", marks=pytest.mark.slow)], scope="session")
def venv(request):
    """A virtual environment with torch."""
    return ROOT / ".venv" if request.param == "current" else old_torch()


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """Builds tests/jobs/faults.cpp once for each MPI."""
    folder = tmp_path_factory.mktemp("faults")

    def build(mpi="openmpi"):
        program = folder / f"faults-{mpi}"
        if not program.exists():
            flags = ["-std=c++17", "-g", "-O1", "-pthread", *NO_CXX_BINDINGS]
            command = [f"mpicxx.{mpi}", *flags, JOBS / "faults.cpp", "-o", program]
            subprocess.run(command, check=True)
        return program

    return build


@pytest.fixture(scope="session")
def cases_job(tmp_path_factory):
    """Builds a job of tests/jobs that has named cases, once for each MPI and set of flags."""
    folder = tmp_path_factory.mktemp("cases")

    def build(name, mpi="openmpi", *flags):
        if not (path := folder / f"{name}-{mpi}{''.join(flags)}").exists():
            options = ["-std=c++20", "-g", "-O2", "-pthread", *NO_CXX_BINDINGS, *flags]
            subprocess.run(
                [f"mpicxx.{mpi}", *options, JOBS / f"{name}.cpp", "-o", path], check=True
            )
        return path

    return build


@pytest.fixture
def cluster(sandbox):
    hosts = Cluster(sandbox.folder)
    sandbox.live = hosts.local / "live"
    try:
        hosts.start()
        yield hosts
    finally:
        hosts.stop()


@pytest.fixture(scope="session")
def nodes_job(tmp_path_factory):
    """Builds tests/jobs/nodes.cpp once for each MPI."""
    folder = tmp_path_factory.mktemp("nodes")

    def build(mpi):
        if not (path := folder / mpi).exists():
            flags = ["-std=c++17", "-g", *NO_CXX_BINDINGS]
            subprocess.run([f"mpicxx.{mpi}", *flags, JOBS / "nodes.cpp", "-o", path], check=True)
        return path

    return build
