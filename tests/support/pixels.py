"""Ways to compare Stoker's pixels with Pillow's."""

import numpy as np

import stoker


def planes(image):
    """A Pillow image or a tensor, as CHW integers."""
    if hasattr(image, "getbands"):
        return np.stack([np.asarray(band) for band in image.split()]).astype(int)
    return np.asarray(image).astype(int)


def many_of(dataset, count, sample=0, **options):
    """So many augmentations of one sample, as one batch."""
    loader = stoker.DataLoader(dataset, count, sampler=[sample] * count, seed=1, **options)
    assert loader.native
    return next(iter(loader))


def distance(first, second):
    """Kolmogorov and Smirnov's, between two samples of a number."""
    first, second = np.sort(first), np.sort(second)
    both = np.concatenate([first, second])
    shares = [np.searchsorted(each, both, "right") / len(each) for each in (first, second)]
    return np.abs(shares[0] - shares[1]).max()
