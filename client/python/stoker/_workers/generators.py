"""The random number generators that a Python dataset may draw from."""

import bisect
import collections
import functools
import gc
import os
import pickle
import random
import sys
import types
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker._recording.callers import is_librarys
from stoker._torch import TorchLoader, torch

# How many objects of one dataset are searched, the nearest first.
_MAX_SEARCHED = 20_000
# A longer list is taken for the dataset's samples if its first entry holds no generator.
_MAX_BARE_ENTRIES = 32
_PLAIN = (str, bytes, int, float, type(None), os.PathLike, np.generic, np.ndarray)


@dataclass(frozen=True, eq=False)
class Generator:
    seed: Callable[[int], object]
    save: Callable[[], Any]
    restore: Callable[[Any], object]
    comparable: Callable[[Any], Any] = pickle.dumps

    def has_moved_from(self, state: Any) -> bool:
        return bool(self.comparable(self.save()) != self.comparable(state))


def _of_torch(own: Any) -> Generator:
    return Generator(
        own.manual_seed, own.get_state, own.set_state, lambda state: state.numpy().tobytes()
    )


def _of_python(own: Any) -> Generator:
    return Generator(own.seed, own.getstate, own.setstate, lambda state: state)


def _of_old_numpy(own: Any) -> Generator:
    # With torch's seed, NumPy would give torch's very numbers.
    return Generator(
        lambda seed: own.seed(~seed % 2**32), lambda: own.get_state(legacy=False), own.set_state
    )


def _of_numpy(bits: Any) -> Generator:
    restore = functools.partial(setattr, bits, "state")
    return Generator(lambda seed: restore(type(bits)(seed).state), lambda: bits.state, restore)


def global_generators() -> list[Generator]:
    return [_of_torch(torch.default_generator), _of_python(random), _of_old_numpy(np.random)]


def save_states(generators: Iterable[Generator]) -> dict[Generator, Any]:
    return {generator: generator.save() for generator in generators}


def restore_states(states: dict[Generator, Any]) -> None:
    for generator, state in states.items():
        generator.restore(state)


def _as_generator(value: Any) -> Generator | None:
    """None for anything else, and for the global ones."""
    kind = type(value)
    if issubclass(kind, np.random.BitGenerator):
        return _of_numpy(value)
    if issubclass(kind, np.random.RandomState) and value is not vars(np.random.mtrand)["_rand"]:
        bits = value._bit_generator
        return _of_old_numpy(value) if isinstance(bits, np.random.MT19937) else _of_numpy(bits)
    if issubclass(kind, random.Random) and value is not vars(random)["_inst"]:
        return None if issubclass(kind, random.SystemRandom) else _of_python(value)
    if issubclass(kind, torch.Generator) and value is not torch.default_generator:
        return _of_torch(value) if value.device.type == "cpu" else None
    return None


