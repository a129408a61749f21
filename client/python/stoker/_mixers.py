"""MixUp and CutMix, for a loader's batch_transform."""

from dataclasses import dataclass
from typing import Any

from stoker._arguments import optional_whole, real
from stoker._transform import Transform


@dataclass(eq=False)
class Mixer(Transform):
    alpha: float = 1.0
    num_classes: int | None = None

    def _members(self) -> tuple[Any, ...]:
        return real("alpha", self.alpha), optional_whole("num_classes", self.num_classes) or 0

    def _run(self, image: Any) -> Any:
        """Takes a batch, and mixes its valid rows among themselves."""
        from stoker._torch import torch

        images, labels = image
        valid = getattr(image, "valid", None)
        if valid is None or valid.all():
            return self._twin()(images, labels)
        if labels.dim() == 1:
            labels = torch.nn.functional.one_hot(labels, self.num_classes)
        images, labels = images.clone(), labels.float().clone()
        if valid.any():
            images[valid], labels[valid] = self._twin()(images[valid], labels[valid])
        return images, labels


@dataclass(eq=False)
class MixUp(Mixer):
    pass


@dataclass(eq=False)
class CutMix(Mixer):
    pass
