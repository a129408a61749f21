"""Ways to compare what loaders give."""

import hashlib

import numpy as np
import torch
from PIL import Image

from stoker import transforms as T

AUGMENT = T.Compose([T.RandomResizedCrop(24), T.RandomHorizontalFlip()])
# Large enough for batches to be lent from the ring, and not copied.
AUGMENT_LARGE = T.Compose([T.RandomResizedCrop(96), T.RandomHorizontalFlip(), T.ToTensor()])


def indices(batches):
    return [index for batch in batches for index in batch.indices.tolist()]


def valid_indices(batches):
    return [index for batch in batches for index in batch.indices[batch.valid].tolist()]


def rows(batches):
    """Each row's sample, validity, label and a digest of its image."""
    return [
        (int(index), bool(valid), int(label), hashlib.md5(np.asarray(image).tobytes()).hexdigest())
        for batch in batches
        for index, valid, image, label in zip(batch.indices, batch.valid, *batch, strict=True)
    ]


def interleaved(ranks):
    """The ranks' rows, by global position."""
    return [row for step in zip(*ranks, strict=True) for row in step]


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
