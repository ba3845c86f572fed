"""What the record holds after real torch.distributed calls, with the adapter and without."""

import re

import pytest

from harness import JOBS, ROOT, marked_lines, torchrun

SOURCE = JOBS / "all_of_torch.py"
NAMES = set(re.findall(r"<- (\w+)", SOURCE.read_text())) - {
    "empty",
    "sparse",
    "objects",
    "alone",
    "both",
}


def at_line(operations, marker):
    lines = marked_lines(SOURCE, marker)
    return next(op for op in operations if op["location"]["line"] in lines)


def check_tags(result, reduction="max"):
    result.assert_healthy()
    for rank, operations in enumerate(result.operations):
        assert {op["location"]["file"] for op in operations} == {str(SOURCE)}
        for name in NAMES:
            seen = {op["location"]["line"] for op in operations if op["name"] == name}
            assert seen >= set(marked_lines(SOURCE, name)), name
        first = at_line(operations, "all_reduce")
        assert (first["sequence"], first["reduction"], first["shape"]) == (1, reduction, [2, 3])
        assert at_line(operations, "objects")["kind"] == "all_gather"
        assert first["receive"] == {"storage": "present", "count": 6, "type": "float32"}
        assert at_line(operations, "broadcast")["peer"] == 1
        assert at_line(operations, "scatter")["send"]["storage"] == ["present", "unused"][rank]
        assert at_line(operations, "gather")["receive"]["storage"] == ["present", "unused"][rank]
        assert at_line(operations, "empty")["receive"]["storage"] == "empty"
        assert at_line(operations, "sparse")["receive"]["storage"] == "sparse"
        messages = [(op["name"], op["peer"]) for op in operations if op["name"] in ("send", "recv")]
        assert messages == [[("send", 1), ("send", 1)], [("recv", 0), ("recv", None)]][rank]

    def groups(marker):
        return {at_line(operations, marker)["group"] for operations in result.operations}

    assert [len(groups(marker)) for marker in ("all_reduce", "both", "alone")] == [1, 1, 2]
    assert groups("both") != groups("all_reduce")


def test_adapter(sandbox, venv):
    command = torchrun(venv, 2, SOURCE)
    plain, result = sandbox.run(command, preload=False), sandbox.run(command)
    check_tags(result)
    assert re.findall("checksum.*", result.output) == re.findall("checksum .+", plain.output)
    assert not any(rank["torch_fallback"] for rank in result.report["ranks"])
    assert {op["state"] for operations in result.operations for op in operations} == {"completed"}
    assert throws_in_operations(result) == []


def throws_in_operations(result):
    """Throws on the hot path: under any of the job's calls, whoever made them."""
    lines = {
        line
        for name in (*NAMES, "empty", "sparse", "objects")
        for line in marked_lines(SOURCE, name)
    }
    sites = result.json("throws")["throws"]
    return [site for site in sites if (site["location"] or {}).get("line") in lines]


def test_torchs_profiler_still_sees_each_operation_end(sandbox, venv):
    source = sandbox.write(
        "job.py",
        """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank, value = dist.get_rank(), torch.ones(1)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            dist.all_reduce(value)
            dist.all_reduce(value, async_op=True).wait()
            (dist.recv if rank else dist.send)(value, 1 - rank)
            with torch.profiler.record_function("afterwards"):
                pass
        spans = [(event.name, event.time_range) for event in profile.events()]
        afterwards = dict(spans)["afterwards"].start
        ended = [name for name, span in spans if span.start < span.end <= afterwards]
        print(f"ended: {' '.join(name for name in ended if name.startswith('gloo:'))};")
        time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
        dist.destroy_process_group()
        """,
    )
    result = sandbox.run(torchrun(venv, 2, source))
    result.assert_healthy()
    assert sorted(re.findall("ended: (.*?);", result.output)) == [
        f"gloo:all_reduce gloo:all_reduce gloo:{message}" for message in ("recv", "send")
    ]
    assert {op["state"] for operations in result.operations for op in operations} == {"completed"}


def test_fallback_without_a_compiled_adapter(sandbox, venv):
    empty_cache = {"RANKTRACE_CACHE_DIR": sandbox.folder / "cache"}
    result = sandbox.run(torchrun(venv, 2, SOURCE), env=empty_cache)
    check_tags(result, reduction=None if venv.name == "torch-2.4" else "max")
    assert all(rank["torch_fallback"] for rank in result.report["ranks"])
    assert not (sandbox.folder / "cache").exists()
    for op in result.operations[0]:
        assert op["state"] == ("untracked" if op["kind"] == "reduce_scatter" else "completed"), op


