"""The transforms that change colours, blur, turn and shear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._arguments import pair, real, reals, sides, whole
from stoker._errors import ConfigError
from stoker._transform import InterpolationMode, Transform, fill_levels, interpolation_number

_Range = float | Sequence[float]
_Fill = int | Sequence[int] | None


def _around(
    name: str, value: Any, middle: float = 0, least: float = -math.inf
) -> tuple[float, float]:
    """(min, max), or one number for how far it reaches both ways."""
    bounds = reals(name, value)
    if len(bounds) != 1:
        return pair(name, value)
    if bounds[0] < 0:
        raise ConfigError(f"{name} is {value!r}, but a single number cannot be negative")
    return max(middle - bounds[0], least), middle + bounds[0]


def _center(center: Any) -> tuple[float, float] | None:
    return None if center is None else pair("center", center)


@dataclass(eq=False)
class ColorJitter(Transform):
    brightness: _Range | None = 0
    contrast: _Range | None = 0
    saturation: _Range | None = 0
    hue: _Range | None = 0

    def _members(self) -> tuple[Any, ...]:
        def factors(name: str, middle: float, least: float) -> tuple[float, float] | None:
            value = getattr(self, name)
            bounds = _around(name, 0 if value is None else value, middle, least)
            return None if bounds == (middle, middle) else bounds

        scaled = (factors(name, 1, 0) for name in ("brightness", "contrast", "saturation"))
        return *scaled, factors("hue", 0, -math.inf)


@dataclass(eq=False)
class Grayscale(Transform):
    num_output_channels: int = 1

    def _members(self) -> tuple[Any, ...]:
        return (whole("num_output_channels", self.num_output_channels),)


@dataclass(eq=False)
class RandomGrayscale(Transform):
    p: float = 0.1

    def _members(self) -> tuple[Any, ...]:
        return (real("p", self.p),)


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Unlike other sizes, `kernel_size` is (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: _Range = (0.1, 2.0)

    def _members(self) -> tuple[Any, ...]:
        sigma = reals("sigma", self.sigma)
        bounds = pair("sigma", 2 * sigma if len(sigma) == 1 else sigma)
        return sides("kernel_size", self.kernel_size)[::-1], bounds


@dataclass(eq=False)
class RandomSolarize(Transform):
    threshold: float
    p: float = 0.5

    def _members(self) -> tuple[Any, ...]:
        return real("threshold", self.threshold), real("p", self.p)


@dataclass(eq=False)
class RandomRotation(Transform):
    degrees: _Range
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: _Fill = 0

    def _members(self) -> tuple[Any, ...]:
        return (
            _around("degrees", self.degrees),
            interpolation_number(self.interpolation),
            bool(self.expand),
            _center(self.center),
            fill_levels(self.fill),
        )


@dataclass(eq=False)
class RandomAffine(Transform):
    degrees: _Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Range | None = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = 0
    center: Sequence[float] | None = None

    def _members(self) -> tuple[Any, ...]:
        shear = reals("shear", 0 if self.shear is None else self.shear)
        return (
            _around("degrees", self.degrees),
            pair("translate", (0, 0) if self.translate is None else self.translate),
            pair("scale", (1, 1) if self.scale is None else self.scale),
            _around("shear", shear[:2]),
            pair("shear", shear[2:] or (0, 0)),
            interpolation_number(self.interpolation),
            fill_levels(self.fill),
            _center(self.center),
        )


@dataclass(eq=False)
class RandAugment(Transform):
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = None

    def _members(self) -> tuple[Any, ...]:
        names = ("num_ops", "magnitude", "num_magnitude_bins")
        counts = (whole(name, getattr(self, name)) for name in names)
        return *counts, interpolation_number(self.interpolation), fill_levels(self.fill)


@dataclass(eq=False)
class TrivialAugmentWide(Transform):
    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = None

    def _members(self) -> tuple[Any, ...]:
        bins = whole("num_magnitude_bins", self.num_magnitude_bins)
        return bins, interpolation_number(self.interpolation), fill_levels(self.fill)
