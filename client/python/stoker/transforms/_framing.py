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
    """Always antialiases, as torchvision does on Pillow images."""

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
    size: int | Sequence[int]

    _kind = "center_crop"

    def _fields(self) -> dict[str, Any]:
        return {"size": sides("size", self.size)}


@dataclass(eq=False)
class RandomCrop(Transform):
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
    p: float = 0.5

    _kind = "random_flip"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return {"probability": real("p", self.p)}


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    p: float = 0.5

    _kind = "random_flip"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return {"probability": real("p", self.p), "vertical": True}


@dataclass(eq=False)
class Pad(Transform):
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
