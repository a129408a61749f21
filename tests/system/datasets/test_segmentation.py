"""Images and masks share their geometry."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from support.files import picture
from support.pixels import many_of, planes

CLASSES = (
    np.random.default_rng(0)
    .choice([1, 7, 21, 254], (6, 8))
    .astype(np.uint8)
    .repeat(8, 0)
    .repeat(8, 1)
)


@pytest.fixture
def pairs(tmp_path):
    """One sample, whose image shows its class numbers, and whose mask has a palette."""
    for name in ("images", "masks"):
        (tmp_path / name / "city").mkdir(parents=True)
    Image.fromarray(CLASSES).convert("RGB").save(tmp_path / "images/city/a.v1.bmp")
    mask = Image.fromarray(CLASSES)
    mask.putpalette(np.random.default_rng(1).integers(0, 256, 768, np.uint8).tobytes())
    mask.save(tmp_path / "masks/city/a.v1.png")
    return tmp_path / "images", tmp_path / "masks"


def test_a_palette_mask_gives_its_indices(pairs):
    (batch,) = stoker.DataLoader(stoker.SegmentationFolder(*pairs))
    assert batch[1].dtype == torch.int64
    assert np.array_equal(batch[1], [CLASSES])


@pytest.mark.parametrize("mask_fill", [255, 99])
def test_the_mask_follows_every_move_and_is_padded_with_its_own_fill(pairs, mask_fill):
    steps = [
        T.RandomResizedCrop(40, interpolation=0),
        T.RandomHorizontalFlip(),
        T.RandomRotation(30, expand=True),
        T.RandomApply([T.RandomAffine(10, (0.1, 0.1), (0.8, 1.2))]),
        T.Pad(2),
        T.CenterCrop(60),
        T.RandomCrop(64, pad_if_needed=True),
    ]
    images, masks = many_of(
        stoker.SegmentationFolder(*pairs, T.Compose(steps), mask_fill=mask_fill), 50
    )
    assert torch.equal(masks, torch.where(images[:, 0] == 0, mask_fill, images[:, 0].long()))
    assert not torch.equal(masks[0], masks[1])


def test_colours_and_filters_invent_no_class_and_shift_no_crop(pairs):
    steps = [T.ColorJitter(0.01), T.GaussianBlur(3, 0.1), T.Resize(77, 3), T.RandomCrop(30)]
    steps += [T.ToTensor(), T.RandomErasing(scale=(0.01, 0.02))]
    images, masks = many_of(stoker.SegmentationFolder(*pairs, T.Compose(steps)), 50)
    assert set(masks.unique().tolist()) == {1, 7, 21, 254}
    assert ((255 * images[:, 0] - masks).abs() < 4).float().mean((1, 2)).min() > 0.4
    masks = many_of(stoker.SegmentationFolder(*pairs, T.RandAugment(4)), 50)[1]
    assert set(masks.unique().tolist()) == {1, 7, 21, 254, 255}


def test_a_resized_mask_is_pillows_nearest(pairs):
    expected = Image.fromarray(CLASSES).resize((29, 101), Image.NEAREST)
    assert np.array_equal(stoker.SegmentationFolder(*pairs, T.Resize((101, 29)))[0][1], expected)


@pytest.mark.parametrize("is_stored_upright", [False, True])
def test_a_mask_stays_aligned_with_a_turned_image(pairs, is_stored_upright):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(CLASSES).save(pairs[0] / "city/a.v1.bmp", "PNG", exif=exif)
    if is_stored_upright:
        Image.fromarray(np.rot90(CLASSES, -1)).save(pairs[1] / "city/a.v1.png")
    dataset = stoker.SegmentationFolder(*pairs, exif_transpose=True)
    for image, mask in (dataset[0], dataset[0]):
        assert np.array_equal(mask, np.rot90(CLASSES, -1))
        assert np.array_equal(planes(image)[0], mask)


def test_python_transforms_get_both(pairs):
    transform = v2.Compose(
        [v2.RandomHorizontalFlip(1), v2.Pad(1), lambda image, mask: (image, mask + 1)]
    )
    with pytest.warns(UserWarning, match="lambda"):
        (batch,) = stoker.DataLoader(stoker.SegmentationFolder(*pairs, transform))
    assert np.array_equal(
        batch[1][0], np.pad(CLASSES[:, ::-1].astype(int), 1, constant_values=255) + 1
    )


class Preset:
    """In the shape of those in torchvision's reference scripts."""

    def __init__(self, *steps):
        self.transforms = v2.Compose(steps)

    def __call__(self, image, mask):
        return self.transforms(image, mask)


@pytest.mark.parametrize(
    "step",
    [
        v2.CenterCrop((53, 31)),
        v2.CenterCrop(71),
        v2.RandomCrop(70, pad_if_needed=True),
        v2.RandomZoomOut(side_range=(2, 3), p=1),
        v2.RandomApply(torch.nn.ModuleList([v2.Pad(2)]), 1),
        v2.RandomChoice([v2.RandomOrder([v2.Pad(2), v2.CenterCrop(70)])]),
        Preset(v2.Pad(2)),
    ],
)
def test_python_transforms_pad_the_mask_with_its_own_fill_too(pairs, step):
    transform = v2.Compose([step, lambda *both: both])
    image, mask = stoker.SegmentationFolder(*pairs, transform, mask_fill=99)[0]
    assert 99 in mask
    assert torch.equal(mask, torch.where(image[0] == 0, 99, image[0].long()))
    assert 0 in transform(picture(0), tv_tensors.Mask(CLASSES))[1], "the user's own was changed"


