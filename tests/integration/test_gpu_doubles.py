"""Tier 3: doubles of current NCCL, of its profiler interface and of CUPTI."""

import re
import subprocess

import pytest

from doubles_harness import (
    CUPTI_JOB,
    NEW_NCCL_JOB,
    nccl_double,
    new_nccl_environment,
    run_cupti,
    run_new_nccl,
    start_new_nccl,
    users_profiler,
)
from gpu_harness import nccl_operations, simulator, suspect_lines
from harness import LIBRARY, ROOT, marked_lines, torchrun

COLLECTIVES = [
    "AllReduce",
    "Broadcast",
    "Reduce",
    "AllGather",
    "ReduceScatter",
    "AlltoAll",
    "Gather",
    "Scatter",
]

# The calls of nccl.h that neither wait for other ranks nor take a place among the collectives.
LOCAL_CALLS = """
    CommCount CommCuDevice CommUserRank CommQueryProperties CommMemStats CommRegister CommDeregister
    GetErrorString GetLastError GetUniqueId GetVersion ResetDebugInit SetEncryption MemAlloc MemFree
    RedOpCreatePreMulSum RedOpDestroy WinGetUserPtr LLA2ACalcSlots Param.* Team.*
    Get.*DevicePointer Get.*DeviceLeInfo .*CreateRequirement
"""


def line_of(marker):
    return marked_lines(NEW_NCCL_JOB, marker)[0]


def members_of(group):
    runs = group["members"]
    return [run["first"] + run["stride"] * step for run in runs for step in range(run["count"])]


def test_every_current_call_is_tagged_and_all_ranks_agree_on_the_groups(sandbox):
    result = run_new_nccl(sandbox, "all")
    result.assert_healthy()
    ranks = result.json("report", "--operations")["ranks"]
    by_rank = nccl_operations(result)

    for rank, operations in enumerate(by_rank):
        first = operations[1:18]
        names = [f"nccl{name}" for name in COLLECTIVES]
        assert [each["name"] for each in first] == [
            *names[:2],
            "ncclBcast",
            *names[2:],
            *(name + "Config" for name in names),
        ]
        assert [each["sequence"] for each in first] == list(range(1, 18))
        at_root = "present" if rank == 2 else "unused"
        assert (first[7]["receive"]["storage"], first[8]["send"]["storage"]) == (at_root, at_root)
        unfinished = [
            each for each in operations if each["state"] not in ("completed", "untracked")
        ]
        assert unfinished == []

    def members(count):
        """By rank, the group on which it made its all-reduce of this size."""
        found = {}
        for rank, operations in enumerate(by_rank):
            for each in operations:
                if each["name"] == "ncclAllReduce" and each["receive"]["count"] == count:
                    assert (each["sequence"], each["state"]) == (1, "completed"), each
                    groups = [one for one in ranks[rank]["groups"] if one["id"] == each["group"]]
                    found[rank] = members_of(groups[0])
        return found

    assert members(2) == {0: [2, 0], 1: [3, 1], 2: [2, 0], 3: [3, 1]}
    assert members(3) == {rank: [1, 2, 3] for rank in (1, 2, 3)}
    assert members(4) == {rank: [0, 2, 3] for rank in (0, 2, 3)}
    assert members(5) == {rank: [0, 2, 3, 1] for rank in range(4)}
    assert members(6) == members(7) == {rank: [0, 1, 2, 3] for rank in range(4)}
    assert members(8) == {0: [0, 1], 1: [0, 1], 2: [2, 3], 3: [2, 3]}
    simulated = next(each for each in by_rank[0] if each["receive"]["count"] == 1)
    assert simulated["sequence"] is None


def test_every_call_of_the_headers_is_hooked_or_local():
    nccl_double()
    folder = next(ROOT.glob(".venv/lib/python3*/site-packages/nvidia/nccl/include"))
    text = "".join((folder / name).read_text() for name in ("nccl.h", "nccl_device/host.h"))
    declared = set(re.findall(r"\bnccl([A-Z]\w*)\(", text))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    hooked = set(re.findall(r" T nccl(\w+)", symbols))
    local = {name for name in declared if re.fullmatch("|".join(LOCAL_CALLS.split()), name)}
    assert declared - local == hooked


