"""Which tests carry the marker `slow`, beside those that are marked where they stand.

A pattern is a test's name with its parameters, in which `*` stands for any text. A test is slow if
the last pattern of its file that matches it has no `!` in front.
"""

import re

# A process that imports torch costs seconds of CPU time, and an MPI job a fraction of one. So most
# of this is torch, what needs `scripts/setup --all`, and further variants of a job that waits.
PATTERNS = {
    "test_bench.py": "test_a_tiny_run_gives_a_table*",
    "test_doctor.py": """
        test_on_torch_inside_another_job test_with_nothing_to_trace test_an_unknown_python
        test_without_a_compiler
    """,
    "test_false_trails.py": """
        *[mpich-* *imports_torch* *polls_torch* test_torch* test_a_sanitizer_that*[overflow]
    """,
    "test_fleets.py": """
        test_an_exception_reaches_all_three*[mpich] test_each_node_has_the_verdict*[mismatch]
        test_nodes_that_share_no_folder*
    """,
    "test_foreign_programs.py": "* !test_mpi4py_benchmarks*",
    "test_frameworks.py": "test_calls_on_a_back_end* test_healthy[trainer]",
    "test_fuzz.py": "test_every_reader_survives_damaged_input",
    "test_gpu_check_simulated.py": "*",
    "test_gpu_doubles.py": "test_under_torch*",
    "test_gpu_libraries.py": """
        test_nccl_is_reached_by_dlsym* test_cuda_torch_loads* test_a_cuda_error_is_known*
    """,
    "test_gpu_scripts.py": """
        test_every_cuda_job_compiles* test_torch_jobs_without_a_fallback* test_fallback_to_gloo*
        test_runner_does_not_pass* test_gpu_check_on_gloo
    """,
    "test_habits.py": "*jemalloc* test_a_job_that_was_built_with_a_sanitizer*",
    "test_hangs.py": """
        test_a_mismatch_shows_both_sides[mpich-* !test_a_mismatch_shows_both_sides[mpich-operation*
        test_a_stuck_rank_gets_one_notice*-O0] test_a_rank_stuck_in_its_data_loader*
        test_new_group_with_other_members
    """,
    "test_html.py": "*",
    "test_install.py": """
        * !test_a_build_names_every_missing* !test_an_installed_tree_can_be_moved
        !test_cmake_finds_the_c_api[moved_tree]
    """,
    "test_launchers.py": """
        *spawn] *forkserver] !test_a_killed_loader_worker*[spawn] !*[raise-*-spawn]
    """,
    "test_legal_programs.py": """
        test_rings_that_wrap* test_the_attempt_after_an_elastic_restart test_mpi[mpich-*
    """,
    "test_manners.py": """
        test_completion_in_the_real_shell[zsh* test_completion_in_the_real_shell[fish]
    """,
    "test_mishaps.py": "*-exit] *[exit]",
    "test_mpi_tags.py": "test_every_call_on_the_standard_abi",
    "test_nccl_simulated.py": "*per-thread]",
    "test_near_misses.py": """
        test_mpi[mpich-* !test_mpi[mpich-callback_of_finalize] test_torch*timer* test_shapes*
        test_an_idle_native_thread*[mpich-*
    """,
    "test_nodes.py": """
        test_a_launcher_on_another_host_names*
        test_the_time_of_day* test_a_node_without_power* test_a_restart_is_kept_apart*
        test_torchrun_gives_one_verdict* test_a_cut_link* test_two_jobs_in_one_folder*
    """,
    "test_other_users.py": "test_a_rank_loads_only_such_an_adapter*",
    "test_python.py": "*3.10* *3.11* *3.13* *3.14* *3.15* test_an_unknown_version*",
    "test_recipes.py": "test_accelerate_launch test_lightning*",
    "test_repro.py": """
        test_verdict[* !*-openmpi] !*-mpich] !*[evaluation_error] *[mpi_slow*-mpich]
    """,
    "test_simulator.py": "test_torch_moves_data*",
    "test_slowness.py": "test_a_slow_data_loader* test_collections* test_a_slow_stage_on_gpus",
    "test_slurm.py": "*",
    "test_store.py": "* !test_each_attempt* !test_a_hang_is_proved*",
    "test_working_folder.py": "test_a_lost_node* *[mpich]",
    "test_swallowed.py": "*3.10* *3.11* *3.13* *3.14*",
    "test_timeline.py": "*",
    "test_torch_extension.py": "*",
    "test_torch_failures.py": """
        * !test_stacked_context_managers[current] !test_compiled[current-eager-run*
        !test_python_and_native_frames_alternate[current] !test_a_python_error_gets_no_older*
        !test_ranks_started_by_multiprocessing[current-fork]
    """,
    "test_torch_nccl_faults.py": """
        * !*however_far*[current-spins] !test_fsdp2*[current-sleeps] !*watchdog*[current-sleeps-0]
        !test_a_hung_gpu*[current-sleeps] !*to_the_network[current-sleeps-stopped]
        !*transport_failed*[current-sleeps] !test_a_skipped_replay[current-sleeps]
        !test_ddps*[current-sleeps]
        !test_pending_work*[current-sleeps]
    """,
    "test_torch_nccl_healthy.py": """
        * !test_legal_programs*[current-sleeps]
    """,
    "test_torch_nccl_nodes.py": "*",
    "test_torch_nccl_parity.py": "*",
    "test_torch_tags.py": """
        * !test_adapter[current] !test_fallback_without_a_compiled_adapter[current]
    """,
    "test_torch_values.py": """
        * !test_a_nan_in_a_gradient*[current] !test_legal_training*[current] !test_a_nan_on_a_gpu*
        !test_swapped_keys[current]
    """,
}


def matches(pattern, name):
    return re.fullmatch(".*".join(map(re.escape, pattern.removeprefix("!").split("*"))), name)


def is_slow(file, name):
    matching = [pattern for pattern in PATTERNS.get(file, "").split() if matches(pattern, name)]
    return bool(matching) and not matching[-1].startswith("!")
