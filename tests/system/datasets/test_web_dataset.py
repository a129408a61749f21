"""Tar shards, read in place."""

import gzip
import io
import json
import os
import subprocess
import tarfile
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from support.batches import indices
from support.files import let_files_settle, picture, public_data
from support.pixels import planes
from support.processes import BIN, run
from support.shards import make_shards, write_tar


@pytest.mark.parametrize("pattern", ["part-{0000..0002}.tar", "part-*.tar", "part-000{0,1,2}.tar"])
@pytest.mark.parametrize("cache", ["auto", "none"])
def test_a_shuffle_spans_all_shards(tmp_path, pattern, cache):
    dataset = stoker.WebDataset(make_shards(tmp_path, 3, 10) / pattern)
    loader = stoker.DataLoader(dataset, 10, shuffle=True, seed=0, cache=cache)
    for _ in range(2):
        batches = list(loader)
        assert sorted(indices(batches)) == list(range(30))
        assert set((batches[0].indices // 10).tolist()) == {0, 1, 2}
        for images, labels in batches:
            assert np.array_equal(images, [planes(picture(int(label), 16, 12)) for label in labels])
    assert dataset.samples[12] == (f"{tmp_path}/part-0001.tar/2.png", 12)


def test_the_public_sample_equals_what_tarfile_and_pillow_give():
    shard = public_data("corpus") / "webdataset" / "sample.tar"
    dataset = stoker.WebDataset(shard)
    assert len(dataset) == 90
    with tarfile.open(shard) as tar:
        for sample, (path, label) in enumerate(dataset.samples):
            name = os.path.basename(path)
            assert label == int(tar.extractfile(name.replace("png", "cls")).read())
            image = Image.open(io.BytesIO(tar.extractfile(name).read())).convert("RGB")
            assert np.array_equal(dataset[sample][0], planes(image))


@pytest.mark.parametrize(
    ("members", "options", "expected"),
    [
        ({"a.cls": "\ufeffdog\r\n", "b.cls": "cat"}, {}, torch.tensor([1, 0])),
        ({"a.json": '{"label": 4, "x": 1}', "b.json": '{"label": 2}'}, {}, torch.tensor([4, 2])),
        ({"a.json": "7", "b.json": "8"}, {}, torch.tensor([7, 8])),
        ({"a.json": "[1, 0.5]", "b.json": "[0, 2]"}, {}, torch.tensor([[1, 0.5], [0, 2]])),
        (
            {"a.json": '{"y": "b"}', "b.json": '{"y": "a"}'},
            {"label": "json:y"},
            torch.tensor([1, 0]),
        ),
        ({"a.txt": "ein Bär", "b.txt": "", "a.json": '{"url": ""}'}, {}, ("ein Bär", "")),
        ({"a.txt": "x", "b.txt": "y", "a.cls": "1", "b.cls": "2"}, {"label": "txt"}, ("x", "y")),
        ({"a.cls": "1"}, {"label": "none"}, None),
        ({}, {}, None),
    ],
)
def test_labels_captions_or_neither(tmp_path, members, options, expected):
    shard = write_tar(tmp_path / "a.tar", {"a.jpg": 0, "b.PNG": 1} | members)
    dataset = stoker.WebDataset(shard, **options)
    (batch,) = stoker.DataLoader(dataset, 2)
    assert len(batch) == len(dataset[0]) == (1 if expected is None else 2)
    if isinstance(expected, tuple):
        assert (batch.to("cpu")[1], dataset[0][1]) == (expected, expected[0])
    elif expected is not None:
        torch.testing.assert_close(batch[1], expected)


@pytest.mark.parametrize("tar_format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_grouped_by_key_wherever_they_stand(tmp_path, tar_format):
    long = "猫 " * 60
    members = {
        "v1.0/a.jpg": 0,
        f"{long}.jpg": 1,
        "v1.0/._a.jpg": b"",
        "README.md": "",
        "LICENSE": "",
    }
    members |= {"v1.0/a.seg.png": 2, f"{long}.seg.png": 3, f"{long}.cls": "5", "v1.0/a.cls": "4"}
    shard = write_tar(tmp_path / "a.tar", members, tar_format)
    with pytest.warns(UserWarning, match=r"seg\.png in .*a\.tar is left out"):
        assert stoker.WebDataset(shard).samples == [
            (f"{shard}/v1.0/a.jpg", 4),
            (f"{shard}/{long}.jpg", 5),
        ]
    assert np.array_equal(
        stoker.WebDataset(shard, image="seg.png")[1][0], planes(picture(3, 16, 12))
    )


def test_gnu_tars_hard_links_are_followed(tmp_path):
    picture(0).save(tmp_path / "a.png")
    os.link(tmp_path / "a.png", tmp_path / "b.png")
    subprocess.run(["tar", "cf", "all.tar", "./a.png", "./b.png"], cwd=tmp_path, check=True)
    assert np.array_equal(stoker.WebDataset(tmp_path / "all.tar")[1][0], planes(picture(0)))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"a.jpg": 0, "a.cls": "1", "b.jpg": 1}, r"b\.jpg has no \.cls"),
        (
            {"a.jpg": 0, "a.cls": "1", "b.2.jpg": 1, "b.2.cls": "1"},
            r"b\.2\.jpg belongs to no image",
        ),
        ([("a.jpg", 0), ("a.jpg", 1)], "belong to one sample"),
        ({"a.jpg": 0, "a.json": "{"}, r"a\.json is not JSON"),
        ({"a.jpg": 0, "a.json": '{"y": 1}'}, "json:KEY"),
        ({"a.jpg": 0, "a.cls": " "}, r"a\.cls holds no label"),
        ({"a.mp3": b""}, "no sample has an image"),
    ],
)
def test_a_fault_names_shard_and_member(tmp_path, members, message):
    with pytest.raises(stoker.ConfigError, match=r"a\.tar.*" + message):
        len(stoker.WebDataset(write_tar(tmp_path / "a.tar", members)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (gzip.compress, "unpack it"),
        (lambda whole: whole[:700], "truncated"),
        (lambda whole: whole[: whole.rindex(b"1.png")], "truncated"),
        (lambda whole: b"<html>" * 200, "not a whole tar file"),
        (lambda whole: b"", "empty"),
    ],
)
def test_a_shard_that_is_not_a_whole_plain_tar_is_refused(tmp_path, spoil, message):
    shard = make_shards(tmp_path, 2, 2) / "part-0001.tar"
    shard.write_bytes(spoil(shard.read_bytes()))
    with pytest.raises(stoker.ConfigError, match=r"part-0001\.tar.*" + message):
        len(stoker.WebDataset(tmp_path / "*.tar"))


