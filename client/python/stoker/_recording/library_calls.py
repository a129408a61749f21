"""Functions of Pillow, torch, torchvision and timm that would take a deferred object's pixels.

Each gets the original function and then its arguments. It raises one of REFUSALS to have the
original run.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker._recording import pillow_calls, private, recipes, views
from stoker._recording.images import derive, mark_loaded, recipe_of
from stoker._recording.pillow_calls import has_plain_colors, number, wholes
from stoker._recording.recipes import Recipe, require
from stoker._recording.session import this_thread
from stoker._recording.storage import table_of_levels
from stoker._recording.tensors import NOTED_CALLS, call_with_values, deferred, is_pending, view_of
from stoker._torch import torch

_ENHANCEMENTS = ("brightness", "contrast", "saturation", "sharpness")


def _plain(image: Any) -> Recipe:
    recipe = recipe_of(image)
    require(has_plain_colors(recipe))
    return recipe


def _enhancer(name: str, _: Any, self: Any, image: Any) -> None:
    """What an enhancer blends with is its own result for a factor of 0."""
    recipe = _plain(image)
    require(name != "saturation" or recipe.mode == "RGB")
    self.degenerate = derive(image, recipe.then((name, 0.0)), keeps_info=name == "saturation")
    self.image = image
    if name == "saturation":
        self.intermediate_mode = "L"


def _blend(_: Any, im1: Any, im2: Any, alpha: Any) -> Any:
    degenerate, recipe, factor = _plain(im1), _plain(im2), number(alpha)
    mark_loaded(im2)
    require(abs(factor) < 1000 and degenerate[:2] == recipe[:2])
    if degenerate == recipe:
        return derive(im1, recipe)
    name = degenerate.operations[-1][0]
    require(name in _ENHANCEMENTS and degenerate.operations == (*recipe.operations, (name, 0.0)))
    return derive(im1, recipe.then((name, factor)))


def _by_histogram(name: str, _: Any, image: Any) -> Any:
    return derive(image, _plain(image).then((name,)))


def _expand(_: Any, image: Any, border: Any = 0, fill: Any = 0) -> Any:
    return derive(image, pillow_calls.expand(recipe_of(image), border, fill), keeps_info=False)


def as_tensor(image: Any, is_interleaved: bool, *change: Any) -> Any:
    view = views.of_image(recipe_of(image), is_interleaved, *change)
    mark_loaded(image)
    return deferred(view)


def _to_tensor(_: Any, pic: Any) -> Any:
    dtype = torch.get_default_dtype()
    is_single = recipes.CHANNELS[recipe_of(pic).mode] == 1
    return as_tensor(pic, is_single, ("to_tensor", dtype), lambda levels: levels.to(dtype).div(255))


def _pil_to_tensor(_: Any, pic: Any) -> Any:
    return as_tensor(pic, True)


def _adjust_hue(_: Any, img: Any, hue_factor: Any) -> Any:
    recipe = recipe_of(img)
    require(recipe.mode == "RGB" and isinstance(hue_factor, float | int) and abs(hue_factor) <= 0.5)
    return derive(img, recipe.then(("hue", float(hue_factor))), keeps_info=False)


def _to_grayscale(_: Any, img: Any, num_output_channels: Any) -> Any:
    require(num_output_channels == 3)
    return derive(img, _plain(img).then(("grayscale", 3), mode="RGB"), keeps_info=False)


def _pad(_: Any, img: Any, padding: Any, fill: Any = 0, padding_mode: Any = "constant") -> Any:
    recipe = recipe_of(img)
    # The rest reaches ImageOps.expand() without asking for pixels.
    require((padding_mode != "constant" or recipe.mode == "P") and type(fill) in (int, type(None)))
    sides = (padding,) if type(padding) is int else wholes(padding)
    require(len(sides) in (1, 2, 4))
    levels = pillow_calls.fill_levels(recipe, fill or 0)
    padded = recipe.padded(sides * (4 // len(sides)), padding_mode, levels)
    return derive(img, padded, keeps_info=False)


def _blur(is_v2: bool, image: Any, kernel_size: Any, sigma: Any) -> Any:
    recipe = _plain(image)
    width, height = wholes([kernel_size] * 2 if type(kernel_size) is int else kernel_size)
    sigmas = sigma if isinstance(sigma, tuple | list) else [sigma]
    require(len(sigmas) <= 2 and all(isinstance(each, float | int) for each in sigmas))
    (sigma,) = set(map(number, sigmas))
    require(width % 2 == height % 2 == 1 and 0.01 < sigma < 1000)
    require(0 <= width // 2 < recipe.size[0] and 0 <= height // 2 < recipe.size[1])
    blurred = recipe.then(("blur", width, height, sigma, is_v2, recipe.size))
    return derive(image, blurred, keeps_info=False)


def _normalize(original: Any, tensor: Any, mean: Any, std: Any, inplace: Any = False) -> Any:
    view = view_of(tensor)
    require(view.has_channels and type(inplace) is bool and tensor._kind is torch.Tensor)
    key = original, _as_tuple(mean), _as_tuple(std)

    def change(values: Any) -> Any:
        # Anything else could change without changing the key.
        require({*map(type, key[1] + key[2])} <= {float, int, np.float64, np.float32})
        return original(values, mean, std)

    if not inplace:
        return deferred(views.changed(view, key, change))
    views.change_in_place(view, key, change)
    return tensor


def _as_tuple(values: Any) -> tuple[Any, ...]:
    if type(values) in (list, tuple):
        return tuple(values)
    if not isinstance(values, np.ndarray | torch.Tensor):
        return (values,)
    require(values.ndim == 1 and not getattr(values, "requires_grad", False))
    return tuple(values.tolist())


@functools.cache
def _resizes_to_interleaved(
    original: Any, mode: Any, is_interleaved: bool, cuts_rows: bool, cuts_columns: bool
) -> bool:
    """torch chooses the result's layout from the strides, so it is asked with a small image."""
    image = torch.zeros((8, 8, 3) if is_interleaved else (3, 8, 8), dtype=torch.uint8, device="cpu")
    image = image.permute(2, 0, 1) if is_interleaved else image
    resized = original(image[:, : 8 - cuts_rows, : 8 - cuts_columns], [4, 5], mode, antialias=True)
    return bool(resized.stride(0) == 1)


