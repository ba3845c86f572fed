"""Records the calls that make and destroy process groups, and tells the plugin their members."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import TYPE_CHECKING, Any

import _ranktrace_native as native
import _ranktrace_native_torch as plugin

if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_C10D = "torch.distributed.distributed_c10d"

_known_groups: set[int] = set()
# The first default group. Once a shrunk or reconfigured one takes its place, torch numbers the
# ranks anew, and its lists of members no longer hold global ranks.
_first_world: list[int] = []


def install() -> None:
    """Wrap torch.distributed's functions as soon as they exist, before anyone imports them."""
    sys.meta_path.insert(0, _AfterImport())


class _AfterImport:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _C10D:
            return None
        sys.meta_path.remove(self)
        finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        loader: Any = getattr(spec, "loader", None)
        if hasattr(loader, "exec_module") and hasattr(loader, "__dict__"):
            run = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)
                run(module)
                _wrap_functions(module)

            loader.exec_module = exec_module
        return spec


def _wrap_functions(c10d: Any) -> None:
    # new_group and the functional collectives both end in _new_group_with_tag.
    for name, begin in (
        ("init_process_group", _begin_init),
        ("_new_group_with_tag", _begin_new_group),
        ("split_group", lambda _: plugin.begin_setup("split_group", (), False)),
        ("shrink_group", lambda _: plugin.begin_setup("shrink_group", (), False)),
        ("destroy_process_group", _begin_destroy),
    ):
        if hasattr(c10d, name):
            setattr(c10d, name, _recording(getattr(c10d, name), begin))
    if hasattr(c10d.ProcessGroup, "reconfigure"):
        c10d.ProcessGroup.reconfigure = _reconfiguring(c10d.ProcessGroup.reconfigure)
    with contextlib.suppress(Exception):
        _note_store(_store_of_torchrun())


def _address_in_variables() -> str:
    return f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"


def _store_of_torchrun() -> str:
    is_served = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    return _address_in_variables() if is_served else ""


def _store_of_rendezvous(address: str, store: Any) -> str:
    """Only where torch itself connects to a TCPStore. Any other server might be upset by a call."""
    if store is not None:
        while hasattr(store, "underlying_store"):
            store = store.underlying_store
        is_tcp = isinstance(store, sys.modules[_C10D].torch.distributed.TCPStore)
        return f"{store.host}:{store.port}" if is_tcp else ""
    if address == "env://":
        return _address_in_variables()
    return address.removeprefix("tcp://") if address.startswith("tcp://") else ""


def _note_store(address: str) -> None:
    """An older store speaks another protocol."""
    version = sys.modules["torch.version"].__version__.split(".")[:2]
    if address and tuple(map(int, version)) >= (2, 4):
        plugin.note_store(os.fsencode(address))


def _reconfiguring(method: Any) -> Any:
    """A reconfigured group has other members, who count their operations from the start."""

    def reconfigure(group: Any, opts: Any) -> Any:
        try:
            work = method(group, opts)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        with contextlib.suppress(Exception):
            _forget_first_world(group._id())
            _add_group(group, f"{group.group_name}:{opts.uuid}", ())
        return work

    reconfigure.__doc__ = method.__doc__
    return _recording(reconfigure, lambda _: plugin.begin_setup("reconfigure", (), False))


def _recording(function: Any, begin: Callable[[dict[str, Any]], int]) -> Any:
    inner = function
    while hasattr(inner, "__wrapped__"):
        inner = inner.__wrapped__
    names = inner.__code__.co_varnames[: inner.__code__.co_argcount]

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        operation = 0
        with contextlib.suppress(Exception):
            operation = begin({**dict(zip(names, arguments)), **keywords})
        outer = plugin.enclose_in(operation)
        state: plugin.State = "failed"
        try:
            result = function(*arguments, **keywords)
            state = "completed"
            return result
        except BaseException as error:
            # The job's traceback stays as it would be without this frame.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            plugin.enclose_in(outer)
            with contextlib.suppress(Exception):
                _sync_groups(operation)
            plugin.advance(operation, state)

    return wrapper


