"""torchvision's own datasets, over files that tests make."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from torchvision import datasets

from support.files import FASHION, write_idx


def mnist_root(root, kind="MNIST", count=40):
    """With the first so many of Fashion-MNIST's test images."""
    raw = Path(root) / kind / "raw"
    raw.mkdir(parents=True)
    for name, header, shape in (("images-idx3", 16, (-1, 28, 28)), ("labels-idx1", 8, -1)):
        content = gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes())
        values = np.frombuffer(content, np.uint8, offset=header).reshape(shape)[:count]
        for split in ("train", "t10k"):
            write_idx(raw / f"{split}-{name}-ubyte", values)
    return root


def mnist(root, transform, kind="MNIST"):
    raw = Path(mnist_root(root, kind), kind, "raw")
    prefix = {"EMNIST": "emnist-digits-", "QMNIST": "qmnist-"}.get(kind, "")
    for file in list(raw.iterdir()):
        file.rename(raw / (prefix + file.name))
    if kind == "QMNIST":
        # The class comes first, and then facts about the writer.
        columns = np.random.default_rng(0).integers(0, 10, (40, 8))
        write_idx(raw / "qmnist-train-labels-idx2-int", columns, ">i4")
    split = ["digits"] if kind == "EMNIST" else []
    return getattr(datasets, kind)(root, *split, transform=transform)


def cifar(root, transform, kind, monkeypatch):
    """Only the checksums of the real download are waived."""
    dataset = getattr(datasets, kind)
    random = np.random.default_rng(0)
    folder = root / dataset.base_folder
    folder.mkdir()
    for name, _ in dataset.train_list:
        entry = {"data": random.integers(0, 256, (7, 3072), np.uint8), "labels": list(range(7))}
        (folder / name).write_bytes(pickle.dumps(entry))
    (folder / dataset.meta["filename"]).write_bytes(pickle.dumps({dataset.meta["key"]: "abcdefg"}))
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    return dataset(root, transform=transform)
