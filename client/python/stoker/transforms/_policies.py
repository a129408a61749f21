"""The transforms that choose among many effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import whole
from stoker.transforms._base import InterpolationMode, Transform, warp_fields

__all__ = ["RandAugment", "TrivialAugmentWide"]

_Fill = int | Sequence[int] | None


@dataclass(eq=False)
class RandAugment(Transform):
    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = None

    _kind = "rand_augment"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        return warp_fields(self.interpolation, self.fill) | {
            "operations": whole("num_ops", self.num_ops),
            "magnitude": whole("magnitude", self.magnitude),
            "bins": whole("num_magnitude_bins", self.num_magnitude_bins),
        }


@dataclass(eq=False)
class TrivialAugmentWide(Transform):
    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: _Fill = None

    _kind = "rand_augment"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        bins = whole("num_magnitude_bins", self.num_magnitude_bins)
        return warp_fields(self.interpolation, self.fill) | {"operations": 1, "bins": bins}
