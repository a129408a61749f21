"""torchvision's most used steps on a deferred image, in one go.

They would be recorded anyway, through a dozen calls and several small tensors each. These draw the
same random numbers. Each is compared with torchvision's own at its first use, and left alone if the
two differ.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from PIL import Image

from stoker._recording import pillow_calls, recipes
from stoker._recording.images import DeferredImage, derive, mark_loaded, recipe_of
from stoker._recording.recipes import CHANNELS, require
from stoker._torch import torch

_CLASSES = "torchvision.transforms.transforms"
_FUNCTIONS = "torchvision.transforms.functional"
_ADJUSTMENTS = ("brightness", "contrast", "saturation", "hue")
# By the values of torchvision's InterpolationMode.
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def _outcome(result: Any) -> Any:
    if isinstance(result, DeferredImage):
        result = result._recipe, result._has_info_of_file, "info" in vars(result)
    return (
        type(result),
        result if isinstance(result, tuple | list) else None,
        torch.get_rng_state().numpy().tobytes(),
    )


def _compared(shortcut: Callable[..., Any]) -> Callable[..., Any]:
    """A shortcut must refuse, if at all, before it has drawn a number."""
    agrees: bool | None = None

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal agrees
        if agrees:
            return shortcut(*args, **kwargs)
        require(agrees is None)
        state = torch.get_rng_state()
        expected = _outcome(shortcut(*args, **kwargs))
        torch.set_rng_state(state)
        result = original(*args, **kwargs)
        agrees = _outcome(result) == expected
        return result

    return call


def _has_stock_draws(step: Any) -> bool:
    return getattr(step.get_params, "__globals__", {}).get("__name__") == _CLASSES


def _color_jitter(self: Any, img: Any) -> Any:
    recipe = recipe_of(img)
    ranges = self.brightness, self.contrast, self.saturation, self.hue
    require(_has_stock_draws(self) and any(ranges))
    for limits, most in zip(ranges, (999, 999, 999, 0.5), strict=True):
        require(limits is None or -most <= limits[0] <= limits[1] <= most)
    require(recipe.mode == "RGB" and recipe.has_room_for(len(_ADJUSTMENTS)))
    mark_loaded(img)

    order, draw = torch.randperm(4).tolist(), torch.empty(1).uniform_
    factors = [None if limits is None else draw(limits[0], limits[1]).item() for limits in ranges]
    for number in order:
        if factors[number] is not None:
            recipe = recipe.then((_ADJUSTMENTS[number], factors[number]))
    return derive(img, recipe, keeps_info=ranges[0] is ranges[1] is ranges[3] is None)


def _resized_crop(
    img: Any,
    top: Any,
    left: Any,
    height: Any,
    width: Any,
    size: Any,
    interpolation: Any,
    antialias: Any = True,
) -> Any:
    require(antialias is not False and type(interpolation).__name__ == "InterpolationMode")
    require(type(size) in (tuple, list))
    cropped = pillow_calls.crop(recipe_of(img), (left, top, left + width, top + height))
    return derive(img, pillow_calls.resize(cropped, size[::-1], _FILTERS[interpolation.value]))


@functools.lru_cache(64)
def _logarithms(ratio: tuple[float, ...], _dtype: Any) -> list[float]:
    logarithms: list[float] = torch.log(torch.tensor(ratio)).tolist()
    return logarithms


def _crop_box(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int]:
    width, height = recipe_of(img).size
    require(all(type(each) is float for each in ratio) and 0 <= scale[0] <= scale[1] < 1e6)
    require(1e-6 < ratio[0] <= ratio[1] < 1e6 and len(ratio) == 2)
    limits = _logarithms(tuple(ratio), torch.get_default_dtype())

    draw, area = torch.empty(1).uniform_, width * height
    for _ in range(10):
        wanted, aspect = area * draw(scale[0], scale[1]).item(), draw(*limits).exp_().item()
        across, down = round(math.sqrt(wanted * aspect)), round(math.sqrt(wanted / aspect))
        if 0 < across <= width and 0 < down <= height:
            top = torch.randint(height - down + 1, (1,)).item()
            return top, torch.randint(width - across + 1, (1,)).item(), down, across
    across = round(height * ratio[1]) if width / height > ratio[1] else width
    down = round(width / ratio[0]) if width / height < ratio[0] else height
    return (height - down) // 2, (width - across) // 2, down, across


def _dimensions(img: Any) -> list[int]:
    recipe = recipe_of(img)
    return [CHANNELS[recipe.mode], recipe.size[1], recipe.size[0]]


def _flipped(img: Any) -> Any:
    return derive(img, recipe_of(img).then(("flip", recipes.HORIZONTAL)))


# As LIBRARY_CALLS.
SHORTCUTS: dict[tuple[str, str], Callable[..., Any]] = {
    (_CLASSES, "ColorJitter.forward"): _compared(_color_jitter),
    (_CLASSES, "RandomResizedCrop.get_params"): _compared(_crop_box),
    (_FUNCTIONS, "resized_crop"): _compared(_resized_crop),
    (_FUNCTIONS, "get_dimensions"): _compared(_dimensions),
    (_FUNCTIONS, "hflip"): _compared(_flipped),
}
