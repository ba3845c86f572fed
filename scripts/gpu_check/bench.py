"""Builds and runs jobs for the checks, each once, and keeps what they leave."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from repro.runner import jobs
from repro.runner.jobs import GPU_JOBS, RANKTRACE, REPRO, NotRun
from repro.runner.process import environment_of, traced
from repro.runner.tools import Tools

from .budget import Budget
from .judge import Failed, Run, require
from .machine import torch_release

PROBES = Path(__file__).resolve().parent / "probes"
SOURCES = jobs.jobs_in(GPU_JOBS) | jobs.jobs_in(PROBES)
JOB_SECONDS = 90
BUILD_SECONDS = 240
REPORT_SECONDS = 30

T = TypeVar("T")


def search_path(variable: str, *folders: Path) -> str:
    return os.pathsep.join(filter(None, [os.environ.get(variable), *map(str, folders)]))


def untraced(environment: Mapping[str, str]) -> dict[str, str]:
    """Without what the caller's shell may have set, so that each check chooses its own mode."""
    folders = ("RANKTRACE_CACHE_DIR", "RANKTRACE_LIVE_DIR")
    kept = {
        name: value
        for name, value in environment.items()
        if name in folders or not name.startswith(("RANKTRACE_", "CUDA_LAUNCH_BLOCKING"))
    }
    kept.pop("NCCL_PROFILER_PLUGIN", None)
    preloaded = kept.get("LD_PRELOAD", "").replace(":", " ").split()
    kept["LD_PRELOAD"] = ":".join(path for path in preloaded if "libranktrace" not in path)
    return kept


@dataclass
class Bench:
    tools: Tools
    output: Path
    budget: Budget
    ranks: int = 2
    on_gloo: bool = False
    gpus: int = 1
    done: dict[str, Any] = field(default_factory=dict)

    def once(self, key: str, step: Callable[[], T]) -> T:
        """Several checks share a step, and there is no time to repeat even one that went wrong."""
        if key not in self.done:
            try:
                self.done[key] = step()
            except (Failed, NotRun) as problem:
                self.done[key] = problem
        if isinstance(self.done[key], Exception):
            raise self.done[key]
        result: T = self.done[key]
        return result

    def require_gpu(self) -> None:
        if self.on_gloo:
            raise NotRun("it needs a GPU, and --backend gloo uses none")

    def torch(self) -> str:
        return self.once("torch", lambda: torch_release(self.tools, self.budget))

    def adapter(self) -> str:
        """Compiles the torch adapter, which must not count as a job's time."""
        return self.once("adapter", self.compile_adapter)

    def compile_adapter(self) -> str:
        torch, log = self.torch(), self.output / "build/torch-adapter.log"
        command = [str(RANKTRACE), "path", "--python", self.tools.python()]
        status = self.budget.run(command, log, BUILD_SECONDS, untraced(os.environ))
        require(status == 0, f"ranktrace path ended with status {status}; see {log}")
        # The command succeeds without an adapter too, since a job could use the fallback.
        said = log.read_text(errors="replace")
        if missing := re.search(r"adapter is missing: (.*)", said):
            if "no C++ compiler" in missing[1]:
                raise NotRun(missing[1])
            if errors := re.search(r"see (.*build\.log)$", missing[1]):
                log.write_text(said + Path(errors[1]).read_text(errors="replace"))
                raise Failed(f"it did not compile; see {log}")
            raise Failed(missing[1])
        return f"for torch {torch}"

    def build(self, source: Path, cudart: str) -> Path:
        """What to launch for a job."""
        if source.suffix == ".py":
            try:
                self.adapter()
            except (Failed, NotRun) as problem:
                raise NotRun(f"there is no torch adapter: {problem}") from problem
            return source
        program = self.output / "build" / f"{source.stem}-{cudart}"
        command, log = self.tools.compile_command(source, program, cudart), f"{program}.log"
        status = self.once(log, lambda: self.budget.run(command, Path(log), BUILD_SECONDS))
        require(status == 0, f"cannot build; see {log}")
        return program

    def run(
        self,
        name: str,
        mode: str = "",
        *,
        env: Mapping[str, str] | None = None,
        arguments: Sequence[str] = (),
        cudart: str = "shared",
        ranks: int | None = None,
    ) -> Run:
        """`mode` names a variant of the job and its folder. `plain...` runs without ranktrace."""
        source, folder = SOURCES[name], self.output / (f"{name}-{mode}" if mode else name)
        if jobs.needs_gpu(source):
            self.require_gpu()
        program = self.build(source, cudart)
        size = ranks or max(self.ranks, int(jobs.options_of(source).get("fewest_ranks", 0)))
        command = [*self.tools.launch_command(source, program, size), *arguments]
        plain = mode.startswith("plain")
        run = self.once(str(folder), lambda: self.launch(source, command, folder, env or {}, plain))
        return replace(run, size=size)

    def launch(
        self, source: Path, command: list[str], folder: Path, env: Mapping[str, str], plain: bool
    ) -> Run:
        log, records = folder / "job.log", folder / "records"
        environment = {**environment_of(source, untraced(os.environ)), **env}
        # Relative to where jobs run, since a search path cannot hold a folder with a colon.
        environment["PYTHONPATH"] = search_path("PYTHONPATH", GPU_JOBS.relative_to(REPRO))
        if self.on_gloo:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        command = command if plain else traced(command, records)
        stop_after = jobs.options_of(source).get("stop_after")
        status = self.budget.run(command, log, JOB_SECONDS, environment, stop_after)
        text = log.read_text(errors="replace")
        jobs.raise_if_not_run(text)
        if jobs.FALLBACK in text and not self.on_gloo:
            raise NotRun("torch finds no GPU, so the job fell back to gloo")
        if plain:
            return Run(source, status, text, {})
        report = json.loads(self.report(records, "json", "--format", "json", "--operations"))
        on_fallback = any(rank["torch_fallback"] for rank in report["ranks"])
        require(not on_fallback, "the adapter was compiled, but a rank did not load it")
        runtime = "torch" if self.on_gloo else "nccl"
        return Run(source, status, text, report, runtime=runtime, text=self.report(records, "txt"))

    def report(self, records: Path, suffix: str, *options: str) -> str:
        report, log = records.with_name(f"report.{suffix}"), records.with_name("report.log")
        command = [str(RANKTRACE), "report", str(records), *options]
        # The shell keeps warnings out of the report.
        redirected = ["/bin/sh", "-c", 'exec "$@" >"$0"', str(report), *command]
        status = self.budget.run(redirected, log, REPORT_SECONDS, untraced(os.environ))
        said = log.read_text(errors="replace").strip()
        require(status in (0, 1), f"no report ({said}); see {records.with_name('job.log')}")
        return report.read_text(errors="replace")
