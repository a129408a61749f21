"""Makes batches from a Python dataset, in one of torch's workers or in the trainer."""

import pickle
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker._errors import SampleError
from stoker._torch import torch

# From here on, seeding all generators costs too little to be worth avoiding.
_SLOW_SAMPLE_SECONDS = 1e-3
_MOST_LABELS_BY_VALUE = 4096


@dataclass(frozen=True, eq=False)
class _Generator:
    seed: Callable[[int], object]
    save: Callable[[], Any]
    restore: Callable[[Any], object]
    comparable: Callable[[Any], Any]

    def has_moved_from(self, state: Any) -> bool:
        return bool(self.comparable(self.save()) != self.comparable(state))


def _global_generators() -> list[_Generator]:
    own = torch.default_generator
    return [
        _Generator(
            own.manual_seed, own.get_state, own.set_state, lambda state: state.numpy().tobytes()
        ),
        _Generator(random.seed, random.getstate, random.setstate, lambda state: state),
        # With torch's seed, NumPy would give torch's very numbers.
        _Generator(
            lambda seed: np.random.seed(~seed % 2**32),
            lambda: np.random.get_state(legacy=False),
            np.random.set_state,
            pickle.dumps,
        ),
    ]


@dataclass
class Order:
    """One batch to make. A row's seed follows from `key` and its position."""

    samples: list[Any]
    positions: list[int]
    key: int


class Damaged:
    """Stands for a batch with a sample that cannot be read."""


class _ByValue:
    """Arrives as a copy of the tensor. torch would send shared memory, over a new connection."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self._tensor.numpy(),)


def _for_sending(entry: Any) -> Any:
    are_labels = (
        type(entry) is torch.Tensor
        and (entry.dtype, entry.layout, entry.is_cpu) == (torch.int64, torch.strided, True)
        and entry.dim() == 1
        and len(entry) <= _MOST_LABELS_BY_VALUE
    )
    return _ByValue(entry) if are_labels else entry


# Gives a row's next sample to try, after the error that its last one raised.
StandIn = Callable[[int, Exception], Any]


def _fetches_batches(dataset: Any) -> bool:
    while type(dataset) is torch.utils.data.Subset:
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


class Maker:
    """A dataset of whole batches, whose randomness depends on each sample's position alone.

    Seeding costs as much as a small sample does, so for those only the generators that they turn
    out to use are seeded. A batch that draws from another one is made again.
    """

    def __init__(
        self, dataset: Any, collate: Any, is_batched: bool, skips_damaged: bool, worker_init_fn: Any
    ) -> None:
        self._dataset = dataset
        self._collate = collate
        self._is_batched = is_batched
        self._skips_damaged = skips_damaged
        self._worker_init_fn = worker_init_fn
        self._generators: list[_Generator] = []
        self._used: set[_Generator] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_generators": [], "_used": None}

    @staticmethod
    def start_worker(worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        maker = info.dataset
        object.__setattr__(info, "dataset", maker._dataset)
        if maker._worker_init_fn is not None:
            maker._worker_init_fn(worker)

    def __getitem__(self, order: Order) -> list[Any]:
        try:
            batch = self.make(order)
        except (OSError, SampleError):
            if not self._skips_damaged:
                raise
            batch = Damaged()
        if type(batch) is list and torch.utils.data.get_worker_info() is not None:
            batch = [_for_sending(entry) for entry in batch]
        return [order.positions[0], batch]

    def make(self, order: Order, stand_in: StandIn | None = None) -> Any:
        self._generators = self._generators or _global_generators()
        is_trainer = torch.utils.data.get_worker_info() is None
        seeded = set(self._generators) if self._used is None else self._used
        states = {
            each: each.save() for each in self._generators if is_trainer or each not in seeded
        }
        try:
            while True:
                batch = self._collated(order, list(seeded), stand_in)
                strays = {
                    each for each in states.keys() - seeded if each.has_moved_from(states[each])
                }
                if not strays:
                    # The others have not moved, and restoring them is slow.
                    states = {each: states[each] for each in states.keys() & seeded}
                    return batch
                seeded = self._used = seeded | strays
        finally:
            if is_trainer:
                for generator, state in states.items():
                    generator.restore(state)

    def _collated(self, order: Order, seeded: list[_Generator], stand_in: StandIn | None) -> Any:
        fresh: dict[_Generator, Any] = {}
        seeders = [generator.seed for generator in seeded]
        # Generators take the low 32 bits, which this odd factor keeps apart for all positions.
        numbers = [(order.key + position * 0x9E3779B1) % 2**63 for position in order.positions]

        def seed(row: int) -> None:
            for seeder in seeders:
                seeder(numbers[row])
            if self._used is None:
                fresh.update({generator: generator.save() for generator in seeded})

        began = time.perf_counter()
        if self._is_batched and stand_in is None and _fetches_batches(self._dataset):
            seed(0)
            samples = self._dataset.__getitems__(order.samples)
        elif self._used is None or stand_in is not None:
            samples = [self._read(order, row, seed, stand_in) for row in range(len(numbers))]
        else:
            samples = []
            for number, sample in zip(numbers, order.samples, strict=True):
                for seeder in seeders:
                    seeder(number)
                samples.append(self._dataset[sample])
        batch = self._collate(samples if self._is_batched else samples[0])
        if self._used is None:
            is_slow = time.perf_counter() - began > _SLOW_SAMPLE_SECONDS * len(numbers)
            self._used = {
                each for each, state in fresh.items() if is_slow or each.has_moved_from(state)
            }
        return batch

    def _read(
        self, order: Order, row: int, seed: Callable[[int], None], stand_in: StandIn | None
    ) -> Any:
        while True:
            seed(row)
            try:
                return self._dataset[order.samples[row]]
            except (OSError, SampleError) as error:
                if stand_in is None:
                    raise
                order.samples[row] = stand_in(row, error)
