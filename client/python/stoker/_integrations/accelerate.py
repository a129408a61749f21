"""Keeps a stoker.DataLoader Stoker's through Accelerate's prepare() and skip_first_batches().

Accelerate builds its wrapper as it would for torch's loader, and deals the batches out to the
processes, since gather_for_metrics() relies on that layout. The loader within is then exchanged.
"""

import contextlib
import inspect
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from stoker import _core
from stoker._code_patch import CodePatch
from stoker._errors import ConfigError
from stoker._integrations.torch_loaders import order_of
from stoker._loader.data_loader import DataLoader
from stoker._settings.arguments import LoaderArguments, is_iterable
from stoker._settings.samplers import FOREIGN, TORCH_DISTRIBUTED
from stoker._workers.worker_loader import WorkerLoader

_MODULE = "accelerate.data_loader"


class _WholeOrder:
    """A sampler with the loader's order before it is divided among the ranks."""

    def __init__(self, engine: _core.Engine, seed: int) -> None:
        self.seed, self.epoch = seed, 0
        self._engine = engine

    def __len__(self) -> int:
        return self._engine.dataset_size()

    def __iter__(self) -> Iterator[int]:
        return iter(_core.samples_in(self._engine.whole_ordering(self.seed), len(self), self.epoch))


class _InnerLoader(DataLoader):
    """Runs in the place of `source`. Its epoch is the one that Accelerate's wrapper counts."""

    def __init__(
        self, arguments: LoaderArguments, source: DataLoader, order: _WholeOrder | None
    ) -> None:
        self._set_up(arguments)
        self._source, self._order = source, order
        self._chosen_epoch = source._driver.chosen_epoch()
        self._skipped = 0
        # Those of this loader, and of the one that it goes on for after skipping.
        self._wrappers: list[weakref.ref[Any]] = []
        state = self.state_dict()
        state["augment_seed"] = source.state_dict()["augment_seed"]
        state["order_seed"] = str(order.seed) if order else source.state_dict()["order_seed"]
        super().load_state_dict(state)

    def wrap_in(self, wrapper: Any) -> None:
        self._wrappers.insert(0, weakref.ref(wrapper))
        wrapper.base_dataloader, wrapper.dl_state_dict = self, self.state_dict()

    def skip(self, batches: int) -> None:
        self._skipped = batches
        self._driver.engine.skip_batches(batches)

    def load_state_dict(self, state: Any) -> None:
        super().load_state_dict(state)
        self._count_from(int(state["epoch"]) + bool(state["finished"]))

    def __len__(self) -> int:
        return max(super().__len__() - self._skipped, 0)

    def __iter__(self) -> Any:
        if (chosen := self._source._driver.chosen_epoch()) != self._chosen_epoch:
            self._chosen_epoch = chosen
            self._count_from(chosen or 0)
        wrapper = self._wrappers[0]() if self._wrappers else None
        epoch = (
            wrapper.iteration if wrapper is not None else self._source._driver.engine.next_epoch()
        )
        self.set_epoch(epoch)
        if self._order is not None:
            self._order.seed, self._order.epoch = self._driver.engine.order_seed(), epoch
        return self._batches(super().__iter__(), epoch)

    def _batches(self, batches: Iterator[Any], epoch: int) -> Iterator[Any]:
        for batch in batches:
            if hasattr(batch, "valid") and self.state_dict()["finished"]:
                self._mark_padding(batch.valid)
            yield batch
        # Without this, the epoch after a resumed one would repeat its order.
        if len(self._wrappers) > 1 and (resumed := self._wrappers[-1]()) is not None:
            resumed.iteration = epoch + 1
        elif not self._wrappers and self._chosen_epoch is None:
            self._source.load_state_dict(self.state_dict())

    def _mark_padding(self, valid: Any) -> None:
        """Accelerate fills the last batches up with the epoch's first samples."""
        shard = self.batch_sampler
        if not getattr(shard, "even_batches", False) or shard.drop_last or not shard.batch_size:
            return
        with contextlib.suppress(AttributeError, TypeError):
            rest = len(shard.batch_sampler.sampler) % (len(valid) * shard.num_processes)
            if rest:
                valid[max(rest - shard.process_index * len(valid), 0) :] = False

    def _count_from(self, epoch: int) -> None:
        for reference in self._wrappers:
            if (wrapper := reference()) is not None:
                wrapper.iteration = epoch


