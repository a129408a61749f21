"""Makes torchvision's v2 transforms pad a mask as the daemon does, and not with class 0."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask


def _padded_to(size: Sequence[int], fill: int, mask: Mask) -> Any:
    rows, columns = (
        max(wanted - side, 0) for wanted, side in zip(size, mask.shape[-2:], strict=True)
    )
    padding = [columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2]
    return v2.functional.pad(mask, padding, fill)


def _with_attribute(transform: Any, name: str, value: Any) -> Any:
    transform = copy.copy(transform)
    # Module.__setattr__ would change the children that the copy shares with the original.
    object.__setattr__(transform, name, value)
    return transform


def with_mask_fill(transform: Any, fill: int) -> Any:
    """Returns a changed copy. A step that has its own fill for masks keeps it."""
    if isinstance(transform, v2.CenterCrop):
        pad = v2.Lambda(functools.partial(_padded_to, transform.size, fill), Mask)
        return v2.Compose([pad, transform])
    if isinstance(fills := getattr(transform, "_fill", None), dict):
        return _with_attribute(transform, "_fill", {Mask: fill} | fills)
    inner = getattr(transform, "transforms", None)
    if isinstance(inner, list | tuple | torch.nn.ModuleList):
        steps = [with_mask_fill(step, fill) for step in inner]
        return _with_attribute(transform, "transforms", steps)
    if isinstance(inner, v2.Transform):
        return _with_attribute(transform, "transforms", with_mask_fill(inner, fill))
    return transform


def fills_masks(transform: Any) -> bool:
    """Whether with_mask_fill() finds a step that may add area."""
    inner = getattr(transform, "transforms", None)
    if isinstance(inner, list | tuple | torch.nn.ModuleList):
        return any(map(fills_masks, inner))
    if inner is not None:
        return fills_masks(inner)
    if isinstance(transform, v2.RandomCrop):
        return bool(transform.padding or transform.pad_if_needed)
    return isinstance(getattr(transform, "_fill", None), dict)
