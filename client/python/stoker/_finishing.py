"""The transforms that make tensors, and those that work on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stoker._arguments import dtype_name, dtype_number, image_dtype_number, pair, real, reals
from stoker._errors import ConfigError
from stoker._transform import Reader, Step, Transform, torchvision_v2


def _converted(image: Any, dtype: Any) -> Any:
    from stoker._torch import torch

    functional = torchvision_v2().functional
    tensor = image if isinstance(image, torch.Tensor) else functional.pil_to_tensor(image)
    if dtype_name(dtype) != "uint8" and not tensor.is_floating_point():
        tensor = tensor / 255
    return tensor.to(getattr(torch, dtype_name(dtype)))


@dataclass(eq=False)
class ToTensor(Transform):
    def _steps(self, reader: Reader) -> list[Step]:
        return [("ToDtype", dtype_number("float32"))]

    def _run(self, image: Any) -> Any:
        return _converted(image, "float32")


@dataclass(eq=False)
class ToDtype(Transform):
    dtype: Any
    scale: bool = False

    def _members(self) -> tuple[Any, ...]:
        number = image_dtype_number(self.dtype)
        if dtype_name(self.dtype) != "uint8" and not self.scale:
            raise ConfigError("a floating dtype always has values from 0 to 1; pass scale=True")
        return (number,)

    def _run(self, image: Any) -> Any:
        return _converted(image, self.dtype)


@dataclass(eq=False)
class ConvertImageDtype(Transform):
    dtype: Any

    def _steps(self, reader: Reader) -> list[Step]:
        return ToDtype(self.dtype, scale=True)._steps(reader)

    def _run(self, image: Any) -> Any:
        return _converted(image, self.dtype)


class _Unneeded(Transform):
    """Images arrive as tensors in any case, and until then are treated as Pillow's."""

    def _steps(self, reader: Reader) -> list[Step]:
        return []


@dataclass(eq=False)
class PILToTensor(_Unneeded):
    pass


@dataclass(eq=False)
class ToImage(_Unneeded):
    pass


@dataclass(eq=False)
class ToPureTensor(_Unneeded):
    pass


@dataclass(eq=False)
class Normalize(Transform):
    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def _members(self) -> tuple[Any, ...]:
        return reals("mean", self.mean), reals("std", self.std)

    def _run(self, image: Any) -> Any:
        return torchvision_v2().functional.normalize(image, *self._members())


@dataclass(eq=False)
class RandomErasing(Transform):
    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def _members(self) -> tuple[Any, ...]:
        is_noise = isinstance(self.value, str) and self.value == "random"
        values = [] if is_noise else reals("value", self.value)
        return real("p", self.p), pair("scale", self.scale), pair("ratio", self.ratio), values
