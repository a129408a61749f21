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
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker._torch import torch

# How many objects of one dataset are searched, the nearest first.
_MOST_SEARCHED = 20_000
# A longer container is taken for the dataset's samples if it starts with plain data.
_MOST_PLAIN_ENTRIES = 32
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


def _as_generator(value: Any) -> Generator | None:
    """None for anything else, and for the global ones."""
    kind = type(value)
    if issubclass(kind, np.random.BitGenerator):
        return _of_numpy(value)
    if issubclass(kind, np.random.RandomState) and value is not vars(np.random.mtrand)["_rand"]:
        return _of_old_numpy(value)
    if issubclass(kind, random.Random) and value is not vars(random)["_inst"]:
        return None if issubclass(kind, random.SystemRandom) else _of_python(value)
    if issubclass(kind, torch.Generator) and value is not torch.default_generator:
        return _of_torch(value) if value.device.type == "cpu" else None
    return None


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, dict) and depth < 3:
        entries = value.values() if isinstance(value, dict) else value
        return all(_is_plain(entry, depth + 1) for entry, _ in zip(entries, range(8), strict=False))
    return issubclass(type(value), (*_PLAIN, torch.Tensor))


def _is_librarys(path: str | None) -> bool:
    """Following a library's globals and classes would lead through all of it."""
    standard = os.path.dirname(os.__file__), "<frozen"
    return path is not None and ("-packages" in path or path.startswith(standard))


def _held_by(value: Any) -> Iterable[Any]:
    """Runs none of the object's code, which could open files or raise."""
    kind = type(value)
    data = torch.utils.data
    if issubclass(kind, (*_PLAIN, torch.Tensor, types.ModuleType, data.DataLoader, data.Sampler)):
        return ()
    if issubclass(kind, list | tuple | dict):
        base: Any = next(base for base in (list, tuple, dict) if issubclass(kind, base))
        entries: Any = base.values if base is dict else base.__iter__
        is_long = base.__len__(value) > _MOST_PLAIN_ENTRIES
        is_data = is_long and base is not dict and _is_plain(next(entries(value)))
        is_data = is_data or base.__len__(value) > _MOST_SEARCHED // 10
        return () if is_data else list(entries(value))
    if issubclass(kind, np.random.Generator):
        return [value.bit_generator]
    if issubclass(kind, functools.partial):
        return [value.func, value.args, value.keywords]
    if kind in (types.MethodType, types.BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if kind is types.CellType:
        return gc.get_referents(value)
    if kind is types.FunctionType:
        names = () if _is_librarys(value.__code__.co_filename) else value.__code__.co_names
        named = [value.__globals__.get(name) for name in names]
        return [*(value.__closure__ or ()), value.__defaults__, *named]
    if issubclass(kind, type):
        is_librarys = _is_librarys(getattr(sys.modules.get(value.__module__), "__file__", None))
        is_builtin = value.__module__ == "builtins"
        return () if is_librarys or is_builtin else [*vars(value).values(), *value.__bases__]
    try:
        return [object.__getattribute__(value, "__dict__"), kind]
    except AttributeError:
        return gc.get_referents(value) if hasattr(kind, "__slots__") else ()


def _search(roots: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each object that the roots hold, with the nearest holder that is no container."""
    queue = collections.deque((root, None) for root in roots)
    seen: dict[int, Any] = {}
    while queue and len(seen) < _MOST_SEARCHED:
        value, holder = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        yield value, holder
        is_container = issubclass(type(value), list | tuple | dict | np.random.Generator)
        queue.extend((held, holder if is_container else value) for held in _held_by(value))


def parts_of(dataset: Any) -> list[Any]:
    """Within torch's Subsets and ConcatDatasets."""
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


class HeldGenerators:
    """Those that a dataset and its collate_fn hold, as albumentations' transforms do.

    Generators that start out equal get equal seeds, since that is how some keep an image and its
    mask in step. All others get seeds of their own.
    """

    def __init__(self, dataset: Any, collate: Any, of_library: str = "") -> None:
        self._dataset, self._collate, self._library = dataset, collate, of_library
        # By the object's id, with the object and what its seeds are offset by.
        self._found: dict[int, tuple[Generator, int, Any]] = {}
        self._offsets: dict[Any, int] = {}
        self._by_part: dict[int, list[tuple[Generator, int, Any]]] = {}
        self.search()

    def __bool__(self) -> bool:
        return bool(self._found)

    def search(self) -> bool:
        """Tells whether there are new ones."""
        known = len(self._found)
        for key, part in {id(part): part for part in parts_of(self._dataset)}.items():
            self._by_part[key] = [
                self._found[id(value)]
                for value, holder in _search([part, self._collate])
                if str(type(holder).__module__).startswith(self._library) and self._note(value)
            ]
        return len(self._found) > known

    def seed(self, number: int, sample: Any, states: dict[Generator, Any] | None = None) -> None:
        """Those that the sample may use, or all if it is None. `states` gets their earlier ones."""
        if sample is None or len(self._by_part) == 1:
            chosen: Iterable[tuple[Generator, int, Any]] = self._found.values()
        else:
            chosen = self._by_part.get(id(_part_with(self._dataset, sample)), ())
        for generator, offset, _ in chosen:
            if states is not None and generator not in states:
                states[generator] = generator.save()
            generator.seed((number + offset) % 2**63)

    def _note(self, value: Any) -> bool:
        if id(value) not in self._found and (generator := _as_generator(value)):
            start = generator.comparable(generator.save())
            offset = self._offsets.setdefault(start, (len(self._offsets) + 1) * 0x9E3779B97F4A7C15)
            self._found[id(value)] = generator, offset, value
        return id(value) in self._found
