"""What version 1 of each format holds, in tests/formats, must keep its meaning in every release."""

import hashlib
import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms

import stoker
from stoker import transforms as T
from support.batches import indices
from support.files import write_idx
from support.processes import ROOT, daemons
from support.wire import Client

FORMATS = ROOT / "tests/formats"


def resumable(root):
    pixels = np.arange(20 * 12 * 12).reshape(20, 12, 12) % 251
    files = write_idx(root / "images", pixels), write_idx(root / "labels", np.arange(20))
    steps = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.RandAugment(), T.RandomErasing()]
    return stoker.DataLoader(stoker.Idx(*files, T.Compose(steps)), 4, shuffle=True)


def test_a_resume_state_goes_on_with_the_same_samples_and_bytes(tmp_path):
    loader = resumable(tmp_path)
    loader.load_state_dict(json.loads((FORMATS / "state-1.json").read_text()))
    batches = list(loader)
    assert indices(batches) == [3, 2, 14, 5, 9, 11, 19, 7, 10, 17, 8, 18]
    pixels = b"".join(images.numpy().tobytes() for images, _ in batches)
    assert hashlib.md5(pixels).hexdigest() == "55c0b5cd37e67f0920cfc7c2e0f1367b"


class Records(torch.utils.data.IterableDataset):
    def __iter__(self):
        for number in range(10):
            yield {"values": np.arange(2000) * number, "name": f"sample {number}", "label": number}


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
@pytest.mark.filterwarnings("error:the IterableDataset gives other batches")
def test_an_iterables_state_knows_its_batches_again_and_the_epoch_after_a_peek():
    loader = stoker.DataLoader(Records(), 2)
    loader.load_state_dict(json.loads((FORMATS / "state-1-iterable.json").read_text()))
    assert [batch["label"].tolist() for batch in loader] == [[6, 7], [8, 9]]
    list(loader)
    assert loader.state_dict()["epoch"] == 2


def test_a_conversation_gets_the_same_answers():
    lines = (FORMATS / "protocol-1.txt").read_text().splitlines()
    frames = [(line[0], bytes.fromhex(line[1:])) for line in lines if not line.startswith("#")]
    assert len(frames) == 8
    with daemons("--threads", 1) as service, Client(service) as client:
        for direction, content in frames:
            if direction == ">":
                client.sendall(content)
            else:
                assert client.read(len(content)) == content


def test_pickles_of_the_release_still_open():
    with (FORMATS / "objects-1.pickle").open("rb") as file:
        transform, loader, batch = pickle.load(file)
    assert transform.transforms[0].interpolation is T.InterpolationMode.BICUBIC
    assert [type(step).__name__ for step in transform.transforms] == [
        *("Resize", "ColorJitter", "RandAugment", "RandomChoice", "Views", "ToTensor")
    ]
    assert list(loader.sampler) == indices(loader) != batch.indices.tolist()
    assert sorted(batch.indices.tolist()) == list(range(6))


def equalized(root):
    """The release ran this in Python."""
    for sample in range(12):
        (root / "class").mkdir(exist_ok=True)
        pixels = np.arange(10 * 10 * 3).reshape(10, 10, 3) * (sample + 1) % 200
        Image.fromarray(pixels.astype(np.uint8)).save(root / f"class/{sample:02}.png")
    steps = [transforms.RandomCrop(8), transforms.RandomEqualize(), transforms.PILToTensor()]
    return stoker.DataLoader(datasets.ImageFolder(root, transforms.Compose(steps)), 4, True)


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_a_state_saved_in_python_goes_on_there_although_the_pipeline_is_now_translated(tmp_path):
    loader = equalized(tmp_path)
    native_state = loader.state_dict()
    state = json.loads((FORMATS / "state-1-python.json").read_text())
    with pytest.raises(stoker.ConfigError, match="order"):
        loader.load_state_dict(state | {"order": "sequential"})
    assert loader.native
    loader.load_state_dict(state)
    batches = [*loader, *loader]
    assert "a resume state that was saved in Python" in str(loader.explain())
    assert not loader.native
    pixels = b"".join(images.numpy().tobytes() for images, _ in batches)
    assert hashlib.md5(pixels).hexdigest() == "54aed165ba998fa99fe46e9e8c3bd03b"
    loader.load_state_dict(native_state)
    assert loader.native
