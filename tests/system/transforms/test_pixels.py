"""Promise 4: the pixels of torchvision on Pillow."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import transforms as V
from torchvision.transforms import functional as F

import stoker
from stoker import transforms as T
from support.files import folder_of, make_folder, make_idx, paths_in, picture, public_data

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def images_of(root, transform=None, mode="RGB", **arguments):
    loader = stoker.DataLoader(stoker.ImageFolder(root, transform, mode=mode), **arguments)
    return [image for images, _ in loader for image in images.clone()]


def differences(root, recipe, mode="RGB"):
    """Ours minus torchvision's, for a recipe that takes either module."""
    ours = images_of(root, T.Compose(recipe(T)), mode)
    theirs = [V.Compose(recipe(V))(Image.open(path).convert(mode)) for path in paths_in(root)]
    found = []
    for image, expected in zip(ours, map(F.pil_to_tensor, theirs), strict=True):
        assert image.shape == expected.shape
        found.append((image.int() - expected.int()).flatten())
    return torch.cat(found)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "saving",
    [
        {"subsampling": "4:4:4"},
        {"subsampling": "4:2:2"},
        {"subsampling": "4:2:0", "optimize": True},
        {"progressive": True},
        {"restart_marker_blocks": 3},
        {"keep_rgb": True},
        {"suffix": "png"},
    ],
    ids=str,
)
def test_decoding_and_cropping_are_exact(tmp_path, saving, mode):
    make_folder(tmp_path, 24, lambda sample: (1 + 7 * sample, 130 - 5 * sample), **saving)
    assert not differences(tmp_path, lambda _: [], mode).any()
    assert not differences(tmp_path, lambda M: [M.CenterCrop((21, 34))], mode).any()


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(24, 24), (200, 171), (7, 300), (1, 1), 33, 256])
def test_resize(folder, size, interpolation, mode):
    found = differences(
        folder, lambda M: [M.Resize(size, M.InterpolationMode(interpolation))], mode
    )
    assert not found.any()


@pytest.mark.parametrize(
    "recipe",
    [
        lambda M: [M.Resize(40, max_size=60)],
        lambda M: [M.Resize(64), M.CenterCrop(55)],
        lambda M: [M.CenterCrop(30), M.Resize(70)],
        lambda M: [M.Resize(12), M.Resize(80)],
        lambda M: [M.RandomHorizontalFlip(1), M.CenterCrop(31), M.RandomVerticalFlip(1)],
        lambda M: [M.RandomVerticalFlip(1), M.Resize((30, 41)), M.RandomHorizontalFlip(1)],
        lambda M: [M.RandomHorizontalFlip(1), M.Resize((30, 41), M.InterpolationMode.NEAREST)],
        lambda M: [M.RandomHorizontalFlip(0), M.CenterCrop(141)],
        lambda M: [M.RandomResizedCrop(32, scale=(9, 9))],
    ],
)
def test_chains(folder, recipe):
    assert not differences(folder, recipe).any()


