"""The transforms that crop, flip, pad and resize."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import choice, optional_whole, pair, real, sides, wholes
from stoker.transforms._base import InterpolationMode, Transform, fill_levels, interpolation_number

__all__ = [
    "CenterCrop",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
]


def _padding_mode(mode: Any) -> int:
    return choice("padding_mode", mode, ("constant", "edge", "reflect", "symmetric"))


@dataclass(eq=False)
class Resize(Transform):
    """Resizes an image.

    Args:
        size: The result's ``(height, width)``. One number is the length of the shorter side, and
            keeps the aspect ratio.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        max_size: A limit for the longer side, if ``size`` is one number.
        antialias: Ignored by the daemon, which always antialiases, as Pillow does.
    """

    size: int | Sequence[int]
    interpolation: Any = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    _kind = "resize"

    def _fields(self) -> dict[str, Any]:
        size = sides("size", self.size)
        return {
            "shorter_side" if len(size) == 1 else "size": size,
            "max_size": optional_whole("max_size", self.max_size),
            "interpolation": interpolation_number(self.interpolation),
        }


@dataclass(eq=False)
class CenterCrop(Transform):
    """Cuts out the middle of an image. An image that is too small is padded with black.

    Args:
        size: The result's ``(height, width)``, or one number for a square.
    """

    size: int | Sequence[int]

    _kind = "center_crop"

    def _fields(self) -> dict[str, Any]:
        return {"size": sides("size", self.size)}


@dataclass(eq=False)
class RandomCrop(Transform):
    """Cuts out a part of fixed size at a random position.

    Args:
        size: The result's ``(height, width)``, or one number for a square.
        padding: Pixels to add before cropping. One number for all sides, ``(left and right, top and
            bottom)``, or ``(left, top, right, bottom)``.
        pad_if_needed: Whether to pad an image that is too small, which is otherwise an error.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel.
        padding_mode: "constant" uses ``fill``, and "edge" repeats the border pixel. "reflect"
            mirrors the image without that pixel, and "symmetric" with it.
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    _kind = "random_crop"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return {
            "size": sides("size", self.size),
            "pad_if_needed": bool(self.pad_if_needed),
            "padding": None if self.padding is None else wholes("padding", self.padding),
            "padding.fill": fill_levels(self.fill),
            "padding.mode": _padding_mode(self.padding_mode),
        }


@dataclass(eq=False)
class RandomResizedCrop(Transform):
    """Cuts out a part of random area and shape, and resizes it to a fixed size.

    Args:
        size: The result's ``(height, width)``, or one number for a square.
        scale: The range of the part's area, as fractions of the image's.
        ratio: The range of the part's width divided by its height.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        antialias: Ignored by the daemon, which always antialiases, as Pillow does.
    """

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = InterpolationMode.BILINEAR
    antialias: bool | None = True

    _kind = "random_resized_crop"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        scale, ratio = pair("scale", self.scale), pair("ratio", self.ratio)
        return {
            "size": sides("size", self.size),
            "min_scale": scale[0],
            "max_scale": scale[1],
            "min_ratio": ratio[0],
            "max_ratio": ratio[1],
            "interpolation": interpolation_number(self.interpolation),
        }


@dataclass(eq=False)
class RandomHorizontalFlip(Transform):
    """Mirrors some images from left to right.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.5

    _kind = "random_flip"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return {"probability": real("p", self.p)}


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    """Mirrors some images from top to bottom.

    Args:
        p: The probability of applying it to an image.
    """

    p: float = 0.5

    _kind = "random_flip"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return {"probability": real("p", self.p), "vertical": True}


@dataclass(eq=False)
class Pad(Transform):
    """Adds a border around an image.

    Args:
        padding: Its width in pixels. One number for all sides, ``(left and right, top and
            bottom)``, or ``(left, top, right, bottom)``.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel.
        padding_mode: "constant" uses ``fill``, and "edge" repeats the border pixel. "reflect"
            mirrors the image without that pixel, and "symmetric" with it.
    """

    padding: int | Sequence[int]
    fill: int | Sequence[int] = 0
    padding_mode: str = "constant"

    _kind = "pad"

    def _fields(self) -> dict[str, Any]:
        return {
            "": wholes("padding", self.padding),
            "fill": fill_levels(self.fill),
            "mode": _padding_mode(self.padding_mode),
        }
