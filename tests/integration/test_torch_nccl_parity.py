"""Tier 4: each fault of scripts/repro gets the verdict on NCCL that it gets on gloo."""

import ast

import pytest

from harness import HEADLINE
from repro_verdicts import EXPECTED, SOURCES
from torch_gpu_harness import (
    BACKENDS,
    SHORT_AFTERMATH,
    start_torch,
    torch_environment,
    torch_on_simulator,
)

FAULTS = sorted(
    name
    for name, source in SOURCES.items()
    if source.suffix == ".py" and EXPECTED[name][0] != "healthy"
)

# What else must be on the GPU. It computes nothing, so a test of values stays on the host.
EDITS = {
    "freed_storage": {"ones(1024)": "ones(1024).cuda()"},
    "gather_shape_mismatch": {"(4, width))": "(4, width)).cuda()"},
    "nan_guard_raises": {
        "Linear(8, 1)": "Linear(8, 1).cuda()",
        "model(batch)": "model(batch.cuda())",
        "check_loss(loss, step)\n": "check_loss(batch.sum(), step)\n",
    },
    "oom_skips_step": {
        "Linear(8, 1)": "Linear(8, 1).cuda()",
        "mask @ torch.randn(length, 8)": "(mask @ torch.randn(length, 8)).cuda()",
    },
    "spawned_rank_error": {"int(__import__('os').environ['LOCAL_RANK'])": "rank"},
}
# No timeout of torch 2.11 reaches a rank that waits to make a communicator.
STOP_AFTER = {"interrupted": "training", "skipped_new_group": "verdict: rank 3 did not make"}


def ported(name, backend):
    """The job with its collectives on the GPU, and each line where it was."""
    text = SOURCES[name].read_text()
    lines = text.splitlines(keepends=True)
    for call in ast.walk(ast.parse(text)):
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "dist.all_reduce":
            row, column = call.args[0].end_lineno - 1, call.args[0].end_col_offset
            lines[row] = f"{lines[row][:column]}.cuda(){lines[row][column:]}"
    choose_gpu = "torch.cuda.set_device(int(__import__('os').environ['LOCAL_RANK']))"
    start = {'dist.init_process_group("gloo"': f'{choose_gpu}; dist.init_process_group("{backend}"'}
    text = "".join(lines)
    for old, new in {**start, **EDITS.get(name, {})}.items():
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("way", ["current", "2.11"])
@pytest.mark.parametrize("name", FAULTS)
def test_the_verdict_is_that_on_gloo(sandbox, name, way):
    release, backend = BACKENDS[way]
    venv = torch_environment(release)
    script = sandbox.folder / f"{name}.py"
    script.write_text(ported(name, backend))
    if name == "spawned_rank_error":
        settings = {**torch_on_simulator(sandbox, venv), **SHORT_AFTERMATH}
        job = sandbox.start([venv / "bin/python", script], env=settings)
    else:
        job = start_torch(sandbox, 4, script, venv=venv, env=SHORT_AFTERMATH)
    if name in STOP_AFTER:
        sandbox.wait_for_output(STOP_AFTER[name])
        job.terminate()
    result = sandbox.finish()
    kind, ranks = EXPECTED[name]
    result.assert_blames(kind or result.verdict["kind"], ranks, script if ranks else None)
    assert HEADLINE in result.output
