"""Wrong numbers in torch jobs: NaNs, replicas that drift, and keys in another order."""

from harness import JOBS, REPRO, torchrun
from torch_gpu_harness import CURRENT_TORCH, run_torch

SOURCE = JOBS / "torch_values.py"
ALL = {"RANKTRACE_VALUES": "all"}


def run(sandbox, scenario, venv=CURRENT_TORCH, env=None):
    return sandbox.run(torchrun(venv, 3, SOURCE, scenario), env=env)


def test_a_nan_in_a_gradient_names_its_parameter(sandbox, venv):
    result = run(sandbox, "nan_in_gradient", venv)
    result.assert_blames("bad_value", [1], SOURCE, "gradient")
    assert result.verdict["value"]["names"] == ["trunk.weight"]
    assert result.verdict["training_steps"] == 4


def test_a_guard_after_a_loop_over_metrics(sandbox):
    result = run(sandbox, "nan_in_one_metric")
    result.assert_blames("bad_value", [2], SOURCE, "metric")
    assert "AssertionError: the loss is not finite" in result.text()
    assert result.verdict["value"]["problem"] == "infinity"


def test_a_scaler_that_never_recovers(sandbox):
    run(sandbox, "stuck_scaler").assert_blames("bad_value", [1], SOURCE, "scaler")


def test_an_overflow_does_not_explain_an_unrelated_error(sandbox):
    result = run(sandbox, "unrelated_error_after_overflow")
    result.assert_blames("exception", [2], SOURCE, "unrelated")


def test_a_drift_long_ago_is_placed_between_two_steps(sandbox):
    result = run(sandbox, "late_drift", env=ALL)
    result.assert_blames("bad_value", [2], SOURCE, "step")
    assert result.verdict["value"]["names"] == ["head.bias"]
    first, last = (
        result.verdict["summary"]
        .split("between training step ")[1]
        .split(",")[0]
        .split(" and step ")
    )
    assert 24 <= int(first) <= 40 <= int(last) <= 56


def test_replicas_of_a_shard_are_compared(sandbox):
    result = run(sandbox, "hybrid_drift", env=ALL)
    result.assert_blames("bad_value", [1], SOURCE, "step")
    assert (result.verdict["value"]["names"], result.verdict["training_steps"]) == (
        ["head.bias"],
        3,
    )


def test_swapped_keys(sandbox, venv):
    result = run(sandbox, "swapped_keys", venv, ALL)
    result.assert_blames("bad_value", [1], SOURCE, "keys")
    assert result.verdict["value"] == {"problem": "key_order", "ranks": [0, 1, 2], "names": ["key"]}
    assert not any(b"accuracy" in path.read_bytes() for path in result.records.rglob("*.rec"))


def test_legal_training_is_silent_with_all_checks(sandbox, venv):
    run(sandbox, "legal", venv, ALL).assert_healthy()


def test_a_nan_on_a_gpu_is_found_without_a_wait(sandbox):
    job = REPRO / "gpu/nan_input.py"
    result = run_torch(sandbox, 2, job)
    result.assert_blames("bad_value", [1], job)
    inputs = [
        [call["input"] for call in rank if call["name"] == "all_reduce"]
        for rank in result.operations
    ]
    assert inputs == [["finite"] * 4, ["finite"] * 3 + ["nan"]]
