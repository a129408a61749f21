"""Every image below a folder, with no label."""

import os
import random

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from support.files import picture
from support.pixels import planes
from support.processes import BIN, daemons, run

NAMES = ["b.PNG", "z.jpg", "a/deep.bmp", "a/b/deeper.png"]


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate([*NAMES, ".hidden.png", ".cache/c.png"]):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(tmp_path / "data" / name)
    (tmp_path / "data/notes.txt").write_text("no image")
    return tmp_path / "data"


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_batch_is_the_images_alone_in_the_order_of_their_folders(root, mode):
    data = stoker.Images(f"{root}/", mode=mode)
    assert data.samples == [(str(root / name), None) for name in NAMES]
    assert (data.classes, data.targets) == ([], [])
    ((images,),) = stoker.DataLoader(data, 4)
    assert np.array_equal(images, [planes(Image.open(root / n).convert(mode)) for n in NAMES])
    assert np.array_equal(data[-1], images[-1:])


def test_thousands_of_like_names_are_in_pythons_order(tmp_path):
    """Long lists are sorted in another way than short ones."""
    draw = random.Random(0)
    pieces = ["a", "B", "0", " ", ".png", "é", "図", "🙂"]
    names = {f"n01_{''.join(draw.choices(pieces, k=draw.randrange(8)))}.png" for _ in range(20_000)}
    picture(0).save(tmp_path / "first.png")
    (tmp_path / "data").mkdir()
    for name in names:
        os.link(tmp_path / "first.png", tmp_path / "data" / name)
    listed = [os.path.basename(path) for path, _ in stoker.Images(tmp_path / "data").samples]
    assert listed == sorted(names)


def test_the_listing_holds_across_a_restart(root):
    with daemons() as service:
        loader = stoker.DataLoader(stoker.Images(root), 4, service=service.name)
        service.stop()
    picture(9).save(root / "added.png")
    with daemons(name=service.name):
        assert [len(images) for (images,) in loader] == [4]
    assert len(stoker.Images(root)) == 5


def test_its_pipeline_file_can_be_checked(root, tmp_path):
    stoker.DataLoader(stoker.Images(root, T.AutoAugment())).save_pipeline(tmp_path / "saved")
    assert "4 samples" in run(BIN / "stoker", "check", "--pipeline", tmp_path / "saved").stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "No such file"), ("notes.txt", "Not a directory"), ("empty", "it has no image")],
)
def test_a_root_without_images_is_named(root, name, message):
    (root / "empty").mkdir()
    with pytest.raises(stoker.ConfigError, match=f"{name}.*{message}"):
        len(stoker.Images(root / name))
