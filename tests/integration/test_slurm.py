"""Real Slurm, with its controller on the head and a daemon on each of two hosts."""

import os
import shutil
import signal
import subprocess

import pytest

from cluster_harness import NODES
from harness import HEADLINE, JOBS, LIBRARY, RANKTRACE, ROOT, Result, wait_for

SOURCE = JOBS / "nodes.cpp"

# The hosts' network is closed, so they need no keys.
CONFIGURATION = """
    ClusterName=test
    SlurmctldHost=head
    SlurmUser=root
    AuthType=auth/none
    CredType=cred/none
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    SlurmdParameters=config_overrides
    StateSaveLocation={local}
    SlurmdSpoolDir={local}
    TmpFS={local}
    SlurmctldPidFile={local}/slurmctld.pid
    SlurmdPidFile={local}/slurmd.pid
    KillWait=10
    NodeName=node-a,node-b CPUs=2
    PartitionName=all Nodes=ALL Default=YES State=UP
    """


@pytest.fixture
def slurm(sandbox, cluster):
    """Gives the command that runs one of Slurm's on the head."""
    search = os.environ["PATH"] + ":/usr/sbin"
    if not shutil.which("slurmctld", path=search):
        pytest.skip("slurm-wlm is not installed: scripts/setup --all")
    configuration = sandbox.write("slurm.conf", CONFIGURATION.format(local=cluster.local))

    def on(host, name, *arguments):
        program = shutil.which(name, path=search)
        return cluster.on(host, "env", f"SLURM_CONF={configuration}", program, *arguments)

    with (sandbox.folder / "slurm.log").open("wb") as log:
        commands = [
            on("head", "slurmctld", "-D"),
            *(on(each, "slurmd", "-D") for each in NODES[:2]),
        ]
        daemons = [
            subprocess.Popen(each, stdout=log, stderr=log, start_new_session=True)
            for each in commands
        ]

    def idle_nodes():
        command = on("head", "sinfo", "--noheader", "--states=idle", "--format=%D %t")
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)

    try:
        wait_for(lambda: idle_nodes().stdout.strip() == "2 idle", "Slurm's nodes")
        yield lambda *command: on("head", *command)
    finally:
        for daemon in daemons:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()


@pytest.fixture
def srun(sandbox, slurm, nodes_job):
    def start(way, **env):
        options = ["--nodes=2", "--ntasks=4", "--mpi=pmix", "--kill-on-bad-exit"]
        command = slurm(
            "srun", *options, f"--export=ALL,LD_PRELOAD={LIBRARY}", nodes_job("openmpi"), way
        )
        transport = {
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_mpi_yield_when_idle": 1,
        }
        sandbox.start(command, preload=False, env={**transport, **env})
        sandbox.wait_for_output("working")

    return start


def test_two_steps_in_a_row_a_healthy_one_and_a_crash(sandbox, srun):
    (sandbox.folder / "go").touch()
    srun("healthy")
    healthy = sandbox.finish()
    healthy.assert_healthy()
    assert len(healthy.report["ranks"]) == 4

    srun("crash", RANKTRACE_DIR=healthy.records)
    crashed = sandbox.finish()
    crashed.records = healthy.records
    crashed.assert_blames("crash", [3], SOURCE, "crash")
    assert crashed.output.count(HEADLINE) == 1 and "ranks 0-2 are victims" in crashed.output
    assert len(crashed.report["earlier_jobs"]) == 1


def test_a_hang_is_proved_while_the_step_runs_and_collected_with_srun(sandbox, slurm, srun):
    (sandbox.folder / "go").touch()
    srun("mismatch")
    sandbox.wait_for_output(HEADLINE + "rank 3 called MPI_Bcast")

    beside = ["--jobid=1", "--overlap", "--nodes=2", "--ntasks=2", "--ntasks-per-node=1", "--label"]
    bundle = sandbox.folder / "job.bundle"
    with bundle.open("wb") as output:
        command = slurm("srun", *beside, RANKTRACE, "collect", sandbox.live)
        subprocess.run(command, stdout=output, check=True, timeout=60)
    Result(1, sandbox.output(), bundle).assert_blames("mismatch", [3], SOURCE, "mismatch")

    subprocess.run(slurm("scancel", "1"), check=True, timeout=60)
    sandbox.finish().assert_blames("mismatch", [3], SOURCE, "mismatch")


@pytest.mark.parametrize("way", ["crash", "mismatch"])
def test_mpi_needs_only_the_library(sandbox, srun, way):
    (sandbox.folder / "go").touch()
    srun(way, RANKTRACE_DIR=None, RANKTRACE_ON_HANG="abort")
    result = sandbox.finish()
    result.records = sandbox.folder / "ranktrace-records"
    result.assert_blames(way, [3], SOURCE, way)
    assert result.output.count(HEADLINE) == 1 and len(result.report["ranks"]) == 4, result.output


@pytest.mark.parametrize(
    "wrapper", [[RANKTRACE, "run", "--"], ["env", f"LD_PRELOAD={LIBRARY}"]], ids=["run", "preload"]
)
def test_torchrun_on_each_node_with_no_common_folder(sandbox, cluster, slurm, wrapper):
    job = sandbox.write(
        "train.py",
        """
        import torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        if dist.get_rank() == 1:
            raise ValueError("a bad batch")  # <- cause
        dist.barrier()
        """,
    )
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=node-a:29500", "--rdzv-id=1"]
    torchrun = [ROOT / ".venv/bin/torchrun", "--nnodes=2", "--nproc-per-node=1", *meeting, job]
    options = ["--nodes=2", "--ntasks-per-node=1", f"--chdir={cluster.local}"]
    settings = {"GLOO_SOCKET_IFNAME": "eth0", "RANKTRACE_DIR": None}
    result = sandbox.run(slurm("srun", *options, *wrapper, *torchrun), preload=False, env=settings)
    assert f"{HEADLINE}rank 1 raised ValueError at {job}:" in result.output
    assert "rank 0 is a victim: it waited for rank 1" in result.output, result.output


def test_a_task_that_fails_before_mpi_init(sandbox, slurm):
    source = JOBS / "before_init.c"
    program = sandbox.compile(source, "-g", compiler="mpicc.openmpi")
    options = ["--nodes=1", "--ntasks=2", "--mpi=pmix", "--kill-on-bad-exit"]
    preload = f"--export=ALL,LD_PRELOAD={LIBRARY}"
    command = slurm("srun", *options, preload, program, "crash", "SLURM_PROCID")
    sandbox.run(command, preload=False).assert_blames("crash", [1], source, "crash")