def test_a_fill_that_names_masks_is_obeyed(pairs):
    pad = v2.Pad(1, fill={tv_tensors.Mask: 5, "others": 0})
    assert stoker.SegmentationFolder(*pairs, pad)[0][1][0, 0] == 5


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (picture(0), "colours, not class numbers"),
        (Image.new("L", (5, 5)), "it is 5 x 5, and the image 48 x 64"),
    ],
)
def test_a_mask_that_cannot_be_right_is_damage(pairs, mask, message):
    mask.save(pairs[1] / "city/a.v1.png")
    with pytest.raises(stoker.SampleError, match=r"masks/city/a\.v1\.png.*" + message):
        stoker.SegmentationFolder(*pairs)[0]


def test_files_without_a_partner_are_named(pairs):
    picture(0).save(pairs[0] / "b.jpg")
    with pytest.warns(UserWarning, match=r"1 image\(s\).*no mask.*b\.jpg"):
        assert len(stoker.SegmentationFolder(*pairs)) == 1
    picture(0).save(pairs[1] / "c.png")
    with pytest.raises(stoker.ConfigError, match=r"c\.png has no image"):
        len(stoker.SegmentationFolder(*pairs))


MOVES = T.Compose([T.Resize((24, 32), 0), T.RandomVerticalFlip(1), T.Pad(1)])


def moved(classes, fill):
    return np.pad(classes[::-2, 1::2].astype(int), 1, constant_values=fill)


@pytest.mark.parametrize("mask_fill", [255, -100, 65535])
@pytest.mark.parametrize(
    ("format_name", "dtype", "times"),
    [("PNG", "u2", 257), ("PPM", "u2", 257), ("TIFF", "u2", 3), ("TIFF", "i4", -70_000)],
)
def test_large_class_numbers_share_a_batch_with_small_ones(
    pairs, format_name, dtype, times, mask_fill
):
    large = CLASSES.astype(dtype) * times
    picture(0).save(pairs[0] / "city/b.jpg")
    Image.fromarray(large).save(pairs[1] / "city/b.png", format_name)
    ((_, masks),) = stoker.DataLoader(
        stoker.SegmentationFolder(*pairs, MOVES, mask_fill=mask_fill), 2
    )
    assert np.array_equal(masks, [moved(CLASSES, mask_fill), moved(large, mask_fill)])


def test_large_class_numbers_turn_as_small_ones_do(pairs):
    steps = T.Compose([T.RandomResizedCrop(40), T.RandomRotation(40), T.RandomAffine(9, shear=9)])
    small, large = (
        many_of(stoker.SegmentationFolder(*pairs, steps, mask_values=values, mask_fill=0), 20)[1]
        for values in (None, {level: level * 1001 for level in (1, 7, 21, 254)})
    )
    assert torch.equal(small * 1001, large)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_colours_become_classes(pairs, mode):
    colors = {(1, 0, 0): 1, (0, 1, 0): 7, (9, 9, 9): 21, (224, 224, 192): 254}
    palette = np.zeros((256, 3), np.uint8)
    palette[list(colors.values())] = list(colors)
    Image.fromarray(palette[CLASSES]).convert(mode, palette=Image.ADAPTIVE).save(
        pairs[1] / "city/a.v1.png"
    )
    dataset = stoker.SegmentationFolder(*pairs, MOVES, mask_values=colors)
    assert np.array_equal(dataset[0][1], moved(CLASSES, 255))
    del colors[224, 224, 192]
    with pytest.raises(
        stoker.SampleError, match=r"colour \(224, 224, 192\), which mask_values lacks"
    ):
        stoker.SegmentationFolder(*pairs, mask_values=colors)[0]


def test_a_value_that_is_not_mapped_is_damage(pairs):
    with pytest.raises(stoker.SampleError, match="value 254, which mask_values lacks"):
        stoker.SegmentationFolder(*pairs, mask_values={1: 0, 7: 0, 21: 1})[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("files", "masks", "suffixes"),
    [
        (
            ["i/1.jpg", "m/1_segmentation.png", "i/1_superpixels.png"],
            "m",
            (".jpg", "_segmentation"),
        ),
        (["i/a/1.jpg", "i/a/1_seg.png"], "i", (None, "_seg.png")),
        (["i/1.JPG", "i/1.PNG"], "i", (None, ".png")),
        (["i/1.tif", "i/1_mask.tif"], "i", (".tif", "_mask.tif")),
        (["i/21_training.tif", "m/21_manual1.gif"], "m", ("_training.tif", "_manual1.gif")),
        (["i/1.png", "m/1.png", "i/1.gif", "m/overview.gif"], "m", (None, None)),
    ],
    ids=["ISIC", "ADE20K", "by extension", "one folder", "DRIVE", "stray GIFs"],
)
def test_layouts_as_they_are_shipped(tmp_path, files, masks, suffixes):
    for number, name in enumerate(files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 6), number).save(tmp_path / name, optimize=False)
    dataset = stoker.SegmentationFolder(
        tmp_path / "i", tmp_path / masks, image_suffix=suffixes[0], mask_suffix=suffixes[1]
    )
    assert dataset.samples == [(str(tmp_path / files[0]), None)]
    assert dataset[0][1].unique().tolist() == [1]


def test_a_suffix_that_no_file_has_is_named(pairs):
    with pytest.raises(stoker.ConfigError, match=r"mask_suffix '_m.png'; the first is 'city/a.v1"):
        len(stoker.SegmentationFolder(*pairs, mask_suffix="_m.png"))


def test_one_folder_without_suffixes_draws_a_warning(pairs):
    with pytest.warns(UserWarning, match=r"is its own mask.*mask_suffix="):
        len(stoker.SegmentationFolder(pairs[0], pairs[0]))