def test_negative_numbers_are_no_range(tmp_path):
    with pytest.raises(stoker.ConfigError, match=r"part-.?-3\.\.-1"):
        stoker.WebDataset(tmp_path / "part-{-3..-1}.tar")


def test_a_missing_shard_is_named(tmp_path):
    with pytest.raises(stoker.ConfigError, match=r"part-0002\.tar"):
        stoker.WebDataset(make_shards(tmp_path, 2, 1) / "part-{0000..0002}.tar")


def test_a_rewritten_shard_is_noticed_by_the_open_dataset_and_by_the_saved_index(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"a.png": 0, "a.cls": "1"})
    let_files_settle()
    loader = stoker.DataLoader(stoker.WebDataset(shard), cache="none")
    write_tar(shard, {"a.png": 0, "a.cls": "2"})
    let_files_settle()
    with pytest.raises(stoker.SampleError, match="has changed since"):
        list(loader)
    assert stoker.WebDataset(shard).targets == [2]


def test_a_slip_in_a_class_name_draws_a_warning(tmp_path):
    shard = write_tar(tmp_path / "a.tar", {"a.png": 0, "a.cls": "cat", "b.png": 1, "b.cls": "Cat"})
    with pytest.warns(UserWarning, match="'Cat' and 'cat' are two classes"):
        assert stoker.WebDataset(shard).classes == ["Cat", "cat"]


