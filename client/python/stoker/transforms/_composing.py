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


def _apply_in_order(transforms: Sequence[Any], image: Any) -> Any:
    def apply(value: Any, transform: Any) -> Any:
        if isinstance(value, _ViewList):
            return _ViewList(map(transform, value))
        return transform(value)

    return functools.reduce(apply, transforms, image)


class _ViewList(list[Any]):
    """The result of Views. Later transforms apply to each of its entries."""


@dataclass(eq=False)
class Compose(Transform):
    """Applies several transforms, one after another.

    Args:
        transforms: A list of Stoker's transforms, torchvision's, or your own functions.

    Example:
        >>> from stoker import transforms as T
        >>> transform = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor()])
    """

    transforms: Sequence[Any]

    def _steps(self, reader: Reader) -> list[Step]:
        return reader.read(self.transforms)

    def _run(self, image: Any) -> Any:
        return _apply_in_order(self.transforms, image)


@dataclass(eq=False)
class RandomApply(Transform):
    """Applies a list of transforms to some images, and leaves the others unchanged.

    Args:
        transforms: Applied in order, all or none. They cannot include ``ToTensor`` or
            ``Normalize``.
        p: The probability of applying them to an image.
    """

    transforms: Sequence[Any]
    p: float = 0.5

    def _steps(self, reader: Reader) -> list[Step]:
        return [
            Step("RandomApply", "sequence", {}, real("p", self.p), [reader.read(self.transforms)])
        ]

    def _run(self, image: Any) -> Any:
        return _apply_in_order(self.transforms, image) if random.random() < self.p else image


@dataclass(eq=False)
class RandomChoice(Transform):
    """Applies one transform from a list, chosen at random for each image.

    As a loader's ``batch_transform``, it chooses between ``MixUp`` and ``CutMix`` for each batch.

    Args:
        transforms: Those to choose from. They cannot include ``ToTensor`` or ``Normalize``.
        p: A weight for each transform. Default: equal weights.
    """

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
    """Makes several augmented versions of each image, which is decoded only once.

    A batch then holds a list of views in the place of its images. Each view has its own random
    numbers. Transforms before ``Views`` are shared by all views, and those after it apply to each.
    All views must have the same ``ToTensor`` and ``Normalize``.

    Args:
        transforms: A list with one transform for each view, or the first view's transform.
        *more: The transforms of further views. A number at the end is taken as ``n``.
        n: How many times to repeat the list, so that ``Views(crop, 2)`` is ``Views([crop, crop])``.

    Example:
        >>> from stoker import transforms as T
        >>> large, small = T.RandomResizedCrop(224), T.RandomResizedCrop(96)
        >>> transform = T.Compose([T.Views([large, large, small]), T.ToTensor()])
        >>> loader = stoker.DataLoader(stoker.ImageFolder("train", transform), batch_size=8)
        >>> (first, second, third), labels = next(iter(loader))
        >>> third.shape
        torch.Size([8, 3, 96, 96])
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