@pytest.mark.parametrize("padding_mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(("padding", "size"), [(4, (56, 72)), ((1, 2, 3, 9), (59, 68))])
def test_padding(tmp_path, padding_mode, padding, size):
    def recipe(M):
        return [M.RandomCrop(size, padding, fill=(9, 80, 200), padding_mode=padding_mode)]

    assert not differences(make_folder(tmp_path, 3), recipe).any()


def coordinates(root):
    """One image whose red is its column and whose green is its row."""
    columns, lines = np.meshgrid(np.arange(200), np.arange(150))
    (root / "class").mkdir()
    image = Image.fromarray(np.dstack([columns, lines, lines]).astype(np.uint8))
    image.save(root / "class" / "coordinates.png")
    return image


@pytest.mark.parametrize(
    "recipe",
    [
        lambda M: [M.RandomResizedCrop(64, interpolation=M.InterpolationMode.NEAREST)],
        lambda M: [M.RandomCrop((90, 70), padding=8), M.RandomHorizontalFlip(0.3)],
        lambda M: [M.RandomCrop(170, pad_if_needed=True), M.RandomVerticalFlip()],
    ],
)
def test_random_boxes_have_torchvisions_distribution(tmp_path, recipe):
    draws = 2000
    image = coordinates(tmp_path)
    torch.manual_seed(0)
    ours = torch.stack(images_of(tmp_path, T.Compose(recipe(T)), sampler=[0] * draws, seed=0))
    theirs = torch.stack([F.pil_to_tensor(V.Compose(recipe(V))(image)) for _ in range(draws)])

    def distribution(crops, channel, at):
        return crops[:, channel, at, at].bincount(minlength=256).cumsum(0) / draws

    for channel, at in [(0, 0), (1, 0), (0, -1), (1, -1), (1, 30)]:
        # Kolmogorov and Smirnov's bound, for one chance in a thousand.
        assert (
            distribution(ours, channel, at) - distribution(theirs, channel, at)
        ).abs().max() < 0.062


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_finishing_is_exact(tmp_path, dtype, channels_last):
    make_folder(tmp_path, 6, (67, 45))
    data = stoker.ImageFolder(tmp_path, T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)]))
    images, labels = next(
        iter(stoker.DataLoader(data, 6, dtype=dtype, channels_last=channels_last))
    )
    reference = torchvision.datasets.ImageFolder(
        tmp_path, V.Compose([V.ToTensor(), V.Normalize(MEAN, STD)])
    )
    expected = next(iter(torch.utils.data.DataLoader(reference, 6)))
    torch.testing.assert_close(
        [images, labels], [expected[0].to(dtype), expected[1]], rtol=0, atol=0
    )
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert images.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_keeps_its_one_channel(tmp_path, suffix):
    *paths, pixels = make_idx(tmp_path, 12, side=28, suffix=suffix)
    images, _ = next(iter(stoker.DataLoader(stoker.Idx(*paths), 12)))
    assert np.array_equal(images, pixels[:, None])
    resized = stoker.Idx(*paths, T.Resize((300, 300)))[3][0]
    expected = F.pil_to_tensor(V.Resize((300, 300))(Image.fromarray(pixels[3])))
    assert torch.equal(resized, expected)


def test_content_decides_the_format(tmp_path):
    picture(0).save(tmp_path / "image.png")
    root = folder_of(tmp_path / "data", tmp_path / "image.png")
    assert not differences(root, lambda _: []).any()


def test_photographs():
    found = differences(public_data("photos"), lambda M: [M.Resize(256), M.CenterCrop(224)])
    assert not found.any()


def pillows_verdict(path, mode):
    try:
        return F.pil_to_tensor(Image.open(path).convert(mode))
    except (OSError, SyntaxError, ValueError):
        return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_public_corpus_is_read_and_refused_as_by_pillow(tmp_path, mode):
    corpus = public_data("corpus")
    paths = sorted(
        path
        for pattern in ("jpeg*/**/*.jpg", "jpeg*/*.mpo", "png*/*.png")
        for path in corpus.glob(pattern)
        # Debian's libjpeg-turbo refuses these; the README's limits say so.
        if "lossless" not in path.parent.name
    )
    assert len(paths) > 300
    data = stoker.ImageFolder(folder_of(tmp_path, *paths), mode=mode)
    loader = stoker.DataLoader(data, on_error="skip")
    expected = [pillows_verdict(path, mode) for path in paths]
    for _ in range(2):
        wrong = [
            str(path.relative_to(corpus))
            for path, pixels, batch in zip(paths, expected, loader, strict=True)
            if batch.valid[0] != (pixels is not None)
            or (pixels is not None and not torch.equal(batch[0][0], pixels))
        ]
        assert wrong == []


@pytest.mark.parametrize("step", [T.ConvertImageDtype(torch.uint8), T.ToDtype(torch.uint8, True)])
def test_floats_are_scaled_back_to_levels_in_python(step):
    image = picture(0)
    assert T.Compose([T.ToTensor(), lambda x: x, step])(image).equal(F.pil_to_tensor(image))
