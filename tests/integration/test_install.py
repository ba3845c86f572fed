"""ranktrace as a user gets it: from a wheel, from `cmake --install`, and built for AArch64."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

from harness import (
    HEADLINE,
    LIBRARY,
    PYTHON,
    REPRO,
    ROOT,
    marked_lines,
    mpirun,
    optional_environment,
    ranktrace,
    torchrun,
)

BUILD_TIME_LIMIT = 3600
STORED_RECORDS = ROOT / "tests/unit/data/format-1"
GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|rt)\.so\.\d")
UNSHARE = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
FAILING_MPI_JOBS = [
    ("mpi_uncaught_exception", "exception", 2, "boundary_flux"),
    ("mpi_segfault_empty_rank", "crash", 3, "local_peak"),
]


def call(*command, status=0, **options):
    """Both outputs of a command that ends with that status."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, timeout=BUILD_TIME_LIMIT, check=False, **pipes, **options)
    assert done.returncode == status, done.stdout[-20000:]
    return done.stdout


def dynamic_entries(binary, kind):
    return re.findall(rf"\({kind}\).*\[(.*)\]", call("readelf", "--dynamic", "--wide", binary))


def version():
    return ranktrace("--version").stdout.split()[1]


def require_mount_namespace():
    if subprocess.run([*UNSHARE, "true"], check=False).returncode != 0:
        pytest.skip("this user may not make a mount namespace")


def reported_verdict(result, command, kind, rank, source):
    report = call(*command, "report", "--format", "json", result.records, status=1)
    verdict = json.loads(report)["verdict"]
    assert (verdict["kind"], verdict["culprit_ranks"]) == (kind, [rank]), result.output
    assert verdict["location"]["line"] in marked_lines(source), result.output
    return verdict


def assert_names_the_line(result, command, kind, rank, source, function):
    """The installed command's report has the line, and its watcher said the same in the log."""
    verdict = reported_verdict(result, [command], kind, rank, source)
    assert HEADLINE + verdict["summary"] in result.output
    assert f"{source.name}:{verdict['location']['line']} in {function}" in result.output


# The wheel


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """Of a copy of the working tree, edits included."""
    repository = tmp_path_factory.mktemp("repository")
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "copy"]):
        call(*git, *step)
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module")
def wheel(git_url, tmp_path_factory):
    optional_environment("manylinux")
    folder = tmp_path_factory.mktemp("dist")
    call(ROOT / "scripts/wheel", git_url, folder)
    [built] = folder.iterdir()
    return built


