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
    """Blends pairs of images in a batch, and their labels in the same proportion.

    Pass it as the loader's ``batch_transform``. Each row is mixed with the valid row before it, and
    the labels become float32, of shape (N, num_classes). Rows that are False in ``batch.valid`` are
    left out of the mixing. The images need ``ToTensor``.

    Args:
        alpha: The proportion is drawn from Beta(alpha, alpha). A small value mixes little.
        num_classes: The number of classes. It may be None if the labels are rows of floats already.

    Example:
        >>> from stoker import transforms as T
        >>> mixup = T.MixUp(alpha=0.2, num_classes=1000)
        >>> loader = stoker.DataLoader(dataset, batch_size=8, batch_transform=mixup)
        >>> images, soft_labels = next(iter(loader))
        >>> soft_labels.shape
        torch.Size([8, 1000])
    """


@dataclass(eq=False)
class CutMix(Mixer):
    """Pastes a rectangle from another image of the batch, and mixes the labels by area.

    Pass it as the loader's ``batch_transform``. Each row is mixed with the valid row before it, and
    the labels become float32, of shape (N, num_classes). Rows that are False in ``batch.valid`` are
    left out of the mixing.

    Args:
        alpha: The rectangle's share of the area is drawn from Beta(alpha, alpha).
        num_classes: The number of classes. It may be None if the labels are rows of floats already.

    Example:
        >>> from stoker import transforms as T
        >>> either = T.RandomChoice([T.CutMix(1.0, 1000), T.MixUp(0.2, 1000)])
        >>> loader = stoker.DataLoader(dataset, batch_size=8, batch_transform=either)
        >>> images, soft_labels = next(iter(loader))
    """
