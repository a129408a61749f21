"""What a loader's sampler means for its order and its epochs."""

import collections
import contextlib
import copy
import functools
import itertools
import operator
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

from stoker import _core
from stoker._checks import seed_bits, whole
from stoker._errors import ConfigError
from stoker._settings.arguments import is_torchs
from stoker._torch import torch

# The numbers of the engine's Sampling::Kind.
OWN, TORCH_DISTRIBUTED, FOREIGN = range(3)
# How much of a sampler is drawn at a time, if it has a length and if it has none.
_MAX_INDICES = 2**22
_UNCOUNTED_BATCHES = 256

# Indices, the sizes of their batches if a batch sampler gave them, and whether they are the last.
Chunk = tuple[list[int], list[int], bool]


@dataclass
class _CopiedOrder:
    """All that a sampler needs of an engine, as it was when the sampler was copied."""

    serialized: bytes
    size: int
    samples: int
    epoch: int
    is_chosen: bool

    @staticmethod
    def of(order: "_core.Engine | _CopiedOrder") -> "_CopiedOrder":
        if isinstance(order, _CopiedOrder):
            return order
        sizes = order.dataset_size(), order.samples_per_epoch()
        return _CopiedOrder(order.ordering(), *sizes, order.next_epoch(), order.is_epoch_chosen())

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.is_chosen = epoch, True

    def samples_per_epoch(self) -> int:
        return self.samples


class OwnSampler:
    """Stands for the order that the daemon computes, where code expects a sampler.

    A copy goes on with the same orders, apart from the loader.
    """

    def __init__(self, order: _core.Engine | _CopiedOrder) -> None:
        self._order = order
        self._draws: collections.Counter[int] = collections.Counter()

    def set_epoch(self, epoch: int) -> None:
        self._order.set_epoch(whole("the epoch", epoch))

    def __len__(self) -> int:
        return self._order.samples_per_epoch()

    def __iter__(self) -> Iterator[int]:
        """This rank's samples in the next pass, and if asked again, in the one after."""
        order = _CopiedOrder.of(self._order)
        ahead = 0 if order.is_chosen else self._draws[order.epoch]
        self._draws[order.epoch] += 1
        return iter(_core.samples_in(order.serialized, order.size, order.epoch + ahead))

    def __copy__(self) -> "OwnSampler":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __reduce__(self) -> tuple[Any, ...]:
        kinds = type(self).__bases__[1:]
        return _blank_sampler, kinds, vars(self) | {"_order": _CopiedOrder.of(self._order)}


@functools.cache
def _own_sampler_class(*kinds: type) -> Any:
    return type("OwnSampler", (OwnSampler, *kinds), {})


def _blank_sampler(*kinds: type) -> Any:
    return object.__new__(_own_sampler_class(*kinds))


def own_sampler(
    engine: _core.Engine, dataset: Sized, is_random: bool, is_sharded: bool
) -> OwnSampler:
    """Also derives from the matching torch sampler, by which frameworks decide how to shard."""
    if not torch:
        return OwnSampler(engine)
    data = torch.utils.data
    kind = data.RandomSampler if is_random else data.SequentialSampler
    sampler: OwnSampler = _own_sampler_class(data.DistributedSampler if is_sharded else kind)(
        engine
    )
    if not is_sharded:
        kind.__init__(sampler, dataset)
    return sampler


def batching_of(loader: Any) -> Any:
    """Changes when the user alters or replaces a loader's batch sampler or its sampler."""
    batches = loader.batch_sampler
    if not is_torchs(batches, "BatchSampler"):
        return id(batches)
    settings = sampler_settings(batches.sampler, loader.dataset)
    settings.pop("default_seed", None)
    return id(batches.sampler), batches.batch_size, batches.drop_last, settings


def sampler_settings(sampler: Any, dataset: Any) -> dict[str, Any]:
    """The engine's settings that a sampler decides."""

    def covers(source: Sized) -> bool:
        return source is dataset or (isinstance(dataset, Sized) and len(source) == len(dataset))

    if sampler is None or (is_torchs(sampler, "SequentialSampler") and covers(sampler.data_source)):
        return {}
    is_shuffle = is_torchs(sampler, "RandomSampler") and not sampler.replacement
    if is_shuffle and sampler._num_samples is None and covers(sampler.data_source):
        seed = {"default_seed": sampler.generator.initial_seed()} if sampler.generator else {}
        return {"shuffle": 1} | seed
    if not is_torchs(sampler, "DistributedSampler") or not covers(sampler.dataset):
        return {"sampler_kind": FOREIGN}
    return {
        "sampler_kind": TORCH_DISTRIBUTED,
        "sampler_seed": seed_bits("the sampler's seed", sampler.seed),
        "drop_tail": bool(sampler.drop_last),
        "shuffle": int(bool(sampler.shuffle)),
        "rank": sampler.rank,
        "world_size": sampler.num_replicas,
    }


