"""Several datasets in fixed proportions."""

import bisect
import itertools
import operator
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from stoker import _core
from stoker._checks import reals
from stoker._errors import ConfigError


class Joined:
    """A Mix's samples end to end, by the numbers that its order gives."""

    def __init__(self, datasets: tuple[Any, ...]) -> None:
        self.datasets = datasets
        self._starts = [0, *itertools.accumulate(map(len, datasets))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, sample: int) -> Any:
        number = bisect.bisect_right(self._starts, sample) - 1
        return self.datasets[number][sample - self._starts[number]]


class Mix:
    """Each epoch takes `length` samples from the datasets, in the proportions of `weights`.

    `length` defaults to the sum of their lengths. The samples are shuffled together. Each dataset
    is walked in a shuffled order that goes on from epoch to epoch, so all its samples are used
    before any is used again. That needs stoker.DataLoader: indexing gives one fixed epoch.

    A batch's `indices` count through the datasets end to end.
    """

    def __init__(
        self, datasets: Iterable[Any], weights: Iterable[float], length: int | None = None
    ) -> None:
        if hasattr(datasets, "transform") or not isinstance(datasets, Iterable):
            raise ConfigError("a Mix takes a list of datasets")
        self._datasets = tuple(datasets)
        self._weights = tuple(reals("weights", weights))
        self._length = None if length is None else _length_of(length)
        _core.check_mix(len(self._datasets), self._weights, self._length)
        for dataset in self._datasets:
            if isinstance(dataset, Mix):
                raise ConfigError("a Mix cannot hold a Mix; list all the datasets in one")
            if isinstance(dataset, str) or not all(
                hasattr(dataset, name) for name in ("__len__", "__getitem__")
            ):
                raise ConfigError(
                    f"a Mix needs datasets with a length and indexing, not {dataset!r}"
                )

    @property
    def datasets(self) -> tuple[Any, ...]:
        return self._datasets

    @property
    def weights(self) -> tuple[float, ...]:
        return self._weights

    @cached_property
    def _mixture(self) -> _core.Mixture:
        return _core.Mixture(list(map(len, self._datasets)), self._weights, self._length)

    @cached_property
    def _joined(self) -> Joined:
        return Joined(self._datasets)

    def __len__(self) -> int:
        return self._mixture.size()

    def __getitem__(self, index: int) -> Any:
        return self._joined[self._mixture.sample_at(range(len(self))[operator.index(index)])]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_mixture"}


def _length_of(length: Any) -> int:
    """1e9 is a usual way to write it."""
    is_whole = hasattr(length, "__index__") or (isinstance(length, float) and length.is_integer())
    if not is_whole or abs(length) >= 2**63:
        raise ConfigError(f"length is {length!r}, but must be a whole number up to 2**40")
    return int(length)
