import gzip
import os
import pickle
import shutil

import numpy as np
import pytest
import torchvision

import stoker
from stoker import transforms as T
from support.files import make_folder, make_idx, paths_in, picture, write_idx


def test_the_listing_is_torchvisions(tmp_path):
    names = ["b/10.jpg", "b/9.JPEG", "b/deep/er/1.png", "b/deep-x/1.jpg", "B/é.jpg", "a b/x.jpg"]
    for name in [*names, "b/notes.txt", "loose.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture(0).save(tmp_path / name, "png")
    (tmp_path / "linked").symlink_to("B")
    ours, theirs = stoker.ImageFolder(tmp_path), torchvision.datasets.ImageFolder(str(tmp_path))
    for name in ("classes", "class_to_idx", "samples", "targets"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert len(ours) == len(theirs) == 7


def test_hidden_entries_are_no_data(tmp_path):
    make_folder(tmp_path, 3)
    shutil.copytree(tmp_path / "class0", tmp_path / ".ipynb_checkpoints")
    (tmp_path / "class1" / "._a.jpg").write_bytes(b"resource fork")
    assert stoker.ImageFolder(tmp_path).targets == [0, 1, 2]


def test_an_empty_class_is_named_and_keeps_its_number(tmp_path):
    paths_in(make_folder(tmp_path, 3))[1].unlink()
    with pytest.warns(UserWarning, match="class1"):
        assert stoker.ImageFolder(tmp_path).targets == [0, 2]


def test_paths_need_not_be_text(tmp_path, service):
    root = make_folder(tmp_path / os.fsdecode(b"caf\xe9"), 3)
    odd = root / "class0" / os.fsdecode(b"\xff\n.jpg")
    odd.write_bytes(b"")
    loader = stoker.DataLoader(stoker.ImageFolder(root), service=service.name)
    assert (str(odd), 0) in loader.dataset.samples
    with pytest.raises(stoker.SampleError) as caught:
        list(loader)
    assert str(odd) in str(caught.value)
    assert service.status()["streams"][0]["dataset"].endswith("caf?")


def test_indexing_and_pickling(folder):
    data = pickle.loads(pickle.dumps(stoker.ImageFolder(folder, T.CenterCrop(9))))
    images, labels = next(iter(stoker.DataLoader(data, 37)))
    assert data[-1][0].equal(images[36])
    assert data[np.int64(20)][1] == labels[20] == 1
    with pytest.raises(IndexError):
        data[37]


def test_each_pass_rereads_the_transform(folder):
    data = stoker.ImageFolder(folder, T.Compose([T.CenterCrop(9)]))
    loader = stoker.DataLoader(data, 37)
    assert next(iter(loader))[0].shape[2] == 9
    data.transform.transforms[0].size = 11
    assert next(iter(loader))[0].shape[2] == 11
    data.transform = T.Resize((200, 200))
    assert next(iter(loader))[0].shape[2] == 200


def test_a_new_dataset_sees_new_files_and_an_open_one_does_not(tmp_path):
    before = stoker.ImageFolder(make_folder(tmp_path, 3))
    assert len(before) == 3
    picture(9).save(tmp_path / "class0" / "new.jpg")
    assert len(stoker.ImageFolder(tmp_path)) == 4
    assert len(list(stoker.DataLoader(before))) == 3


def test_how_a_dataset_decodes_cannot_be_changed_later(folder):
    with pytest.raises(stoker.ConfigError, match="mode is settled"):
        stoker.ImageFolder(folder).mode = "L"


def test_edited_samples_are_refused(folder):
    data = stoker.ImageFolder(folder)
    loader = stoker.DataLoader(data)
    data.targets[0] = 2
    with pytest.raises(stoker.ConfigError, match="targets were edited"):
        iter(loader)
    data.samples = data.samples[:5]
    with pytest.raises(stoker.ConfigError, match="samples were edited"):
        stoker.DataLoader(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda images, _: images.write_bytes(images.read_bytes()[:-1]), "truncated"),
        (lambda images, _: images.write_bytes(gzip.compress(images.read_bytes())[:-9]), "end of"),
        (lambda images, _: images.write_text("<html>"), "not an IDX file"),
        (lambda images, labels: shutil.copy(labels, images), "swapped"),
        (lambda _, labels: write_idx(labels, np.arange(4)), "has 4 labels"),
        (lambda _, labels: labels.unlink(), "No such file"),
    ],
)
def test_bad_idx_files(tmp_path, harm, message):
    images, labels, _ = make_idx(tmp_path, 5)
    harm(images, labels)
    with pytest.raises(stoker.ConfigError, match=message):
        len(stoker.Idx(images, labels))
