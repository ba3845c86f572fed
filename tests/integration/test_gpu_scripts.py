"""What needs no GPU of the GPU repro jobs and scripts/gpu-check. Any GPU is hidden from them."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gpu_check import bench, budget, checks, cli, judge, judge_probes, machine, table
from gpu_check.bench import SOURCES, Bench, untraced
from gpu_check.budget import Budget
from gpu_check.judge import Failed, Run
from harness import LIBRARY, PYTHON, REPRO, ROOT, TIME_LIMIT, Result, marked_lines, wait_for
from repro.runner import process
from repro.runner.jobs import FALLBACK, GPU_JOBS, NotRun, needs_gpu, options_of
from repro.runner.tools import Tools, find_nvcc, usual_mpi

GPU_CHECK = ROOT / "scripts/gpu-check"
TOOLS = Tools("openmpi", ROOT / ".venv")
FALLS_BACK = [name for name, source in SOURCES.items() if not needs_gpu(source)]


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def nvcc():
    try:
        find_nvcc()
    except NotRun as reason:
        pytest.skip(str(reason))


def run(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=TIME_LIMIT, check=False, **options
    )


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def assert_ends(pid):
    wait_for(lambda: not run("cat", f"/proc/{int(pid)}/cmdline").stdout, "the process to end", 5)


@pytest.mark.slow
def test_every_cuda_job_compiles_and_asks_for_a_gpu(nvcc, tmp_path):
    def build_and_start(source):
        built = run(*TOOLS.compile_command(source, tmp_path / source.stem))
        assert built.returncode == 0, built.stderr
        assert not re.search(r"\.cuh?\W.*warning", built.stderr), built.stderr
        return run(tmp_path / source.stem)

    sources = [source for source in SOURCES.values() if source.suffix == ".cu"]
    with ThreadPoolExecutor(2) as pool:
        for source, done in zip(sources, pool.map(build_and_start, sources)):
            assert done.returncode == 77, f"{source.name}: {done.stderr}"
            assert "not run: this job needs a GPU" in done.stderr


def test_torch_jobs_without_a_fallback_ask_for_a_gpu():
    sources = [s for s in SOURCES.values() if s.suffix == ".py" and needs_gpu(s)]
    # One process runs them all, so that torch is imported once.
    script = """if True:
        import runpy, sys
        for source in sys.argv[1:]:
            try:
                runpy.run_path(source)
            except SystemExit as ending:
                print(ending.code)
        """
    done = run(PYTHON, "-c", script, *sources, cwd=GPU_JOBS)
    assert done.stdout.split() == ["77"] * len(sources), done.stderr
    assert done.stderr.count("not run: this job needs a GPU") == len(sources)


@pytest.mark.slow
@pytest.mark.parametrize("name", FALLS_BACK)
def test_fallback_to_gloo(sandbox, name):
    records = sandbox.folder / "kept"
    runner = sandbox.run([REPRO / "run", name, "--records", records], preload=False)
    assert runner.status == 0, runner.output
    assert FALLBACK in runner.output
    status = int(runner.output.split("(exit status ")[1].split(";")[0])
    result = Result(status, (records / "job.log").read_text(errors="replace"), records)
    assert result.output.count(FALLBACK) == 1

    report = result.json("report", "--operations")
    assert len(report["ranks"]) == 4
    checks.REPROS[name](Run(SOURCES[name], status, result.output, report, 4, "torch"))
    if name.startswith("healthy"):
        result.assert_healthy()
        assert "symbolizing" not in result.output


def test_runner_lists_gpu_jobs():
    jobs = {line.split()[0]: line.split()[1] for line in run(REPRO / "run").stdout.splitlines()}
    assert {name for name, where in jobs.items() if where == "GPU"} == set(checks.REPROS)


def test_runner_does_not_pass_a_job_that_needs_a_gpu(nvcc, sandbox):
    command = [REPRO / "run", "mpi_out_of_memory", "--mpi", "mpich", "--records", sandbox.folder]
    runner = sandbox.run(command, preload=False)
    assert runner.status == 3, runner.output
    assert "mpi_out_of_memory was not run: this job needs a GPU" in runner.output
    assert "ranktrace report" not in runner.output


@pytest.mark.parametrize("on_term", ["trap '' TERM", "trap exit TERM"], ids=["deaf", "deserting"])
def test_time_limit_ends_the_ranks_of_any_launcher(tmp_path, monkeypatch, on_term):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.2)
    launcher = ["sh", "-c", f"{on_term}; setsid sleep 30 & echo $!; wait"]
    assert process.run_logged(launcher, tmp_path / "log", 1) is None
    assert_ends((tmp_path / "log").read_text())


def test_a_hanging_job_is_stopped_some_time_after_its_word(tmp_path):
    job = ["sh", "-c", "echo spinning; sleep 0.3; echo still; exec sleep 30"]
    assert process.run_logged(job, tmp_path / "log", 20, stop_after="spinning+1.5") == -15
    assert (tmp_path / "log").read_text() == "spinning\nstill\n"


def test_gpu_check_without_a_gpu(tmp_path):
    done = run(sys.executable, GPU_CHECK, "--output", tmp_path)
    assert done.returncode == cli.EXIT_NO_GPU, done.stderr
    assert done.stdout.startswith("There is no GPU: the NVIDIA driver")
    assert done.stdout.endswith(f"\n0 passed, 0 failed, {len(checks.CHECKS)} not run\n")


def listed(*arguments):
    return run(GPU_CHECK, "--list", *arguments).stdout.split()


def test_torch_on_nccl_comes_first():
    first = [
        "adapter/compiles",
        *listed("cuda/"),
        *(f"repro/{job}" for job in checks.FIRST_TORCH_REPROS),
        "overhead/transformer",
        *(f"repro/{job}" for job in checks.FURTHER_TORCH_REPROS),
    ]
    assert listed()[: len(first)] == first
    assert listed("sync/") == ["sync/torch", "sync/mpi"]


def test_a_second_run_starts_where_the_first_ran_out_of_time():
    assert listed("--from", "profiler/cupti") == ["profiler/cupti", "profiler/sync"]
    assert listed("--from", "sync/mpi", "sync/", "plugin/") == ["sync/mpi", "plugin/loads"]


@pytest.mark.parametrize("name", checks.TORCH_REPROS)
def test_a_torch_job_marks_its_cause_and_prints_its_cue(name):
    source = SOURCES[name]
    assert ("# <- cause\n" in source.read_text()) != name.startswith("healthy")
    if stop_after := options_of(source).get("stop_after"):
        assert f'write("{stop_after.partition("+")[0]}\\n")' in source.read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["no-such-check"], "no check has no-such-check in its name"),
        (["--from", "sync/mpi", "repro/"], "sync/mpi is not among the chosen checks"),
        (["--output", "."], "is not an empty folder"),
        (["--output", "taken/new", "--backend", "gloo"], "cannot write the output folder"),
        (["--ranks", "1"], "--ranks must be 2 or more"),
        (["--seconds", "5"], "--seconds must be 20 or more"),
        (["--venv", "."], "has no bin/python"),
    ],
)
def test_gpu_check_usage(tmp_path, arguments, complaint):
    (tmp_path / "taken").touch()
    done = run(GPU_CHECK, *arguments, cwd=tmp_path)
    assert done.returncode == cli.EXIT_USAGE
    assert complaint in done.stderr


def test_gpu_check_on_gloo(sandbox):
    output, words = sandbox.folder / "output", ["healthy_scatter", "hung_kernel", "complete_torch"]
    done = sandbox.run([GPU_CHECK, "--backend", "gloo", "--output", output, *words], preload=False)
    assert done.status == cli.EXIT_INCOMPLETE, done.output
    assert done.output == (output / "table.txt").read_text()
    assert "\n1 passed on gloo, 0 failed, 2 not run" in done.output
    assert done.output.count("it needs a GPU") == 2
    job = output / "healthy_scatter_twice"
    assert FALLBACK in (job / "job.log").read_text()
    assert json.loads((job / "report.json").read_text())["verdict"]["kind"] == "healthy"
    assert "healthy" in (job / "report.txt").read_text()
    assert Result(0, "", job / "records").verdict["kind"] == "healthy"


@pytest.fixture
def hanging_venv(tmp_path):
    """Its Python never answers."""
    write_program(tmp_path / "bin/python", f"echo $$ >{tmp_path}/pid; exec sleep 60")
    return tmp_path


def test_the_budget_covers_a_python_that_hangs(hanging_venv):
    spare = Budget(budget.RESERVE_SECONDS + 1)
    slow = Bench(Tools("openmpi", hanging_venv), hanging_venv, spare)
    outcomes = table.run_checks(slow, checks.CHECKS)
    assert outcomes == {checks.NOT_RUN: len(checks.CHECKS)}
    assert spare.spent() < 5
    rows = (hanging_venv / "table.txt").read_text()
    assert re.search(r"repro/hung_kernel +not run .* the time for all checks ran out", rows)
    assert_ends((hanging_venv / "pid").read_text())


def test_stopping_gpu_check_stops_its_job(hanging_venv):
    options = ["--backend", "gloo", "--venv", hanging_venv, "--output", hanging_venv / "output"]
    pid = hanging_venv / "pid"
    with subprocess.Popen([GPU_CHECK, *options], stdout=subprocess.DEVNULL) as check:
        wait_for(lambda: pid.exists() and pid.read_text(), "Python to start")
        check.terminate()
        assert check.wait(15) == 143
    assert_ends(pid.read_text())


def test_a_job_that_passes_its_own_limit_fails(tmp_path):
    with pytest.raises(Failed, match="stopped after"):
        Budget(60).run(["sleep", "30"], tmp_path / "log", 0.1)


def test_missing_tools_are_not_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    bare = Bench(Tools("openmpi", tmp_path), tmp_path, Budget(60))
    table.print_machine(bare, "0.1.0", machine.Gpus(["H100"], "580"))
    assert table.run_checks(bare, checks.CHECKS) == {checks.NOT_RUN: len(checks.CHECKS)}
    printed = capsys.readouterr().out
    assert "2, taking turns on a GPU" in printed
    assert "nvcc      missing: there is no nvcc" in printed
    assert printed == (tmp_path / "table.txt").read_text()


def test_the_only_mpi_is_the_default(tmp_path, monkeypatch):
    assert usual_mpi() == "openmpi"
    write_program(tmp_path / "mpirun", "echo HYDRA")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert usual_mpi() == "mpich"


@pytest.fixture
def torch_bench(tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "torch_release", lambda *_: "2.11")
    return Bench(TOOLS, tmp_path, Budget(TIME_LIMIT))


def test_without_the_adapter_no_torch_job_passes(torch_bench, tmp_path, monkeypatch):
    monkeypatch.setenv("RANKTRACE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CXX", str(write_program(tmp_path / "c++", "echo too old; exit 1")))
    assert checks.outcome_of(checks.CHECKS["adapter/compiles"], torch_bench)[0] == checks.FAIL
    assert "too old" in (tmp_path / "build/torch-adapter.log").read_text()
    outcome, detail = checks.outcome_of(checks.CHECKS["repro/size_mismatch"], torch_bench)
    assert outcome == checks.NOT_RUN
    assert "there is no torch adapter: it did not compile" in detail


def test_a_job_that_falls_back_to_gloo_is_not_run(torch_bench, tmp_path):
    source, launcher = SOURCES["healthy_scatter_twice"], ["echo", FALLBACK]
    with pytest.raises(NotRun, match="fell back"):
        torch_bench.launch(source, launcher, tmp_path, {}, plain=True)


@pytest.fixture
def launches(torch_bench, monkeypatch):
    """Runs no job, and lists each one's folder, its ranks and whether it is plain."""
    seen = []

    def launch(source, command, folder, _env, plain):
        seen.append((folder.name, int(command[-2].removeprefix("--nproc-per-node=")), plain))
        return stepped(10 if plain else 11)

    monkeypatch.setattr(torch_bench, "adapter", lambda: "")
    monkeypatch.setattr(torch_bench, "launch", launch)
    return seen


