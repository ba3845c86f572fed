"""Python's frames and carets, on every supported version. The launcher is a real mpirun."""

import os
import re
import subprocess

import pytest

from harness import JOBS, PYTHON, ROOT, mpirun, optional_environment

KNOWN = ["3.10", "3.11", "3.12", "3.13", "3.14"]
UNKNOWN = "3.15"
MPI = """
        import ctypes
        mpi = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
        call, WORLD = ctypes.CDLL(None), 0x44000000
        call.MPI_Init(None, None)
"""


def python_of(version):
    return optional_environment(f"python-{version}") / "bin/python"


def run_script(sandbox, text, python=PYTHON, ranks=1, flags=()):
    source = sandbox.write("job.py", text)
    return source, sandbox.run(mpirun("mpich", ranks, python, *flags, source))


@pytest.mark.parametrize("version", KNOWN)
def test_layout_matches_the_headers(sandbox, version):
    include = optional_environment(f"python-{version}") / f"include/python{version}"
    flags = ["-std=gnu++20", "-w", f"-I{include}", f"-I{ROOT}"]
    checker = sandbox.compile(JOBS / "python_layout.cpp", *flags, compiler="g++")
    done = subprocess.run([checker], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("version", KNOWN)
def test_frames_read_without_the_gil(sandbox, version):
    source, result = run_script(
        sandbox,
        MPI
        + """
        def größe_测():
            yield call.MPI_Barrier(WORLD)  # <- barrier
            ctypes.string_at(1 +
                             7)
        def through_native_code():
            return sorted([2, 1], key=lambda _: list(größe_测()))
        through_native_code()
        """,
        python_of(version),
    )
    result.assert_blames("crash", [0])
    user = [frame for frame in result.stack if frame["origin"] == "user"]
    assert [(frame["function"], frame["line"]) for frame in user] == [
        ("<module>", 12),
        ("through_native_code", 11),
        ("<lambda>", 11),
        ("größe_测", 8),
    ]
    barrier = result.operations[0][-1]["location"]
    assert barrier == {"file": str(source), "line": 7, "function": "größe_测"}
    if version != "3.10":
        assert (user[-1]["column"], user[-1]["end_line"], user[-1]["end_column"]) == (4, 9, 23)
    # The sort's own frames lie between the two Python frames that it connects.
    start = result.stack.index(user[1])
    between = result.stack[start + 1 : result.stack.index(user[2])]
    assert any("sort" in (frame["function"] or "") for frame in between)


@pytest.mark.parametrize("version", KNOWN)
@pytest.mark.parametrize(
    "leave", ["sys.exit(3)", "raise SystemExit(3)", "exit(3)", "os._exit(3)", "sys.exit('why')"]
)
def test_exit_site(sandbox, version, leave):
    source, result = run_script(
        sandbox,
        MPI
        + f"""
        import os, sys
        def check():
            {leave}  # <- cause
        try:
            check()
        finally:
            print("cleaning up")
        """,
        python_of(version),
    )
    result.assert_blames("exited", [0], source)


@pytest.mark.parametrize("version", KNOWN)
def test_a_handler_that_exits_shows_what_it_caught(sandbox, version):
    source, result = run_script(
        sandbox,
        MPI
        + """
        def load():
            raise KeyError("naïve")  # <- cause
        try:
            load()
        except KeyError:
            raise SystemExit(1)
        """,
        python_of(version),
    )
    result.assert_blames("exited", [0], source)
    assert "while handling KeyError: naïve" in result.text()


@pytest.mark.parametrize(("clean_up", "mark"), [("int", "first"), ("close", "second")])
def test_a_librarys_handler_that_fails_is_not_the_place(sandbox, clean_up, mark):
    (sandbox.folder / "site-packages").mkdir()
    sandbox.write(
        "site-packages/trainer.py",
        """
        def fit(step, clean_up):
            try:
                step()
            except KeyError:
                clean_up("log")
        """,
    )
    source, result = run_script(
        sandbox,
        MPI
        + f"""
        import sys
        sys.path.append("site-packages")
        import trainer
        def step():
            raise KeyError("label")  # <- first
        def close(name):
            raise ValueError(name)  # <- second
        trainer.fit(step, {clean_up})
        """,
    )
    result.assert_blames("exception", [0], source, mark)


@pytest.mark.parametrize("version", [*KNOWN, UNKNOWN])
def test_failure_before_any_import(sandbox, version):
    text = "import not_installed_on_this_node  # <- cause\n"
    source, result = run_script(sandbox, text, python_of(version), flags=("-I", "-S"))
    result.assert_blames("exception", [0], source)
    assert result.output.count("Traceback") == 1
    assert "_ranktrace_" not in result.output


def test_an_unknown_version_loses_only_its_raw_frames(sandbox):
    text = MPI + "        call.MPI_Barrier(WORLD)\n        ctypes.string_at(8)\n"
    _, result = run_script(sandbox, text, python_of(UNKNOWN))
    result.assert_blames("crash", [0])
    assert [op["name"] for op in result.operations[0]] == ["MPI_Init", "MPI_Barrier"]
    assert {frame["language"] for frame in result.stack} == {"native"}
    assert any("version of Python is unknown" in note for note in result.verdict["notes"])


def quoted(result):
    """The innermost quotation of the report, without its indentation."""
    report = result.text().split("verdict: ")[0].splitlines()
    start = max(index for index, line in enumerate(report) if re.match(r"  job.py:\d+ in", line))
    return [line[4:] for line in report[start + 1 :] if line.startswith("    ")]


PRELUDE = "def h(*values): return None\nx, none = [1, 2, 3], None\n"


@pytest.mark.parametrize(
    "expected",
    [
        ["y = len(len(x))", "    ~~~^^^^^^^^"],
        ["y = len(len(none))", "        ~~~^^^^^^"],
        ["len(len(x))", "~~~^^^^^^^^"],
        ["y = (1 + 2) * (3 / 0) - 4", "               ~~^~~"],
        ["y = 1e-3 * 2 - none * 1 if x else 0", "               ~~~~~^~~"],
        ["y = 1 - 2 - none", "    ~~~~~~^~~~~~"],
        ["y = x[1:][:2][5]", "    ~~~~~~~~~^^^"],
        ["y = none[1:][:2]", "    ~~~~^^^^"],
        ["y = x[0][1:][:2]", "    ~~~~^^^^"],
        ["y = 'é测试(' + str(1) + none  # ü", "    ~~~~~~~~~~~~~~~~~~^~~~~~"],
        ["测 = 'é'; y = 测[3]", "              ~~^^^"],
        ["y = len(", "    ~~~^", "    x,  # (", "    ^^^^^^^", "    x)", "    ^^"],
        ["y = (x", "     ~", "     + none)", "     ^~~~~~"],
        ["y = none.missing", "    ^^^^^^^^^^^^"],
        ["raise ValueError(x)"],
    ],
    ids=lambda expected: expected[0].encode("ascii", "replace").decode(),
)
def test_carets(sandbox, expected):
    code = "\n".join(line for line in expected if line.strip("~^ "))
    _, result = run_script(sandbox, PRELUDE + code + "\n", python_of("3.12"))
    assert quoted(result) == expected


@pytest.mark.parametrize(
    ("start", "ending", "encoding"),
    [
        ("#", "\n", "utf-8"),
        ("#", "\r\n", "utf-8-sig"),
        ("# -*- coding: latin-1 -*-", "\n", "latin-1"),
        ("# coding=cp1252", "\r\n", "cp1252"),
    ],
)
def test_sources_as_editors_save_them(sandbox, start, ending, encoding):
    lines = [start, "if True:", "\ty = 'é' + 1", ""]
    (sandbox.folder / "job.py").write_bytes(ending.join(lines).encode(encoding))
    result = sandbox.run(mpirun("mpich", 1, python_of("3.12"), "job.py"))
    assert quoted(result) == ["y = 'é' + 1", "    ~~~~^~~"]


def test_a_source_edited_during_the_job_is_not_quoted(sandbox):
    _, result = run_script(
        sandbox,
        """
        open(__file__, "w").write("innocent()\\n" * 5)
        1 / 0
        """,
    )
    assert quoted(result) == ["(the source file has changed since the job started)"]
    assert "]:     innocent" not in result.output


def test_a_source_that_changes_or_goes_after_the_job_is_not_quoted(sandbox):
    source, result = run_script(sandbox, "1 / 0\n")
    assert quoted(result)[0] == "1 / 0"
    source.write_text("2 / 1\n")
    assert quoted(result) == ["(the source file has changed since the job started)"]
    source.unlink()
    assert quoted(result) == ["(the source file is missing)"]


def test_chained_exceptions_and_recursion(sandbox):
    source, result = run_script(
        sandbox,
        """
        def down(n): return up(n)  # <- cause
        def up(n): return down(n)  # <- cause
        try:
            down(1)
        except RecursionError as error:
            raise ValueError("too deep") from error
        """,
    )
    result.assert_blames("exception", [0], source)
    text = result.text()
    assert "caused by RecursionError" in text
    assert "raised ValueError (job.py:6) after RecursionError at job.py:" in text
    assert re.search(r"\.\.\. the same \d+ more times", text)
    assert len(text.splitlines()) < 30


@pytest.mark.parametrize("version", ["3.10", "3.14"])
@pytest.mark.parametrize("fault", ["ctypes.string_at(8)", "os.abort()", "deep(0)"])
def test_faulthandler_keeps_working(sandbox, version, fault):
    source, result = run_script(
        sandbox,
        f"""
        import ctypes, faulthandler, os
        faulthandler.enable()
        def deep(n): return faulthandler._stack_overflow()  # <- cause
        {fault}  # <- cause
        """,
        python_of(version),
    )
    result.assert_blames("crash", [0], source)
    assert "Fatal Python error" in result.output


def test_a_syntax_error_is_placed(sandbox):
    source, result = run_script(sandbox, "x = 1\nx = = 2  # <- cause\n")
    result.assert_blames("exception", [0], source)


def test_the_interpreter_looks_the_same(sandbox):
    source = sandbox.write(
        "job.py",
        """
        import signal, sys, threading
        def worker(): raise ValueError("only a thread")
        thread = threading.Thread(target=worker); thread.start(); thread.join()
        try:
            sys.exit(4)
        except SystemExit as leaving:
            sys.excepthook(*sys.exc_info())
            code = leaving.code
        print([sys.excepthook is sys.__excepthook__, repr(sys.exit), code,
               [str(signal.getsignal(number)) for number in (2, 11, 15)]])
        """,
    )
    command = mpirun("mpich", 1, "sh", "-c", 'exec "$@" 2>&1', "sh", PYTHON, "-u", source)
    plain, traced = sandbox.run(command, preload=False), sandbox.run(command)
    assert (traced.status, traced.output) == (0, plain.output)
    assert traced.output.splitlines()[-1].startswith("[True, '<built-in function exit>', 4, ")
    assert not os.path.exists(traced.records)


def test_a_helper_that_fails_is_not_a_rank(sandbox):
    _, result = run_script(
        sandbox,
        MPI
        + """
        import os, subprocess, sys
        for code in ("1 / 0", "import ctypes; ctypes.string_at(8)", "raise SystemExit(2)"):
            assert subprocess.run([sys.executable, "-c", code]).returncode != 0
        if os.fork() == 0:
            raise ValueError("in a fork")
        os.wait()
        call.MPI_Finalize()
        """,
    )
    result.assert_healthy()
