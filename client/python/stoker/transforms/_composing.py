"""The transforms that hold others, which may be torchvision's or any callable."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import real, reals, whole
from stoker._errors import ConfigError
from stoker.transforms._base import Reader, Step, Transform

__all__ = ["Compose", "RandomApply", "RandomChoice", "Views"]


def _in_turn(transforms: Sequence[Any], image: Any) -> Any:
    def apply(value: Any, transform: Any) -> Any:
        if isinstance(value, _ViewList):
            return _ViewList(map(transform, value))
        return transform(value)

    return functools.reduce(apply, transforms, image)


class _ViewList(list[Any]):
    """What follows Views applies to each."""


@dataclass(eq=False)
class Compose(Transform):
    transforms: Sequence[Any]

    def _steps(self, reader: Reader) -> list[Step]:
        return reader.read(self.transforms)

    def _run(self, image: Any) -> Any:
        return _in_turn(self.transforms, image)


@dataclass(eq=False)
class RandomApply(Transform):
    transforms: Sequence[Any]
    p: float = 0.5

    def _steps(self, reader: Reader) -> list[Step]:
        return [
            Step("RandomApply", "sequence", {}, real("p", self.p), [reader.read(self.transforms)])
        ]

    def _run(self, image: Any) -> Any:
        return _in_turn(self.transforms, image) if random.random() < self.p else image


@dataclass(eq=False)
class RandomChoice(Transform):
    transforms: Sequence[Any]
    p: Sequence[float] | None = None

    def _fields(self) -> dict[str, Any]:
        weights = [1.0] * len(self.transforms) if self.p is None else reals("p", self.p)
        if not weights or len(weights) != len(self.transforms):
            raise ConfigError("RandomChoice needs at least one transform, and a p for each")
        return {"weights": weights}

    def _steps(self, reader: Reader) -> list[Step]:
        branches = reader.read_branches(self.transforms)
        return [Step("RandomChoice", "choice", self._fields(), None, branches, is_random=True)]

    def _run(self, image: Any) -> Any:
        return random.choices(self.transforms, **self._fields())[0](image)


class Views(Transform):
    """Several images from one decode: Views([a, b]), Views(a, b), or Views(a, 2) for two of a kind.

    A batch has the list of views in its image's place. What follows applies to each.
    """

    def __init__(self, transforms: Any, *more: Any, n: int = 1) -> None:
        if more and not callable(more[-1]):
            more, n = more[:-1], more[-1]
        first = transforms if isinstance(transforms, list | tuple) else [transforms]
        self.transforms = [*first, *more] * whole("the number of views", n)

    def __repr__(self) -> str:
        return f"Views({self.transforms})"

    def _steps(self, reader: Reader) -> list[Step]:
        return [Step("Views", "views", {}, None, reader.read_branches(self.transforms))]

    def _run(self, image: Any) -> Any:
        return _ViewList(transform(image) for transform in self.transforms)
