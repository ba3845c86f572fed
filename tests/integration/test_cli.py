"""The ranktrace command, and what it makes of bad input."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from harness import HEADLINE, JOBS, LIBRARY, PYTHON, RANKTRACE, ROOT, Sandbox, mpirun, ranktrace


@pytest.fixture(scope="module")
def failed_job(tmp_path_factory, faults):
    box = Sandbox(tmp_path_factory.mktemp("failed"))
    return next(box.run(mpirun("openmpi", 3, faults(), "throw")).records.iterdir())


@pytest.fixture
def records(failed_job, tmp_path):
    return shutil.copytree(failed_job, tmp_path / "records")


def truncate(data):
    return data[: len(data) - 9]


def scramble(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


DAMAGE = [
    (truncate, "the record is truncated"),
    (lambda data: data[:100], "the record is truncated"),
    (lambda data: b"", "the record is truncated"),
    (scramble, "the record is damaged"),
    (lambda data: data.replace(b"\n", b"\r\n"), "this is not a ranktrace record"),
    (lambda data: b"\x89PNG" + data, "this is not a ranktrace record"),
    (lambda data: data[:8] + b"\x63" + data[9:], "format version 99, newer than this ranktrace"),
]


@pytest.mark.parametrize(("damage", "message"), DAMAGE)
def test_the_other_ranks_still_count(records, damage, message):
    victim = records / "rank-0.rec"
    victim.write_bytes(damage(victim.read_bytes()))
    done = ranktrace("report", records, "--format", "json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert done.stderr.startswith(f"[ranktrace]: {victim}: ")
    assert message in done.stderr
    assert (report["verdict"]["culprit_ranks"], report["missing_ranks"]) == ([1], [0])
    assert ranktrace("report", victim).returncode == 2


def test_without_the_culprits_record_nobody_is_blamed(records):
    culprit = records / "rank-1.rec"
    culprit.write_bytes(scramble(culprit.read_bytes()))
    verdict = json.loads(ranktrace("report", records, "--format", "json").stdout)["verdict"]
    assert (verdict["kind"], verdict["culprit_ranks"]) == ("incomplete", [])
    assert "no readable record of rank 1 is here" in verdict["notes"]


def test_renamed_nested_and_doubled_records_read_the_same(records):
    before = ranktrace("report", records).stdout
    assert before == (records / "report.txt").read_text()
    (records / "node a/deep").mkdir(parents=True)
    (records / "rank-1.rec").rename(records / "node a/deep/copy (2).bin")
    shutil.copy(records / "rank-0.rec", records / "node a/rank-0.rec")
    (records / "._rank-0.rec").write_bytes(b"\0\5\x16\7")
    (records / "loop").symlink_to(records)
    os.mkfifo(records / "pipe.rec")
    done = ranktrace("report", records)
    assert (done.stdout, done.stderr) == (before, "")


def test_the_latest_of_several_jobs(sandbox, faults):
    kept = {"RANKTRACE_DIR": sandbox.folder / "kept"}
    sandbox.run(mpirun("openmpi", 2, faults(), "throw"), env=kept)
    (first,) = kept["RANKTRACE_DIR"].iterdir()
    sandbox.run(mpirun("openmpi", 2, faults(), "nothing"), env=kept)
    done = ranktrace("report", kept["RANKTRACE_DIR"])
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        f"[ranktrace]: an earlier job or attempt: {first}",
        HEADLINE + "healthy: 8 operations on 2 ranks",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "subcommand"),
        (["report"], "RECORDS is required"),
        (["report", "/no/such/folder"], "No such file or directory"),
        (["report", ROOT / "docs"], "no readable record in"),
        (["report", ".", "--format", "xml"], "xml"),
        (["throws", ROOT / "README.md"], "not a ranktrace record"),
        (["run"], "name a launcher"),
        (["run", "--bogus", "true"], "--bogus"),
        (["path", "--python", "/no/python"], "there is no program /no/python"),
    ],
)
def test_bad_usage(arguments, message):
    done = ranktrace(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_jobs_text_stays_text(sandbox, faults):
    result = sandbox.run(mpirun("openmpi", 2, faults(), "throw_controls"))
    text = ranktrace("report", result.records).stdout
    assert "red \\x1b[31m\\x0d\\x07\\xff\n" in text
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", text)
    assert len([line for line in text.splitlines() if line.startswith(HEADLINE)]) == 1
    assert result.verdict["message"].startswith("red \x1b[31m\r\a\ufffd\n")


def test_paths_with_spaces_and_quotes(tmp_path):
    home = tmp_path / "my tools: 'new'"
    for built in (RANKTRACE, LIBRARY):
        (home / built.parent.name).mkdir(parents=True)
        shutil.copy(built, home / built.parent.name)
    sandbox = Sandbox(home)
    source = shutil.copy(JOBS / "faults.cpp", home / "my job.cpp")
    program = sandbox.compile(source, "-g", "-pthread")
    command = [home / "bin/ranktrace", "run", "--dir", "kept\there", "--"]
    result = sandbox.run([*command, *mpirun("openmpi", 2, program, "throw")], preload=False)
    assert re.search(r"verdict: rank 1 threw std::runtime_error at my job.cpp:\d+\n", result.output)
    advice = result.output.splitlines()[-1].split("more: ranktrace ")[1]
    again = subprocess.run(
        ["bash", "-c", f"{shlex.quote(str(RANKTRACE))} {advice}"],
        cwd=home,
        capture_output=True,
        check=False,
    )
    assert again.returncode == 1
    link = subprocess.check_output([home / "bin/ranktrace", "path"], text=True).strip()
    assert os.path.samefile(link, home / "lib/libranktrace.so")
    shutil.rmtree(os.path.dirname(link))


def test_run_passes_words_input_and_status_through():
    script = 'cat; printf "%s|" "$@" "$LD_PRELOAD"; exit 42'
    words = ["[a,b]", "", "--", "--help", "two words"]
    environment = {**os.environ, "LD_PRELOAD": "libm.so.6"}
    done = ranktrace("run", "sh", "-c", script, "sh", *words, input="in|", env=environment)
    assert (done.returncode, done.stderr) == (42, "")
    assert done.stdout.split("|") == ["in", *words, f"libm.so.6:{LIBRARY}", ""]


def test_run_ends_by_the_launchers_signal():
    assert ranktrace("run", "--", "sh", "-c", "kill -USR1 $$").returncode == -signal.SIGUSR1


def test_run_names_a_missing_launcher():
    done = ranktrace("run", "--", "no-such-launcher")
    assert done.returncode == 127
    assert "cannot run no-such-launcher: No such file" in done.stderr


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_run_forwards_signals(sandbox, name):
    script = f"trap 'exit 5' {name}; echo ready; for i in $(seq 600); do sleep 0.05; done"
    job = sandbox.start([RANKTRACE, "run", "--", "sh", "-c", script], preload=False)
    sandbox.wait_for_output("ready")
    job.send_signal(signal.Signals[f"SIG{name}"])
    assert sandbox.finish().status == 5


def test_run_prints_one_verdict_and_prints_it_last(sandbox, faults, mpi):
    result = sandbox.run(
        [RANKTRACE, "run", "--", *mpirun(mpi, 3, faults(mpi), "fault")], preload=False
    )
    assert result.output.count(HEADLINE) == 1
    assert result.output.splitlines()[-1].startswith("[ranktrace]:   more: ")
    assert not any((sandbox.live / f"ranktrace-{os.geteuid()}").iterdir())


def test_path_without_a_working_compiler(tmp_path):
    environment = {**os.environ, "CXX": "false", "RANKTRACE_CACHE_DIR": str(tmp_path)}
    done = ranktrace("path", "--python", PYTHON, env=environment)
    assert (done.returncode, done.stdout) == (0, f"{LIBRARY}\n")
    assert "slower fallback" in done.stderr
    assert "build.log" in done.stderr
