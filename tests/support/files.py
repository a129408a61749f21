"""Datasets that tests make for themselves."""

import gzip
import os
import struct
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

FASHION = Path("/usr/share/datasets/fashion-mnist")


def public_data(name):
    if "STOKER_TEST_DATA" not in os.environ:
        pytest.skip(f"set STOKER_TEST_DATA to a folder that holds {name}/")
    return Path(os.environ["STOKER_TEST_DATA"]).resolve() / name


def picture(seed, width=64, height=48):
    """Smooth areas, sharp edges and noise."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (5, 6, 3), np.uint8))
    pixels = np.array(coarse.resize((width, height), Image.BICUBIC)).astype(int)
    pixels[random.integers(height) :, random.integers(width) :] ^= 128
    pixels += random.integers(-20, 21, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def make_folder(root, count, size=(64, 48), classes=3, suffix="jpg", **saving):
    """`size` is (width, height), or a function of the sample's number."""
    for sample in range(count):
        path = root / f"class{sample * classes // count}" / f"{sample:05}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(sample, *(size(sample) if callable(size) else size)).save(path, **saving)
    return root


def folder_of(root, *files):
    """A dataset of one class, of links to the files, in their order."""
    (root / "class").mkdir(parents=True)
    for number, file in enumerate(files):
        (root / "class" / f"{number:05}.jpg").symlink_to(file)
    return root


def paths_in(root):
    return sorted(root.glob("*/*"))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def let_files_settle():
    """The daemon remembers nothing of a file that changed within the last clock tick."""
    time.sleep(0.05)


def write_idx(path, values, dtype="u1"):
    code = {"u1": 8, ">i4": 12}[dtype]
    header = struct.pack(f">xxBB{values.ndim}I", code, values.ndim, *values.shape)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        file.write(header + values.astype(dtype).tobytes())
    return path


def make_idx(root, count, side=4, suffix=""):
    """Returns both files, and the images. Sample i has the label i % 10."""
    root.mkdir(parents=True, exist_ok=True)
    images = np.random.default_rng(count).integers(0, 256, (count, side, side), np.uint8)
    return (
        write_idx(root / f"images{suffix}", images),
        write_idx(root / f"labels{suffix}", np.arange(count) % 10),
        images,
    )