@pytest.mark.parametrize(("asked", "used"), [(2, 3), (4, 4)])
def test_a_job_that_needs_a_majority_gets_more_ranks(torch_bench, launches, asked, used):
    torch_bench.ranks = asked
    assert torch_bench.run("extra_backward").size == used
    assert torch_bench.run("hung_kernel").size == asked
    assert launches == [("extra_backward", used, False), ("hung_kernel", asked, False)]


def test_the_transformer_has_the_gpu_to_itself_in_alternating_rounds(torch_bench, launches):
    detail = checks.CHECKS["overhead/transformer"](torch_bench)
    assert detail.startswith("1.100x a step (10.00 to 11.00 ms)")
    assert detail.endswith("DDP on 1 GPU")
    assert [plain for _, _, plain in launches] == [True, False, False, True] * 2
    assert {ranks for _, ranks, _ in launches} == {1}


def test_the_rows_on_cuda_share_one_plain_job(torch_bench, launches):
    for name in listed("cuda/"):
        checks.outcome_of(checks.CHECKS[name], torch_bench)
    assert launches == [("event_behaviour-plain", 1, True)]


def test_only_passes_give_status_zero():
    assert cli.exit_status([checks.PASS, checks.PASS]) == 0
    assert cli.exit_status([checks.PASS, checks.NOT_RUN]) == cli.EXIT_INCOMPLETE
    assert cli.exit_status([checks.NOT_RUN, checks.FAIL]) == cli.EXIT_FAILED
    assert cli.exit_status([]) == cli.EXIT_INCOMPLETE


