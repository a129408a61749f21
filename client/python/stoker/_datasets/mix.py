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
    """A Mix's datasets end to end, which is how the engine numbers their samples."""

    def __init__(self, datasets: tuple[Any, ...]) -> None:
        self.datasets = datasets
        self._starts = [0, *itertools.accumulate(map(len, datasets))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, sample: int) -> Any:
        number = bisect.bisect_right(self._starts, sample) - 1
        return self.datasets[number][sample - self._starts[number]]


class Mix:
    """Several datasets, shuffled together in fixed proportions.

    Each dataset is read in a shuffled order that continues from epoch to epoch, so all its samples
    are used before any is used again. For that, give the Mix itself to ``stoker.DataLoader``.
    Indexing it, as torch's loader or a wrapping dataset does, gives the same samples in every
    epoch.

    A batch has the same entries as the datasets' own batches. Labels are not renumbered.
    ``batch.indices`` count through the datasets end to end, which tells where a row came from.

    Args:
        datasets: Map-style datasets, Stoker's or your own, whose samples have the same entries.
            Each keeps its own transform.
        weights: Each dataset's share of an epoch. They need not add up to 1.
        length: The number of samples in an epoch. Default: the sum of the datasets' lengths.

    Raises:
        ConfigError: If a dataset is itself a Mix or cannot be indexed, or if the weights or the
            length are invalid.

    Example:
        >>> web = stoker.Tokens("web/*.bin", 16, "uint16")
        >>> code = stoker.Tokens("code/*.bin", 16, "uint16")
        >>> data = stoker.Mix([web, code], weights=[0.7, 0.3], length=1000)
        >>> len(stoker.DataLoader(data, batch_size=8, shuffle=True))
        125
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
        """The datasets that are mixed."""
        return self._datasets

    @property
    def weights(self) -> tuple[float, ...]:
        """The weight of each dataset, as it was given."""
        return self._weights

    @cached_property
    def _mixture(self) -> _core.Mixture:
        return _core.Mixture(list(map(len, self._datasets)), self._weights, self._length)

    @cached_property
    def _joined(self) -> Joined:
        return Joined(self._datasets)

    def __len__(self) -> int:
        """Returns the number of samples in an epoch."""
        return self._mixture.size()

    def __getitem__(self, index: int) -> Any:
        """Returns the sample at this position of one fixed epoch."""
        return self._joined[self._mixture.sample_at(range(len(self))[operator.index(index)])]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_mixture"}


def _length_of(length: Any) -> int:
    """Also takes a whole float, since 1e9 is a usual way to write a length."""
    is_whole = hasattr(length, "__index__") or (isinstance(length, float) and length.is_integer())
    if not is_whole or abs(length) >= 2**63:
        raise ConfigError(f"length is {length!r}, but must be a whole number up to 2**40")
    return int(length)
