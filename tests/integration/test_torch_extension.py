"""The two deliberate changes to torch, and C++ stacks, seen through a user's extension."""

import re
import subprocess

import pytest

from harness import JOBS, ROOT, torchrun

SOURCE = JOBS / "torch_extension.cpp"
SHOW_STACKS = {"TORCH_SHOW_CPP_STACKTRACES": "1"}


@pytest.fixture(scope="session")
def prelude(venv, tmp_path_factory):
    """The lines that load the extension, built for this torch."""
    library = tmp_path_factory.mktemp("extension") / "libextension.so"
    torch = next(venv.glob("lib/python3*/site-packages/torch"))
    is_old_abi = b"SourceLocationESs" in (torch / "lib/libc10.so").read_bytes()
    flags = ["-std=c++20", "-g1", "-DNDEBUG", "-shared", "-fPIC", "-w", f"-I{torch}/include"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(not is_old_abi)}"]
    links = [f"-L{torch}/lib", "-lc10", "-ltorch_cpu"]
    subprocess.run(["g++", *flags, SOURCE, *links, "-o", library], check=True)
    return (
        f"import torch; torch.ops.load_library({str(library)!r}); extension = torch.ops.extension\n"
    )


def test_storage_guard(sandbox, venv, prelude):
    source = sandbox.write(
        "job.py",
        prelude
        + "print('undefined', extension.complete_future(torch.ones(2), True))\n"
        + "print('sparse', extension.complete_future(torch.eye(2).to_sparse_csr(), False))\n"
        + "print('dense', extension.complete_future(torch.ones(2), False))\n",
    )

    def outcomes(result):
        return dict(re.findall(r"(?m)^(\w+) (error|value)$", result.output))

    def throws(result):
        sites = result.json("throws")["throws"]
        return [site for site in sites if (site["location"] or {}).get("file") == str(SOURCE)]

    guarded = sandbox.run(torchrun(venv, 1, source), env=SHOW_STACKS)
    guarded.assert_healthy()
    if venv == ROOT / ".venv":  # The current torch needs no guard, and gets none.
        assert outcomes(guarded) == {"undefined": "error", "sparse": "error", "dense": "value"}
    else:
        assert outcomes(guarded) == {"undefined": "value", "sparse": "value", "dense": "value"}
        assert throws(guarded) == []

    # Without the guard, this is the bug, and `ranktrace throws` says who is throwing.
    unguarded = sandbox.run(
        torchrun(venv, 1, source), env={**SHOW_STACKS, "RANKTRACE_STORAGE_GUARD": "off"}
    )
    assert outcomes(unguarded) == {"undefined": "error", "sparse": "error", "dense": "value"}
    assert "symbolizing" not in unguarded.output
    for site in throws(unguarded):
        assert (site["type"], site["reached_python"]) == ("c10::NotImplementedError", 0)
        assert "c10::ivalue::Future::extractStorages" in [
            frame["function"] for frame in site["stack"]
        ]
    assert len(throws(unguarded)) == 2


def test_only_torchs_own_fetcher_is_kept_out(sandbox, venv, prelude):
    source = sandbox.write(
        "job.py",
        prelude
        + "for prepare in (int, extension.set_fetcher):\n"
        + "    prepare()\n"
        + "    try: torch.ones(2) @ torch.ones(3)\n"
        + "    except RuntimeError as error: print('users:', 'own fetcher' in str(error), error)\n",
    )
    result = sandbox.run(torchrun(venv, 1, source), env=SHOW_STACKS)
    result.assert_healthy()
    assert re.findall(r"users: (\w+)", result.output) == ["False", "True"]
    assert re.search(r"frame #\d+: at::native::dot.*libtorch_cpu.so\+0x", result.output)
    assert "symbolizing" not in result.output

    switched_off = {
        **SHOW_STACKS,
        "RANKTRACE_LAZY_TORCH_STACKS": "0",
        "TORCH_SYMBOLIZE_MODE": "dladdr",
    }
    source.write_text("import torch; torch.ones(2) @ torch.ones(3)")
    assert (
        "C++ CapturedTraceback" in sandbox.run(torchrun(venv, 1, source), env=switched_off).output
    )


def test_a_throw_on_a_worker_thread_joins_the_python_stack(sandbox, venv, prelude):
    source = sandbox.write(
        "job.py", prelude + "def validate():\n    extension.check_on_worker(0)\nvalidate()\n"
    )
    result = sandbox.run(torchrun(venv, 1, source))
    result.assert_blames("exception", [0], SOURCE, "throw")
    text = result.text()
    in_order = ["job.py:3 in validate", "on another thread:", "in {anonymous}::check_size"]
    assert sorted(in_order, key=text.index) == in_order
    assert "torchCheckFail" not in text