def uses_global_generator(sampler: Any) -> bool:
    """Whether it is one of torch's that would take a seed from the global generator."""
    kinds = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler")
    return any(is_torchs(sampler, kind) for kind in kinds) and sampler.generator is None


def seeded(sampler: Any, engine: _core.Engine) -> Any:
    """Seeds a sampler that has no generator from the loader's seed and epoch, so it can resume."""
    if not uses_global_generator(sampler):
        return sampler
    return with_seed(sampler, engine.order_seed(), engine.next_epoch())


def with_seed(sampler: Any, seed: int, epoch: int) -> Any:
    sampler = copy.copy(sampler)
    sampler.generator = torch.Generator().manual_seed(hash((seed, epoch)) % 2**63)
    return sampler


class PassSeeds(NamedTuple):
    """The seeds of one pass under seed="torch"."""

    # The base seed of torch's workers.
    base: int
    augmentation: int


class EagerDraw:
    """A pass over one of torch's samplers, whose indices are all taken at once.

    A RandomSampler draws once more at its end. That happens when torch's loader would get there, so
    that a pass which is broken off leaves the generator as torch's would.
    """

    def __init__(self, sampler: Any, batch_size: int, batches_ahead: int) -> None:
        self._items = iter(sampler)
        self.indices = list(itertools.islice(self._items, len(sampler)))
        self._batches_to_end = len(self.indices) // batch_size + 1
        self.note_batches(batches_ahead)

    def note_batches(self, count: int) -> None:
        self._batches_to_end -= count
        if self._batches_to_end <= 0:
            next(self._items, None)

    @staticmethod
    def suits(sampler: Any) -> bool:
        """Whether drawing all at once leaves the generators as drawing batch by batch would."""
        if is_torchs(sampler, "RandomSampler") and sampler.generator is not None:
            return not sampler.replacement and sampler._num_samples is None
        kinds = ("Sequential", "Random", "SubsetRandom", "WeightedRandom", "Distributed")
        return any(is_torchs(sampler, f"{kind}Sampler") for kind in kinds)


def endless_indices() -> Chunk:
    """For a pass whose order the engine does not know, and in which it only counts."""
    return [0] * 4096, [], False


class SamplerReader:
    """One pass over a sampler in the trainer. Each call gives the engine its next chunk.

    Without `batch_size`, the sampler gives batches. Without `size`, Python indexes the dataset, so
    that any key will do.
    """

    def __init__(self, sampler: Any, batch_size: int | None, size: int | None) -> None:
        self._is_batched = batch_size is None
        self._size = size
        try:
            self._count = min(len(sampler) + 1, _MAX_INDICES // (1 if batch_size else 256))
        except (TypeError, NotImplementedError):
            self._count = _UNCOUNTED_BATCHES * (batch_size or 1)
            # An endless sampler often repeats another, whose next epochs are yet to be set.
            if isinstance(inner := getattr(sampler, "sampler", None), Sized):
                with contextlib.suppress(TypeError, NotImplementedError):
                    self._count = min(self._count, max(len(inner), 1))
        self._items = iter(sampler)
        self._early: Chunk | None = None
        self._drawn = 0
        self._odd_keys: dict[int, Any] = {}

    def draw_now(self) -> None:
        """Draws the first chunk ahead of the engine's first call."""
        self._early = self()

    def __call__(self) -> Chunk:
        if (early := self._early) is not None:
            self._early = None
            return early
        keys = list(itertools.islice(self._items, self._count if not self._is_batched else 0))
        sizes = []
        # A batch sampler may use one list again and again.
        for batch in itertools.islice(self._items, self._count if self._is_batched else 0):
            before = len(keys)
            keys.extend(batch)
            sizes.append(len(keys) - before)
        if 0 in sizes:
            raise ConfigError("the batch sampler gave an empty batch")
        is_last = len(sizes if self._is_batched else keys) < self._count
        if set(map(type, keys)) != {int} or min(keys) < 0 or max(keys) >= 2**63:
            keys = [self._number(key, self._drawn + at) for at, key in enumerate(keys)]
        self._drawn += len(keys)
        return keys, sizes, is_last

    def _number(self, key: Any, position: int) -> int:
        if self._size is None:
            self._odd_keys[position] = key
        try:
            index = operator.index(key)
        except TypeError as error:
            if self._size is None:
                return -1
            raise ConfigError(f"a sampler must give whole numbers: {error}") from error
        if abs(index) >= 2**63:
            raise ConfigError("the sampler gave an index that is too large")
        return index + self._size if self._size and -self._size <= index < 0 else index

    def keys_at(self, positions: list[int], numbers: list[int]) -> list[Any]:
        """What the sampler really gave."""
        return list(map(self._odd_keys.pop, positions, numbers))


# Checkpoints that hold a sampler's epoch may name these.
_DefaultEpoch = _ChosenEpoch = int