def _held_by(value: Any) -> Iterable[Any]:
    """Runs none of the object's code, which could open files or raise.

    Following a library's globals and classes would lead through all of it.
    """
    kind = type(value)
    data = torch.utils.data
    if issubclass(kind, (*_PLAIN, torch.Tensor, types.ModuleType, TorchLoader, data.Sampler)):
        return ()
    if issubclass(kind, list | tuple | dict):
        base: Any = next(base for base in (list, tuple, dict) if issubclass(kind, base))
        entries: Any = base.values if base is dict else base.__iter__
        return () if base.__len__(value) > _MAX_SEARCHED // 10 else list(entries(value))
    if issubclass(kind, np.random.Generator):
        return [value.bit_generator]
    if issubclass(kind, functools.partial):
        return [value.func, value.args, value.keywords]
    if kind in (types.MethodType, types.BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if kind is types.CellType:
        return gc.get_referents(value)
    if kind is types.FunctionType:
        names = () if is_librarys(value.__code__.co_filename) else value.__code__.co_names
        named = [value.__globals__.get(name) for name in names]
        return [*(value.__closure__ or ()), value.__defaults__, *named]
    if issubclass(kind, type):
        is_foreign = is_librarys(getattr(sys.modules.get(value.__module__), "__file__", None))
        is_builtin = value.__module__ == "builtins"
        return () if is_foreign or is_builtin else [*vars(value).values(), *value.__bases__]
    try:
        return [object.__getattribute__(value, "__dict__"), kind]
    except AttributeError:
        return gc.get_referents(value) if hasattr(kind, "__slots__") else ()


def _search(root: Any, others: Container[int], most: int = _MAX_SEARCHED) -> Iterator[Any]:
    """The generators that the root holds, each with the nearest holder that is no container.

    Objects whose ids are among `others` count only as the root's own attributes.
    """
    queue = collections.deque([(root, None, 0)])
    seen: dict[int, Any] = {}
    while queue and len(seen) < most:
        value, holder, depth = queue.popleft()
        if id(value) in seen or (depth > 2 and id(value) in others):
            continue
        seen[id(value)] = value
        if _as_generator(value):
            yield value, holder
            continue
        held = list(_held_by(value))
        is_list = issubclass(type(value), list | tuple)
        is_long = is_list and len(held) > _MAX_BARE_ENTRIES and most == _MAX_SEARCHED
        if is_long and not any(_search(held[0], (), most // 100)):
            continue
        is_container = is_list or issubclass(type(value), dict | np.random.Generator)
        queue.extend((each, holder if is_container else value, depth + 1) for each in held)


def parts_of(dataset: Any) -> list[Any]:
    """The datasets within torch's Subsets and ConcatDatasets."""
    if type(dataset) is torch.utils.data.Subset:
        return parts_of(dataset.dataset)
    if type(dataset) is torch.utils.data.ConcatDataset:
        return [part for inner in dataset.datasets for part in parts_of(inner)]
    return [dataset]


def _part_with(dataset: Any, index: Any) -> Any:
    if type(dataset) is torch.utils.data.Subset:
        return _part_with(dataset.dataset, dataset.indices[index])
    if type(dataset) is not torch.utils.data.ConcatDataset:
        return dataset
    index %= len(dataset)
    ends = dataset.cumulative_sizes
    number = bisect.bisect_right(ends, index)
    return _part_with(dataset.datasets[number], index - (ends[number - 1] if number else 0))


@dataclass(frozen=True, eq=False)
class _Held:
    # This keeps the object's id from going to another.
    value: Any
    generator: Generator
    first_state: Any
    seed_offset: int


class HeldGenerators:
    """Those that a dataset and its collate_fn hold, as albumentations' transforms do.

    Generators that start out equal get equal seeds, since that is how some keep an image and its
    mask in step. All others get seeds of their own.
    """

    def __init__(self, dataset: Any, collate: Any, of_library: str = "") -> None:
        self._dataset, self._collate, self._library = dataset, collate, of_library
        # These three go by the ids of generators and of the dataset's parts.
        self._found: dict[int, _Held] = {}
        self._by_part: dict[int, list[_Held]] = {}
        self._begun: set[int] = set()
        self._offsets: dict[Any, int] = {}
        self.search()

    def __bool__(self) -> bool:
        return bool(self._found)

    def generators(self) -> list[Generator]:
        return [held.generator for held in self._found.values()]

    def search(self) -> bool:
        """Tells whether there are new ones."""
        known = len(self._found)
        parts = {id(part): part for part in parts_of(self._dataset)}

        def held_by(root: Any) -> list[_Held]:
            return [
                self._note(value)
                for value, holder in _search(root, parts)
                if str(type(holder).__module__).startswith(self._library)
            ]

        self._by_part = {key: held_by(part) for key, part in parts.items()}
        of_collate = held_by(self._collate)
        for held in self._by_part.values():
            held.extend(each for each in of_collate if each not in held)
        return len(self._found) > known

    def seed(self, number: int, sample: Any, states: dict[Generator, Any] | None = None) -> None:
        """Seeds those that the sample may use, or all for None. Saves their states in `states`."""
        for held in self._used_by(sample, states):
            held.generator.seed((number + held.seed_offset) % 2**63)

    def first_of_each_part(
        self, samples: list[Any], states: dict[Generator, Any] | None
    ) -> Iterator[Any]:
        """Yields one sample of each part not read yet, after resetting that part's generators."""
        for sample in samples if len(self._begun) < len(self._by_part) else ():
            if (part := id(_part_with(self._dataset, sample))) in self._begun:
                continue
            self._begun.add(part)
            for held in (used := self._used_by(sample, states)):
                held.generator.restore(held.first_state)
            if used:
                yield sample

    def _used_by(self, sample: Any, states: dict[Generator, Any] | None) -> list[_Held]:
        if sample is None or len(self._by_part) == 1:
            used = list(self._found.values())
        else:
            used = self._by_part.get(id(_part_with(self._dataset, sample)), [])
        for held in used:
            if states is not None and held.generator not in states:
                states[held.generator] = held.generator.save()
        return used

    def _note(self, value: Any) -> _Held:
        if id(value) not in self._found and (generator := _as_generator(value)):
            state = generator.save()
            fresh = (len(self._offsets) + 1) * 0x9E3779B97F4A7C15
            offset = self._offsets.setdefault(generator.comparable(state), fresh)
            self._found[id(value)] = _Held(value, generator, state, offset)
        return self._found[id(value)]
