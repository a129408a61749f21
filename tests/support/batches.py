"""Ways to compare what loaders give."""

import hashlib

import numpy as np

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
