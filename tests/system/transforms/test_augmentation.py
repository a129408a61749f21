"""The colour, warp and erase transforms beside torchvision's."""

import collections
import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import autoaugment, v2

import stoker
from stoker import transforms as T
from support.batches import rows
from support.files import folder_of, make_folder, paths_in, picture
from support.pixels import distance, many_of, planes

SIZES = [(64, 48), (37, 50), (33, 33), (130, 7)]
MODES = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC]


def fixed(**values):
    return {name: (value, value) for name, value in values.items()}


FIXED = [
    *[
        ("ColorJitter", fixed(**{name: factor}))
        for name in ("brightness", "contrast", "saturation")
        for factor in (0, 0.37, 1.9)
    ],
    *[("ColorJitter", fixed(hue=turn)) for turn in (-0.5, -0.13, 0.001, 0.31)],
    ("Grayscale", {}),
    ("Grayscale", {"num_output_channels": 3}),
    ("RandomGrayscale", {"p": 1}),
    ("RandomSolarize", {"threshold": 99.5, "p": 1}),
    ("RandomEqualize", {"p": 1}),
    ("RandomAutocontrast", {"p": 1}),
    *[("RandomPosterize", {"bits": value, "p": 1}) for value in (1, 5, 8)],
    ("RandomInvert", {"p": 1}),
    *[("RandomAdjustSharpness", {"sharpness_factor": value, "p": 1}) for value in (0, 0.4, 2, 7.3)],
    ("Pad", {"padding": 3, "fill": 7}),
    *[
        ("Pad", {"padding": [1, 2, 3, 4], "padding_mode": mode})
        for mode in ("edge", "reflect", "symmetric")
    ],
    *[
        ("RandomRotation", fixed(degrees=angle) | {"interpolation": mode, "fill": 9} | more)
        for angle, mode in itertools.product((0, 17.3, 90, -131, 180), MODES)
        for more in ({}, {"expand": True}, {"center": [5, 9]})
    ],
    *[
        ("RandomAffine", arguments | {"interpolation": mode})
        for mode in MODES
        for arguments in (
            fixed(degrees=0, scale=1.3),
            fixed(degrees=33.3, scale=0.7, shear=12.0) | {"fill": 200},
            fixed(degrees=-5) | {"shear": [3, 3, -20, -20], "center": [2, 3]},
        )
    ],
]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("png"), len(SIZES), SIZES.__getitem__, 1, "png")


def largest_difference(root, own, theirs, mode="RGB"):
    dataset = stoker.ImageFolder(root, own, mode=mode)
    assert stoker.DataLoader(dataset).native
    largest = 0
    for sample, path in enumerate(paths_in(root)):
        found, expected = planes(dataset[sample][0]), planes(theirs(Image.open(path).convert(mode)))
        assert found.shape == expected.shape
        largest = max(largest, np.abs(found - expected).max())
    return largest


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("library", [v1, v2])
def test_fixed_parameters_give_pillows_very_levels(pictures, library, mode):
    wrong = []
    for name, arguments in FIXED:
        theirs = getattr(library, name)(**arguments)
        for own in (getattr(T, name)(**arguments), theirs):
            if difference := largest_difference(pictures, own, theirs, mode):
                wrong.append((own, difference))
    assert wrong == []