def _is_stokers(loader: Any) -> bool:
    """Accelerate's wrapper passes for the class of the loader within."""
    return issubclass(type(loader), DataLoader)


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


def _whole_order(loader: DataLoader, world_size: int, data_seed: int | None) -> _WholeOrder | None:
    settings, engine = loader._driver.settings, loader._driver.engine
    if settings.sampler_kind == FOREIGN:
        return None
    if settings.seed is not None or settings.sampler_kind == TORCH_DISTRIBUTED:
        return _WholeOrder(engine, engine.order_seed())
    # The processes may have seeded torch apart, and must agree.
    default = engine.order_seed() if world_size == 1 else 0
    return _WholeOrder(engine, default if data_seed is None else data_seed)


def _prepare(original: Any, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    if not _is_stokers(source := given.pop("dataloader")):
        return original(*args, **kwargs)
    if isinstance(source, _InnerLoader) or source._driver.engine.next_position() > 0:
        raise ConfigError("prepare the loader first, and then skip its batches or load its state")
    state = sys.modules[_MODULE].PartialState()
    world_size = given.get("num_processes") or state.num_processes
    rank = state.process_index if given.get("process_index") is None else given["process_index"]
    layout, order = order_of(source), None
    if keeps_its_shard := _keeps_its_shard(source, rank, world_size):
        given |= {"num_processes": 1, "process_index": 0, "split_batches": False}
        given |= {"dispatch_batches": False, "torch_device_mesh": None}
    elif (order := _whole_order(source, world_size, given.get("data_seed"))) is not None:
        settings = source._driver.settings
        size = None if source.batch_sampler is None else settings.batch_size
        layout |= {"sampler": order, "batch_sampler": None}
        layout |= {"batch_size": size, "drop_last": settings.drop_last}
    names = ("dataset", "sampler", "batch_sampler", "batch_size", "drop_last")
    stand_in: Any = WorkerLoader(**{name: layout[name] for name in names})
    # Accelerate reads these, which a loader that is given a batch sampler lacks.
    vars(stand_in).update({name: vars(source)[name] for name in ("batch_size", "drop_last")})
    is_stateful = given.pop("use_stateful_dataloader", False)
    known = inspect.signature(original).parameters
    wrapper = original(stand_in, **{name: given[name] for name in given if name in known})

    arguments = source._present_arguments()
    if keeps_its_shard:
        arguments = arguments.replace(
            **{name: getattr(source._first_arguments, name) for name in layout if name != "dataset"}
        )
        # gather_for_metrics() would drop the wrong rows.
        wrapper._drop_last = True
    else:
        arguments = arguments.replace(**order_of(wrapper.base_dataloader))
    _InnerLoader(arguments, source, order).wrap_in(wrapper)
    wrapper.use_stateful_dataloader = is_stateful
    wrapper.iteration = source._driver.engine.next_epoch()
    return wrapper


def _skip(original: Any, dataloader: Any, num_batches: int = 0) -> Any:
    if _is_stokers(dataloader):
        first = dataloader._first_arguments
        arguments = dataloader._present_arguments().replace(
            **{name: getattr(first, name) for name in order_of(dataloader) if name != "dataset"}
        )
        inner = _InnerLoader(arguments, getattr(dataloader, "_source", dataloader), None)
        inner.skip(getattr(dataloader, "_skipped", 0) + num_batches)
        return inner
    if not isinstance(before := getattr(dataloader, "base_dataloader", None), _InnerLoader):
        return original(dataloader, num_batches)
    wrapper = object.__new__(type(dataloader))
    vars(wrapper).update(vars(dataloader))
    inner = _InnerLoader(before._first_arguments, before._source, before._order)
    inner._wrappers, inner._chosen_epoch = list(before._wrappers), before._chosen_epoch
    inner.wrap_in(wrapper)
    if is_iterable(inner.dataset) or type(dataloader).__name__ == "DataLoaderDispatcher":
        wrapper.skip_batches += num_batches
    else:
        inner.skip(before._skipped + num_batches)
    return wrapper


def hook() -> None:
    """Others have imported these two by name, so their code is replaced."""
    for name, replacement in ("prepare_data_loader", _prepare), ("skip_first_batches", _skip):
        function = getattr(sys.modules[_MODULE], name, None)
        if CodePatch.suits(function, _MODULE):
            CodePatch(function, replacement).apply()
