"""The transforms that change colours, blur, turn and shear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import pair, real, reals, sides, whole
from stoker._errors import ConfigError
from stoker.transforms._base import Fill, InterpolationMode, Transform, warp_fields

__all__ = [
    "RGB",
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPosterize",
    "RandomRotation",
    "RandomSolarize",
]

_Range = float | Sequence[float]


def _as_range(
    name: str, value: Any, middle: float = 0, least: float = -math.inf
) -> tuple[float, float]:
    """Takes (min, max), or one number for the distance from `middle` on either side."""
    bounds = reals(name, value)
    if len(bounds) != 1:
        return pair(name, value)
    if bounds[0] < 0:
        raise ConfigError(f"{name} is {value!r}, but a single number cannot be negative")
    return max(middle - bounds[0], least), middle + bounds[0]


@dataclass(eq=False)
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: The range of factors as ``(min, max)``, or one number x for ``(1 - x, 1 + x)``,
            but not below 0. With 0 or None, it stays unchanged.
        contrast: The same, for contrast.
        saturation: The same, for saturation.
        hue: The range of shifts as ``(min, max)``, or one number x for ``(-x, x)``. A shift is a
            fraction of the colour circle, from -0.5 to 0.5.
    """

    brightness: _Range | None = 0
    contrast: _Range | None = 0
    saturation: _Range | None = 0
    hue: _Range | None = 0

    _kind = "color_jitter"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        def factors(name: str, middle: float, least: float) -> tuple[float, float] | None:
            value = getattr(self, name)
            bounds = _as_range(name, 0 if value is None else value, middle, least)
            return None if bounds == (middle, middle) else bounds

        scaled = {name: factors(name, 1, 0) for name in ("brightness", "contrast", "saturation")}
        return scaled | {"hue": factors("hue", 0, -math.inf)}


@dataclass(eq=False)
class Grayscale(Transform):
    """Turns an image gray.

    Args:
        num_output_channels: 1, or 3 for three equal channels.
    """

    num_output_channels: int = 1

    _kind = "grayscale"

    def _fields(self) -> dict[str, Any]:
        return {"channels": whole("num_output_channels", self.num_output_channels)}


@dataclass(eq=False)
class RandomGrayscale(Transform):
    """Turns some images gray, and keeps their number of channels.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.1

    _kind = "grayscale"
    _is_by_chance = True


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Blurs an image with a Gaussian kernel of random strength.

    The result is within one level of torchvision's.

    Args:
        kernel_size: One odd number, or two. Unlike other sizes, the pair is ``(width, height)``.
        sigma: The range of standard deviations in pixels as ``(min, max)``, or one fixed number.
    """

    kernel_size: int | Sequence[int]
    sigma: _Range = (0.1, 2.0)

    _kind = "gaussian_blur"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        sigma = reals("sigma", self.sigma)
        return {
            "kernel": sides("kernel_size", self.kernel_size)[::-1],
            "sigma": pair("sigma", 2 * sigma if len(sigma) == 1 else sigma),
        }


@dataclass(eq=False)
class RandomSolarize(Transform):
    """Inverts the bright levels of some images.

    Args:
        threshold: The lowest level that is inverted, on the scale from 0 to 255.
        p: The probability of applying it to an image.
    """

    threshold: float
    p: float = 0.5

    _kind = "solarize"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"threshold": real("threshold", self.threshold)}


@dataclass(eq=False)
class RandomRotation(Transform):
    """Rotates an image by a random angle.

    Args:
        degrees: The range of angles as ``(min, max)``, or one number d for ``(-d, d)``.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        expand: Whether the result grows to hold the whole rotated image.
        center: The ``(x, y)`` pixel to turn around, from the top left. Default: the middle.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel.
    """

    degrees: _Range
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    _kind = "random_rotation"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        warp = warp_fields(self.interpolation, self.fill, self.center)
        return warp | {"degrees": _as_range("degrees", self.degrees), "expand": bool(self.expand)}


@dataclass(eq=False)
class RandomAffine(Transform):
    """Rotates, shifts, scales and shears an image at random, and keeps its size.

    Args:
        degrees: The range of angles as ``(min, max)``, or one number d for ``(-d, d)``.
        translate: The largest shifts either way, as fractions of ``(width, height)``.
        scale: The range of zoom factors, as ``(min, max)``.
        shear: The range of angles along x, given like ``degrees``. Four numbers give the range
            along x and then the range along y.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel.
        center: The ``(x, y)`` pixel to turn around, from the top left. Default: the middle.
    """

    degrees: _Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Range | None = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: Fill = 0
    center: Sequence[float] | None = None

    _kind = "random_affine"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        shear = reals("shear", 0 if self.shear is None else self.shear)
        translate = pair("translate", (0, 0) if self.translate is None else self.translate)
        return warp_fields(self.interpolation, self.fill, self.center) | {
            "degrees": _as_range("degrees", self.degrees),
            "translate_x": translate[0],
            "translate_y": translate[1],
            "scale": pair("scale", (1, 1) if self.scale is None else self.scale),
            "shear_x": _as_range("shear", shear[:2]),
            "shear_y": pair("shear", shear[2:] or (0, 0)),
        }


@dataclass(eq=False)
class RandomEqualize(Transform):
    """Equalizes the histogram of each channel, in some images.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.5

    _kind = "equalize"
    _is_by_chance = True


@dataclass(eq=False)
class RandomAutocontrast(Transform):
    """Stretches each channel to the full range from 0 to 255, in some images.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.5

    _kind = "autocontrast"
    _is_by_chance = True


@dataclass(eq=False)
class RandomPosterize(Transform):
    """Reduces the number of levels in some images, by clearing the low bits.

    Args:
        bits: How many of a level's 8 bits remain.
        p: The probability of applying it to an image.
    """

    bits: int
    p: float = 0.5

    _kind = "posterize"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"bits": whole("bits", self.bits)}


@dataclass(eq=False)
class RandomInvert(Transform):
    """Turns some images into their negatives.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.5

    _kind = "invert"
    _is_by_chance = True


@dataclass(eq=False)
class RandomAdjustSharpness(Transform):
    """Sharpens or softens some images.

    Args:
        sharpness_factor: Below 1 softens, 1 changes nothing, and above 1 sharpens.
        p: The probability of applying it to an image.
    """

    sharpness_factor: float
    p: float = 0.5

    _kind = "adjust_sharpness"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"sharpness_factor": real("sharpness_factor", self.sharpness_factor)}


@dataclass(eq=False)
class RGB(Transform):
    """Gives a gray image three equal channels, and leaves a colour image unchanged."""

    _kind = "rgb"