def test_the_callers_settings_do_not_reach_a_check():
    shell = {"LD_PRELOAD": f"a.so {LIBRARY}", "RANKTRACE_CUPTI": "1", "RANKTRACE_CACHE_DIR": "c"}
    assert untraced(shell) == {"LD_PRELOAD": "a.so", "RANKTRACE_CACHE_DIR": "c"}


def operation(sequence, state="completed", count=8, storage="present", **fields):
    buffer = {"storage": storage, "count": count, "type": "float32"}
    usual = {"name": "ncclAllReduce", "kind": "all_reduce", "runtime": "nccl", "group": "g"}
    numbers = {"number": sequence, "sequence": sequence, "parent": None}
    return {**usual, **numbers, "state": state, "send": buffer, "receive": buffer, **fields}


def at(job, marker="cause", offset=0):
    return {"file": str(SOURCES[job]), "line": marked_lines(SOURCES[job], marker)[0] + offset}


def made(job, first=None, second=None, *, status=0, log="", text="", rank=None, **verdict):
    """A run of two ranks with these operations; healthy unless `verdict` says otherwise."""
    first = [operation(1)] if first is None else first
    gpu = {"index": 0, "uuid": "GPU-1", "bus_id": "0000:01:00.0", "name": "a GPU"}
    facts = {"gpus": [gpu], "driver_log": [], "xids": [], "operations": 100, "host": "node-7"}
    facts |= rank or {}
    ranks = [
        {"rank": number, "recent_operations": operations, **facts}
        for number, operations in enumerate([first, first if second is None else second])
    ]
    usual = {"kind": "healthy", "summary": "why", "culprit_ranks": [], "location": None}
    report = {"verdict": {**usual, **verdict}, "ranks": ranks}
    return Run(SOURCES[job], status, log, report, text=text)


