"""Compares batches of any structure."""

import hashlib

import numpy as np
import torch
from PIL import Image


def outline(value):
    """Equal for two values only if they are alike in structure, class, dtype, strides and bits."""
    if isinstance(value, torch.Tensor):
        content = value.contiguous().flatten().clone().view(torch.uint8).numpy().tobytes()
        digest = hashlib.md5(content).hexdigest()
        return type(value).__name__, value.dtype, tuple(value.shape), value.stride(), digest
    if isinstance(value, np.ndarray):
        return (
            "array",
            value.dtype,
            value.shape,
            value.strides,
            hashlib.md5(value.tobytes()).hexdigest(),
        )
    if isinstance(value, Image.Image):
        digest = hashlib.md5(value.tobytes()).hexdigest()
        return type(value), value.mode, value.size, value.info, value.getpalette(), digest
    if isinstance(value, list | tuple):
        return type(value), [outline(each) for each in value]
    if isinstance(value, dict):
        return type(value), [(name, outline(each)) for name, each in value.items()]
    return (type(value), outline(vars(value))) if hasattr(value, "__dict__") else repr(value)
