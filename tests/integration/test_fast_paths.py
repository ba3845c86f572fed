"""What the plugin remembers to save time must give the record that working it out would."""

import subprocess

import pytest

from harness import mpirun
from record_harness import operation_slots


def test_stacks_that_differ_at_any_one_depth_are_told_apart(sandbox):
    """All paths are equally deep, so they meet in one hook call with one stack pointer."""
    depth = 12
    levels = "\n".join(
        f"void level{level}(int path) {{\n"
        f"  if (path >> {level} & 1) level{level + 1}(path);\n"
        f"  else level{level + 1}(path);\n}}"
        for level in reversed(range(depth))
    )
    source = sandbox.write(
        "paths.cpp",
        "#include <mpi.h>\n"
        "char data[1 << 12];\n"
        f"void level{depth}(int path) {{ MPI_Bcast(data, path, MPI_CHAR, 0, MPI_COMM_WORLD); }}\n"
        f"{levels}\n"
        "int main() {\n"
        "  MPI_Init(nullptr, nullptr);\n"
        "  for (int step = 0; step < 900; ++step) level0(1 + step % 300 * 1237 % 4095);\n"
        "  MPI_Finalize();\n"
        "}\n",
    )
    result = sandbox.run(mpirun("openmpi", 1, sandbox.compile(source, "-g", "-O0")))
    result.assert_healthy()
    calls = recorded_sites(result)[1:-1]
    paths = [op["send"]["count"] for op in result.operations[0][1:-1]]
    assert len(calls) == len(paths) == 900
    assert 0 not in calls
    assert len(set(paths)) == len(set(calls)) == len(set(zip(paths, calls))) == 300


def recorded_sites(result):
    """Each operation's stack entry, by docs/internals/format.md: a report shows one frame of it."""
    record = next(result.records.glob("**/rank-0.rec")).read_bytes()
    slots = operation_slots(record)[: len(result.operations[0])]
    return [int.from_bytes(record[slot + 108 : slot + 112], "little") for slot in slots]


def test_types_keep_their_sizes_when_handles_are_reused(sandbox, mpi):
    source = sandbox.write(
        "types.cpp",
        """
        #include <mpi.h>
        char data[4096];
        int main() {
          MPI_Init(nullptr, nullptr);
          for (int length = 3; length < 6; ++length) {
            MPI_Datatype row;
            MPI_Type_contiguous(length, MPI_INT, &row);
            MPI_Type_commit(&row);
            MPI_Datatype types[] = {MPI_INT8_T, MPI_UINT16_T, MPI_INT, MPI_UINT64_T, MPI_FLOAT,
                                    MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX, row};
            for (MPI_Datatype type : types) MPI_Bcast(data, 1, type, 0, MPI_COMM_WORLD);
            MPI_Type_free(&row);
          }
          MPI_Finalize();
        }
        """,
    )
    result = sandbox.run(mpirun(mpi, 1, sandbox.compile(source, compiler=f"mpicxx.{mpi}")))
    sent = [op["send"] for op in result.operations[0][1:-1]]
    types = [each["type"] for each in sent]
    predefined = ["int8", "uint16", "int32", "uint64", "float32", "float64", "complex128"]
    assert types[0:7] == types[8:15] == types[16:23] == predefined
    assert [(row["count"], row["type"]) for row in sent[7::8]] == [(n, "int32") for n in (3, 4, 5)]


# PADDING puts the call that many instructions into its function.
PADDED = """
    #include <mpi.h>
    [[gnu::noinline]] static void fail() { throw 1; }
    [[gnu::noinline]] static void padded() {
      asm volatile(".rept " PADDING "\\n nop\\n .endr");
      fail();
    }
    int main() {
      MPI_Init(nullptr, nullptr);
      padded();
    }
"""


def function_names(result):
    return [frame["function"] for frame in result.stack if frame["origin"] == "user"]


@pytest.mark.parametrize("padding", [65_000, 200_000])
def test_a_call_far_into_its_function_is_named(sandbox, padding):
    source = sandbox.write("job.cpp", PADDED)
    program = sandbox.compile(source, "-O0", f'-DPADDING="{padding}"', compiler="mpicxx.mpich")
    assert function_names(sandbox.run([program])) == ["main", "padded", "fail"]


@pytest.mark.parametrize(
    ("place", "is_linked"),
    [(".debug/symbols", True), ("job.debug", False), (".debug/job", False)],
)
def test_a_debug_file_is_found_in_each_usual_place(sandbox, place, is_linked):
    source = sandbox.write("job.cpp", PADDED)
    program = sandbox.compile(source, "-g", "-O0", '-DPADDING="1"', compiler="mpicxx.mpich")
    debug = sandbox.folder / place
    debug.parent.mkdir(exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    link = [f"--add-gnu-debuglink={debug}"] if is_linked else []
    subprocess.run(["objcopy", "--strip-all", *link, program], check=True)
    result = sandbox.run([program])
    assert function_names(result) == ["main", "padded", "fail"]
    assert result.verdict["location"]["line"] == 2
