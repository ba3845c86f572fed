"""The compilers and launchers of this machine, as command lines."""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .jobs import GPU_JOBS, NotRun, options_of

MPIRUN_OPTIONS = {
    "openmpi": "--allow-run-as-root --oversubscribe --mca btl self,vader"
    " --mca mpi_yield_when_idle 1",
    "mpich": "",
}


def find_nvcc() -> Path:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if found := shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc"):
        return Path(found).resolve()
    raise NotRun("there is no nvcc on the PATH or in CUDA_HOME")


def find_toolkit() -> Path:
    return find_nvcc().parent.parent


@functools.cache
def is_open_mpi(mpirun: str) -> bool:
    try:
        said = subprocess.run([mpirun, "--version"], capture_output=True, timeout=5, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"Open MPI" in said.stdout or b"OpenRTE" in said.stdout


def usual_mpi() -> str:
    """Open MPI, unless this machine has only another."""
    mpirun = shutil.which("mpirun")
    is_other = mpirun and not shutil.which("mpirun.openmpi") and not is_open_mpi(mpirun)
    return "mpich" if is_other else "openmpi"


@dataclass(frozen=True)
class Tools:
    mpi: str
    venv: Path | None  # Without one, torch is that of the Python which runs this.

    def from_mpi(self, name: str) -> str:
        """Debian installs several MPIs under suffixes; elsewhere the plain name is the only one."""
        if found := shutil.which(f"{name}.{self.mpi}"):
            return found
        found, mpirun = shutil.which(name), shutil.which("mpirun")
        if found and mpirun and is_open_mpi(mpirun) == (self.mpi == "openmpi"):
            return found
        raise NotRun(f"there is no {name} of {self.mpi} on the PATH; --mpi chooses another MPI")

    def from_venv(self, name: str) -> str:
        if found := shutil.which(f"{self.venv}/bin/{name}"):
            return found
        raise NotRun(f"there is no {name} in {self.venv}; --venv names a folder with torch")

    def python(self) -> str:
        return self.from_venv("python") if self.venv else sys.executable

    def torchrun(self) -> list[str]:
        if self.venv:
            return [self.from_venv("torchrun")]
        # Outside a virtual environment, the script can be anywhere, or belong to another Python.
        return [sys.executable, "-m", "torch.distributed.run"]

    def nccl(self) -> Path:
        """The folder that holds include/nccl.h."""
        chosen = [Path(os.environ["NCCL_HOME"])] if os.environ.get("NCCL_HOME") else []
        sites = self.venv.glob("lib/python3*/site-packages") if self.venv else sys.path
        wheels = (Path(site, "nvidia/nccl") for site in sites)
        for folder in (*chosen, find_toolkit(), Path("/usr"), *wheels):
            if (folder / "include/nccl.h").exists():
                return folder
        raise NotRun("there is no nccl.h in NCCL_HOME, the CUDA toolkit, /usr or torch's packages")

    def compile_command(self, job: Path, program: Path, cudart: str = "shared") -> list[str]:
        mpicxx, files = self.from_mpi("mpicxx"), [str(job), "-o", str(program)]
        if job.suffix == ".cpp":
            return [mpicxx, "-std=c++17", "-g", "-O2", *files]
        # As nvcc's host compiler, the MPI wrapper adds its own flags.
        command = [str(find_nvcc()), "-ccbin", mpicxx, "-std=c++17", "-g", "-lineinfo"]
        command += ["-arch=native", "-cudart", cudart, f"-I{GPU_JOBS}"]
        for prefix in dict.fromkeys((self.nccl(), find_toolkit())):
            if prefix != Path("/usr"):
                command.append(f"-I{prefix}/include")
                for folder in (prefix / "lib64", prefix / "lib"):
                    command += [f"-L{folder}", "-Xlinker", f"-rpath={folder}"]
        # NCCL's wheel has no libnccl.so.
        return [*command, *files, "-l:libnccl.so.2", "-ldl"]

    def launch_command(self, job: Path, program: Path, ranks: int) -> list[str]:
        """`program` is what a compiled job was built into."""
        if job.suffix != ".py":
            # NCCL's threads would otherwise share the rank's one core.
            unbound = ["--bind-to", "none"] if job.suffix == ".cu" else []
            options = [*MPIRUN_OPTIONS[self.mpi].split(), *unbound, "-n", str(ranks)]
            return [self.from_mpi("mpirun"), *options, str(program)]
        if options_of(job).get("launcher") == "python":
            return [self.python(), str(job)]
        local = ["--standalone", "--local-addr", "127.0.0.1", f"--nproc-per-node={ranks}"]
        return [*self.torchrun(), *local, str(job)]
