"""Finds the parameters that data-parallel ranks must keep equal, for the checks of values."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
import weakref
from typing import Any

import _ranktrace_native_training as plugin

torch: Any = sys.modules["torch"]

# Any other hook of DDP's may let the replicas part by design, as local SGD does.
_AVERAGING_HOOKS = ("default_hooks", "powerSGD_hook")


class _Model:
    """It keeps nothing of the job's alive."""

    def __init__(self, group: Any, named: list[tuple[str, Any]], wrapper: Any = None) -> None:
        self.group = weakref.ref(group)
        _models_of_group[group._id()] += 1
        self.number = _models_of_group[group._id()]
        self.parameters = [(name, weakref.ref(each)) for name, each in named]
        self.ids = {id(each) for _, each in named}
        self.wrapper = wrapper and weakref.ref(wrapper)
        self.checked_step = -1

    def parts_by_design(self) -> bool:
        if self.wrapper is None:
            return False
        wrapper = self.wrapper()
        return (
            wrapper is None
            or not wrapper.require_backward_grad_sync
            or not all(
                getattr(hook, "func", hook).__module__.endswith(_AVERAGING_HOOKS)
                for hook, _ in wrapper._comm_hooks
            )
        )

    def check(self) -> None:
        group = self.group()
        local = [(name, _local_part(reference())) for name, reference in self.parameters]
        plain = [(name, each) for name, each in local if _fills_its_memory(each)]
        if group is None or not plain:
            return
        device = plain[0][1].device
        memory = tuple(
            (name, each.data_ptr(), each.nbytes) for name, each in plain if each.device == device
        )
        if device.type == "cpu":
            plugin.check_replica(group._id(), self.number, True, 0, memory)
        elif device.type == "cuda":
            stream = torch.cuda.current_stream(device).cuda_stream
            plugin.check_replica(group._id(), self.number, False, stream, memory)


_models: list[_Model] = []
_models_of_group: collections.Counter[int] = collections.Counter()
_seen_optimizers: weakref.WeakSet[Any] = weakref.WeakSet()
_installed: list[object] = []


def install() -> None:
    _models.clear()
    _models_of_group.clear()
    if _installed or plugin.chosen_checks() == "off":
        return
    wrapper = torch.nn.parallel.DistributedDataParallel
    wrapper.__init__ = _noting_model(wrapper.__init__)
    _installed.append(wrapper)
    if plugin.chosen_checks() == "all":
        sys.modules["torch.optim.optimizer"].register_optimizer_step_pre_hook(_before_step)


def _noting_model(initialize: Any) -> Any:
    @functools.wraps(initialize)
    def wrapper(model: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            initialize(model, *arguments, **keywords)
        except BaseException as error:
            # The job's traceback stays as it would be without this frame.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        with contextlib.suppress(Exception):
            _add_wrapped(model)

    return wrapper


def _add_wrapped(wrapper: Any) -> None:
    ignored = wrapper.parameters_to_ignore
    named = [
        (name, each) for name, each in wrapper.module.named_parameters() if name not in ignored
    ]
    for name, parameter in named:
        plugin.name_parameter(parameter._cdata, name)
    if plugin.chosen_checks() == "all":
        _models.append(_Model(wrapper.process_group, named, wrapper))


def _add_replicated_shards(optimizer: Any) -> None:
    """Under hybrid sharding, the first dimension of the mesh has replicas of each shard."""
    by_group: dict[Any, list[tuple[str, Any]]] = {}
    for number, members in enumerate(optimizer.param_groups):
        names = members.get("param_names")
        for index, parameter in enumerate(members["params"]):
            placements: Any = getattr(parameter, "placements", ())
            if len(placements) > 1 and placements[0].is_replicate():
                name = names[index] if names else f"param_groups[{number}]['params'][{index}]"
                group = parameter.device_mesh.get_group(0)
                by_group.setdefault(group, []).append((name, parameter))
    _models.extend(_Model(group, named) for group, named in by_group.items())


def _before_step(optimizer: Any, _arguments: object, _keywords: object) -> None:
    """After a step, ranks may still have to exchange their updates. By the next one, they have."""
    if torch.compiler.is_compiling():
        return
    with contextlib.suppress(Exception):
        if optimizer not in _seen_optimizers:
            _seen_optimizers.add(optimizer)
            _add_replicated_shards(optimizer)
        step = plugin.training_steps()
        ids = {id(each) for members in optimizer.param_groups for each in members["params"]}
        _models[:] = [model for model in _models if not model.parts_by_design()]
        for model in _models:
            if model.checked_step != step and not model.ids.isdisjoint(ids):
                model.checked_step = step
                model.check()


def _local_part(parameter: Any) -> Any:
    return getattr(parameter, "_local_tensor", parameter)


def _fills_its_memory(tensor: Any) -> bool:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return False
    is_dense = tensor.is_contiguous() or tensor.is_contiguous(memory_format=torch.channels_last)
    end = (tensor.storage_offset() + tensor.numel()) * tensor.element_size()
    return bool(is_dense and end <= tensor.untyped_storage().nbytes())
