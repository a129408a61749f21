"""MixUp and CutMix, for a loader's batch_transform."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from stoker._checks import optional_whole, real
from stoker.transforms._base import Transform

__all__ = ["CutMix", "MixUp"]


class Mixing(NamedTuple):
    """One of the mixers among which the daemon chooses."""

    cuts: bool
    alpha: float
    classes: int
    weight: float


@dataclass(eq=False)
class Mixer(Transform):
    alpha: float = 1.0
    num_classes: int | None = None

    def _fields(self) -> dict[str, Any]:
        classes = optional_whole("num_classes", self.num_classes) or 0
        return {"alpha": real("alpha", self.alpha), "classes": classes}

    def _torchvision_arguments(self) -> dict[str, Any]:
        return super()._torchvision_arguments() | {"alpha": float(self.alpha)}

    def _run(self, image: Any) -> Any:
        """Takes a batch, and mixes its valid rows among themselves."""
        from stoker._torch import torch

        images, labels = image
        valid = getattr(image, "valid", None)
        if valid is None or valid.all():
            return self._torchvision_equivalent()(images, labels)
        if labels.dim() == 1:
            labels = torch.nn.functional.one_hot(labels, self.num_classes)
        images, labels = images.clone(), labels.float().clone()
        if valid.any():
            images[valid], labels[valid] = self._torchvision_equivalent()(
                images[valid], labels[valid]
            )
        return images, labels


@dataclass(eq=False)
class MixUp(Mixer):
    pass


@dataclass(eq=False)
class CutMix(Mixer):
    pass
