"""The transforms that change colours, blur, turn and shear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import pair, real, reals, sides, whole
from stoker._errors import ConfigError
from stoker.transforms._base import InterpolationMode, Transform, warp_fields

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


@dataclass(eq=False)
class ColorJitter(Transform):
    brightness: _Range | None = 0
    contrast: _Range | None = 0
    saturation: _Range | None = 0
    hue: _Range | None = 0

    _kind = "color_jitter"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        def factors(name: str, middle: float, least: float) -> tuple[float, float] | None:
            value = getattr(self, name)
            bounds = _around(name, 0 if value is None else value, middle, least)
            return None if bounds == (middle, middle) else bounds

        scaled = {name: factors(name, 1, 0) for name in ("brightness", "contrast", "saturation")}
        return scaled | {"hue": factors("hue", 0, -math.inf)}


@dataclass(eq=False)
class Grayscale(Transform):
    num_output_channels: int = 1

    _kind = "grayscale"

    def _fields(self) -> dict[str, Any]:
        return {"channels": whole("num_output_channels", self.num_output_channels)}


@dataclass(eq=False)
class RandomGrayscale(Transform):
    p: float = 0.1

    _kind = "grayscale"
    _is_by_chance = True


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Unlike other sizes, `kernel_size` is (width, height)."""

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
    threshold: float
    p: float = 0.5

    _kind = "solarize"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"threshold": real("threshold", self.threshold)}


@dataclass(eq=False)
class RandomRotation(Transform):
    degrees: _Range
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: _Fill = 0

    _kind = "random_rotation"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        warp = warp_fields(self.interpolation, self.fill, self.center)
        return warp | {"degrees": _around("degrees", self.degrees), "expand": bool(self.expand)}


@dataclass(eq=False)
class RandomAffine(Transform):
    degrees: _Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Range | None = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = 0
    center: Sequence[float] | None = None

    _kind = "random_affine"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        shear = reals("shear", 0 if self.shear is None else self.shear)
        translate = pair("translate", (0, 0) if self.translate is None else self.translate)
        return warp_fields(self.interpolation, self.fill, self.center) | {
            "degrees": _around("degrees", self.degrees),
            "translate_x": translate[0],
            "translate_y": translate[1],
            "scale": pair("scale", (1, 1) if self.scale is None else self.scale),
            "shear_x": _around("shear", shear[:2]),
            "shear_y": pair("shear", shear[2:] or (0, 0)),
        }


@dataclass(eq=False)
class RandomEqualize(Transform):
    p: float = 0.5

    _kind = "equalize"
    _is_by_chance = True


@dataclass(eq=False)
class RandomAutocontrast(Transform):
    p: float = 0.5

    _kind = "autocontrast"
    _is_by_chance = True


@dataclass(eq=False)
class RandomPosterize(Transform):
    bits: int
    p: float = 0.5

    _kind = "posterize"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"bits": whole("bits", self.bits)}


@dataclass(eq=False)
class RandomInvert(Transform):
    p: float = 0.5

    _kind = "invert"
    _is_by_chance = True


@dataclass(eq=False)
class RandomAdjustSharpness(Transform):
    sharpness_factor: float
    p: float = 0.5

    _kind = "adjust_sharpness"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        return {"sharpness_factor": real("sharpness_factor", self.sharpness_factor)}


@dataclass(eq=False)
class RGB(Transform):
    """Gives a gray image three equal channels."""

    _kind = "rgb"
