"""Tier 4: the torch checks of scripts/gpu-check pass on the simulated GPU."""

import pytest

from gpu_check import checks
from gpu_check.bench import Bench
from gpu_check.budget import Budget
from harness import TIME_LIMIT
from repro.runner.tools import Tools
from torch_gpu_harness import CURRENT_TORCH, torch_on_simulator

NEED_ARITHMETIC = {"illegal_address", "device_assert", "healthy_all_gather_object", "nan_gradient"}
NAMES = [
    *(name for name in checks.CHECKS if name.startswith("cuda/")),
    *(f"repro/{job}" for job in checks.TORCH_REPROS if job not in NEED_ARITHMETIC),
    "events/marked_graph",
    *(f"values/{row}" for row in ("formats", "run_ahead", "graph", "batched_calls")),
]


@pytest.mark.parametrize("name", NAMES)
def test_the_check_passes(sandbox, monkeypatch, name):
    settings = {"RANKTRACE_LIVE_DIR": sandbox.live, "TEST_SANDBOX": sandbox.folder}
    for variable, value in {**torch_on_simulator(sandbox), **settings}.items():
        if value is None:
            monkeypatch.delenv(variable, raising=False)
        else:
            monkeypatch.setenv(variable, str(value))
    bench = Bench(Tools("openmpi", CURRENT_TORCH), sandbox.folder, Budget(TIME_LIMIT), gpus=4)
    outcome, detail = checks.outcome_of(checks.CHECKS[name], bench)
    assert outcome == checks.PASS, detail
