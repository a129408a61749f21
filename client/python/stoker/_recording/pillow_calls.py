"""Pillow's calls as changes to a recipe.

Each takes only arguments that all supported versions treat alike. For others it raises one of
REFUSALS, and Pillow itself then does the work, or raises its own error.
"""

import functools
import math
import operator
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from stoker._recording import private, recipes
from stoker._recording.recipes import CHANNELS, FILTERS, Recipe, Undeferrable, require

REFUSALS = (Undeferrable, TypeError, ValueError, LookupError, AttributeError, OverflowError)

_CHOOSES_ORDER_OF_PASSES = private.PILLOW_MAJOR >= 13
_NUMBERS = (int, float, np.integer, np.floating)
_MAX_BLUR_RADIUS = 24
# Beyond this, Pillow's warps leave their fixed-point arithmetic.
_MAX_COORDINATE = 32_000


def number(value: Any) -> float:
    require(isinstance(value, _NUMBERS) and math.isfinite(value))
    return float(value)


def wholes(values: Any) -> tuple[int, ...]:
    require(isinstance(values, tuple | list))
    return tuple(map(operator.index, values))


def has_plain_colors(recipe: Recipe) -> bool:
    return recipe.mode in ("RGB", "L")


@functools.lru_cache(256, typed=True)
def _levels_of_color(mode: str, color: Any, *_types: type) -> tuple[int, ...]:
    return tuple(Image.new(mode, (1, 1), color).tobytes())


def fill_levels(recipe: Recipe, color: Any) -> tuple[int, ...]:
    require(color is not None and (recipe.mode != "P" or type(color) is int))
    types = map(type, color) if isinstance(color, tuple) else ()
    return _levels_of_color(recipe.mode, color, *types)


def convert(recipe: Recipe, mode: Any = None) -> Recipe:
    if mode == recipe.mode or (mode is None and recipe.mode != "P"):
        return recipe
    require(mode in ("RGB", "L", "RGBA"))
    if mode == "RGBA":
        return convert(recipe, "RGB").then(("alpha", recipes.ADD_ALPHA), mode=mode)
    if not recipe.operations and recipe.decoding == recipe.source.mode:
        return Recipe(recipe.source, mode, (), mode, recipe.size)
    require(recipe.mode != "P")
    if recipe.mode == "RGBA":
        return convert(recipe.then(("alpha", recipes.DROP_ALPHA), mode="RGB"), mode)
    return recipe.then(("grayscale", CHANNELS[mode]), mode=mode)


def copy(recipe: Recipe) -> Recipe:
    return recipe


def crop(recipe: Recipe, box: Any = None) -> Recipe:
    if box is None:
        return recipe
    require(isinstance(box, tuple | list))
    left, top, right, bottom = [side if type(side) is int else round(number(side)) for side in box]
    width, height = recipe.size
    require((right - left) * (bottom - top) <= (Image.MAX_IMAGE_PIXELS or math.inf))
    if 0 <= left < right <= width and 0 <= top < bottom <= height:
        return recipe.cropped(left, top, right - left, bottom - top)
    x, y = max(left, 0), max(top, 0)
    end_x, end_y = min(right, width), min(bottom, height)
    require(x < end_x and y < end_y)
    inside = recipe.cropped(x, y, end_x - x, end_y - y)
    return inside.padded((x - left, y - top, right - end_x, bottom - end_y), "constant")


def _filter_number(recipe: Recipe, resample: Any) -> int:
    require(isinstance(resample, int) and 0 <= resample < len(FILTERS))
    return recipes.NEAREST if recipe.mode == "P" else FILTERS[int(resample)]