def test_empty_shards_at_the_start_do_not_drop_the_labels(tmp_path):
    write_tar(tmp_path / "a.tar", {})
    write_tar(tmp_path / "b.tar", {"README": "no sample"})
    write_tar(tmp_path / "c.tar", {"0.png": 0, "0.cls": "4", "1.png": 1, "1.cls": "2"})
    assert stoker.WebDataset(tmp_path / "*.tar").targets == [4, 2]


def test_labels_that_only_the_first_sample_lacks_are_not_dropped_in_silence(tmp_path):
    write_tar(tmp_path / "a.tar", {"0.png": 0})
    write_tar(tmp_path / "b.tar", {"1.png": 1, "1.cls": "2"})
    let_files_settle()
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"no labels are taken.*b\.tar has 1\.cls"):
            assert stoker.WebDataset(tmp_path / "*.tar").targets == []
    checked = run(BIN / "stoker", "check", tmp_path / "*.tar")
    assert "no labels are taken" in checked.stdout + checked.stderr
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(stoker.WebDataset(tmp_path / "*.tar", label="none")) == 2


def test_json_is_read_as_python_writes_it(tmp_path):
    def shard(*labels):
        members = {}
        for key, label in enumerate(labels):
            noise = {"nan": np.nan, "inf": -np.inf, "half": "\ud83d", "big": 10**400, "in": [{}]}
            members |= {
                f"{key}.png": 0,
                f"{key}.json": json.dumps(noise | {"label": label}, indent=1),
            }
        return stoker.WebDataset(write_tar(tmp_path / f"{len(os.listdir(tmp_path))}.tar", members))

    assert shard(2**53 + 1, 2.0, True).targets == [2**53 + 1, 2, 1]
    assert np.array_equal(shard(0.5, np.nan).targets, [0.5, np.nan], equal_nan=True)
    assert shard("1.10", "1.1", "a", "b", "c").classes == ["1.1", "1.10", "a", "b", "c"]
    assert shard(["b", "a"], ["b"]).targets == [[1, 1], [0, 1]]
    assert shard('"猫"\\', "😀").classes == ['"猫"\\', "😀"]


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ({"text": "txt"}, (3, "a cat")),
        ({"label": "json:y", "text": "json:caption"}, (5, "un chat\ufffd")),
        ({"label": "none", "text": "txt"}, ("a cat",)),
        ({"label": [], "text": "json:alt"}, ("",)),
    ],
)
def test_a_label_and_a_caption_together(tmp_path, members, expected):
    meta = json.dumps({"y": 5, "alt": None, "caption": "un chat\ud83d"})
    shard = write_tar(
        tmp_path / "a.tar", {"a.png": 0, "a.cls": "3", "a.txt": "a cat", "a.json": meta}
    )
    dataset = stoker.WebDataset(shard, **members)
    ((_, *entries),) = stoker.DataLoader(dataset)
    assert tuple(entry[0] for entry in entries) == dataset[0][1:] == expected
    with pytest.raises(stoker.ConfigError, match=r"no .caption beside it.*text="):
        len(stoker.WebDataset(shard, text="caption"))
    with pytest.raises(stoker.ConfigError, match="no text under title"):
        stoker.WebDataset(shard, text="json:title")[0]


def test_a_gif_or_avif_is_the_image_of_a_sample_without_another(tmp_path):
    members = {"a.avif": 0, "b.gif": 1, "b.png": 2}
    dataset = stoker.WebDataset(write_tar(tmp_path / "a.tar", members))
    assert [os.path.basename(path) for path, _ in dataset.samples] == ["a.avif", "b.png"]
