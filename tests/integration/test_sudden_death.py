"""A record is whole at every instant."""

import json

from harness import JOBS, ROOT, TIME_LIMIT

KILLS = 1000

# A lone rank has no use for the network or the node's topology, which take most of MPI_Init.
QUICK_START = {
    "UCX_TLS": "self",
    "UCX_MEM_EVENTS": "no",
    "UCX_MODULES": "none",
    "UCX_VFS_ENABLE": "n",
    "HWLOC_PLUGINS_PATH": "/gone",
    "HWLOC_COMPONENTS": "-x86,-linux,-linuxio,-pci,-opencl",
    "RANKTRACE_WATCHER": "/gone",
}


def test_sigkill_at_random_instants_loses_no_operation(sandbox):
    reader = ROOT.glob("build/**/libranktrace_*.a")
    flags = ["-std=c++20", "-O1", f"-I{ROOT}", "-Wl,--start-group", *reader, "-Wl,--end-group"]
    flags += ["-lzstd"]
    program = sandbox.compile(JOBS / "killed_ranks.cpp", *flags, compiler="mpicxx.mpich")
    sandbox.start([program, "1", str(KILLS)], env=QUICK_START).wait(3 * TIME_LIMIT)
    result = sandbox.finish()
    assert result.status == 0, result.output
    deaths = json.loads(result.output)
    assert deaths["places"] > KILLS / 20
    assert deaths["inside_calls"] > KILLS / 20
    assert deaths["furthest"] > 4096, "no rank lived until its ring had wrapped"