def faulted(job="mpi_illegal_address", cuda=None, **changes):
    error = {"code": 700, "name": "an error", "sticky": True, "call": "a call", "exact": False}
    launches = [] if "memory" in job else [{"location": None}, {"location": at(job, "launch")}]
    verdict = {"kind": "cuda_error", "culprit_ranks": [1], "location": at(job)}
    usual = {"status": 1, "log": judge.HEADLINE + "why", **verdict}
    return made(job, cuda={**error, "launches": launches, **(cuda or {})}, **{**usual, **changes})


def skipped(state="posted", second=None, **changes):
    first = [operation(1), operation(2, state)]
    usual = {"status": 1, "kind": "stuck", "culprit_ranks": [1], "log": f"{judge.HEADLINE}why"}
    return made("mpi_skipped_collective", first, second or first[:1], **{**usual, **changes})


def mismatched(sequence=1, count=16, **changes):
    return made(
        "mpi_size_mismatch",
        None,
        [operation(sequence, count=count)],
        **{"kind": "mismatch", **changes},
    )


def hung(job="hung_kernel", **changes):
    usual = {"status": 1, "kind": "stuck", "culprit_ranks": [1], "log": f"{judge.HEADLINE}why"}
    return made(job, **{**usual, "location": at(job), **changes})