def test_windows_and_suspension_are_collectives(sandbox):
    result = run_new_nccl(sandbox, "configure")
    result.assert_healthy()
    for operations in nccl_operations(result):
        found = [(op["name"], op["sequence"]) for op in operations if op["kind"] == "configure"]
        assert found == [
            ("ncclCommWindowRegister", 2),
            ("ncclCommSuspend", 3),
            ("ncclCommResume", 4),
        ]


def test_a_rank_that_is_late_for_a_window_is_named(sandbox):
    job = start_new_nccl(sandbox, "late_for_window", env={"RANKTRACE_STALL_SECONDS": 2})
    sandbox.wait_for_output("wait for rank 1 in ncclCommWindowRegister")
    job.terminate()
    sandbox.finish().assert_blames("stuck", [1], NEW_NCCL_JOB, "late_for_window")


def test_an_error_in_a_group_is_blamed_on_its_call(sandbox):
    run_new_nccl(sandbox, "bad_root").assert_blames("comm_error", [1], NEW_NCCL_JOB, "bad_root")


def test_a_transport_error_blames_nobody_and_aborted_work_is_not_completed(sandbox):
    result = run_new_nccl(sandbox, "async_error")
    result.assert_blames("comm_error", [])
    pending = [each for each in nccl_operations(result)[1] if each["kind"] == "all_reduce"][-1]
    assert (pending["location"]["line"], pending["state"]) == (line_of("pending"), "failed")
    assert "ncclRemoteError in ncclCommGetAsyncError" in result.text()


def test_only_the_root_of_a_gather_needs_its_buffer(sandbox):
    gathers = [each[1] for each in nccl_operations(run_new_nccl(sandbox, "null_gather"))]
    storage = [each["receive"]["storage"] for each in gathers]
    assert storage == ["unused", "unused", "missing", "unused"]


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    ("plugin", "preload"), [(LIBRARY, True), ("STATIC_PLUGIN", True), (LIBRARY, False)]
)
def test_the_profiler_plugin_sees_a_static_nccl(sandbox, version, plugin, preload):
    settings = {"NCCL_PROFILER_PLUGIN": plugin, "NCCL_DOUBLE_PROFILER_VERSION": version}
    result = run_new_nccl(sandbox, "plain", static=True, env=settings, preload=preload)
    result.assert_healthy()
    by_rank = nccl_operations(result)
    assert len({each["group"] for operations in by_rank for each in operations}) == 1
    for rank, operations in enumerate(by_rank):
        collectives = [each for each in operations if each["kind"] not in ("send", "receive")]
        assert [
            (each["name"], each["sequence"], each["location"]["line"]) for each in collectives
        ] == [
            ("ncclAllReduce", 1, line_of("all_reduce")),
            ("ncclBroadcast", 2, line_of("broadcast")),
            ("ncclAllReduce", 3, line_of("last")),
        ]
        assert len(operations) == 3 + 2 + 8
        assert {each["state"] for each in operations if each["peer"] != rank} == {"completed"}


def test_a_static_nccl_is_invisible_without_the_profiler_plugin(sandbox):
    assert nccl_operations(run_new_nccl(sandbox, "plain", static=True)) == [[]] * 4


@pytest.mark.parametrize("version", [4, 5])
def test_beside_the_hooks_the_profiler_plugin_adds_nothing(sandbox, version):
    settings = {"NCCL_PROFILER_PLUGIN": LIBRARY, "NCCL_DOUBLE_PROFILER_VERSION": version}
    graph = nccl_operations(run_new_nccl(sandbox, "graph", env=settings))[0]
    reductions = [each for each in graph if each["kind"] == "all_reduce"]
    assert [each["state"] for each in reductions] == ["captured", *["completed"] * 3]
    lines = [each["location"]["line"] for each in reductions]
    assert lines == [line_of("captured"), *[line_of("replay")] * 3]
    plain = nccl_operations(run_new_nccl(sandbox, "plain", env=settings))[0]
    assert [each["name"] for each in plain].count("ncclAllReduce") == 2


