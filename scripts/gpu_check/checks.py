"""The rows of the table: which job each check runs, in which mode, and who judges it.

To add a case, put its job in repro/gpu and give it a judge in one of the tables of repros.
Checks run in the order written here, so those at the end are the first to be short of time.
"""

from collections.abc import Callable
from functools import partial

from repro.runner.jobs import LIBRARY, NotRun
from repro.runner.tools import find_toolkit

from . import judge, judge_probes
from .bench import Bench, search_path
from .judge import DEVICE_ASSERT, ILLEGAL_ADDRESS, Failed, Run
from .machine import nccl_release

Check = Callable[[Bench], str]
Judge = Callable[[Run], str]

MODES = {
    "default": {},
    "sync": {"RANKTRACE_CUDA_SYNC": "1"},
    "marks": {"RANKTRACE_CUDA_GRAPH_MARKS": "1"},
    "cupti": {"RANKTRACE_CUPTI": "1"},
    "no_events": {"RANKTRACE_CUDA_EVENTS": "0"},
    "no_values": {"RANKTRACE_VALUES": "off"},
    "all_values": {"RANKTRACE_VALUES": "all"},
}
# One job for each thing that only a GPU can show.
FIRST_TORCH_REPROS: dict[str, Judge] = {
    "healthy_run_ahead": judge.ran_ahead,
    "hung_kernel": judge.hung_gpu,
    "watchdog_timeout": judge.watchdog_timeout,
    "healthy_fsdp2": judge.healthy,
    "fsdp2_rank_stuck": judge.stuck,
    "healthy_cuda_graph": judge.captured,
    "skipped_graph_replay": judge.stuck,
    "slow_gpu": judge.slow_gpu,
    "illegal_address": partial(judge.sticky_error, code=ILLEGAL_ADDRESS),
    "healthy_scatter_twice": judge.healthy,
    "nan_input": judge.nan_input,
}
FURTHER_TORCH_REPROS: dict[str, Judge] = {
    "healthy_batched_calls": judge.healthy,
    "healthy_async_save": judge.healthy,
    "hung_before_replay": judge.hung_gpu,
    "hung_graph_replay": judge.hung_gpu,
    "extra_backward": partial(judge.out_of_order, kinds=("mismatch",)),
    "groups_in_opposite_order": judge.out_of_order,
    "device_mesh_rank_missing": judge.stuck,
    "split_group_rank_missing": judge.out_of_order,
    "stuck_behind_run_ahead": judge.stuck,
    "size_mismatch": judge.size_mismatch,
    "skipped_collective": judge.skipped_collective,
    "device_assert": partial(judge.sticky_error, code=DEVICE_ASSERT),
    "out_of_memory": judge.out_of_memory,
    "healthy_all_gather_object": judge.healthy,
    "healthy_distribute_tensor": judge.healthy,
    "nan_gradient": judge.nan_gradient,
    "replica_drift": judge.replica_drift,
}
TORCH_REPROS = FIRST_TORCH_REPROS | FURTHER_TORCH_REPROS
MPI_REPROS: dict[str, Judge] = {
    "healthy_mpi_scatter_twice": judge.healthy,
    "healthy_mpi_cuda_graph": judge.captured,
    "mpi_illegal_address": partial(judge.sticky_error, code=ILLEGAL_ADDRESS),
    "mpi_device_assert": partial(judge.sticky_error, code=DEVICE_ASSERT),
    "mpi_out_of_memory": judge.out_of_memory,
    "mpi_skipped_collective": judge.skipped_collective,
    "mpi_size_mismatch": judge.size_mismatch,
}
REPROS = TORCH_REPROS | MPI_REPROS


def judged(job: str, judge_run: Judge) -> Check:
    return lambda bench: judge_run(bench.run(job))


def repro_checks(repros: dict[str, Judge]) -> dict[str, Check]:
    return {f"repro/{job}": judged(job, judge_run) for job, judge_run in repros.items()}


def complete_torch(bench: Bench) -> str:
    bench.require_gpu()
    return judge.all_completed(bench.run("healthy_all_gather_object"))


def marked_graph(bench: Bench) -> str:
    return judge.captured(bench.run("healthy_cuda_graph", "marks", env=MODES["marks"]))


def under_all_values(job: str, judge_run: Judge) -> Check:
    return lambda bench: judge_run(bench.run(job, "all_values", env=MODES["all_values"]))


def same_weights(bench: Bench) -> str:
    modes = ("plain", "default", "all_values")
    runs = [bench.run("scaled_training", mode, env=MODES.get(mode)) for mode in modes]
    return judge_probes.same_weights(*runs)


def buffer_kind(name: str) -> Check:
    job = "expandable_segment" if name == "expandable" else "buffer_kinds"
    return judged(job, partial(judge_probes.buffer_kind, name=name))


def unseen_fault(fault: str, code: int, bench: Bench) -> str:
    return judge_probes.unseen_fault(bench.run("unseen_fault", fault, arguments=[fault]), code)


def sync_mode(job: str, bench: Bench) -> str:
    return judge.sticky_error(bench.run(job, "sync", env=MODES["sync"]), ILLEGAL_ADDRESS, True)