def spinning(said="node-7, bus 0000:01:00.0", part="gpu"):
    """The rank's own report always has the host and the bus id, which is not enough."""
    text = f"[rank1]:   host node-7, bus 0000:01:00.0\n{judge.HEADLINE}why\n[ranktrace]:   {said}"
    return hung(text=text, standstills=[{"rank": 1, "part": part}])


def timed_out(*lines, **changes):
    return hung("watchdog_timeout", log="\n".join([*lines, f"{judge.HEADLINE}why"]), **changes)


def disordered(kind, **changes):
    return hung("extra_backward", kind=kind, **changes)


def slow(said="the time went on its GPU, at 345 MHz", **changes):
    usual = {"status": 0, "kind": "straggler", "log": "", "text": judge.HEADLINE + said}
    return hung("slow_gpu", **{**usual, **changes})


def stepped(milliseconds, steps=100, **changes):
    return made("transformer_step", log=f"{steps} steps: {milliseconds} ms each", **changes)


def probed(*lines):
    return Run(SOURCES["event_behaviour"], 0, "\n".join(lines), {})


def handles(*graphs):
    return probed("graphs: {} at the start, {} on a fork, {} at the end".format(*graphs))


def replayed(milliseconds, end="pending"):
    return probed(f"replay: {milliseconds} ms, and 200.0 ms without a graph; its end was {end}")


def ahead(*leads, **changes):
    log = "".join(f"the host was {lead} s ahead\n" for lead in leads)
    return made("healthy_run_ahead", [operation(2, parent=1)], log=log, **changes)


def among_three(two):
    ranks = [*two.report["ranks"], {**two.report["ranks"][0], "rank": 2}]
    return replace(two, size=3, report={**two.report, "ranks": ranks})


def freed(storage):
    log = "buffer freed of 8 elements: memory type 0"
    return made("buffer_kinds", [operation(1, count=9), operation(2, storage=storage)], log=log)


def profiled(events, notice=""):
    return made("torch_profiler", log=f"{notice}\nthe profiler got {events} GPU events")


def timed(call, calls=100):
    return made("all_reduce_time", log=f"{calls} all-reduces: {call} us to call, 9 us to complete")