@pytest.mark.parametrize("by", ["path", "preload"])
def test_a_users_own_profiler_plugin_keeps_working(sandbox, by):
    settings = {"NCCL_PROFILER_PLUGIN": users_profiler()}
    if by == "preload":
        both = f"{LIBRARY}:{users_profiler()}"
        settings = {"NCCL_PROFILER_PLUGIN": "STATIC_PLUGIN", "LD_PRELOAD": both}
    result = run_new_nccl(sandbox, "plain", env=settings)
    result.assert_healthy()
    assert result.output.count("saw 3 Coll events") == 4
    assert nccl_operations(result)[0][1]["name"] == "ncclAllReduce"


def test_cupti_mode_sees_driver_launches(sandbox):
    result = run_cupti(sandbox, "sticky", env={"RANKTRACE_CUPTI": "1"})
    result.assert_blames("cuda_error", [1], CUPTI_JOB, "seen")
    assert suspect_lines(result) == marked_lines(CUPTI_JOB, "launch")[::-1]
    kernels = [each["kernel"] for each in result.verdict["cuda"]["launches"]]
    assert kernels == ["scale", "triton_softmax", "triton_add"]


def test_cupti_mode_is_silent_on_handled_errors_and_off_by_default(sandbox):
    result = run_cupti(sandbox, "healthy", env={"RANKTRACE_CUPTI": "1"})
    result.assert_healthy()
    assert result.report["ranks"][0]["launches"] > 0
    assert run_cupti(sandbox, "healthy").report["ranks"][0]["launches"] == 0


def test_cupti_mode_steps_aside_for_a_profiler(sandbox):
    result = run_cupti(sandbox, "profiler_first", env={"RANKTRACE_CUPTI": "1"})
    plain = run_cupti(sandbox, "profiler_first", preload=False)
    notice = "[ranktrace]: CUPTI mode is off: the subscription is held by CUPTI for other-profiler"
    assert sorted(result.output.splitlines()) == sorted([notice, *plain.output.splitlines()])


def test_under_torch_an_nccl_call_is_a_child_and_gives_completion(sandbox, venv):
    """A kernel of ours stands in for a back end that calls NCCL."""
    script = sandbox.write(
        "job.py",
        f"""
        import ctypes, time, warnings
        import torch, torch.distributed as dist

        class UniqueId(ctypes.Structure):
            _fields_ = [("bytes", ctypes.c_ubyte * 128)]

        dist.init_process_group("gloo")
        cuda = ctypes.CDLL("{simulator()}/libcuda.so.1")
        nccl = ctypes.CDLL("{nccl_double()}")
        context, comm, unique = ctypes.c_void_p(), ctypes.c_void_p(), UniqueId()
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), dist.get_rank())
        cuda.cuCtxSetCurrent(context)
        data = ctypes.c_void_p()
        assert cuda.cuMemAlloc_v2(ctypes.byref(data), ctypes.c_size_t(16)) == 0
        nccl.ncclGetUniqueId(ctypes.byref(unique))
        shared = [bytes(unique)]
        dist.broadcast_object_list(shared)
        unique = UniqueId.from_buffer_copy(shared[0])
        assert nccl.ncclCommInitRank(ctypes.byref(comm), 2, unique, dist.get_rank()) == 0

        def all_reduce(tensors, *_):
            assert nccl.ncclAllReduce(data, data, ctypes.c_size_t(4), 7, 0, comm, None) == 0
            done = torch.futures.Future()
            done.set_result(tensors)
            return tensors, torch._C._distributed_c10d._create_work_from_future(done).boxed()

        warnings.simplefilter("ignore")
        library = torch.library.Library("c10d", "IMPL")
        library.impl("allreduce_", all_reduce, "CPU")
        dist.all_reduce(torch.ones(4))
        cuda.cuStreamSynchronize(None)
        nccl.nccl_double_stall_for_ever(comm)
        dist.all_reduce(torch.ones(4))
        dist.destroy_process_group()
        """,
    )
    settings = {**new_nccl_environment(sandbox), "LD_LIBRARY_PATH": None}
    result = sandbox.run(torchrun(venv, 2, script), env=settings)
    assert result.status == 0, result.output
    reductions = [each for each in result.operations[1] if each["kind"] == "all_reduce"]
    assert [(each["runtime"], each["parent"], each["state"]) for each in reductions] == [
        ("torch", None, "completed"),
        ("nccl", reductions[0]["number"], "completed"),
        ("torch", None, "posted"),
        ("nccl", reductions[2]["number"], "posted"),
    ]
