"""Keeps a stoker.DataLoader Stoker's through Accelerate's prepare() and skip_first_batches().

Accelerate builds its wrapper as it would for torch's loader, and deals the batches out to the
processes, since gather_for_metrics() relies on that layout. The loader within is then exchanged.
"""

import inspect
import sys
from typing import Any, NoReturn

from stoker._code_patch import CodePatch
from stoker._errors import ConfigError
from stoker._integrations.prepared_loader import PreparedLoader, WholeOrder
from stoker._integrations.torch_loaders import order_of
from stoker._loader.data_loader import DataLoader
from stoker._settings.arguments import LoaderArguments, is_iterable
from stoker._settings.samplers import FOREIGN, TORCH_DISTRIBUTED, uses_global_generator
from stoker._workers.worker_loader import WorkerLoader

_MODULE = "accelerate.data_loader"
_AS_ONE_PROCESS = {
    "num_processes": 1,
    "process_index": 0,
    "torch_device_mesh": None,
    "split_batches": False,
    "dispatch_batches": False,
}


def _is_stokers(loader: Any) -> bool:
    """Accelerate's wrapper passes for the class of the loader within."""
    return issubclass(type(loader), DataLoader)


def _dispatches(wrapper: Any) -> bool:
    return type(wrapper).__name__ == "DataLoaderDispatcher"


def _refuse_state(*_: Any) -> NoReturn:
    raise ConfigError(
        "a loader whose batches Accelerate dispatches from one process has no resume state; resume "
        "with skip_first_batches(), or set dispatch_batches=False"
    )


def _keeps_its_shard(loader: DataLoader, rank: int, world_size: int) -> bool:
    """Whether it is divided in a way that Accelerate cannot take over."""
    driver = loader._current_driver()
    if driver.settings.sampler_kind == FOREIGN:
        samplers = (
            loader.sampler,
            loader.batch_sampler,
            getattr(loader.batch_sampler, "sampler", None),
        )
        return any(getattr(sampler, "num_replicas", 1) > 1 for sampler in samplers)
    is_special = loader._first_arguments.shuffle == "node" or driver.settings.replicas > 1
    return is_special or driver.engine.share() not in ((0, 1), (rank, world_size))


def _whole_order(loader: DataLoader, world_size: int, data_seed: int | None) -> WholeOrder | None:
    """None if the user's sampler is to be drawn as it is."""
    settings, engine = loader._driver.settings, loader._driver.engine
    seed = engine.order_seed()
    if settings.seed is None and settings.sampler_kind != TORCH_DISTRIBUTED:
        # The processes may have seeded torch apart, and must agree.
        seed = data_seed if data_seed is not None else seed if world_size == 1 else 0
    if settings.sampler_kind != FOREIGN:
        return WholeOrder.of_engine(engine, seed, loader.dataset)
    sampler = loader._first_arguments.without_plain_batch_sampler().sampler
    is_seeded_by_loader = uses_global_generator(sampler) and not settings.has_torchs_seeds
    return WholeOrder.of_sampler(sampler, seed) if is_seeded_by_loader else None


def _as_torch_loader(loader: DataLoader, order: WholeOrder | None) -> Any:
    """A plain torch loader with the same batches, for Accelerate to shard and wrap."""
    layout, settings = order_of(loader), loader._driver.settings
    if order is not None:
        size = None if loader.batch_sampler is None else settings.batch_size
        layout |= {"sampler": order, "batch_sampler": None}
        layout |= {"batch_size": size, "drop_last": settings.drop_last}
    names = ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last")
    plain: Any = WorkerLoader(**{name: layout[name] for name in names})
    # Accelerate reads these, which a loader that is given a batch sampler lacks.
    vars(plain).update({name: vars(loader)[name] for name in ("batch_size", "drop_last")})
    return plain


def _with_own_order(loader: DataLoader) -> LoaderArguments:
    names = order_of(loader).keys() - {"dataset"}
    first = {name: getattr(loader._first_arguments, name) for name in names}
    return loader._present_arguments().replace(**first)


def _prepare(original: Any, *args: Any, **kwargs: Any) -> Any:
    signature = inspect.signature(original)
    given = signature.bind(*args, **kwargs).arguments
    if not _is_stokers(source := given.pop("dataloader")):
        return original(*args, **kwargs)
    if isinstance(source, PreparedLoader) or source._driver.engine.next_position() > 0:
        raise ConfigError("prepare the loader first, and then skip its batches or load its state")
    state = sys.modules[_MODULE].PartialState()
    world_size = given.get("num_processes") or state.num_processes
    rank = state.process_index if given.get("process_index") is None else given["process_index"]
    order = None
    if keeps_its_shard := _keeps_its_shard(source, rank, world_size):
        given |= {
            name: value for name, value in _AS_ONE_PROCESS.items() if name in signature.parameters
        }
    else:
        order = _whole_order(source, world_size, given.get("data_seed"))
    is_stateful = given.pop("use_stateful_dataloader", False)
    wrapper = original(_as_torch_loader(source, order), **given)

    if keeps_its_shard:
        arguments = _with_own_order(source)
        # gather_for_metrics() would drop the wrong rows.
        wrapper._drop_last = True
    else:
        arguments = source._present_arguments().replace(**order_of(wrapper.base_dataloader))
    if _dispatches(wrapper):
        # It reads ahead by a batch for each process, and only on one of them.
        wrapper.state_dict = wrapper.load_state_dict = _refuse_state
        if is_stateful:
            _refuse_state()
    PreparedLoader(arguments, source, order).wrap_in(wrapper)
    wrapper.use_stateful_dataloader = is_stateful
    wrapper.iteration = source._driver.engine.next_epoch()
    return wrapper


def _skip(original: Any, dataloader: Any, num_batches: int = 0) -> Any:
    if _is_stokers(dataloader):
        is_skipping = isinstance(dataloader, PreparedLoader)
        source, skipped = (
            (dataloader.source, dataloader.skipped) if is_skipping else (dataloader, 0)
        )
        return PreparedLoader(_with_own_order(dataloader), source, None, skipped + num_batches)
    if not isinstance(before := getattr(dataloader, "base_dataloader", None), PreparedLoader):
        return original(dataloader, num_batches)
    wrapper = object.__new__(type(dataloader))
    vars(wrapper).update(vars(dataloader))
    inner = PreparedLoader(_with_own_order(before), before.source, before.order, before.skipped)
    inner._sources_epoch = before._sources_epoch
    inner.wrap_in(wrapper, *before.wrappers)
    if is_iterable(inner.dataset):
        wrapper.skip_batches += num_batches
    elif _dispatches(wrapper) and not wrapper.split_batches:
        inner.skipped += num_batches * wrapper.state.num_processes
    else:
        inner.skipped += num_batches
    return wrapper


def hook() -> None:
    """Patches the two functions' code, since other modules have imported them by name."""
    for name, replacement in ("prepare_data_loader", _prepare), ("skip_first_batches", _skip):
        function = getattr(sys.modules[_MODULE], name, None)
        if CodePatch.suits(function, _MODULE):
            CodePatch(function, replacement).apply()