GOOD, TORCH, FAULT = "healthy_mpi_cuda_graph", "healthy_cuda_graph", "mpi_illegal_address"
MEMORY, NOT_STICKY = "mpi_out_of_memory", {"code": 2, "sticky": False}
LAUNCH, EXACT = at(FAULT, "launch"), {"exact": True}
LOADED = "NCCL INFO PROFILER/Plugin: Loaded ranktrace (v5)"
ASIDE = "[ranktrace]: a profiler holds CUPTI"
DRIVER_SPOKE = f"driver log on another thread: bad\n{judge.HEADLINE}why"
LOGGED = faulted(log=DRIVER_SPOKE, rank={"driver_log": ["bad"]})
XID = {"xids": [{"xid": 79, "points_to": "hardware"}]}
NOTICE, ENDED = (
    "[ranktrace]: notice: why",
    "[ranktrace]: the long wait has ended, and the job goes on",
)
OLD_WATCHDOG = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4"
NEW_WATCHDOG = "Aborting process on rank 0 due to timeout - timeout watchdog detected operation"
REFUSED = probed("cuEventElapsedTime_v2 returned error 400")

ACCEPTED = [
    (judge.hung_gpu, [spinning()], "on GPU 0000:01:00.0 of node-7"),
    (judge.watchdog_timeout, [timed_out(NOTICE, OLD_WATCHDOG)], "stuck at watchdog_timeout.py:"),
    (judge.watchdog_timeout, [timed_out(NOTICE, NEW_WATCHDOG)], "stuck at watchdog_timeout.py:"),
    (judge.out_of_order, [disordered("deadlock")], "deadlock on rank 1 at extra_backward.py:"),
    (judge.slow_gpu, [slow()], "clocks: 345 MHz"),
    (judge_probes.capture_handle, [handles("0x1", "0x1", "0x1")], "the graph that its end returns"),
    (judge_probes.replay_bracket, [replayed(201.0)], "201.0 ms apart"),
    (judge.healthy, [made(GOOD)], "healthy"),
    (judge.all_completed, [made(TORCH, [operation(2, parent=1)])], "completed"),
    (judge.captured, [made(GOOD, [operation(1, "captured")])], "captured"),
    (judge.sticky_error, [faulted(), 700], "seen by a call at mpi_illegal_address.cu:"),
    (judge.sticky_error, [faulted(cuda=EXACT, location=LAUNCH), 700, True], "rank 1"),
    (judge.out_of_memory, [faulted(MEMORY, NOT_STICKY)], "rank 1"),
    (judge.skipped_collective, [skipped()], "#2 is posted"),
    (judge.size_mismatch, [mismatched()], "#1 has 8 and 16 elements"),
    (judge.size_mismatch, [among_three(mismatched(culprit_ranks=[1]))], "a mismatch"),
    (judge.stuck, [hung()], "rank 1 is stuck at hung_kernel.py:"),
    (judge.ran_ahead, [ahead(3.1, 2.9)], "2.9 s or more"),
    (judge_probes.unseen_fault, [LOGGED, 700], "on another thread: ['bad']"),
    (judge_probes.buffer_kind, [freed("unregistered"), "freed"], "memory type 0"),
    (judge_probes.profiler_plugin, [made(GOOD, log=LOADED), made(GOOD)], "v5"),
    (judge_probes.torch_profiler, [profiled(6)], "6 GPU events"),
    (judge_probes.torch_profiler, [profiled(6, ASIDE), True], "stepped aside"),
    (judge_probes.torch_profiler, [profiled(0), True], "ranktrace held CUPTI"),
    (judge_probes.overhead, [timed(6), timed(4)], "1.50x to call (4.0 to 6.0 us); 1.00x to"),
]  # fmt: skip
REJECTED = [
    (judge.hung_gpu, [spinning(part="host")], "not as the GPU"),
    (judge.hung_gpu, [spinning("bus 0000:01:00.0")], "does not name the host"),
    (judge.hung_gpu, [spinning("node-7, bus 0000:02:00.0")], "bus id"),
    (judge.watchdog_timeout, [timed_out(NOTICE)], "no timeout"),
    (judge.watchdog_timeout, [timed_out(NEW_WATCHDOG)], "no notice"),
    (judge.watchdog_timeout, [timed_out(NOTICE, NEW_WATCHDOG, ENDED)], "said to have ended"),
    (judge.watchdog_timeout, [timed_out(NOTICE, OLD_WATCHDOG, kind="crash")], "expected stuck"),
    (judge.sticky_error, [faulted(location=None), 700], "wrong place: no line"),
    (judge.out_of_order, [disordered("stuck")], "expected mismatch or deadlock"),
    (checks.REPROS["extra_backward"], [disordered("deadlock")], "expected mismatch on"),
    (judge.out_of_order, [disordered("mismatch", culprit_ranks=[])], "on rank 1"),
    (judge.out_of_order, [disordered("mismatch", location=None)], "wrong place: no line"),
    (judge.slow_gpu, [slow(status=1)], "exit status 1"),
    (judge.slow_gpu, [slow(kind="healthy")], "expected straggler"),
    (judge.slow_gpu, [slow("the time went on its host, at 345 MHz")], "went on the GPU"),
    (judge.slow_gpu, [slow("the time went on its GPU")], "no clock"),
    (judge_probes.step_milliseconds, [stepped(9, steps=101), True], "not every timed step"),
    (judge_probes.step_milliseconds, [stepped(9, kind="straggler"), True], "false alarm"),
    (judge_probes.replay_bracket, [REFUSED], "returned error 400"),
    (judge_probes.capture_handle, [handles("0x1", "0x1", "0x2")], "several graphs"),
    (judge_probes.capture_handle, [handles("0x1", "0x0", "0x1")], "several graphs"),
    (judge_probes.replay_bracket, [replayed(0.1)], "0.1 ms apart"),
    (judge_probes.replay_bracket, [replayed(200.0, "not pending")], "completed together"),
    (judge.healthy, [made(GOOD, status=1)], "exit status 1"),
    (judge.healthy, [made(GOOD, kind="incomplete")], "false alarm"),
    (judge.healthy, [made(GOOD, log="[rank1]: ranktrace: odd")], "printed"),
    (judge.healthy, [made(GOOD, None, [operation(1, runtime="mpi")])], "rank 1 recorded no"),
    (judge.healthy, [made(GOOD, [operation(1, storage="missing")])], "called missing"),
    (judge.all_completed, [made(GOOD, [operation(1, "posted")])], "is posted"),
    (judge.all_completed, [made(TORCH)], "not the child"),
    (judge.captured, [made(GOOD)], "no captured"),
    (judge.sticky_error, [faulted(status=0), 700], "did not fail"),
    (judge.sticky_error, [faulted(kind="exited"), 700], "expected cuda_error"),
    (judge.sticky_error, [faulted(culprit_ranks=[0, 1]), 700], "on rank 1"),
    (judge.sticky_error, [faulted(log=""), 700], "another verdict"),
    (judge.sticky_error, [faulted(), 710], "found 700"),
    (judge.sticky_error, [faulted(cuda={"sticky": False}), 700], "not called sticky"),
    (judge.sticky_error, [faulted(location=at(FAULT, offset=1)), 700], "wrong place"),
    (judge.sticky_error, [faulted(location={**LAUNCH, "file": "b.cu"}), 700], "wrong place"),
    (judge.sticky_error, [faulted(cuda={"launches": [{"location": at(FAULT)}]}), 700], "not among"),
    (judge.sticky_error, [faulted(cuda=EXACT), 700], "called exact"),
    (judge.sticky_error, [faulted(cuda=EXACT), 700, True], "wrong place"),
    (judge.sticky_error, [faulted(rank={"gpus": []}), 700], "GPU is not named"),
    (judge.sticky_error, [faulted(rank=XID), 700], "Xid 79"),
    (judge.out_of_memory, [faulted(MEMORY)], "700"),
    (judge.out_of_memory, [faulted(MEMORY, NOT_STICKY, location=None)], "wrong place"),
    (judge.skipped_collective, [skipped("completed")], "never made, is completed"),
    (judge.skipped_collective, [skipped(second=[operation(1, "posted")])], "the one before"),
    (judge.skipped_collective, [skipped(second=[operation(1, group="h")])], "same group"),
    (judge.skipped_collective, [skipped(culprit_ranks=[0])], "on rank 1"),
    (judge.skipped_collective, [skipped(kind="healthy")], "called healthy"),
    (judge.size_mismatch, [mismatched(count=8)], "differ in 0"),
    (judge.size_mismatch, [mismatched(sequence=2)], "differ in 0"),
    (judge.size_mismatch, [mismatched(culprit_ranks=[0])], "wrong rank"),
    (judge.size_mismatch, [mismatched(kind="comm_error")], "expected a mismatch"),
    (judge.skipped_collective, [skipped(kind="comm_error")], "expected stuck"),
    (judge.size_mismatch, [among_three(mismatched())], "wrong rank"),
    (judge.healthy, [replace(made(GOOD), size=3)], "records of ranks"),
    (judge.stuck, [hung(status=0)], "did not fail"),
    (judge.stuck, [hung(kind="incomplete")], "expected stuck"),
    (judge.stuck, [hung(culprit_ranks=[0])], "on rank 1"),
    (judge.stuck, [hung(location=at("hung_kernel", offset=2))], "wrong place"),
    (judge.ran_ahead, [ahead(3, kind="straggler")], "false alarm"),
    (judge.ran_ahead, [ahead()], "does not say"),
    (judge_probes.unseen_fault, [faulted(log=DRIVER_SPOKE), 700], "missed"),
    (judge_probes.buffer_kind, [freed("present"), "freed"], "not unregistered"),
    (judge_probes.buffer_kind, [freed("present"), "device"], "does not give"),
    (judge_probes.profiler_plugin, [made(GOOD), made(GOOD)], "does not give the plugin"),
    (judge_probes.torch_profiler, [profiled(0)], "no GPU event"),
    (judge_probes.torch_profiler, [profiled(6, ASIDE)], "printed"),
    (judge_probes.torch_profiler, [profiled(0, ASIDE), True], "stepped aside, yet"),
    (judge_probes.overhead, [timed(6, calls=101), timed(4)], "not every timed call"),
]


