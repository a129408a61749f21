"""The benchmark's datasets, made once in a scratch folder."""

import gzip
import io
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

SAMPLES = 4096
FASHION = Path("/usr/share/datasets/fashion-mnist")


def as_12_megapixels(source, target):
    """A mosaic of shifted copies, since an enlargement would have less detail than a camera's."""
    pixels = np.array(Image.open(source).convert("RGB"))
    shifted = np.pad(pixels, ((0, 3), (0, 3), (0, 0)), "edge")
    mosaic = np.pad(shifted, ((0, 3000), (0, 4000), (0, 0)), "symmetric")[:3000, :4000]
    Image.fromarray(mosaic).save(target, quality=90, subsampling="4:2:0")


def converter(**saving):
    return lambda source, target: Image.open(source).convert("RGB").save(target, **saving)


# For each kind: how a photo is rewritten, from how many photos, and into how many samples.
KINDS = {
    "photos": (shutil.copy, None, SAMPLES),
    "420": (converter(quality=90, subsampling="4:2:0"), None, SAMPLES),
    "progressive": (converter(quality=90, progressive=True), None, SAMPLES // 2),
    "png": (converter(), None, SAMPLES // 2),
    "webp": (converter(quality=80), None, SAMPLES // 2),
    "12mp": (as_12_megapixels, 32, 256),
}


def make_tree(kind, photos, scratch):
    """Hard links repeat the photos. No loader knows that, so each counts as a file of its own."""
    root = scratch / kind
    if root.exists():
        return root
    if kind == "mnist":
        (root / "FashionMNIST/raw").mkdir(parents=True)
        for packed in FASHION.glob("*.gz"):
            (root / "FashionMNIST/raw" / packed.stem).write_bytes(
                gzip.decompress(packed.read_bytes())
            )
        return root
    if kind == "tokens":
        root.mkdir()
        np.random.default_rng(0).integers(0, 50_257, 2**27, np.uint16).tofile(root / "train.bin")
        return root
    if kind == "shards":
        root.mkdir()
        for number, folder in enumerate(sorted(make_tree("photos", photos, scratch).iterdir())):
            with tarfile.open(root / f"{number}.tar", "w", dereference=True) as tar:
                for path in sorted(folder.iterdir()):
                    tar.add(path, path.name)
                    label = tarfile.TarInfo(f"{path.stem}.cls")
                    label.size = 1
                    tar.addfile(label, io.BytesIO(b"%d" % number))
        return root
    rewrite, limit, samples = KINDS[kind]
    sources = sorted(p for p in photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    sources = sources[: limit or samples]
    suffix = kind if kind in ("png", "webp") else "jpg"
    paths = [root / f"class{sample % 10}" / f"{sample}.{suffix}" for sample in range(samples)]
    for sample, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if sample < len(sources):
            rewrite(sources[sample], path)
        else:
            os.link(paths[sample % len(sources)], path)
    return root
