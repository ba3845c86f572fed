"""Where the time goes in real slow jobs. The unit tests hold the estimate to a known answer."""

import json
import os
import signal

import pytest

from harness import PYTHON, Sandbox, marked_lines, mpirun, ranktrace, torchrun, wait_for
from schema_harness import validated
from torch_gpu_harness import CURRENT_TORCH, run_torch

MANY_SMALL_CALLS = """
    #include <mpi.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int argc, char** argv) {
      int rank;
      float value = 1;
      MPI_Init(&argc, &argv);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      for (int step = 0; step < atoi(argv[1]); ++step) {
        usleep(rank == 1 ? 120000 : 2000);
        for (int call = 0; call < atoi(argv[2]); ++call)
          MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);  // <- cause
      }
      return MPI_Finalize();
    }
    """
TORCH = """
    import time
    import torch
    import torch.distributed as dist
    dist.init_process_group("gloo")
    rank = dist.get_rank()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    builder = Sandbox(tmp_path_factory.mktemp("slow"))
    source = builder.write("slow.c", MANY_SMALL_CALLS)
    return source, builder.compile(source, compiler="mpicc.openmpi")


def test_the_summary_outlasts_the_ring(sandbox, job):
    source, program = job
    result = sandbox.run(mpirun("openmpi", 2, program, "30", "600"))
    assert result.report["ranks"][0]["operations"] > 4 * len(result.operations[0])
    result.assert_blames("straggler", [1], source)
    assert result.report["slowdown"] > 1
    assert ("rank", [1]) in [(loss["cause"], loss["ranks"]) for loss in result.report["losses"]]


def test_it_shows_while_the_job_runs_and_after_its_time_limit(sandbox, job):
    source, program = job
    metrics = sandbox.folder / "metrics"
    metrics.mkdir()
    launcher = sandbox.start(
        mpirun("openmpi", 4, program, "1000", "1"), env={"RANKTRACE_METRICS_DIR": metrics}
    )

    def losses():
        environment = {**os.environ, "RANKTRACE_LIVE_DIR": str(sandbox.live)}
        done = ranktrace("status", "--format", "json", env=environment)
        return done.returncode == 0 and validated("status", json.loads(done.stdout))["losses"]

    loss = wait_for(losses, "the losses in status")[0]
    assert (loss["ranks"], loss["location"]["line"]) == ([1], *marked_lines(source))
    wait_for(
        lambda: any('cause="rank"' in page.read_text() for page in metrics.glob("*.prom")),
        "the metric",
    )
    assert "\nranktrace_slowdown{" in next(metrics.glob("*.prom")).read_text()
    sandbox.wait_for_output("verdict: rank 1 kept arriving last")
    launcher.send_signal(signal.SIGTERM)
    result = sandbox.finish()
    result.assert_blames("straggler", [1], source)
    assert [other["kind"] for other in result.verdict["other_findings"]] == ["interrupted"]


def test_a_slow_data_loader_is_named_as_the_cause(sandbox):
    source = sandbox.write(
        "job.py",
        TORCH
        + """
    def collate(rows):
        time.sleep(0.15 if rank == 1 else 0)  # <- cause
        return torch.stack(rows)
    for batch in torch.utils.data.DataLoader(torch.ones(40, 4), collate_fn=collate):
        dist.all_reduce(batch)
    dist.destroy_process_group()
    """,
    )
    result = sandbox.run(torchrun(CURRENT_TORCH, 3, source))
    result.assert_blames("straggler", [1], source)
    assert (result.report["losses"][0]["cause"], result.report["losses"][0]["ranks"]) == (
        "data_loader",
        [1],
    )


def test_collections_in_turn_blame_nobody(sandbox):
    source = sandbox.write(
        "job.py",
        """
        import gc, time
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        class Slow:
            def __del__(self):
                time.sleep(0.1)
        gc.disable()
        for step in range(30):
            if step % world.size == world.rank:
                cycle = Slow()
                cycle.itself = cycle
                del cycle
                gc.collect()  # <- cause
            world.Barrier()
        """,
    )
    result = sandbox.run(mpirun("openmpi", 3, PYTHON, source), env=sandbox.mpi4py_on("openmpi"))
    result.assert_blames("straggler", [], source)
    assert result.report["losses"][0]["cause"] == "garbage_collection"
    assert "ranktrace" not in result.output


def test_a_slow_stage_on_gpus(sandbox):
    source = sandbox.write(
        "job.py",
        """
        import torch
        import torch.distributed as dist
        dist.init_process_group("nccl")
        stage = dist.get_rank()
        torch.cuda.set_device(stage)
        hidden = torch.ones(1 << 20).cuda()
        for _ in range(40):
            if stage > 0:
                dist.recv(hidden, stage - 1)  # <- cause
            torch.cuda._sleep(150_000_000 if stage == 2 else 10_000_000)  # <- cause
            if stage < 2:
                dist.send(hidden, stage + 1)
            torch.cuda.synchronize()  # <- cause
        dist.destroy_process_group()
        """,
    )
    result = run_torch(sandbox, 3, source)
    result.assert_blames("straggler", [2], source)
    assert result.report["losses"][0]["cause"] == "stage"