def resize(
    recipe: Recipe, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Recipe:
    width, height = size = wholes(size)
    interpolation = _filter_number(
        recipe, Image.Resampling.BICUBIC if resample is None else resample
    )
    old_width, old_height = recipe.size
    # Some versions have a way of their own with very tall images.
    require(reducing_gap is None and old_height <= 100 * old_width)
    shown: tuple[float, ...] = ()
    if box is not None and box != (0, 0, old_width, old_height):
        require(isinstance(box, tuple | list))
        left, top, right, bottom = shown = tuple(map(number, box))
        require(
            0 <= left <= right - 1 <= old_width - 1 and 0 <= top <= bottom - 1 <= old_height - 1
        )
    elif size == recipe.size:
        return recipe
    is_height_first = _CHOOSES_ORDER_OF_PASSES and old_height - height > max(
        2 * (old_width - width), 0
    )
    order = recipes.HEIGHT_FIRST if is_height_first else recipes.WIDTH_FIRST
    operation = "resize", width, height, interpolation, order, shown
    if recipe.mode != "RGBA" or interpolation == recipes.NEAREST:
        return recipe.then(operation, (width, height))
    multiplied = recipe.then(("alpha", recipes.MULTIPLY_BY_ALPHA))
    return multiplied.then(operation, (width, height)).then(("alpha", recipes.DIVIDE_BY_ALPHA))


def transpose(recipe: Recipe, method: Any) -> Recipe:
    require(isinstance(method, int))
    if method in (recipes.HORIZONTAL, recipes.VERTICAL):
        return recipe.then(("flip", int(method)))
    # Whether the axes change places, and the flips after that.
    swaps, *flips = {2: (1, 1), 3: (0, 0, 1), 4: (1, 0), 5: (1,), 6: (1, 0, 1)}[method]
    if swaps:
        size = recipe.size[1], recipe.size[0]
        recipe = recipe.then(("warp", *size, recipes.NEAREST, (0, 1, 0, 1, 0, 0), ()), size)
    return functools.reduce(transpose, flips, recipe)


def transform(
    recipe: Recipe,
    size: Any,
    method: Any,
    data: Any = None,
    resample: Any = Image.Resampling.NEAREST,
    fill: Any = 1,
    fillcolor: Any = None,
) -> Recipe:
    width, height = wholes(size)
    require(isinstance(method, int) and method == Image.Transform.AFFINE)
    require(isinstance(data, tuple | list) and resample in (0, 2, 3))
    matrix = a, b, c, d, e, f = tuple(map(number, data[:6]))
    require(abs(a) * width + abs(b) * height + abs(c) < _MAX_COORDINATE)
    require(abs(d) * width + abs(e) * height + abs(f) < _MAX_COORDINATE)
    interpolation = _filter_number(recipe, resample)
    require(recipe.mode != "RGBA" or interpolation == recipes.NEAREST)
    levels = () if fillcolor is None else fill_levels(recipe, fillcolor)
    return recipe.then(("warp", width, height, interpolation, matrix, levels), (width, height))


def point(recipe: Recipe, lut: Any, mode: Any = None) -> Recipe:
    require(has_plain_colors(recipe) and mode is None and isinstance(lut, tuple | list))
    require(len(lut) == 256 * CHANNELS[recipe.mode])
    try:
        table = bytes(lut)
    except (TypeError, ValueError):
        levels = [round(number(level)) for level in lut]
        require(max(map(abs, levels)) < 2**31)
        table = bytes(min(max(level, 0), 255) for level in levels)
    return recipe.then(("look_up", table))


def filter(recipe: Recipe, filter: Any) -> Recipe:
    require(has_plain_colors(recipe))
    if filter is ImageFilter.SMOOTH:
        return recipe.then(("sharpness", 0.0))
    is_gaussian = type(filter) is ImageFilter.GaussianBlur
    require(is_gaussian or type(filter) is ImageFilter.BoxBlur)
    radius = filter.radius
    require(isinstance(radius, int | float) and 0 <= radius <= _MAX_BLUR_RADIUS)
    return recipe.then(("box_blur", is_gaussian, float(radius), float(radius)))


def expand(recipe: Recipe, border: Any = 0, fill: Any = 0) -> Recipe:
    sides = wholes(border if isinstance(border, tuple) else (border, border))
    require(len(sides) in (2, 4))
    return recipe.padded(sides * (4 // len(sides)), "constant", fill_levels(recipe, fill))
