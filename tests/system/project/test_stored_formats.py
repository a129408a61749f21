"""What version 1 of each format holds, in tests/formats, must keep its meaning in every release."""

import hashlib
import json
import pickle
import shutil
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms

import stoker
from stoker import transforms as T
from support.batches import indices
from support.commands import counts, report
from support.files import write_idx
from support.processes import ROOT, daemons
from support.shards import write_tar
from support.web_server import web_server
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


FAR = "http://data.invalid"


def write_far_files(root):
    """The same bytes with any Pillow, since a saved index holds a hash of the shard's."""
    images = {f"{n}.ppm": b"P6 9 9 255 " + bytes([n]) * 243 for n in range(4)}
    for name, content in images.items():
        (root / name).write_bytes(content)
    (root / "list.csv").write_text("id,kind,words\n2,b,two\n3,a,three\n")
    members = [("0.ppm", images["0.ppm"]), ("0.cls", "a"), ("0.txt", "zero")]
    members += [("1.ppm", images["1.ppm"]), ("1.cls", "b"), ("1.txt", "one")]
    write_tar(root / "a.tar", members, tarfile.USTAR_FORMAT)
    return root


@pytest.fixture
def far(tmp_path, monkeypatch):
    """A daemon whose proxy serves those files, so that their URLs need no port."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    with (
        web_server(write_far_files(tmp_path)) as proxy,
        daemons(http_proxy=proxy.url) as service,
    ):
        shutil.copytree(FORMATS / "remote-listing-1", cache / "stoker/listings")
        yield proxy, service


def test_a_remote_shards_saved_index_spares_reading_it(far, monkeypatch):
    proxy, service = far
    monkeypatch.setenv("STOKER_SERVICE", service.name)
    dataset = stoker.WebDataset(f"{FAR}/a.tar", label="cls", text="txt")
    assert (len(dataset), proxy.reads()) == (2, [])
    ((images, labels, captions),) = stoker.DataLoader(dataset, 2)
    assert (images[:, 0, 0, 0].tolist(), labels.tolist()) == ([0, 1], [0, 1])
    assert list(captions) == ["zero", "one"]


def test_a_pipeline_file_with_a_mix_of_a_table_and_shards(far, tmp_path):
    file = ["--pipeline", FORMATS / "pipeline-1-mix.txt", "--service", far[1].name]
    assert counts(report("check", *file)["output_sizes"]) == {"8x8": 4}
    cells = report("preview", *file, "-o", tmp_path / "sheet.png")["cells"]
    assert {cell["legend"] for cell in cells} == {"a: zero", "b: one", "b: two", "a: three"}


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