def _resize_tensor(
    original: Any,
    image: Any,
    size: Any,
    interpolation: Any = None,
    max_size: Any = None,
    antialias: Any = True,
) -> Any:
    view = view_of(image)
    storage = view.storage
    require(len(view.strides) == 3 and storage.channels == 3 and image._kind is torch.Tensor)
    require(storage.rows[view.first_row].table is table_of_levels(3) and antialias is True)
    interpolation = private.interpolation_mode(interpolation)
    number = {"bilinear": recipes.BILINEAR, "bicubic": recipes.BICUBIC}[interpolation.value]
    require(private.resizes_bytes_natively(interpolation) and min(view.height, view.width) > 1)
    height, width = wholes(private.resized_size((view.height, view.width), size, max_size))
    require((height, width) != (view.height, view.width))
    operation = "resize", width, height, number, recipes.AS_TORCH, ()
    rows = views.with_recipes(view, lambda recipe: recipe.then(operation, (width, height)))
    cuts = view.height < storage.height, view.width < storage.width
    layout = _resizes_to_interleaved(original, interpolation, view.is_interleaved, *cuts)
    return deferred(views.new_view(rows, (), (3, height, width), torch.uint8, layout))


def _to_numpy(_: Any, self: Any, pil_img: Any) -> Any:
    """NumPy's arrays cannot be deferred, but timm's collation takes tensors too."""
    session = this_thread.session
    require(session is not None and session.last_step is self)
    return as_tensor(pil_img, True)


def _collate_tensors(_: Any, batch: Any, *, collate_fn_map: Any = None) -> Any:
    """torch's own would stack them into shared memory."""
    require(any(map(is_pending, batch)))
    return NOTED_CALLS[torch.stack](batch)


def _to_dlpack(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return call_with_values(original, (tensor, *args), kwargs)


# By module and name.
LIBRARY_CALLS: dict[tuple[str, str], Callable[..., Any]] = {
    ("PIL.Image", "blend"): _blend,
    ("PIL.ImageEnhance", "Brightness.__init__"): functools.partial(_enhancer, "brightness"),
    ("PIL.ImageEnhance", "Contrast.__init__"): functools.partial(_enhancer, "contrast"),
    ("PIL.ImageEnhance", "Color.__init__"): functools.partial(_enhancer, "saturation"),
    ("PIL.ImageOps", "autocontrast"): functools.partial(_by_histogram, "autocontrast"),
    ("PIL.ImageOps", "equalize"): functools.partial(_by_histogram, "equalize"),
    ("PIL.ImageOps", "expand"): _expand,
    ("torchvision.transforms.functional", "to_tensor"): _to_tensor,
    ("torchvision.transforms.functional", "pil_to_tensor"): _pil_to_tensor,
    ("torchvision.transforms.functional", "gaussian_blur"): (
        lambda _, img, kernel_size, sigma: _blur(False, img, kernel_size, sigma)
    ),
    (private.ON_PILLOW, "adjust_hue"): _adjust_hue,
    (private.ON_PILLOW, "to_grayscale"): _to_grayscale,
    (private.ON_PILLOW, "pad"): _pad,
    (private.ON_TENSORS, "normalize"): _normalize,
    (private.V2_MISC, "normalize_image"): _normalize,
    (private.V2_MISC, "_gaussian_blur_image_pil"): (
        lambda _, image, kernel_size, sigma: _blur(True, image, kernel_size, sigma)
    ),
    (private.V2_GEOMETRY, "resize_image"): _resize_tensor,
    (private.COLLATION, "collate_tensor_fn"): _collate_tensors,
    ("torch", "to_dlpack"): _to_dlpack,
    ("torch.utils.dlpack", "to_dlpack"): _to_dlpack,
    ("timm.data.transforms", "ToNumpy.__call__"): _to_numpy,
}
