"""torchvision's steps that are recorded in one go."""

import gc
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as T
from torchvision.transforms import functional as F
from torchvision.transforms import v2

import stoker
from support.processes import ROOT, python, run
from support.recording import Files, assert_as_in_python

BICUBIC = T.InterpolationMode.BICUBIC


class Fixed(T.ColorJitter):
    @staticmethod
    def get_params(*_):
        return torch.arange(4), 0.5, None, None, None


def by_chance(library, p=0.5):
    flips = library.RandomHorizontalFlip(), library.RandomVerticalFlip()
    steps = [*flips, library.RandomGrayscale(), library.RandomApply([ImageOps.invert, flips[0]])]
    for step in steps:
        step.p = p
    return library.Compose(steps)


def at_the_threshold(image):
    """torch rounds the chance to float32, so that it equals the number drawn."""
    for step in by_chance(T).transforms + by_chance(v2).transforms:
        for nudge in (-1e-12, 0, 1e-12):
            with torch.random.fork_rng([]):
                step.p = torch.rand(1).item() + nudge
            image = step(image)
            with torch.random.fork_rng([]):
                step.p = np.float64(torch.rand(1).item() + nudge)
            image = step(image)
    return image


def in_doubles(image):
    torch.set_default_dtype(torch.float64)
    try:
        return by_chance(T)(image)
    finally:
        torch.set_default_dtype(torch.float32)


def with_own_rand(image):
    with mock.patch.object(torch, "rand", torch.zeros):
        return by_chance(T)(image)


def refuse(image):
    raise ValueError


def with_a_step_that_raises(image):
    """The step must not be tried again, with another number."""
    try:
        return T.RandomApply([refuse])(image)
    except ValueError:
        return F.vflip(image)


STEPS = {
    "chances": by_chance(T),
    "chances of v2": by_chance(v2),
    "certainties": T.Compose([by_chance(T, 0), by_chance(T, 1)]),
    "a tensor for a chance": by_chance(T, torch.tensor(0.5)),
    "chances at the threshold": at_the_threshold,
    "chances in doubles": in_doubles,
    "chances without autograd": torch.inference_mode()(by_chance(T).__call__),
    "chances from another rand": with_own_rand,
    "a chance to raise": with_a_step_that_raises,
    "all colours": T.ColorJitter(0.4, 0.4, 0.2, 0.1),
    "saturation alone": T.ColorJitter(saturation=(0.5, 2)),
    "no colours": T.ColorJitter(),
    "own draws": Fixed(0.4),
    "gray": T.Compose([T.Grayscale(), T.ColorJitter(0.4, 0.4, 0.2, 0.1), T.RandomResizedCrop(9)]),
    "crop": T.RandomResizedCrop((20, 31), interpolation=BICUBIC),
    "whole ratios": T.RandomResizedCrop(20, ratio=(1, 2)),
    "no wide crop fits": T.RandomResizedCrop(20, (0.9, 1), (5.0, 6.0)),
    "no tall crop fits": T.RandomResizedCrop(20, (0.9, 1), (0.1, 0.2)),
    "no crop is so large": T.RandomResizedCrop(20, (2, 3), (0.2, 5.0)),
    "beyond the edge": lambda image: F.resized_crop(image, -5, 3, 40, 500, [17, 12], BICUBIC),
    "to the crop's size": lambda image: F.hflip(F.resized_crop(image, 1, 2, 17, 12, [17, 12])),
    "to one side": lambda image: F.resized_crop(image, 1, 2, 17, 12, [20], BICUBIC),
}


@pytest.mark.parametrize("name", STEPS)
def test_pixels_info_and_the_next_random_number_are_torchvisions(photos, name):
    def load(path):
        image = STEPS[name](Image.open(path).convert("RGB"))
        return F.to_tensor(image.resize((24, 24))), torch.rand(1), len(image.info)

    threshold = gc.get_threshold()
    assert_as_in_python(lambda: Files(photos, load), epochs=2)
    assert gc.get_threshold() == threshold


@pytest.mark.parametrize("library", [T, v2])
def test_a_chance_makes_no_tensor(photos, library):
    steps, drawn = by_chance(library), []

    def load(path):
        image = Image.open(path).convert("RGB").resize((24, 24))
        calls = []
        sys.setprofile(lambda _, event, function: event == "c_call" and calls.append(function))
        image = steps(image)
        sys.setprofile(None)
        drawn.append(torch.rand in calls)
        return F.to_tensor(image)

    list(stoker.DataLoader(Files(photos, load), 4, execution="python"))
    assert all(drawn)
    list(stoker.DataLoader(Files(photos, load), 4))
    assert not drawn[-1]


def test_a_changed_torchvision_is_followed(photos):
    script = """
        from pathlib import Path
        from PIL import Image
        from torchvision import transforms as T
        from torchvision.transforms import functional as F
        sys.path.append(sys.argv[2])
        from support.recording import Files, assert_as_in_python

        F.adjust_hue = lambda image, factor: F.adjust_contrast(image, 1 + factor)
        F.crop = lambda image, top, left, height, width: image.crop((0, 0, width, height))
        steps = T.Compose([T.RandomResizedCrop(16), T.ColorJitter(hue=0.4), T.ToTensor()])
        load = lambda path: steps(Image.open(path).convert("RGB"))
        print(assert_as_in_python(lambda: Files(Path(sys.argv[1]), load)).explain().execution)
    """
    assert run(*python(script, photos, ROOT / "tests", torch=True)).stdout == "recorded\n"
