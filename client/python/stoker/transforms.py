"""torchvision's transforms, with its names, arguments and defaults, and Views.

They describe work that the daemon does. Where Python has to run one, torchvision's own is called.
"""

from stoker._composing import Compose, RandomApply, RandomChoice, Views
from stoker._effects import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandAugment,
    RandomAffine,
    RandomGrayscale,
    RandomRotation,
    RandomSolarize,
    TrivialAugmentWide,
)
from stoker._finishing import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    RandomErasing,
    ToDtype,
    ToImage,
    ToPureTensor,
    ToTensor,
)
from stoker._framing import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from stoker._mixers import CutMix, MixUp
from stoker._transform import InterpolationMode

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "MixUp",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
]
