"""Each program runs with and without the plugin, and gives the same output, status and signals."""

import os

import pytest

from harm_harness import assert_unchanged
from harness import JOBS, mpirun

# The most that a hook may add to the stack of native code.
MOST_STACK_BYTES = 1536

KERNEL = """
    [[gnu::noinline]] static void check(volatile char* tile) { if (tile[0] == 0) throw TILE; }
    extern "C" int kernel() {
      volatile char tile[TILE];
      tile[0] = 0;
      try { check(tile); } catch (int size) { return size; }
      return 0;
    }
    """


def run_both_ways(sandbox, command, **options):
    plain = sandbox.run(command, preload=False, **options)
    traced = sandbox.run(command, **options)
    assert_unchanged(plain, traced)
    return traced


@pytest.mark.parametrize(
    ("case", "output"),
    [
        ("main_leaves_last", "done\n"),
        ("main_leaves_first", "sum 1\n"),
        ("handler_set_late", "refused 1\nrefused 1\n"),
        ("no_heap", "the heap is full\n"),
        ("small_threads", "2000 threads\n"),
        ("waits_for_all_children", "1 child, adopts 1\n"),
    ],
)
def test_a_legal_program_runs_as_without_the_plugin(sandbox, cases_job, case, output):
    command = mpirun("mpich", 1, cases_job("tight_spots", "mpich"), case)
    # UCX's shared memory goes through /proc/PID/fd, which is empty once the main thread has left.
    result = run_both_ways(sandbox, command, env={"UCX_TLS": "self"})
    assert result.output == output
    result.assert_healthy()


def test_the_first_process_of_a_container_finds_no_child_of_ours(sandbox, cases_job):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    container += [] if os.geteuid() == 0 else ["--map-root-user"]
    if sandbox.run([*container, "true"], preload=False).status != 0:
        pytest.skip("this user may not make a namespace for process ids")
    job = [*container, cases_job("tight_spots", "mpich"), "waits_for_all_children"]
    result = run_both_ways(sandbox, job, env={"UCX_TLS": "self"})
    assert result.output == "1 child, adopts 0\n"
    result.assert_healthy()


def test_a_library_at_the_address_of_an_unloaded_one(sandbox, cases_job):
    source = sandbox.write("kernel.cpp", KERNEL)
    for name, tile in (("large.so", 1 << 20), ("small.so", 4096)):
        flags = ["-g", "-O1", "-shared", "-fPIC", "-fno-stack-clash-protection", f"-DTILE={tile}"]
        sandbox.compile(source, *flags, compiler="c++", name=name)
    job = mpirun("mpich", 1, cases_job("tight_spots", "mpich"), "reloaded_libraries")
    result = run_both_ways(sandbox, job)
    assert result.output.split() == ["1048576", "4096", "1048576"]
    throws = result.json("throws")["throws"]
    modules = {frame.get("module", "") for site in throws for frame in site["stack"]}
    assert {"large.so", "small.so"} <= {module.rpartition("/")[2] for module in modules}


def test_the_stack_that_hooks_use(sandbox, cases_job, mpi):
    def measure(**options):
        job = mpirun(mpi, 1, cases_job("tight_spots", mpi), "stack_use")
        output = sandbox.run(job, env={"LD_BIND_NOW": 1}, **options).output
        return {name: int(size) for name, size in map(str.split, output.splitlines())}

    plain, traced = measure(preload=False), measure()
    added = {name: traced[name] - plain[name] for name in plain}
    assert len(added) == 6
    assert max(added.values()) <= MOST_STACK_BYTES, added


def test_a_rank_fails_on_a_stack_of_four_kib(sandbox, cases_job):
    job = mpirun("mpich", 1, cases_job("tight_spots", "mpich"), "leaves_from_a_fiber")
    result = sandbox.run(job, env={"LD_BIND_NOW": 1})
    assert result.status == 3
    result.assert_blames("exited", [0])


def test_probes_find_only_what_is_there(sandbox):
    def build(name, *flags, compiler="c++", source=JOBS / "probes.cpp"):
        return sandbox.compile(source, "-Wl,--no-as-needed", *flags, compiler=compiler, name=name)

    shared = ["-shared", "-fPIC", "-DIS_LIBRARY"]
    alone, sibling, early = (build(f"{name}.so", *shared) for name in ("alone", "sibling", "early"))
    empty = sandbox.write("empty.cpp", "")
    with_mpi = build("with_mpi.so", *shared, sibling, compiler="mpicxx.openmpi", source=empty)
    program = build("program", early, "-Wl,-z,now", "-ldl")

    output = run_both_ways(sandbox, [program, with_mpi, alone]).output
    found = [line for line in output.splitlines() if "weak 1" in line]
    assert [line.partition(":")[0] for line in found] == ["MPI_Init", "PMPI_Barrier"]


@pytest.mark.parametrize(
    ("sanitizer", "own_options"),
    [
        ("address", '__asan_default_options() { return "detect_leaks=0"; }'),
        ("thread", '__tsan_default_suppressions() { return "race:libmpich\\nrace:libuc\\n"; }'),
    ],
    ids=["address", "thread"],
)
def test_a_program_with_its_own_sanitizer_options(sandbox, sanitizer, own_options):
    source = sandbox.write(
        "job.c",
        f"""
        #include <mpi.h>
        #include <stdio.h>
        #include <unistd.h>
        const char* {own_options}
        int main() {{
          int rank;
          MPI_Init(NULL, NULL);
          MPI_Comm_rank(MPI_COMM_WORLD, &rank);
          sleep(2 * rank);  // Long enough for a snapshot.
          MPI_Barrier(MPI_COMM_WORLD);
          if (rank == 0) puts("done");
          return MPI_Finalize();
        }}
        """,
    )
    program = sandbox.compile(source, f"-fsanitize={sanitizer}", compiler="mpicc.mpich")
    env = {"UCX_MEM_EVENTS": "no"}  # Its hooks on mmap crash ThreadSanitizer.
    assert run_both_ways(sandbox, mpirun("mpich", 2, program), env=env).output == "done\n"