def test_hue_is_pillows_for_a_million_colours(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), np.uint8)
    Image.fromarray(colours).save(tmp_path / "all.bmp")
    jitter = v1.ColorJitter(**fixed(hue=0.2))
    assert (
        largest_difference(folder_of(tmp_path / "set", tmp_path / "all.bmp"), jitter, jitter) == 0
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(("kernel", "sigma"), [(1, 1), (3, 0.1), (5, 0.8), ((23, 9), 2.0), (13, 9)])
def test_blur_is_within_a_level(pictures, mode, kernel, sigma):
    own, theirs = T.GaussianBlur(kernel, sigma), v2.GaussianBlur(kernel, sigma)
    assert largest_difference(pictures, own, theirs, mode) <= 1


def outcomes(policy, image, bins):
    """Every image that one operation of a policy can give, with its probability."""
    is_trivial = isinstance(policy, v1.TrivialAugmentWide)
    space = policy._augmentation_space(31, *([] if is_trivial else [image.size[::-1]]))
    chances = {}
    for (name, (magnitudes, signed)), index, sign in itertools.product(
        space.items(), bins, (1, -1)
    ):
        magnitude = float(magnitudes[index]) * (sign if signed else 1) if magnitudes.ndim else 0.0
        result = autoaugment._apply_op(image, name, magnitude, policy.interpolation, policy.fill)
        key = planes(result).astype(np.uint8).tobytes()
        chances[key] = chances.get(key, 0) + 1 / (2 * len(space) * len(bins))
    return chances


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("interpolation", MODES)
@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide"])
def test_policies_give_torchvisions_images_as_often(tmp_path, name, interpolation, mode):
    picture(3).point(lambda level: 20 + level * 3 // 4).save(tmp_path / "dull.png")
    arguments = {"num_ops": 1, "magnitude": 13} if name == "RandAugment" else {}
    policy = getattr(v1, name)(interpolation=interpolation, fill=50, **arguments)
    image = Image.open(tmp_path / "dull.png").convert(mode)
    chances = outcomes(policy, image, [13] if arguments else range(31))
    root = folder_of(tmp_path / "set", tmp_path / "dull.png")
    images, _ = many_of(stoker.ImageFolder(root, policy, mode=mode), 6000)
    counts = dict.fromkeys(chances, 0)
    for found in images.numpy():
        assert found.tobytes() in counts
        counts[found.tobytes()] += 1
    expected = 6000 * np.array(list(chances.values()))
    chi_squared = ((np.array(list(counts.values())) - expected) ** 2 / expected).sum()
    assert chi_squared < len(counts) + 5 * (2 * len(counts)) ** 0.5


RANDOM = {
    "jitter": lambda L: L.ColorJitter(0.4, 0.6, 0.8, 0.2),
    "gray": lambda L: L.RandomGrayscale(0.3),
    "blur": lambda L: L.GaussianBlur(9),
    "solarize": lambda L: L.RandomSolarize(128, 0.2),
    "rotation": lambda L: L.RandomRotation(50),
    "affine": lambda L: L.RandomAffine(20, (0.1, 0.3), (0.6, 1.2), (-10, 30, 0, 10)),
    "apply": lambda L: L.RandomApply([L.ColorJitter(0.9), L.RandomVerticalFlip()], 0.8),
    "choice": lambda L: L.RandomChoice([L.Grayscale(3), L.RandomRotation(90)], [1, 3]),
    "randaugment": lambda L: L.RandAugment(3, 15),
    "erasing": lambda L: L.Compose([L.ToTensor(), L.RandomErasing(0.7, value=-1)]),
    "noise": lambda L: L.Compose([L.ToTensor(), L.RandomErasing(1, value="random")]),
}


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.slow
def test_random_parameters_have_torchvisions_distribution(pictures, name):
    count = 1500
    image, theirs = Image.open(paths_in(pictures)[0]), RANDOM[name](v1)
    torch.manual_seed(0)
    expected = [theirs(image) for _ in range(count)]
    expected = np.stack([each if torch.is_tensor(each) else planes(each) for each in expected])
    found = many_of(stoker.ImageFolder(pictures, RANDOM[name](T)), count)[0].numpy()
    measures = [
        lambda images: images[:, 0].mean((1, 2)),
        lambda images: images.std((1, 2, 3)),
        lambda images: images[:, :, :16].mean((1, 2, 3)),
        lambda images: images[:, :, :, :16].mean((1, 2, 3)),
        lambda images: np.abs(images[:, 0] - images[:, 2]).mean((1, 2)),
        lambda images: np.abs(np.diff(images)).mean((1, 2, 3)),
    ]
    for measure in measures:
        assert (
            distance(*(measure(each.astype(float)).round(2) for each in (found, expected))) < 0.08
        )


@pytest.mark.parametrize("place", range(3))
def test_erasing_writes_its_value_at_its_place_among_the_steps(pictures, place):
    steps = [T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]
    plain = many_of(stoker.ImageFolder(pictures, T.Compose(steps)), 1)[0][0]
    value = torch.tensor([3, 4, 5], dtype=torch.float32 if place else torch.uint8).view(3, 1, 1)
    expected = T.Compose(steps[place:])(value)
    steps.insert(place, T.RandomErasing(1, value=[3, 4, 5]))
    for channels_last in (False, True):
        dataset = stoker.ImageFolder(pictures, T.Compose(steps))
        for image in many_of(dataset, 20, channels_last=channels_last)[0]:
            ys, xs = (image != plain).any(0).nonzero().T
            erased = image[:, ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
            assert torch.equal(erased, expected.expand_as(erased))


def test_views_come_from_one_image_with_randomness_of_their_own(pictures):
    crop = T.Compose([T.RandomCrop(5), T.RandomHorizontalFlip()])
    views = T.Views([crop, crop, T.Grayscale()])
    transform = T.Compose([T.ColorJitter(0.5), views, T.ToTensor()])
    (first, second, gray), labels = many_of(stoker.ImageFolder(pictures, transform), 30)
    assert (first.shape, gray.shape, labels.shape) == ((30, 3, 5, 5), (30, 1, 48, 64), (30,))
    assert all(not torch.equal(a, b) for a, b in zip(first, second, strict=True))
    twins = T.Compose([T.ColorJitter(0.5), T.Views(T.CenterCrop(5), 2)])
    (first, second), _ = many_of(stoker.ImageFolder(pictures, twins), 30)
    assert torch.equal(first, second)
    assert not torch.equal(first[0], first[1])


def test_bytes_depend_on_neither_threads_nor_batch_size_nor_cache(folder):
    steps = [RANDOM[name](T) for name in ("jitter", "blur", "affine", "randaugment", "noise")]
    dataset = stoker.ImageFolder(
        folder, T.Compose([T.Resize(40), T.Pad(2), T.RandomCrop(32), *steps])
    )
    expected = rows(stoker.DataLoader(dataset, 37, True, seed=1, threads=1, cache="none"))
    for batch_size in (1, 5):
        assert rows(stoker.DataLoader(dataset, batch_size, True, seed=1)) == expected


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([T.ToTensor(), T.ColorJitter(0.1)], "ColorJitter works on 8-bit pixels"),
        ([T.ToTensor(), T.RandomErasing(), T.RandomVerticalFlip()], "before RandomErasing"),
        ([T.RandomApply([T.ToTensor()])], "inside RandomApply"),
        ([T.RandomApply([T.Grayscale()])], "1 channel and others 3"),
        ([T.Views([T.ToTensor(), T.Pad(1)])], "the same ToTensor"),
        ([T.GaussianBlur(4)], "must be odd"),
        ([T.GaussianBlur(99)], r"00000\.png.*too large"),
        ([T.ColorJitter(hue=0.6)], "hue"),
        ([T.RandAugment(magnitude=31)], "magnitude"),
        ([T.RandomSolarize(1, float("nan"))], "p is nan"),
        ([T.MixUp(num_classes=3)], "batch_transform"),
    ],
)
def test_what_cannot_work_is_refused(pictures, steps, message):
    with pytest.raises(stoker.ConfigError, match=message):
        next(iter(stoker.DataLoader(stoker.ImageFolder(pictures, T.Compose(steps)))))


def auto_augment_outcomes(transform, image):
    """Every image that torchvision's AutoAugment can give, with its probability."""
    is_v2 = isinstance(transform, v2.Transform)
    policies = transform._policies if is_v2 else transform.policies

    def applied(image, name, index, sign):
        if is_v2:
            make_magnitudes, signed = transform._AUGMENTATION_SPACE[name]
            magnitudes = make_magnitudes(10, image.height, image.width)
            apply, fill = transform._apply_image_or_video_transform, transform._fill
        else:
            magnitudes, signed = transform._augmentation_space(10, image.size[::-1])[name]
            apply, fill = autoaugment._apply_op, transform.fill
        magnitude = 0.0 if index is None else float(magnitudes[index]) * (sign if signed else 1)
        return apply(image, name, magnitude, transform.interpolation, fill)

    chances = {}
    for steps, signs in itertools.product(policies, itertools.product((0, 1, -1), repeat=2)):
        result, chance = image, 1 / len(policies)
        for (name, p, index), sign in zip(steps, signs, strict=True):
            chance *= p / 2 if sign else 1 - p
            result = applied(result, name, index, sign) if sign else result
        if chance > 0:
            key = planes(result).astype(np.uint8).tobytes()
            chances[key] = chances.get(key, 0) + chance
    return chances


@pytest.mark.parametrize("policy", list(v1.AutoAugmentPolicy), ids=str)
@pytest.mark.parametrize(("library", "mode"), [(v1, "RGB"), (v2, "RGB"), (T, "L")])
def test_auto_augment_gives_torchvisions_images_as_often(tmp_path, library, mode, policy):
    picture(3).save(tmp_path / "picture.png")
    arguments = policy, Mode.BILINEAR, 50
    theirs = (v2 if library is T else library).AutoAugment(*arguments)
    chances = auto_augment_outcomes(theirs, Image.open(tmp_path / "picture.png").convert(mode))
    root = folder_of(tmp_path / "set", tmp_path / "picture.png")
    images, _ = many_of(stoker.ImageFolder(root, library.AutoAugment(*arguments), mode=mode), 6000)
    counts = collections.Counter(found.tobytes() for found in images.numpy())
    assert sum(counts[key] for key in chances) == 6000
    expected = 6000 * np.array(list(chances.values()))
    chi_squared = ((np.array([counts[key] for key in chances]) - expected) ** 2 / expected).sum()
    assert chi_squared < len(chances) + 5 * (2 * len(chances)) ** 0.5


def test_auto_augment_with_edited_policies_stays_in_python(pictures):
    edited = v1.AutoAugment()
    edited.policies = [(("Invert", 1, None), ("Invert", 0, None))]
    with pytest.raises(stoker.ConfigError, match="its policies have been edited"):
        stoker.DataLoader(stoker.ImageFolder(pictures, edited), execution="native")
    own = T.AutoAugment("svhn", "bicubic")(picture(0))
    assert own.size == picture(0).size


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_rgb_gives_three_channels_also_from_the_cache(pictures, mode):
    theirs = v2.Compose([v2.RGB(), v2.Pad(2, (1, 2, 3)), v2.RandomInvert(1)])
    own = T.Compose([T.RGB(), T.Pad(2, (1, 2, 3)), T.RandomInvert(1)])
    assert [largest_difference(pictures, each, theirs, mode) for each in (own, theirs)] == [0, 0]
