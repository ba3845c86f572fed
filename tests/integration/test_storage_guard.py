"""The storage guard, against torch's own NCCL back end on the simulated GPU.

Off the root, the scatter and the gather of ProcessGroupNCCL complete their Future with an undefined
tensor, which throws. torch 2.16 has that back end no more.
"""

import re

import pytest

from torch_gpu_harness import run_torch, torch_environment

JOB = """
    import os, warnings
    import torch, torch.distributed as dist

    def tell(name, future):
        try:
            future.wait()
            outcome = "value"
        except RuntimeError:
            outcome = "error"
        print(f"{name} on rank {rank}: {outcome}\\n", end="", flush=True)

    rank = int(os.environ["RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl")
    own = torch.zeros(1).cuda()
    shares = [torch.tensor([share]).cuda() for share in (5.0, 6.0)] if rank == 0 else None
    dist.scatter(own, shares, src=0)
    assert own.item() == 5 + rank

    # Only a job that asks for the Future sees the error.
    scatter = dist.scatter(own, shares, src=0, async_op=True)
    scatter.wait()
    gather = dist.gather(own, shares, dst=0, async_op=True)
    gather.wait()
    tell("scatter", scatter.get_future())
    tell("gather", gather.get_future())

    # The user's own Future, with a tensor that has no storage.
    warnings.simplefilter("ignore")
    users = torch.futures.Future(devices=[rank])
    users.set_result(torch.eye(2).to_sparse_csr())
    tell("sparse", users)
    torch.cuda.synchronize()
    dist.destroy_process_group()
"""


def run_job(sandbox, release, **options):
    result = run_torch(
        sandbox, 2, sandbox.write("job.py", JOB), venv=torch_environment(release), **options
    )
    assert result.status == 0, result.output
    assert len(re.findall(r"on rank \d: ", result.output)) == 6, result.output
    return result


def failed_futures(result):
    return sorted(re.findall(r"(\w+ on rank \d): error", result.output))


def storage_throws(result):
    """The throws of Future::extractStorages, by the line of the job."""
    lines = [line.strip() for line in JOB.lstrip("\n").splitlines()]
    found = {}
    for site in result.json("throws")["throws"]:
        if "c10::ivalue::Future::extractStorages" in [frame["function"] for frame in site["stack"]]:
            found[lines[site["location"]["line"] - 1]] = site
    return found


@pytest.mark.slow
@pytest.mark.parametrize("release", ["2.4", "2.11"])
def test_scatter_throws_off_the_root_unless_guarded(sandbox, release):
    unguarded = run_job(sandbox, release, env={"RANKTRACE_STORAGE_GUARD": "0"})
    assert {"gather on rank 1", "scatter on rank 1"} <= set(failed_futures(unguarded))
    assert not {"gather on rank 0", "scatter on rank 0"} & set(failed_futures(unguarded))
    site = storage_throws(unguarded)["dist.scatter(own, shares, src=0)"]
    assert (site["type"], site["reached_python"]) == ("c10::NotImplementedError", 0)
    assert site["ranks"] == [{"rank": 1, "count": 1}]

    guarded = run_job(sandbox, release)
    guarded.assert_healthy()
    assert (failed_futures(guarded), storage_throws(guarded)) == ([], {})


@pytest.mark.slow
def test_the_guard_changes_nothing_in_a_torch_that_does_not_need_it(sandbox):
    plain, traced = run_job(sandbox, "current", preload=False), run_job(sandbox, "current")
    traced.assert_healthy()
    assert (
        failed_futures(traced) == failed_futures(plain) == ["sparse on rank 0", "sparse on rank 1"]
    )
