"""Inputs in the shape of those that users of other loaders have reported."""

import gzip
import warnings

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import transforms as tv
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from support.commands import cli, report
from support.files import picture
from support.shards import write_tar

pytestmark = pytest.mark.filterwarnings("error", "ignore:this loader runs in Python")


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "a/air").mkdir(parents=True)
    for name in ("a.jpg", "b.jpg", "c.jpg", "00a1.png", "a/air/1.jpg"):
        picture(0, 8, 6).save(tmp_path / name)
    Image.new("L", (8, 6), 4).save(tmp_path / "a.png")

    def make(content, name="list.csv", **columns):
        (tmp_path / name).write_text(content)
        return stoker.ImageList(tmp_path / name, tmp_path, **columns)

    return make


def warnings_of(action):
    with warnings.catch_warnings(record=True, action="always") as caught:
        action()
    return [str(warning.message) for warning in caught]


def only_warning(dataset):
    """Over two epochs."""
    (message,) = warnings_of(lambda: [*(loader := stoker.DataLoader(dataset)), *loader])
    return message


@pytest.mark.parametrize(
    ("cells", "separator", "classes"),
    [
        (["scab", "scab rust", "rust"], " ", ["rust", "scab"]),
        (["Mass", "Mass|Edema", "Edema"], "|", ["Edema", "Mass"]),
        (["16 0", "16 0", "0 16"], " ", ["0", "16"]),
    ],
)
@pytest.mark.parametrize("title", ["labels", "finding"])
def test_tags(listed, cells, separator, classes, title):
    text = f"image,{title}\n" + "".join(map("{}.jpg,{}\n".format, "abc", cells))
    guessed = listed(text)
    assert f"label_separator='{separator}'" in only_warning(guessed)
    assert guessed.classes == sorted(set(cells))
    dataset = listed(text, label=title, label_separator=separator)
    assert dataset.classes == classes
    assert dataset.targets == [[name in cell for name in classes] for cell in cells]
    assert listed(text, label=title).classes == guessed.classes


def test_tags_that_are_mostly_single_numbers(listed):
    with pytest.raises(
        stoker.ConfigError, match=r"line 3: '16 0' is not a number.*label_separator"
    ):
        len(listed("Id,Target\na.jpg,16\nb.jpg,16 0\nc.jpg,0\n"))


@pytest.mark.parametrize("header", ["filepath\ttitle\n", ""])
def test_captions(listed, header):
    text, column = header + "a.jpg\ta dog runs\n", "title" if header else 1
    assert f"text={column!r}" in only_warning(listed(text))
    assert listed(text, text=column)[0][1:] == ("a dog runs",)


def test_masks(listed):
    assert "mask='mask'" in only_warning(listed("image,mask\na.jpg,a.png\n"))
    assert listed("image,mask\na.jpg,a.png\n", mask="mask")[0][1].tolist() == [[4] * 8] * 6


@pytest.mark.parametrize(
    ("text", "guess", "named"),
    [
        ("label,image,split\ncat,a.jpg,train\ndog,b.jpg,train\n", [0, 0], [0, 1]),
        ("path,label,fold\na.jpg,3,0\n", [[3, 0]], [3]),
    ],
)
def test_a_label_among_other_columns(listed, text, guess, named):
    guessed = listed(text)
    assert "label='label'" in only_warning(guessed)
    assert (guessed.targets, listed(text, label="label").targets) == (guess, named)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,tiger shark\nb.jpg,tiger cat\nc.jpg,Persian cat\n",
        "patient,image,diagnosis\n7,a.jpg,1\n7,b.jpg,0\n",
        "id,file,breed\n17,a.jpg,great dane\n18,b.jpg,great dane\n",
        "file,x,y\na.jpg,1,2\n",
    ],
)
def test_a_plain_guess_draws_no_warning(listed, text):
    assert warnings_of(lambda: len(listed(text))) == []


@pytest.mark.parametrize("folder", ["", "train_images/"])
def test_ids_without_an_extension(listed, tmp_path, folder):
    (tmp_path / "train_images").mkdir()
    (tmp_path / "00a1.png").rename(tmp_path / folder / "00a1.png")
    text, pattern = "id_code,diagnosis\n00a1,2\n", folder + "{id_code}.png"
    with pytest.raises(stoker.ConfigError, match=r"line 2.*'id_code', 'diagnosis'") as raised:
        len(listed(text))
    assert f"image='{pattern}'" in str(raised.value)
    assert listed(text, image=pattern).samples == [(f"{tmp_path}/{folder}00a1.png", 2)]


def test_findings_with_gaps(listed):
    text = "Path,Sex,Age,Edema,Mass\na.jpg,Female,68,1.0,\nb.jpg,Male,41,,-1.0\n"
    with pytest.raises(stoker.ConfigError, match=r"label=.*'Path', 'Sex', 'Age', 'Edema', 'Mass'"):
        len(listed(text))
    targets = listed(text, label=["Edema", "Mass"]).targets
    assert np.array_equal(targets, [[1, np.nan], [np.nan, -1]], equal_nan=True)