def profiler_plugin(bench: Bench) -> str:
    bench.require_gpu()
    if nccl_release(bench.tools) < (2, 23):
        raise NotRun("NCCL has profiler plugins from 2.23 on")
    job = "healthy_mpi_cuda_graph"
    env = {
        "NCCL_PROFILER_PLUGIN": str(LIBRARY),
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_SUBSYS": "INIT,ENV",
    }
    summary = judge_probes.profiler_plugin(bench.run(job, "plugin", env=env), bench.run(job))
    return f"{summary}; records in {job}-plugin"


def static_cudart(bench: Bench) -> str:
    bench.require_gpu()
    folders = [find_toolkit() / name for name in ("lib64", "lib", "extras/CUPTI/lib64")]
    if not any(path for folder in folders for path in folder.glob("libcupti.so*")):
        raise NotRun("the CUDA toolkit has no libcupti")
    env = {**MODES["cupti"], "LD_LIBRARY_PATH": search_path("LD_LIBRARY_PATH", *folders)}
    run = bench.run("mpi_illegal_address", "cupti", env=env, cudart="static")
    return judge.sticky_error(run, ILLEGAL_ADDRESS)


def torch_profiler(mode: str, bench: Bench) -> str:
    run = bench.run("torch_profiler", mode, env=MODES[mode])
    # Some machines forbid profiling, which would say nothing about ranktrace.
    if not judge_probes.profiled_events(run):
        plain = bench.run("torch_profiler", "plain")
        if not judge_probes.profiled_events(plain):
            raise NotRun("torch's profiler gets no GPU event here without ranktrace either")
    return judge_probes.torch_profiler(run, with_cupti=mode == "cupti")


def overhead(mode: str, bench: Bench) -> str:
    plain = bench.run("all_reduce_time", "plain")
    return judge_probes.overhead(bench.run("all_reduce_time", mode, env=MODES[mode]), plain)


def transformer_overhead(bench: Bench) -> str:
    # Ranks that took turns on a GPU would mostly time each other.
    ranks = min(bench.ranks, bench.gpus)
    times: dict[str, list[float]] = {"plain": [], "default": []}
    for number in range(judge_probes.STEP_ROUNDS):
        # Each kind goes first in turn, so that a machine which warms up favours neither.
        for mode in sorted(times, reverse=number % 2 == 0):
            run = bench.run("transformer_step", f"{mode}-{number}", ranks=ranks)
            times[mode].append(judge_probes.step_milliseconds(run, is_traced=mode != "plain"))
    figures = judge_probes.step_overhead(times["default"], times["plain"])
    return f"{figures}; DDP on {ranks} GPU{'s' if ranks > 1 else ''}"


def assumption(judge_run: Judge) -> Check:
    """These ask about CUDA itself, so one rank has the GPU to itself, without ranktrace."""
    return lambda bench: judge_run(bench.run("event_behaviour", "plain", ranks=1))


CHECKS: dict[str, Check] = {
    "adapter/compiles": Bench.adapter,
    "cuda/capture_handle": assumption(judge_probes.capture_handle),
    "cuda/replay_bracket": assumption(judge_probes.replay_bracket),
    **repro_checks(FIRST_TORCH_REPROS),
    "overhead/transformer": transformer_overhead,
    **repro_checks(FURTHER_TORCH_REPROS),
    "events/complete_torch": complete_torch,
    "events/marked_graph": marked_graph,
    "values/same_weights": same_weights,
    "values/formats": under_all_values("number_formats", judge_probes.number_formats),
    "values/run_ahead": under_all_values("healthy_run_ahead", judge.ran_ahead),
    "values/graph": under_all_values("healthy_cuda_graph", judge.captured),
    "values/batched_calls": under_all_values("healthy_batched_calls", judge.healthy),
    "profiler/default": partial(torch_profiler, "default"),
    "sync/torch": partial(sync_mode, "illegal_address"),
    **repro_checks(MPI_REPROS),
    "events/complete_mpi": judged("healthy_mpi_scatter_twice", judge.all_completed),
    "events/capture_while_pending": judged("capture_while_pending", judge.all_completed),
    "events/unseen_address": partial(unseen_fault, "address", ILLEGAL_ADDRESS),
    "events/unseen_assert": partial(unseen_fault, "assert", DEVICE_ASSERT),
    "overhead/default": partial(overhead, "default"),
    "overhead/no_values": partial(overhead, "no_values"),
    "overhead/no_events": partial(overhead, "no_events"),
    **{f"buffer/{name}": buffer_kind(name) for name in judge_probes.STORAGE},
    "sync/mpi": partial(sync_mode, "mpi_illegal_address"),
    "plugin/loads": profiler_plugin,
    "cupti/static_cudart": static_cudart,
    "profiler/cupti": partial(torch_profiler, "cupti"),
    "profiler/sync": partial(torch_profiler, "sync"),
}

PASS, FAIL, NOT_RUN = "pass", "FAIL", "not run"


def outcome_of(check: Check, bench: Bench) -> tuple[str, str]:
    try:
        return PASS, check(bench)
    except NotRun as reason:
        return NOT_RUN, str(reason)
    except Failed as complaint:
        return FAIL, str(complaint)
    except (LookupError, TypeError, ValueError, OSError) as error:
        # A report of an unexpected shape must not cost the remaining checks.
        return FAIL, f"cannot be judged: {error!r}"
