"""The verdict and the culprits of each job in scripts/repro."""

from harness import REPRO

SOURCES = {job.stem: job for job in REPRO.iterdir() if job.suffix in (".py", ".cpp")}
EXPECTED = {
    "barrier_in_finally": ("exception", [1]),
    "compiled_index_error": ("exception", [2]),
    "compiled_trace_error": ("exception", [1]),
    "data_loader_error": ("exception", [2]),
    "early_stop_on_one_rank": ("exited", [1]),
    "evaluation_error": ("exception", [3]),
    "freed_storage": (None, [2]),  # gloo faults on it, or hangs.
    "gather_shape_mismatch": ("mismatch", [2]),
    "healthy_caught_exceptions": ("healthy", []),
    "healthy_different_call_sites": ("healthy", []),
    "healthy_mpi_asymmetric_args": ("healthy", []),
    "interrupted": ("interrupted", []),
    "killed_during_checkpoint": ("killed", [2]),
    "metric_order_swaps_ops": ("mismatch", [2]),
    "mpi_abort_without_message": ("exited", [1]),
    "mpi_early_exit": ("exited", [1]),
    "mpi_killed": ("killed", [2]),
    "mpi_null_buffer": (None, [1]),  # One MPI checks the buffer, and the other faults on it.
    "mpi_recv_recv_deadlock": ("deadlock", [1, 2]),
    "mpi_segfault_empty_rank": ("crash", [3]),
    "mpi_slow_pipeline_stage": ("straggler", [3]),
    "mpi_stack_overflow": ("crash", [2]),
    "mpi_truncated_message": ("mismatch", [2]),
    "mpi_uncaught_exception": ("exception", [2]),
    "nan_from_masked_batch": ("bad_value", [2]),
    "nan_guard_raises": ("exception", [2]),
    "native_call_holds_gil": ("stuck", [2]),
    "native_segfault": ("crash", [3]),
    "no_grad_nested_op_error": ("exception", [3]),
    "one_replica_drifts": ("bad_value", [3]),
    "oom_skips_step": ("mismatch", [2]),
    "rank0_logs_synced_metric": ("mismatch", [0]),
    "raw_frames": ("exception", [1]),
    "skipped_new_group": ("mismatch", [3]),
    "spawned_rank_error": ("exception", [1]),
    "stale_lock_wait_chain": ("stuck", [3]),
    "straggler_slow_input": ("straggler", [2]),
    "two_groups_opposite_order": ("deadlock", [3]),
}