def pip_install(wheel, *options, python=PYTHON):
    call(PYTHON, "-m", "pip", "--python", python, "install", "--no-index", *options, wheel)


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A virtual environment with the wheel alone."""
    folder = tmp_path_factory.mktemp("installed") / "venv[1]"
    call(PYTHON, "-m", "venv", "--without-pip", folder)
    pip_install(wheel, python=folder / "bin/python")
    return folder


@pytest.fixture(scope="module")
def package(installed):
    [folder] = installed.glob("lib/python3*/site-packages/ranktrace")
    return folder


def commands_of_guide(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/guide" / page).read_text())
    return "".join(blocks).splitlines()


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_a_new_installation_runs_the_guides_commands(sandbox, request, source):
    folder = sandbox.folder / "venv"
    call(PYTHON, "-m", "venv", folder)
    call(folder / "bin/pip", "install", request.getfixturevalue(source), cwd=sandbox.folder)
    # torch is lent to the new environment, since it takes gigabytes.
    [own], [lent] = (venv.glob("lib/python3*/site-packages") for venv in (folder, ROOT / ".venv"))
    (own / "torch.pth").write_text(str(lent.resolve()))
    launcher = (ROOT / ".venv/bin/torchrun").read_text().partition("\n")[2]
    (folder / "bin/torchrun").write_text(f"#!{folder}/bin/python\n{launcher}")
    (folder / "bin/torchrun").chmod(0o755)
    sandbox.write(
        "train.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            torch.ones(2, 3) @ torch.ones(2, 3)
        dist.barrier()
        """,
    )
    verdict = "rank 1 raised RuntimeError at train.py:5"
    clean = dict.fromkeys(["RANKTRACE_DIR", "PYTHONPATH"]) | {"PATH": f"{folder}/bin:{os.defpath}"}

    def run(line):
        return sandbox.run(["bash", "-c", line], preload=False, env=clean)

    # This may compile the adapter, which takes longer than a job may.
    assert call(folder / "bin/ranktrace", "path", "--python", folder / "bin/python")
    results = {line: run(line) for line in commands_of_guide("start.md")}
    assert len(results) >= 6
    for line, result in results.items():
        assert result.status == int("torchrun" in line or " report " in line), result.output
        if result.status and ">" not in line:
            assert HEADLINE + verdict in result.output, result.output
            assert "fallback" not in result.output
    assert verdict in (sandbox.folder / "failure.html").read_text()
    assert verdict in run("ranktrace report job.bundle").output

    job = sandbox.folder / "train.py"
    job.write_text(
        job.read_text().replace(
            "torch.ones(2, 3) @ torch.ones(2, 3)", "dist.recv(torch.ones(1), 0)"
        )
    )
    launch = "ranktrace run -- torchrun --nproc-per-node 2 train.py"
    sandbox.start(["bash", "-c", launch], preload=False, env=clean)
    sandbox.wait_for_output(HEADLINE)
    environment = {"PATH": clean["PATH"], "RANKTRACE_LIVE_DIR": sandbox.live}
    for line in commands_of_guide("hangs.md"):
        shown = subprocess.run(
            line,
            shell=True,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert "train.py:5" in shown.stdout, shown


def test_the_wheel_is_for_any_python_3_and_carries_its_licences(wheel):
    assert wheel.name == f"ranktrace-{version()}-py3-none-manylinux_2_28_{platform.machine()}.whl"
    names = zipfile.ZipFile(wheel).namelist()
    assert f"ranktrace-{version()}.dist-info/licenses/LICENSE" in names
    texts = [name.partition("/doc/ranktrace/licenses/")[2] for name in names]
    assert {"GPL-3.0", "elfutils-0.194/COPYING-LGPLV3"} <= set(texts)
    notices = (ROOT / "THIRD_PARTY.md").read_text()
    for folder in {text.partition("/")[0] for text in texts if "/" in text}:
        assert f"`{folder}`" in notices
    libraries = {re.match(r"\w+", Path(name).name)[0] for name in names if ".libs/lib" in name}
    assert libraries == {"libbz2", "libdw", "libelf", "liblzma", "libzstd"}


def test_the_wheel_needs_only_glibc_2_28_and_zlib(installed, package):
    files = [path for path in package.parent.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert len(binaries) == 8
    provided = {path.name for path in binaries} | {"libz.so.1"}
    for binary in [installed / "bin/ranktrace", *binaries]:
        needed = dynamic_entries(binary, "NEEDED")
        assert {name for name in needed if not GLIBC.fullmatch(name)} <= provided, binary
        minors = re.findall(r"GLIBC_2\.(\d+)", call("readelf", "--version-info", binary))
        assert max(map(int, minors)) <= 28, binary
        for path in dynamic_entries(binary, "R(?:UN)?PATH"):
            assert all(folder.startswith("$ORIGIN") for folder in path.split(":")), binary
    for library in (package / "lib").glob("*.so"):
        assert all(map(GLIBC.fullmatch, dynamic_entries(library, "NEEDED"))), library


def test_the_main_job_runs_from_the_wheel_with_the_systems_libraries_hidden(sandbox, installed):
    require_mount_namespace()
    listing = call("/sbin/ldconfig", "--print-cache")
    hidden = re.findall(r"(?m)^\s*lib(?:dw|elf|unwind|zstd)\.so\.\d.* => (.*)", listing)
    assert hidden
    hide = "".join(f"mount --bind /dev/null {path} && " for path in hidden)
    source = Path(shutil.copy(REPRO / "evaluation_error.py", sandbox.folder))
    command = installed / "bin/ranktrace"
    job = [command, "run", "--", *torchrun(ROOT / ".venv", 4, source.name)]
    # The compiler needs libzstd.
    call(command, "path", "--python", PYTHON)
    result = sandbox.run([*UNSHARE, "sh", "-c", f'{hide}exec "$@"', "sh", *job], preload=False)
    assert_names_the_line(result, command, "exception", 3, source, "evaluate")
    assert "at::native::matmul  (libtorch_cpu.so)" in result.output
    assert "victims: they waited for rank 3 in all_reduce #42" in result.output


def on_bare_glibc_2_28(sandbox, folders, command):
    """Runs the command in a root that has only glibc 2.28, zlib, and those folders."""
    tools, root = optional_environment("manylinux"), sandbox.folder / "root"
    [glibc] = tools.glob("*/sysroot/lib64")
    shutil.copytree(glibc, root / "lib64", symlinks=True)
    shutil.copy(tools / "lib/libz.so.1", root / "lib64")
    (root / "tmp").mkdir()
    script = 'root=$0; while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --rbind "$1" "$root$1";'
    script += ' shift; done; exec unshare --root "$root" --wd "$PWD" "$@"'
    return [
        *UNSHARE,
        "sh",
        "-ec",
        script,
        root,
        sandbox.folder,
        "/proc",
        "/dev",
        *folders,
        "--",
        *command,
    ]


@pytest.mark.parametrize(("name", "kind", "rank", "function"), FAILING_MPI_JOBS)
def test_the_wheel_runs_on_glibc_2_28(sandbox, installed, name, kind, rank, function):
    require_mount_namespace()
    mpich = optional_environment("mpich-5").resolve()
    [compiler] = optional_environment("manylinux").glob("bin/*-conda-linux-gnu-g++")
    source = Path(shutil.copy(REPRO / f"{name}.cpp", sandbox.folder))
    flags = ["-g", "-O2", "-DMPICH_SKIP_MPICXX", f"-I{mpich}/include", f"-Wl,-rpath,{mpich}/lib"]
    flags += ["-Wl,--no-as-needed", mpich / "lib/libmpi.so"]
    program = sandbox.compile(source, *flags, compiler=compiler)
    command = installed / "bin/ranktrace"
    job = [
        command,
        "run",
        "--",
        mpich / "bin/mpiexec",
        "-localhost",
        "127.0.0.1",
        "-n",
        "4",
        program,
    ]
    job = on_bare_glibc_2_28(sandbox, [installed, mpich], job)
    result = sandbox.run(job, preload=False, env={"UCX_TLS": "self,sm"})
    assert_names_the_line(result, command, kind, rank, source, function)


@pytest.mark.parametrize("has_own", [False, True])
def test_the_wheels_libunwind_stays_out_of_the_jobs_way(sandbox, installed, package, has_own):
    source = sandbox.write(
        "unwinders.c",
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <link.h>
        #include <mpi.h>
        #include <stdio.h>
        #include <string.h>
        static int print(struct dl_phdr_info* module, size_t size, void* unused) {
          if (strstr(module->dlpi_name, "unwind.so")) puts(strrchr(module->dlpi_name, '/') + 1);
          return 0;
        }
        int main(void) {
          MPI_Init(NULL, NULL);
          MPI_Barrier(MPI_COMM_WORLD);
          puts(dlsym(RTLD_DEFAULT, "unw_backtrace") ? "global" : "not global");
          dlopen("libunwind.so.8", RTLD_NOW);
          dl_iterate_phdr(print, NULL);
          MPI_Finalize();
        }
        """,
    )
    flags = ["-g", *(["-Wl,--no-as-needed", "-l:libunwind.so.8"] if has_own else [])]
    program = sandbox.compile(source, *flags, compiler="mpicc.openmpi")
    library = call(installed / "bin/ranktrace", "path").strip()
    assert Path(library) == package / "lib/libranktrace.so"
    result = sandbox.run(mpirun("openmpi", 1, program), env={"LD_PRELOAD": library})
    expected = ["global"] if has_own else ["not global", "libranktrace-unwind.so"]
    assert (result.status, result.output.splitlines()) == (0, [*expected, "libunwind.so.8"])


@pytest.mark.parametrize("on_sigpipe", [signal.SIG_DFL, signal.SIG_IGN], ids=["default", "ignored"])
def test_the_command_on_the_path_leaves_the_job_as_it_is(sandbox, installed, on_sigpipe):
    def state(*wrapper):
        options = {
            "env": {"PATH": os.defpath, "RANKTRACE_LIVE_DIR": sandbox.live, "odd name": "kept"},
            "preexec_fn": lambda: signal.signal(signal.SIGPIPE, on_sigpipe),
            "cwd": sandbox.folder,
        }
        signals = call(*wrapper, "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status", **options)
        lines = call(*wrapper, "env", **options).splitlines()
        return signals, [line for line in lines if not re.match("RANKTRACE_|LD_PRELOAD", line)]

    assert state(installed / "bin/ranktrace", "run", "--") == state()


def test_the_command_works_through_a_link_and_says_why_a_copy_does_not(installed, tmp_path):
    (tmp_path / "link").symlink_to(installed / "bin/ranktrace")
    assert call(tmp_path / "link", "--version") == f"ranktrace {version()}\n"
    copy = shutil.copy(installed / "bin/ranktrace", tmp_path)
    assert "install it again with pip" in call(copy, "--version", status=2)


def test_the_wheel_works_in_a_target_folder(wheel, tmp_path):
    pip_install(wheel, "--target", tmp_path)
    library = call(tmp_path / "bin/ranktrace", "path")
    assert library == f"{tmp_path}/ranktrace/lib/libranktrace.so\n"


def test_the_python_package_finds_its_own_command(installed, tmp_path):
    script = "import ranktrace, sys; print(ranktrace.load_report(sys.argv[1]).verdict.summary)"
    python = [installed / "bin/python", "-c", script, STORED_RECORDS]
    expected = json.loads(ranktrace("report", "--format", "json", STORED_RECORDS).stdout)
    assert call(*python, cwd=tmp_path, env={"PATH": ""}).strip() == expected["verdict"]["summary"]


def test_a_build_names_every_missing_package_at_once(tmp_path):
    hidden = ["-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON", "-DRANKTRACE_BUILD_TESTS=OFF"]
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": ""}
    said = call("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, *hidden, env=environment, status=1)
    assert "ranktrace cannot be built without fmt, libdw, libzstd.\n" in said
    assert "apt-get install libfmt-dev libdw-dev libzstd-dev\n" in said


# cmake --install


@pytest.fixture
def moved_tree(tmp_path):
    call("cmake", "--install", LIBRARY.parents[1], "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved here")


def test_an_installed_tree_can_be_moved(sandbox, moved_tree):
    source = Path(shutil.copy(REPRO / "mpi_uncaught_exception.cpp", sandbox.folder))
    command = moved_tree / "bin/ranktrace"
    job = [command, "run", "--", *mpirun("openmpi", 3, sandbox.compile(source))]
    result = sandbox.run(job, preload=False)
    assert_names_the_line(result, command, "exception", 2, source, "boundary_flux")
    schemas = {path.name for path in moved_tree.glob("share/ranktrace/*.json")}
    assert schemas == {path.name for path in ROOT.glob("api/schema/*.json")}


@pytest.mark.parametrize("tree", ["moved_tree", "package"])
def test_cmake_finds_the_c_api(sandbox, request, tree):
    # CMake finds no package in a path with brackets, such as that of the virtual environment.
    prefix = sandbox.folder / "the prefix"
    prefix.symlink_to(request.getfixturevalue(tree))
    sandbox.write(
        "user.c",
        """
        #include <ranktrace.h>
        int main(void) { ranktrace_step(1); return ranktrace_is_recording(); }
        """,
    )
    sandbox.write(
        "CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        find_package(ranktrace {version()} REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user PRIVATE ranktrace::ranktrace)
        file(GENERATE OUTPUT paths
          CONTENT "$<TARGET_FILE:ranktrace::command>;${{ranktrace_PRELOAD}}")
        """,
    )
    build = sandbox.folder / "build"
    call("cmake", "-GNinja", "-S", sandbox.folder, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", build)
    assert call(build / "user") == ""
    assert all(map(GLIBC.fullmatch, dynamic_entries(build / "user", "NEEDED")))
    assert (build / "paths").read_text() == f"{prefix}/bin/ranktrace;{prefix}/lib/libranktrace.so"


# AArch64

CROSS_BUILD = ROOT / "build-aarch64-tests"


@pytest.fixture(scope="module")
def sysroot():
    return optional_environment("aarch64", needs="Debian, with its cross compiler and qemu-user,")


@pytest.fixture(scope="module")
def cross_tests(sysroot):
    """What scripts/cross printed."""
    return call(ROOT / "scripts/cross")


@pytest.fixture(scope="module")
def qemu(sysroot, cross_tests):
    libraries = f"{sysroot}/usr/lib/aarch64-linux-gnu:{sysroot}/lib/aarch64-linux-gnu"
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={libraries}"]


def test_the_unit_tests_pass_on_aarch64(cross_tests):
    assert re.search(r"\[  PASSED  \] [1-9]\d+ tests", cross_tests), cross_tests
    library = CROSS_BUILD / "lib/libranktrace.so"
    assert "AArch64" in call("readelf", "--file-header", library)
    assert all(map(GLIBC.fullmatch, dynamic_entries(library, "NEEDED")))


@pytest.mark.parametrize(("name", "kind", "rank", "function"), FAILING_MPI_JOBS)
def test_a_job_on_aarch64_gets_its_verdict(sandbox, sysroot, qemu, name, kind, rank, function):
    source = Path(shutil.copy(REPRO / f"{name}.cpp", sandbox.folder))
    flags = ["-g", "-O2", "-DMPICH_SKIP_MPICXX", f"-I{sysroot}/usr/include/aarch64-linux-gnu/mpich"]
    flags += ["-Wl,--no-as-needed,--allow-shlib-undefined"]
    flags += [sysroot / "usr/lib/aarch64-linux-gnu/libmpich.so"]
    program = sandbox.compile(source, *flags, compiler="aarch64-linux-gnu-g++")
    preload = ["-E", f"LD_PRELOAD={CROSS_BUILD}/lib/libranktrace.so"]
    job = mpirun("mpich", 4, *qemu, *preload, program)
    result = sandbox.run(job, preload=False, env={"UCX_TLS": "self,posix"})
    # QEMU refuses the clone that starts a watcher, so the names come from the report alone.
    assert f"[rank{rank}]:   {name}+0x" in result.output
    verdict = reported_verdict(result, [*qemu, CROSS_BUILD / "bin/ranktrace"], kind, rank, source)
    assert verdict["location"]["function"] == function
