"""Records torch's operations from Python, where the C++ adapter could not be compiled."""

from __future__ import annotations

import contextlib
import itertools
import sys
from typing import TYPE_CHECKING, Any

import _ranktrace_native_torch as plugin

if TYPE_CHECKING:
    from collections.abc import Iterator

torch: Any = sys.modules["torch"]

# As in record/vocabulary.h and record/format.h.
_POSTED, _COMPLETED, _FAILED, _UNTRACKED = 1, 3, 4, 5
_UNUSED, _PRESENT, _EMPTY, _IN_PLACE, _SPARSE, _MISSING = 0, 1, 2, 3, 5, 6
_BOOLEAN, _SIGNED, _UNSIGNED, _FLOATING, _BRAIN_FLOATING, _COMPLEX = range(2, 8)
_REDUCTIONS = (1, 5, 2, 3, 4, 9, 10, 11)  # By torch's numbers.
_CUSTOM_REDUCTION = 14
_NO_PEER, _ANY_PEER = -1, -2
_UNEVEN = 2
_NO_BUFFER = (-1, 0, 0, _UNUSED)

# Asking these for a future throws.
_WITHOUT_FUTURE = ("send", "receive", "reduce_scatter")

_libraries: list[object] = []


def install() -> None:
    if _libraries:
        return
    library = torch.library.Library("c10d", "IMPL")
    _libraries.append(library)
    for index in itertools.count():
        if (schema := plugin.schema(index)) is None:
            return
        if hasattr(torch.ops.c10d, schema[0]):
            library.impl(schema[0], _Kernel(index, *schema), "BackendSelect", with_keyset=True)


class _Kernel:
    def __init__(self, index: int, name: str, kind: str, uneven: int) -> None:
        self.index, self.kind, self.flags = index, kind, _UNEVEN if uneven else 0
        self.operator = getattr(torch.ops.c10d, name).default
        self.names = [argument.name for argument in self.operator._schema.arguments]
        self.later_keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(self.names, arguments))
        operation = 0
        if not keys.has(torch._C.DispatchKey.Meta):
            with contextlib.suppress(Exception):
                operation = self._begin(given)
        outer = plugin.enclose_in(operation)
        try:
            result = self.operator.redispatch(keys & self.later_keys, *arguments, **keywords)
        except BaseException:
            plugin.advance(operation, _FAILED)
            raise
        finally:
            plugin.enclose_in(outer)
        if operation:
            with contextlib.suppress(Exception):
                self._follow(operation, result, given)
        return result

    def _begin(self, given: dict[str, Any]) -> int:
        def side(prefix: str) -> list[Any]:
            names = (name for name in given if name.startswith(prefix) and "sizes" not in name)
            return list(_tensors_in(given.get(next(names, ""))))

        sent, received, shaped = side("input"), side("output"), side("tensors")
        if self.kind == "send":
            send, receive = _describe(shaped), _NO_BUFFER
        elif shaped:
            send = _NO_BUFFER if self.kind == "receive" else (-1, 0, 0, _IN_PLACE)
            receive = _describe(shaped)
        else:
            send, receive = _describe(sent), _describe(received)
            shaped = received if self.kind in ("scatter", "reduce_scatter") else sent
        shapes = [tuple(tensor.shape) for tensor in shaped if not tensor.is_nested]
        shape = shapes[0] if shapes else ()
        peers = (given[name] for name in ("root_rank", "dst", "src") if name in given)
        return plugin.begin(
            self.index,
            torch.distributed.ProcessGroup.unbox(given["process_group"])._id(),
            send,
            receive,
            next(peers, _ANY_PEER if self.kind == "receive" else _NO_PEER),
            given.get("tag", 0),
            len(shape),
            (*shape, 0, 0, 0, 0)[:4],
            hash(tuple(shapes)),
            _reduction_of(given.get("reduce_op")),
            self.flags,
        )

    def _follow(self, operation: int, result: Any, given: dict[str, Any]) -> None:
        if result is None:
            plugin.advance(operation, _COMPLETED)
            return
        group = torch.distributed.ProcessGroup.unbox(given["process_group"])
        on_cpu = all(tensor.is_cpu for tensor in _tensors_in(list(given.values())))
        if self.kind in _WITHOUT_FUTURE or not on_cpu or "gloo" not in _backends_of(group):
            plugin.advance(operation, _UNTRACKED)
            return
        plugin.advance(operation, _POSTED)
        work = torch.distributed.Work.unbox(result[-1] if isinstance(result, tuple) else result)
        work.get_future().add_done_callback(lambda future: _finish(operation, future))


def _backends_of(group: Any) -> str:
    return str(torch.distributed.distributed_c10d._world.pg_backend_config.get(group, ""))


def _finish(operation: int, future: Any) -> None:
    try:
        future.value()
    except Exception:
        plugin.advance(operation, _FAILED)
    else:
        plugin.advance(operation, _COMPLETED)


def _tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors_in(item)


def _describe(tensors: list[Any]) -> plugin.Buffer:
    if not tensors:
        return _NO_BUFFER
    classes = {_storage_of(tensor) for tensor in tensors}
    storage = next(kind for kind in (_MISSING, _PRESENT, _SPARSE, _EMPTY) if kind in classes)
    dtype = tensors[-1].dtype
    return sum(tensor.numel() for tensor in tensors), dtype.itemsize, _element_of(dtype), storage


def _storage_of(tensor: Any) -> int:
    if not torch._C._has_storage(tensor):
        return _SPARSE
    if tensor.numel() == 0:
        return _EMPTY
    return _PRESENT if tensor.untyped_storage().nbytes() > 0 else _MISSING


def _element_of(dtype: Any) -> int:
    if dtype in (torch.bool, torch.bfloat16):
        return _BOOLEAN if dtype == torch.bool else _BRAIN_FLOATING
    if dtype.is_complex or dtype.is_floating_point:
        return _COMPLEX if dtype.is_complex else _FLOATING
    return _SIGNED if dtype.is_signed else _UNSIGNED


def _reduction_of(boxed: Any) -> int:
    # Old torch gives Python no way to read it.
    if boxed is None or not boxed._has_method("op"):
        return 0
    number: int = boxed.op()
    return _REDUCTIONS[number] if number < len(_REDUCTIONS) else _CUSTOM_REDUCTION