def _begin_init(given: dict[str, Any]) -> int:
    if sys.modules[_C10D].is_initialized() or str(given.get("backend")) == "fake":
        return 0
    address, _, query = str(given.get("init_method") or "env://").partition("?")
    in_url = dict(item.partition("=")[::2] for item in query.split("&"))

    def number(name: str) -> int:
        value = int(given.get(name, -1))
        return value if value >= 0 else int(in_url.get(name, os.environ.get(name.upper(), "-1")))

    rank, size, store = number("rank"), number("world_size"), given.get("store")
    if store is not None:
        rendezvous = f"{getattr(store, 'port', '')}{getattr(store, 'path', '')}"
    else:
        rendezvous = _address_in_variables() if address == "env://" else address
    operation = _start_world(rank, size, rendezvous)
    if operation and str(given.get("backend")) != "mpi":
        with contextlib.suppress(Exception):
            # A job that a rank starts inherits torchrun's variables, and has numbers of its own.
            is_launched = [os.getenv("RANK"), os.getenv("WORLD_SIZE")] == [str(rank), str(size)]
            launchers = _store_of_torchrun() if is_launched else ""
            _note_store(launchers or _store_of_rendezvous(address, store))
    return operation


def _start_world(rank: int, size: int, rendezvous: str) -> int:
    if not plugin.start_world(rank, size, os.fsencode(rendezvous)):
        return 0
    _known_groups.clear()
    _first_world.clear()
    hooks = native.load("_ranktrace_hooks")
    hooks.install()
    hooks.watch_threads_and_process()
    if not plugin.has_adapter():
        with contextlib.suppress(Exception):
            native.load("_ranktrace_fallback").install()
    for module, function in (
        ("backends", "install"),
        ("replicas", "install"),
        ("packages", "note_source_packages"),
    ):
        with contextlib.suppress(Exception):
            getattr(native.load(f"_ranktrace_{module}"), function)()
    return plugin.begin_setup("init_process_group", (), True)


def _begin_new_group(given: dict[str, Any]) -> int:
    ranks = given.get("ranks")
    # Reading an iterator here would take its items from torch.
    members = tuple(sorted(ranks)) if isinstance(ranks, (list, tuple, range)) else ()
    return plugin.begin_setup("new_group", members, not given.get("use_local_synchronization"))


def _begin_destroy(given: dict[str, Any]) -> int:
    group = given.get("group")
    if group is None or group is sys.modules[_C10D].GroupMember.WORLD:
        return plugin.begin_setup("destroy_process_group", (), True)
    return plugin.begin_setup("destroy_group", (), False)


def _sync_groups(operation: int) -> None:
    c10d = sys.modules[_C10D]
    world = c10d.GroupMember.WORLD
    if not operation and not _known_groups and world is not None and c10d.get_backend() == "mpi":
        # Only now is the rank known.
        plugin.advance(_start_world(world.rank(), world.size(), ""), "completed")
    elif not operation:
        return
    groups = {group._id(): group for group in c10d._world.pg_group_ranks if hasattr(group, "_id")}
    for address in _known_groups - groups.keys():
        plugin.remove_group(address)
        _forget_first_world(address)
    if not _first_world and world is not None:
        _first_world.append(world._id())
    for address in groups.keys() - _known_groups:
        group = groups[address]
        ranks = c10d._world.pg_group_ranks[group]
        members = tuple(sorted(ranks, key=ranks.get))
        if world is not None and world._id() in _first_world:
            _add_group(group, str(group.group_name), members)
        else:
            _add_group(group, f"{group.group_name}:{members}", ())
    _known_groups.clear()
    _known_groups.update(groups)
    native.load("_ranktrace_backends").forget_groups()


def _forget_first_world(address: int) -> None:
    """A later group may get its address."""
    if address in _first_world:
        _first_world[0] = 0


def _add_group(group: Any, name: str, members: tuple[int, ...]) -> None:
    label = getattr(group, "group_desc", "")
    is_world = group._id() in _first_world
    label = (
        "default" if is_world else str(group.group_name) if label in ("", "undefined") else label
    )
    rank, size = group.rank(), group.size()
    back_end, limit = _cpu_back_end(group), _time_limit(group)
    plugin.add_group(group._id(), name, label, back_end, rank, size, members, is_world, limit)


def _time_limit(group: Any) -> int:
    """The shortest of its back ends', in seconds, rounded up; 0 if they have none."""
    limits = []
    for device in group._device_types:
        with contextlib.suppress(Exception):
            limits.append(int(group._get_backend(device).options._timeout.total_seconds()) + 1)
    return min(limits, default=0)


def _cpu_back_end(group: Any) -> str:
    """Its name, if the group's other devices have another."""
    config = sys.modules[_C10D]._world.pg_backend_config.get(group, "")
    names = dict(item.partition(":")[::2] for item in str(config).split(","))
    used = {device.type: names.get(device.type, "") for device in group._device_types}
    return used.get("cpu", "") if len(set(used.values())) > 1 else ""
