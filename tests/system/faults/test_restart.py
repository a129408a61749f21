"""A dataset object keeps its listing, also when its files change and the daemon is restarted."""

import shutil
import warnings

import pytest
from torch.utils.data import Subset

import stoker
from support.batches import AUGMENT
from support.files import let_files_settle, make_folder, paths_in, picture
from support.processes import daemons


def image_folder(root):
    return stoker.ImageFolder(root / "images", AUGMENT)


def image_list(root):
    return stoker.ImageList(root / "list.csv", transform=AUGMENT)


def segmentation(root):
    return stoker.SegmentationFolder(root / "images", root / "masks", AUGMENT)


def subset(root):
    return Subset(image_folder(root), range(1, 24))


def write_list(root):
    lines = [f"{path},{path.parent.name}\n" for path in paths_in(root / "images")]
    (root / "list.csv").write_text("".join(lines))


@pytest.fixture
def root(tmp_path):
    for path in paths_in(make_folder(tmp_path / "images", 24)):
        mask = tmp_path / "masks" / path.parent.name / f"{path.stem}.png"
        mask.parent.mkdir(parents=True, exist_ok=True)
        picture(int(path.stem)).convert("L").save(mask)
    write_list(tmp_path)
    let_files_settle()
    return tmp_path


def add_files(root):
    for kind, suffix in (("images", "jpg"), ("masks", "png")):
        shutil.copytree(root / kind / "class0", root / kind / "another")
        shutil.copy(root / kind / f"class0/00000.{suffix}", root / kind / f"class1/0.{suffix}")
    write_list(root)
    let_files_settle()


def content(batches):
    return [[entry.tolist() for entry in batch] for batch in batches]


@pytest.mark.parametrize("make", [image_folder, image_list, segmentation, subset])
def test_added_files_stay_out(root, make):
    with daemons() as first:
        loader = stoker.DataLoader(make(root), 2, True, seed=0, service=first.name)
        loader.set_epoch(0)
        expected, walk = content(loader), iter(loader)
        seen = content([next(walk)])
    add_files(root)
    with daemons(name=first.name):
        assert seen + content(walk) == expected == content(loader)
        if make is not subset:
            assert len(stoker.DataLoader(make(root), service=first.name)) == 33


def test_a_deleted_file_is_a_damaged_sample_at_its_place(root):
    with daemons() as first:
        loader = stoker.DataLoader(image_folder(root), service=first.name)
    (gone := paths_in(root / "images")[5]).unlink()
    with daemons(name=first.name):
        walk = iter(loader)
        assert [next(walk).indices.item() for _ in range(5)] == list(range(5))
        with pytest.raises(stoker.SampleError, match=str(gone)):
            next(walk)
        assert [batch.indices.item() for batch in walk] == list(range(6, 24))
        assert loader.dataset.samples[5][0] == str(gone)


def test_a_daemon_that_has_forgotten_the_dataset(root, service, numbers):
    data = image_folder(root)
    stoker.DataLoader(data, service=service.name).close()
    for count in range(1, 7):
        stoker.DataLoader(numbers(count), service=service.name).close()
    add_files(root)
    assert len(list(stoker.DataLoader(data, service=service.name))) == 24


def test_a_rank_that_is_back_first_does_not_take_the_others_listing_for_a_dispute(root):
    with daemons(ranks=2) as first:
        arguments = {"seed": 0, "world_size": 2, "service": first.name, "cache": "encoded"}
        ranks = [
            stoker.DataLoader(image_folder(root), 2, True, rank=r, **arguments) for r in (0, 1)
        ]
        for rank in ranks:
            rank.set_epoch(0)
        expected = list(map(content, ranks))
    add_files(root)
    with daemons(ranks=2, name=first.name) as second, warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(2):
            assert list(map(content, ranks)) == expected
        assert all(status["peers"]["files_borrowed"] > 0 for status in second.statuses())
