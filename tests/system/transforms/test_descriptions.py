"""C++ and Python each describe a transform to the daemon. tests/client has this pipeline in C++."""

import stoker
from stoker import transforms as T
from support.processes import ROOT

EVERY_TRANSFORM = [
    T.RGB(),
    T.Resize(40, "bicubic", 50),
    T.Resize((30, 31)),
    T.CenterCrop((28, 29)),
    T.Pad((1, 2), 3, "edge"),
    T.RandomCrop((20, 21), (1, 2, 3, 4), True, (5, 6, 7)),
    T.RandomResizedCrop((16, 17), (0.1, 0.9), (0.5, 2), "nearest"),
    T.RandomHorizontalFlip(0.1),
    T.RandomVerticalFlip(0.2),
    T.ColorJitter(0.5, 0, (0.25, 1), (-0.1, 0.2)),
    T.Grayscale(3),
    T.RandomGrayscale(0.25),
    T.GaussianBlur((5, 3), (0.5, 1)),
    T.RandomSolarize(99, 0.75),
    T.RandomRotation((-5, 6), "bilinear", False, (1, 2), 9),
    T.RandomAffine((-1, 2), (0.1, 0.2), (0.8, 1.1), (3, 4, 5, 6), "bicubic", 8, (7, 8)),
    T.RandAugment(3, 4, 21, "bilinear", 2),
    T.TrivialAugmentWide(11, "bicubic", 1),
    T.AutoAugment(T.AutoAugmentPolicy.SVHN, "bilinear", 4),
    T.RandomApply([T.RandomEqualize(1), T.RandomAutocontrast(0.25)], 0.75),
    T.RandomChoice([T.RandomPosterize(4), T.RandomInvert()], [1, 2]),
    T.Views([T.RandomAdjustSharpness(2), T.Compose([])]),
    T.ToTensor(),
    T.Normalize(0.5, 0.25),
    T.RandomErasing(0.5, (0.1, 0.2), (1, 2), 3),
]


def test_the_description_is_the_one_that_cpp_gives(folder, tmp_path):
    images = stoker.Images(folder, T.Compose(EVERY_TRANSFORM), mode="L")
    stoker.DataLoader(images).save_pipeline(tmp_path / "saved")
    words = (tmp_path / "saved").read_text().split()
    expected = (ROOT / "tests/support/every_transform.txt").read_text().split()
    assert words[words.index("grayscale:") :] == expected
