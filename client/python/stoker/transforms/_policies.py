"""The transforms that choose among many effects."""

import enum
from dataclasses import dataclass
from typing import Any

from stoker._checks import choice, whole
from stoker._errors import ConfigError
from stoker.transforms._base import Fill, InterpolationMode, Transform, torchvision_v2, warp_fields

__all__ = ["AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]


@dataclass(eq=False)
class RandAugment(Transform):
    """Applies several randomly chosen colour and geometry operations, at a fixed strength.

    Args:
        num_ops: How many operations each image gets.
        magnitude: Their strength, from 0 to ``num_magnitude_bins - 1``.
        num_magnitude_bins: The number of steps on the scale of strengths.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel. None
            is black.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: Fill = None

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
    """Applies one randomly chosen colour or geometry operation, at a random strength.

    Args:
        num_magnitude_bins: The number of steps on the scale of strengths.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel. None
            is black.
    """

    num_magnitude_bins: int = 31
    interpolation: Any = InterpolationMode.NEAREST
    fill: Fill = None

    _kind = "rand_augment"
    _is_random = True

    def _fields(self) -> dict[str, Any]:
        bins = whole("num_magnitude_bins", self.num_magnitude_bins)
        return warp_fields(self.interpolation, self.fill) | {"operations": 1, "bins": bins}


class AutoAugmentPolicy(enum.Enum):
    """The policies of ``AutoAugment``, each named after the dataset that it was learned on."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


@dataclass(eq=False)
class AutoAugment(Transform):
    """Applies a pair of operations, drawn from one of the published AutoAugment policies.

    Args:
        policy: An ``AutoAugmentPolicy``, Stoker's or torchvision's.
        interpolation: Nearest, bilinear or bicubic, as an ``InterpolationMode``.
        fill: The level of any added area, from 0 to 255: one number, or one for each channel. None
            is black.
    """

    policy: Any = AutoAugmentPolicy.IMAGENET
    interpolation: Any = InterpolationMode.NEAREST
    fill: Fill = None

    _kind = "auto_augment"
    _is_random = True
    _is_v2 = True

    def _policy_name(self) -> Any:
        """Takes torchvision's enum and its values too."""
        return getattr(self.policy, "value", self.policy)

    def _fields(self) -> dict[str, Any]:
        policy = choice("policy", self._policy_name(), [each.value for each in AutoAugmentPolicy])
        return warp_fields(self.interpolation, self.fill) | {"policy": policy, "is_v2": self._is_v2}

    def _copy_extra_state(self, theirs: Any) -> None:
        self._is_v2 = hasattr(theirs, "_policies")
        steps = theirs._policies if self._is_v2 else theirs.policies
        if steps != type(theirs)._get_policies(theirs, theirs.policy):
            raise ConfigError("its policies have been edited")

    def _torchvision_arguments(self) -> dict[str, Any]:
        policy = torchvision_v2().AutoAugmentPolicy(self._policy_name())
        return super()._torchvision_arguments() | {"policy": policy}