def name_of(value):
    return getattr(value, "__name__", value if isinstance(value, str) else "")


@pytest.mark.parametrize(("judge_run", "arguments", "summary"), ACCEPTED, ids=name_of)
def test_judge_accepts(judge_run, arguments, summary):
    assert summary in judge_run(*arguments)


@pytest.mark.parametrize(("judge_run", "arguments", "complaint"), REJECTED, ids=name_of)
def test_judge_rejects(judge_run, arguments, complaint):
    with pytest.raises(Failed, match=complaint):
        judge_run(*arguments)


@pytest.mark.parametrize(
    ("traced", "detail"),
    [
        ([10.5, 21.2, 10.4, 10.5], "1.050x a step (11.89 to 12.49 ms), between 1.037x and 1.063x"),
        ([12.0, 19.0, 11.0, 9.7], "cannot tell it from noise: 1.050x a step"),
        ([10.0, 20.0, 10.0, 10.0], "cannot tell it from noise: 1.000x a step"),
    ],
)
def test_a_step_time_is_given_with_its_noise(traced, detail):
    """The second round was slow for both jobs, which is no noise in their ratio."""
    assert judge_probes.step_overhead(traced, [10, 20, 10, 10]).startswith(detail)


def test_hosts_that_were_not_ahead_prove_nothing():
    with pytest.raises(NotRun, match=r"only 0\.1 s ahead"):
        judge.ran_ahead(ahead(3, 0.1))


def test_a_report_of_another_shape_fails_its_check_only():
    outcome, _ = checks.outcome_of(lambda _: judge.healthy(Run(SOURCES[GOOD], 0, "", {})), None)
    assert outcome == checks.FAIL
