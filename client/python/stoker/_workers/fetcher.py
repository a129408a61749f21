"""Makes batches from a Python dataset, in one of torch's workers or in the trainer."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker._errors import SampleError
from stoker._torch import torch
from stoker._workers.digest import digest_of
from stoker._workers.generators import Generator, HeldGenerators, global_generators
from stoker._workers.output import pinned

# From here on, seeding all generators costs too little to be worth avoiding.
_SLOW_SAMPLE_SECONDS = 1e-3
_MOST_LABELS_BY_VALUE = 4096


@dataclass
class BatchRequest:
    """One batch to make. A row's seed follows from `key` and its position."""

    samples: list[Any]
    positions: list[int]
    key: int


@dataclass
class FetchedBatch:
    """A batch on its way to the trainer."""

    position: int
    batch: Any
    # Whether the dataset is known to draw from a generator that the loader seeds.
    is_random: bool
    # Of an iterable's batch.
    digest: bytes = b""

    def pin_memory(self) -> "FetchedBatch":
        """torch's loader calls this in the place of its own walk through the batch."""
        return FetchedBatch(self.position, pinned(self.batch), self.is_random, self.digest)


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


class BatchFetcher:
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
        self._generators: list[Generator] = []
        self._used: set[Generator] | None = None
        self._held: HeldGenerators | None = None
        self._is_random = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_generators": [], "_used": None, "_held": None}

    @staticmethod
    def start_worker(worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        fetcher = info.dataset
        object.__setattr__(info, "dataset", fetcher._dataset)
        if fetcher._worker_init_fn is not None:
            fetcher._worker_init_fn(worker)

    def __getitem__(self, request: BatchRequest) -> FetchedBatch:
        try:
            batch = self.make(request)
        except (OSError, SampleError):
            if not self._skips_damaged:
                raise
            batch = Damaged()
        if type(batch) is list and torch.utils.data.get_worker_info() is not None:
            batch = [_for_sending(entry) for entry in batch]
        return FetchedBatch(request.positions[0], batch, self._is_random)

    def make(self, request: BatchRequest, stand_in: StandIn | None = None) -> Any:
        self._generators = self._generators or global_generators()
        is_trainer = torch.utils.data.get_worker_info() is None
        seeded = set(self._generators) if self._used is None else self._used
        states = {
            each: each.save() for each in self._generators if is_trainer or each not in seeded
        }
        is_first = self._held is None
        held = self._held = (
            HeldGenerators(self._dataset, self._collate) if self._held is None else self._held
        )
        held_states: dict[Generator, Any] = {}
        seed_held = functools.partial(held.seed, states=held_states if is_trainer else None)
        try:
            if held:
                self._warm_up(held, request.samples, held_states if is_trainer else None)
            while True:
                batch = self._collated(request, list(seeded), seed_held if held else None, stand_in)
                # Some datasets make their generators when they are first asked.
                has_more, is_first = is_first and held.search(), False
                strays = {
                    each for each in states.keys() - seeded if each.has_moved_from(states[each])
                }
                if not strays and not has_more:
                    # The others have not moved, and restoring them is slow.
                    states = {each: states[each] for each in states.keys() & seeded}
                    return batch
                seeded = self._used = seeded | strays
                self._is_random = True
        finally:
            if is_trainer:
                for generator, state in (states | held_states).items():
                    generator.restore(state)

    def _warm_up(
        self, held: HeldGenerators, samples: list[Any], states: dict[Generator, Any] | None
    ) -> None:
        """What a dataset draws once, at its first sample, must come from the user's own seed."""
        for sample in held.first_of_each_part(samples, states):
            # The real read will raise it.
            with contextlib.suppress(Exception):
                first = digest_of(self._dataset[sample])
                held.seed(0, sample, states)
                # Some draw for each sample, whether or not they are random.
                self._is_random |= first != digest_of(self._dataset[sample])

    def _collated(
        self,
        request: BatchRequest,
        seeded: list[Generator],
        seed_held: Callable[[int, Any], None] | None,
        stand_in: StandIn | None,
    ) -> Any:
        fresh: dict[Generator, Any] = {}
        seeders = [generator.seed for generator in seeded]
        # Generators take the low 32 bits, which this odd factor keeps apart for all positions.
        numbers = [(request.key + position * 0x9E3779B1) % 2**63 for position in request.positions]

        fetches_batches = self._is_batched and stand_in is None and _fetches_batches(self._dataset)

        def seed(row: int) -> None:
            for seeder in seeders:
                seeder(numbers[row])
            if seed_held:
                seed_held(numbers[row], None if fetches_batches else request.samples[row])
            if self._used is None:
                fresh.update({generator: generator.save() for generator in seeded})

        began = time.perf_counter()
        if fetches_batches:
            seed(0)
            samples = self._dataset.__getitems__(request.samples)
        elif self._used is None or stand_in is not None or seed_held:
            samples = [self._read(request, row, seed, stand_in) for row in range(len(numbers))]
        else:
            samples = []
            for number, sample in zip(numbers, request.samples, strict=True):
                for seeder in seeders:
                    seeder(number)
                samples.append(self._dataset[sample])
        batch = self._collate(samples if self._is_batched else samples[0])
        if self._used is None:
            is_slow = time.perf_counter() - began > _SLOW_SAMPLE_SECONDS * len(numbers)
            moved = {each for each, state in fresh.items() if each.has_moved_from(state)}
            self._used = set(fresh) if is_slow else moved
            self._is_random |= bool(moved)
        return batch

    def _read(
        self, request: BatchRequest, row: int, seed: Callable[[int], None], stand_in: StandIn | None
    ) -> Any:
        while True:
            seed(row)
            try:
                return self._dataset[request.samples[row]]
            except (OSError, SampleError) as error:
                if stand_in is None:
                    raise
                request.samples[row] = stand_in(row, error)


class IterableFetcher:
    """Collates what an IterableDataset gives.

    torch seeds a worker's global generators. Of the others, only albumentations' are seeded, since
    the dataset's own may have to agree among workers and ranks for their shards to come out right.
    """

    def __init__(self, collate: Any, worker_init_fn: Any) -> None:
        self._collate = collate
        self._worker_init_fn = worker_init_fn
        self._first_states: dict[Generator, Any] = {}
        self._is_random = False

    def seed_transforms(self, dataset: Any, number: int) -> None:
        held = HeldGenerators(dataset, self._collate, of_library="albumentations")
        held.seed(number, None)
        self._is_random = bool(held)

    def start_worker(self, worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        self.seed_transforms(info.dataset, info.seed)
        if self._worker_init_fn is not None:
            self._worker_init_fn(worker)
        self._first_states = {each: each.save() for each in global_generators()}

    def collate(self, samples: Any) -> FetchedBatch:
        batch = self._collate(samples)
        while self._first_states:
            generator, state = self._first_states.popitem()
            self._is_random |= generator.has_moved_from(state)
        return FetchedBatch(0, batch, self._is_random, digest_of(batch))
