"""The daemon's slow twin: it follows a recipe with the installed Pillow and torchvision."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from stoker._recording.recipes import AS_TORCH, FILTERS, PAD_MODES, Operation, Recipe


def _torchvision(is_v2: bool = False) -> Any:
    return importlib.import_module(f"torchvision.transforms{'.v2' * is_v2}.functional")


def _resize(image: Any, width: int, height: int, number: int, arithmetic: int, box: Any) -> Any:
    resample = FILTERS.index(number)
    if arithmetic != AS_TORCH:
        return image.resize((width, height), resample, box or None)
    v2 = _torchvision(is_v2=True)
    return v2.to_pil_image(v2.resize_image(v2.pil_to_tensor(image), [height, width], resample))


def _color(fill: tuple[int, ...]) -> Any:
    return fill if len(fill) > 1 else sum(fill)


def _pad(image: Any, left: int, top: int, right: int, bottom: int, mode: int, fill: Any) -> Any:
    sides = left, top, right, bottom
    if PAD_MODES[mode] == "constant":
        return ImageOps.expand(image, sides, _color(fill))
    return _torchvision().pad(image, sides, padding_mode=PAD_MODES[mode])


def _warp(image: Any, width: int, height: int, number: int, matrix: Any, fill: Any) -> Any:
    return image.transform(
        (width, height), Image.Transform.AFFINE, matrix, FILTERS.index(number), 1, _color(fill)
    )


def _alpha(image: Any, change: int) -> Any:
    return image.convert(("RGBA", "RGB", "RGBa", "RGBA")[change])


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "crop": lambda image, left, top, w, h: image.crop((left, top, left + w, top + h)),
    "flip": lambda image, axis: image.transpose(axis),
    "resize": _resize,
    "pad": _pad,
    "warp": _warp,
    "brightness": lambda image, factor: ImageEnhance.Brightness(image).enhance(factor),
    "contrast": lambda image, factor: ImageEnhance.Contrast(image).enhance(factor),
    "saturation": lambda image, factor: ImageEnhance.Color(image).enhance(factor),
    "sharpness": lambda image, factor: ImageEnhance.Sharpness(image).enhance(factor),
    "hue": lambda image, turn: _torchvision().adjust_hue(image, turn),
    "grayscale": lambda image, channels: image.convert("L").convert(
        "L" if channels == 1 else "RGB"
    ),
    "look_up": lambda image, table: image.point(list(table)),
    "autocontrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "alpha": _alpha,
    "blur": lambda image, w, h, sigma, is_v2, _: _torchvision(is_v2).gaussian_blur(
        image, [w, h], [sigma, sigma]
    ),
    "box_blur": lambda image, is_gaussian, radius, _: image.filter(
        (ImageFilter.GaussianBlur if is_gaussian else ImageFilter.BoxBlur)(radius)
    ),
}


def apply(operations: Iterable[Operation], image: Image.Image) -> Image.Image:
    for name, *arguments in operations:
        image = _OPERATIONS[name](image, *arguments)
    return image


def follow(recipe: Recipe) -> Image.Image:
    """A new image. It is gray for a palette image."""
    image = decoded = recipe.source.decoded()
    if recipe.decoding == "P":
        image = Image.frombytes("L", image.size, image.tobytes())
    elif recipe.decoding != image.mode:
        image = image.convert(recipe.decoding)
    image = apply(recipe.operations, image)
    return image.copy() if image is decoded else image


def levels_of(image: Image.Image) -> Any:
    """As rows, columns and channels."""
    return np.asarray(image).reshape(image.height, image.width, -1)
