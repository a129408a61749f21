"""The transforms that make tensors, and those that work on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._checks import dtype_name, image_dtype_number, pair, reals
from stoker._errors import ConfigError
from stoker.transforms._base import Reader, Step, Transform, torchvision_v2

__all__ = [
    "ConvertImageDtype",
    "Normalize",
    "PILToTensor",
    "RandomErasing",
    "ToDtype",
    "ToImage",
    "ToPureTensor",
    "ToTensor",
]


def _converted(image: Any, dtype: Any, scales: bool = True) -> Any:
    from stoker._torch import torch

    functional = torchvision_v2().functional
    tensor = image if isinstance(image, torch.Tensor) else functional.pil_to_tensor(image)
    if dtype_name(dtype) != "uint8" and not tensor.is_floating_point():
        tensor = tensor / 255
    elif dtype_name(dtype) == "uint8" and scales:
        return functional.to_dtype(tensor, torch.uint8, scale=True)
    return tensor.to(getattr(torch, dtype_name(dtype)))


@dataclass(eq=False)
class ToTensor(Transform):
    """Converts an image to float32, with values from 0 to 1 and the shape (C, H, W).

    It may be followed only by flips, crops that do not pad, one ``Normalize`` and one
    ``RandomErasing``. For float16 or bfloat16, pass ``dtype`` to the loader.
    """

    def _steps(self, reader: Reader) -> list[Step]:
        return ToDtype("float32", scale=True)._steps(reader)

    def _run(self, image: Any) -> Any:
        return _converted(image, "float32")


@dataclass(eq=False)
class ToDtype(Transform):
    """Converts an image to the given dtype. With a floating dtype, it acts like ``ToTensor``.

    Args:
        dtype: float32, float16, bfloat16 or uint8, as a dtype or its name.
        scale: Must be True for a floating dtype, whose values always run from 0 to 1.
    """

    dtype: Any
    scale: bool = False

    _kind = "to_dtype"

    def _fields(self) -> dict[str, Any]:
        number = image_dtype_number(self.dtype)
        if dtype_name(self.dtype) != "uint8" and not self.scale:
            raise ConfigError("a floating dtype always has values from 0 to 1; pass scale=True")
        return {"dtype": number}

    def _run(self, image: Any) -> Any:
        return _converted(image, self.dtype, self.scale)


@dataclass(eq=False)
class ConvertImageDtype(Transform):
    """The same as ``ToDtype(dtype, scale=True)``.

    Args:
        dtype: float32, float16, bfloat16 or uint8, as a dtype or its name.
    """

    dtype: Any

    def _steps(self, reader: Reader) -> list[Step]:
        return ToDtype(self.dtype, scale=True)._steps(reader)

    def _run(self, image: Any) -> Any:
        return _converted(image, self.dtype)


class _NoOp(Transform):
    """Images arrive as tensors in any case, and until then are treated as Pillow's."""

    def _steps(self, reader: Reader) -> list[Step]:
        return []


@dataclass(eq=False)
class PILToTensor(_NoOp):
    """Gives a uint8 tensor of shape (C, H, W). The daemon's images are that already."""


@dataclass(eq=False)
class ToImage(_NoOp):
    """Begins a pipeline in the style of torchvision's v2. In the daemon, it does nothing."""


@dataclass(eq=False)
class ToPureTensor(_NoOp):
    """Ends a pipeline in the style of torchvision's v2. In the daemon, it does nothing."""


@dataclass(eq=False)
class Normalize(Transform):
    """Computes ``(image - mean) / std`` for each channel. It comes after ``ToTensor``.

    Args:
        mean: One number, or one for each channel.
        std: One number, or one for each channel.
        inplace: Has no effect.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    _kind = "normalize"

    def _fields(self) -> dict[str, Any]:
        return {"mean": reals("mean", self.mean), "std": reals("std", self.std)}

    def _run(self, image: Any) -> Any:
        return torchvision_v2().functional.normalize(image, **self._fields())


@dataclass(eq=False)
class RandomErasing(Transform):
    """Overwrites a random rectangle in some images. Only ``Normalize`` may follow it.

    Args:
        p: The probability of applying it to an image.
        scale: The range of the rectangle's area, as fractions of the image's.
        ratio: The range of the rectangle's height divided by its width.
        value: What to write: one number, one for each channel, or "random" for noise with mean 0
            and variance 1.
        inplace: Ignored by the daemon.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    _kind = "erase"
    _is_by_chance = True

    def _fields(self) -> dict[str, Any]:
        is_noise = isinstance(self.value, str) and self.value == "random"
        return {
            "scale": pair("scale", self.scale),
            "ratio": pair("ratio", self.ratio),
            "values": [] if is_noise else reals("value", self.value),
        }