def test_the_fallback_makes_the_same_tags_as_the_adapter(sandbox, venv):
    def tags(adapter):
        result = sandbox.run(torchrun(venv, 2, SOURCE), env={"RANKTRACE_TORCH_ADAPTER": adapter})
        result.assert_healthy()
        assert [rank["torch_fallback"] for rank in result.report["ranks"]] == [adapter == "0"] * 2
        fields = ["name", "sequence", "send", "receive", "peer", "shape"]
        fields += [] if venv.name == "torch-2.4" else ["reduction"]
        return [[[op[field] for field in fields] for op in rank] for rank in result.operations]

    assert tags("0") == tags("1")


def test_a_rank_with_the_adapter_agrees_with_one_without(sandbox, venv):
    source = sandbox.write(
        "job.py",
        f"""
        import os
        os.execve("{venv}/bin/python", ["{venv}/bin/python", "{SOURCE}"],
                  {{**os.environ, "RANKTRACE_TORCH_ADAPTER": os.environ["RANK"]}})
        """,
    )
    result = sandbox.run(torchrun(venv, 2, source))
    result.assert_healthy()
    assert [rank["torch_fallback"] for rank in result.report["ranks"]] == [True, False]


@pytest.mark.parametrize("adapter", ["on", "off"])
def test_tensors_without_storage_cause_no_throw_of_ours(sandbox, venv, adapter):
    source = sandbox.write(
        "job.py",
        """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
        compressed = torch.eye(2).to_sparse_csr()
        for tensor in (torch.ones(2, device="meta"), nested, compressed, torch.ones(2).to_mkldnn()):
            try:
                dist.all_reduce(tensor)
                print("result: accepted")
            except Exception as error:
                print("result:", str(error).splitlines()[0][:60])
        dist.all_reduce(torch.ones(1))
        time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
        dist.destroy_process_group()
        """,
    )
    command = torchrun(venv, 1, source)
    plain = sandbox.run(command, preload=False)
    result = sandbox.run(command, env={"RANKTRACE_TORCH_ADAPTER": adapter})
    result.assert_healthy()
    assert re.findall("result:.*", result.output) == re.findall("result:.*", plain.output)
    # Whatever throws here is torch refusing the tensor: one throw for each refusal, and no more.
    refusals = 4 - result.output.count("accepted")
    sites = [site for site in result.json("throws")["throws"] if site["location"]]
    own = [
        site
        for site in sites
        if site["location"]["line"] == 7 and "python_error" not in site["type"]
    ]
    assert sum(site["count"] for site in own if "error_already_set" not in site["type"]) <= refusals


def test_an_undefined_tensor_is_classed_without_a_throw(sandbox, venv):
    source = sandbox.write(
        "job.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        # Python itself has no way to pass one.
        send = torch._C._create_function_from_graph("send", torch._C.parse_ir('''
        graph(%group : __torch__.torch.classes.c10d.ProcessGroup):
          %zero : int = prim::Constant[value=0]()
          %undefined : Tensor = prim::AutogradZero()
          %tensors : Tensor[] = prim::ListConstruct(%undefined)
          %work : __torch__.torch.classes.c10d.Work = c10d::send(%tensors, %group, %zero, %zero)
          return (%work)'''))
        try:
            send(dist.group.WORLD.boxed())
        except RuntimeError:
            print("torch refused it")
        dist.destroy_process_group()
        """,
    )
    result = sandbox.run(torchrun(venv, 1, source))
    result.assert_healthy()
    assert "torch refused it" in result.output
    assert result.verdict["notes"][0].endswith("at job.py:12: its send buffer is undefined")
    stacks = [site["stack"] for site in result.json("throws")["throws"]]
    assert not any("storage" in (frame["function"] or "") for stack in stacks for frame in stack)


def test_compiled_collectives_and_a_second_world(sandbox):
    source = sandbox.write(
        "job.py",
        """
        import os, time, torch, torch.distributed as dist
        import torch.distributed._functional_collectives as functional
        @torch.compile(backend="aot_eager", fullgraph=True)
        def step(x):
            return functional.all_reduce(x + 1, "sum", dist.group.WORLD) * 2
        for round in range(2):
            dist.init_process_group("gloo", f"file://{os.getcwd()}/store-{round}",
                                    rank=int(os.environ["RANK"]), world_size=2)
            assert step(torch.ones(2)).tolist() == [8, 8]
            time.sleep(0.5)  # For the threads of gloo; docs/internals/testing.md has the race.
            dist.destroy_process_group()
        """,
    )
    for adapter in ("on", "off"):
        result = sandbox.run(
            torchrun(ROOT / ".venv", 2, source), env={"RANKTRACE_TORCH_ADAPTER": adapter}
        )
        result.assert_healthy()
        reductions = [[op for op in ops if op["kind"] == "all_reduce"] for ops in result.operations]
        assert [(op["sequence"], op["location"]["line"]) for op in reductions[0]] == [
            (1, 5),
            (1, 5),
        ]
        groups = [[op["group"] for op in ops] for ops in reductions]
        assert groups[0] == groups[1]
        assert len(set(groups[0])) == 2
        for store in sandbox.folder.glob("store-*"):
            store.unlink()
