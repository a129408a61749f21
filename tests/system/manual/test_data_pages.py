"""The pages on datasets, remote data, caches and GPUs.

tests/system/remote/test_s3.py also runs remote.md's example, against an S3 server.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from support.batches import rows
from support.files import let_files_settle
from support.manual import blocks, examples, run_example
from support.shards import make_shards, write_tar
from support.web_server import web_server


def make_the_layouts():
    """A block of text is a table below its name, or the paths of images."""
    images = ["aptos/train_images/000c1434d8d7.png"]
    for name, text in (block.split("\n", 1) for block in blocks("datasets", "text")):
        if name.endswith(".png"):
            images += name, *text.split()
            continue
        Path(name).parent.mkdir()
        Path(name).write_text(text)
        images += [
            f"{Path(name).parent}/{path}" for path in re.findall(r"[\w/]+\.(?:jpg|png)", text)
        ]
    for path in map(Path, images):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (40, 40)).save(path)
    for name in ("shards", "web", "code"):
        Path(name).mkdir()
        Path(name, "0.bin").write_bytes(bytes(2000))
    for shard in range(2):
        write_tar(f"shards/part-000{shard}.tar", {"a.png": 0, "a.cls": "1", "a.txt": "a caption"})
    np.save("images.npy", np.zeros((3, 40, 40, 3), np.uint8))
    np.save("labels.npy", np.arange(3))


def run_alone(code):
    """A page's first example takes nothing for granted but its files."""
    run_example(code, defined := {})
    return defined


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", examples("python", "datasets"))
def test_each_layout_is_read_without_a_warning(names, code):
    make_the_layouts()
    exec(code, names)
    assert list(stoker.DataLoader(names["data"], execution="native"))


def test_the_first_dataset_gives_the_shapes_in_its_comment(names, capsys):
    defined = run_alone(blocks("datasets", "python")[0])
    assert capsys.readouterr().out.startswith("torch.Size([32, 3, 224, 224]) torch.Size([32])\n")
    assert (defined["images"].dtype, defined["labels"].dtype) == (torch.float32, torch.int64)
    assert defined["data"].targets == names["labels"]


def test_a_url_gives_the_batches_of_a_local_copy(tmp_path):
    (code,) = blocks("remote", "python")
    (tmp_path / "train").mkdir()
    make_shards(tmp_path / "train", 2, 5)

    def next_epoch_from(root):
        torch.manual_seed(0)
        with run_alone(code.replace("s3://my-bucket", root))["loader"] as loader:
            return rows(loader)

    with web_server(tmp_path) as server:
        remote = next_epoch_from(server.url)
    assert remote == next_epoch_from(str(tmp_path))
    assert sorted(label for _, _, label, _ in remote) == list(range(10))


@pytest.mark.usefixtures("names")
def test_the_cache_spares_decoding_and_changes_no_batch(service, monkeypatch):
    monkeypatch.setenv("STOKER_SERVICE", service.name)
    let_files_settle()
    (code,) = blocks("cache", "python")
    with run_alone(code)["loader"] as loader:
        (totals,) = service.totals()
        assert totals["pixel_hits"] >= len(loader.dataset)
        assert totals["files_read"] <= 2 * len(loader.dataset)
        cached = rows(loader)
    with run_alone(code.replace('cache="auto"', 'cache="none"'))["loader"] as loader:
        assert rows(loader) == cached


@pytest.mark.usefixtures("names")
def test_batches_arrive_on_the_models_device():
    (code,) = blocks("gpu", "python")
    defined = run_alone(code)
    weight = defined["model"].weight
    assert defined["images"].device == defined["labels"].device == weight.device
    assert weight.grad.any()
