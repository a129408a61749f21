"""The transforms that crop, flip, pad and resize."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._arguments import choice, optional_whole, pair, real, sides, wholes
from stoker._transform import InterpolationMode, Transform, fill_levels, interpolation_number


def _padding_mode(mode: Any) -> int:
    return choice("padding_mode", mode, ("constant", "edge", "reflect", "symmetric"))


@dataclass(eq=False)
class Resize(Transform):
    """Always antialiases, as torchvision does on Pillow images."""

    size: int | Sequence[int]
    interpolation: Any = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def _members(self) -> tuple[Any, ...]:
        max_size = optional_whole("max_size", self.max_size)
        return sides("size", self.size), interpolation_number(self.interpolation), max_size


@dataclass(eq=False)
class CenterCrop(Transform):
    size: int | Sequence[int]

    def _members(self) -> tuple[Any, ...]:
        return (sides("size", self.size),)


@dataclass(eq=False)
class RandomCrop(Transform):
    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    def _members(self) -> tuple[Any, ...]:
        padding = [] if self.padding is None else wholes("padding", self.padding)
        return (
            sides("size", self.size),
            padding,
            bool(self.pad_if_needed),
            fill_levels(self.fill),
            _padding_mode(self.padding_mode),
        )


@dataclass(eq=False)
class RandomResizedCrop(Transform):
    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def _members(self) -> tuple[Any, ...]:
        scale, ratio = pair("scale", self.scale), pair("ratio", self.ratio)
        return sides("size", self.size), scale, ratio, interpolation_number(self.interpolation)


@dataclass(eq=False)
class RandomHorizontalFlip(Transform):
    p: float = 0.5

    def _members(self) -> tuple[Any, ...]:
        return (real("p", self.p),)


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    p: float = 0.5

    def _members(self) -> tuple[Any, ...]:
        return (real("p", self.p),)


@dataclass(eq=False)
class Pad(Transform):
    padding: int | Sequence[int]
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    def _members(self) -> tuple[Any, ...]:
        mode = _padding_mode(self.padding_mode)
        return wholes("padding", self.padding), fill_levels(self.fill), mode
