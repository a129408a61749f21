import pytest
import torch
from accelerate import Accelerator
from PIL import Image
from torchvision import datasets, transforms

import stoker


@pytest.fixture
def names(folder, tmp_path, monkeypatch):
    """What the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train").symlink_to(folder)
    steps = transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()])
    dataset = datasets.ImageFolder("train", steps)
    return {"stoker": stoker, "torch": torch, "T": stoker.transforms, "root": "train"} | {
        "dataset": dataset,
        "Image": Image,
        "transform": steps,
        "paths": [path for path, _ in dataset.samples],
        "labels": dataset.targets,
        "loader": stoker.DataLoader(dataset),
        "accelerator": Accelerator(cpu=True),
    }
