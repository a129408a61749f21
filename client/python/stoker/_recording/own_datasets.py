"""Stoker's datasets of image files, where their transform runs in Python."""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image

from stoker._recording.images import derive, recipe_of
from stoker._recording.library_calls import as_tensor
from stoker._recording.recipes import Undeferrable, require


def _image_and_labels(_: Any, dataset: Any, sample: int) -> list[Any]:
    require(dataset._has_plain_files and not dataset.exif_transpose)
    path, label, caption = dataset._handle.sample(sample)
    if isinstance(label, float | list):
        label = torch.tensor(label, dtype=torch.float32, device="cpu")
    others = [each for each in (label, caption) if each is not None]
    try:
        with Image.open(path) as file:
            recipe_of(file)
            image: Any = file.convert(dataset.mode)
    except (OSError, Image.DecompressionBombError) as error:
        # The daemon has its own words for what is wrong.
        raise Undeferrable from error
    return [derive(image, recipe_of(image), keeps_info=False), *others]


OWN_CALLS: dict[tuple[str, str], Callable[..., Any]] = {
    ("stoker._datasets.base", "NativeDataset._image_and_labels"): _image_and_labels,
    ("stoker._datasets.base", "as_tensors"): lambda _, value: as_tensor(value, False),
}