def test_paths_that_begin_with_a_slash_and_mean_the_root(listed, tmp_path):
    assert listed("/a/air/1.jpg 0\n").samples == [(f"{tmp_path}/a/air/1.jpg", 0)]


@pytest.mark.parametrize("columns", [{}, {"image": "file_name", "label": "label"}])
def test_hugging_faces_metadata(listed, tmp_path, columns):
    dataset = listed('{"file_name": "a.jpg", "label": 0}\n', "metadata.jsonl", **columns)
    assert dataset.samples == [(f"{tmp_path}/a.jpg", 0)]


@pytest.fixture
def pairs(tmp_path):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    return tmp_path / "images", tmp_path / "masks"


def test_cityscapes(pairs):
    picture(0, 8, 6).save(pairs[0] / "x_leftImg8bit.png")
    for number, kind in enumerate(["color", "instanceIds", "labelIds"]):
        Image.new("L", (8, 6), number).save(pairs[1] / f"x_gtFine_{kind}.png")
    with pytest.raises(
        stoker.ConfigError, match=r"image_suffix='_leftImg8bit.png'.*mask_suffix=.*_gtFine_labelIds"
    ):
        len(stoker.SegmentationFolder(*pairs))
    suffixes = {"image_suffix": "_leftImg8bit.png", "mask_suffix": "_gtFine_labelIds.png"}
    ((_, mask),) = stoker.DataLoader(stoker.SegmentationFolder(*pairs, **suffixes))
    assert mask.unique().tolist() == [2]


def assert_gives_torchs_batch(root):
    dataset = torchvision.datasets.ImageFolder(root, tv.Compose([tv.CenterCrop(8), tv.ToTensor()]))
    (batch,) = stoker.DataLoader(dataset, execution="native")
    assert torch.equal(batch[0][0], dataset[0][0])


def test_a_gif_named_jpg(tmp_path):
    (tmp_path / "class").mkdir()
    picture(0).save(tmp_path / "class/a.jpg", "GIF")
    assert_gives_torchs_batch(tmp_path)


def test_199_megapixels_where_pillows_limit_is_lifted(tmp_path, monkeypatch):
    (tmp_path / "class").mkdir()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    Image.new("L", (14_110, 14_110), 77).save(tmp_path / "class/a.jpg")
    assert_gives_torchs_batch(tmp_path)


def test_a_compressed_shard_on_the_command_line(tmp_path):
    shard = write_tar(tmp_path / "x.tar", {"a.png": 0})
    (tmp_path / "x.tar.gz").write_bytes(gzip.compress(shard.read_bytes()))
    assert "compressed" in cli("check", tmp_path / "x.tar.gz", code=2).stderr


def checks_warning(*words):
    (message,) = report("check", *words)["warnings"]
    assert f"warning:  {message}" in cli("check", *words).stdout
    return message


def test_a_mask_of_0_and_255(pairs):
    for name in "ab":
        picture(0, 8, 6).save(pairs[0] / f"{name}.png")
        Image.fromarray(np.eye(6, 8, dtype=np.uint8) * 255).save(pairs[1] / f"{name}.png")
    for pad in (T.Pad(8), v2.Compose([v2.Pad(8), lambda *both: both])):
        messages = warnings_of(lambda pad=pad: list(stoker.DataLoader(padded(pairs, pad))))
        assert sum("mask_values={0: 0, 255: 1}" in message for message in messages) == 1
        (_, mask), _ = stoker.DataLoader(padded(pairs, pad, mask_values={0: 0, 255: 1}))
        assert (mask[0, 0, 0], mask[0, 8, 8], mask[0, 8, 9]) == (255, 1, 0)
        assert len(list(stoker.DataLoader(padded(pairs, pad, mask_fill=0)))) == 2
    assert len(list(stoker.DataLoader(padded(pairs, T.RandomHorizontalFlip())))) == 2
    assert "foreground" in checks_warning(pairs[0], "--labels", pairs[1])


def padded(pairs, pad, **options):
    return stoker.SegmentationFolder(*pairs, pad, **options)


def test_16_bit_gray(tmp_path):
    for name in "ab":
        Image.new("I;16", (8, 6), 1000).save(tmp_path / f"{name}.png")
    assert "a.png has 16-bit" in only_warning(stoker.Images(tmp_path))
    assert "in 2 samples" in checks_warning(tmp_path)


@pytest.mark.parametrize("columns", [{}, {"label": "label"}])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\na.jpg,\nb.jpg,\n", "column 'label' is empty in every row"),
        ("image,label\na.jpg,cat\nb.jpg,cat\u00a0\n", r"'cat\u00a0' has a no-break space"),
    ],
)
def test_labels_that_are_not_what_they_seem(listed, tmp_path, text, message, columns):
    assert message in only_warning(listed(text, **columns))
    assert message in checks_warning(tmp_path / "list.csv")
