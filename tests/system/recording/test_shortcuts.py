"""torchvision's steps that are recorded in one go."""

import gc

import pytest
import torch
from PIL import Image
from torchvision import transforms as T
from torchvision.transforms import functional as F

from support.processes import ROOT, python, run
from support.recording import Files, assert_as_in_python

BICUBIC = T.InterpolationMode.BICUBIC


class Fixed(T.ColorJitter):
    @staticmethod
    def get_params(*_):
        return torch.arange(4), 0.5, None, None, None


STEPS = {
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
