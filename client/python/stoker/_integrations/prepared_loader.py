"""The loader within one of Accelerate's wrappers, which runs in the place of the user's."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stoker import _core
from stoker._datasets.mix import Mix
from stoker._loader.data_loader import DataLoader
from stoker._settings.arguments import LoaderArguments
from stoker._settings.samplers import with_seed
from stoker._translation.parts import behaves_as

# A wrapper takes one batch ahead, so this many are a look at the first.
_PEEK_BATCHES = 2


class WholeOrder:
    """A sampler with the loader's order before it is divided among the ranks."""

    def __init__(self, draw: Callable[[int, int], Iterable[int]], size: int, seed: int) -> None:
        """`draw` takes the seed and the epoch."""
        self.seed, self.epoch = seed, 0
        self._draw, self._size = draw, size

    @staticmethod
    def of_engine(engine: _core.Engine, seed: int, dataset: Any) -> "WholeOrder":
        size = engine.dataset_size()
        if behaves_as(dataset, Mix):
            # The engine mixes, so a list of billions is not needed.
            return WholeOrder(functools.partial(_positions, size), size, seed)
        return WholeOrder(functools.partial(_whole_epoch, engine.ordering(), size), size, seed)

    @staticmethod
    def of_sampler(sampler: Any, seed: int) -> "WholeOrder":
        return WholeOrder(functools.partial(with_seed, sampler), len(sampler), seed)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[int]:
        return iter(self._draw(self.seed, self.epoch))


def _positions(size: int, *_: int) -> range:
    return range(size)


def _whole_epoch(ordering: bytes, size: int, seed: int, epoch: int) -> list[int]:
    return _core.samples_in(_core.unsharded(ordering, seed), size, epoch)


class PreparedLoader(DataLoader):
    """Its epoch is its wrapper's `iteration`, or without a wrapper, that of `source`."""

    # Its own wrapper, and then those that it has been made from by skipping batches.
    wrappers: tuple[Any, ...] = ()

    def __init__(
        self,
        arguments: LoaderArguments,
        source: DataLoader,
        order: WholeOrder | None,
        skipped: int = 0,
    ) -> None:
        self._set_up(arguments)
        self.source, self.order, self.skipped = source, order, skipped
        self._sources_epoch = source._driver.chosen_epoch()
        self._open_passes = self._peeks_in_a_row = 0
        seeds = {name: source.state_dict()[name] for name in ("augment_seed", "order_seed")}
        seeds |= {"order_seed": str(order.seed)} if order is not None else {}
        super().load_state_dict(self.state_dict() | seeds)
        if order is not None:
            self._driver.engine.mix_by_order_seed()

    def wrap_in(self, wrapper: Any, *earlier: Any) -> None:
        self.wrappers = wrapper, *earlier
        wrapper.base_dataloader, wrapper.dl_state_dict = self, self.state_dict()

    def load_state_dict(self, state: Any) -> None:
        rank = self._driver.engine.augment_keys()[1]
        is_dealt_out = hasattr(self.batch_sampler, "process_index")
        if is_dealt_out and dict(state).get("sampled_rank") not in (None, rank):
            # All ranks draw one order, so another's state says how to draw it.
            state = {name: state[name] for name in state if name != "sampled_digest"}
            state["sampled_rank"] = rank
        super().load_state_dict(state)
        self._set_wrappers_epoch(int(state["epoch"]) + bool(state["finished"]))

    def __len__(self) -> int:
        return max(super().__len__() - self.skipped, 0)

    def __iter__(self) -> Any:
        # The script may go on setting the epoch of its own sampler.
        if (chosen := self.source._driver.chosen_epoch()) != self._sources_epoch:
            self._sources_epoch = chosen
            self._set_wrappers_epoch(chosen or 0)
        epoch = (
            self.wrappers[0].iteration if self.wrappers else self.source._driver.engine.next_epoch()
        )
        self.set_epoch(epoch)
        self._driver.engine.skip_batches(self.skipped)
        if self.order is not None:
            self.order.seed, self.order.epoch = self._driver.engine.order_seed(), epoch
        return self._batches(super().__iter__(), epoch)

    def _batches(self, batches: Iterator[Any], epoch: int) -> Iterator[Any]:
        taken = 0
        self._open_passes += 1
        try:
            for batch in batches:
                taken += 1
                if hasattr(batch, "valid") and self.state_dict()["finished"]:
                    self._mark_padding(batch.valid)
                yield batch
        except GeneratorExit:
            self._note_break(epoch, taken)
            raise
        finally:
            self._open_passes -= 1
        self._peeks_in_a_row = 0
        # Its own wrapper counts for itself. The others would repeat the resumed epoch.
        for wrapper in self.wrappers[1:]:
            wrapper.iteration = epoch + 1
        if not self.wrappers and self._sources_epoch is None:
            self.source.load_state_dict(self.state_dict())

    def _note_break(self, epoch: int, taken: int) -> None:
        """Accelerate counts only whole passes, so a loop that breaks would repeat its samples.

        One peek does not count, since it may be on one rank alone.
        """
        if self._open_passes > 1 or not self.wrappers or self.wrappers[0].iteration != epoch:
            return
        self._peeks_in_a_row = self._peeks_in_a_row + 1 if taken <= _PEEK_BATCHES else 0
        if self._peeks_in_a_row != 1:
            self._set_wrappers_epoch(epoch + 1)

    def _mark_padding(self, valid: Any) -> None:
        """Accelerate fills the last batches up with the epoch's first samples."""
        shard = self.batch_sampler
        if not getattr(shard, "even_batches", False) or shard.drop_last or not shard.batch_size:
            return
        with contextlib.suppress(AttributeError, TypeError):
            if rest := len(shard.batch_sampler.sampler) % (len(valid) * shard.num_processes):
                valid[max(rest - shard.process_index * len(valid), 0) :] = False

    def _set_wrappers_epoch(self, epoch: int) -> None:
        for wrapper in self.wrappers:
            wrapper.iteration = epoch
