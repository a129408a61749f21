"""All that keeps a loader from being translated, where the translator stops at the first."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stoker._datasets.base import NativeDataset
from stoker._datasets.mix import Mix
from stoker._errors import ConfigError, brief
from stoker._settings.arguments import LoaderArguments
from stoker._torch import torch
from stoker._translation.parts import Part, behaves_as
from stoker.transforms._reader import StepReader, Untranslatable, with_library


def batching_reasons(arguments: LoaderArguments) -> Iterator[str]:
    if arguments.batch_size is None and arguments.batch_sampler is None:
        yield "batch_size=None"
    elif arguments.collate_fn not in (None, torch and torch.utils.data.default_collate):
        yield f"the collate_fn {with_library(arguments.collate_fn)}"


def parts_in(dataset: Any) -> list[Any]:
    if torch and behaves_as(dataset, torch.utils.data.Subset):
        return parts_in(dataset.dataset)
    if behaves_as(dataset, Mix) or (torch and behaves_as(dataset, torch.utils.data.ConcatDataset)):
        return [part for inner in dataset.datasets for part in parts_in(inner)]
    return [dataset]


def _steps_in(transform: Any) -> list[Any]:
    inner = getattr(transform, "__dict__", {}).get("transforms")
    if type(transform).__name__ in ("Compose", "RandomApply", "RandomChoice") and inner:
        return [step for each in inner for step in _steps_in(each)]
    return [transform]


def _refusal(attempt: Callable[[Any], object], argument: Any) -> list[str]:
    try:
        with contextlib.suppress(ConfigError):
            attempt(argument)
    except Untranslatable as error:
        return [brief(str(error))]
    return []


def all_reasons(arguments: LoaderArguments) -> list[str]:
    reasons = list(batching_reasons(arguments))
    for part in parts_in(arguments.dataset):
        reasons += _refusal(Part.of, part)
        held = getattr(part, "__dict__", {})
        reader = StepReader()
        for step in _steps_in(held.get("transform")):
            refusal = _refusal(reader.read, [step])
            # After an unknown step, it is not known what kind of image the next one gets.
            reasons += [each for each in refusal if not reasons or " on a " not in each]
    return list(dict.fromkeys(reasons))


def opens_no_files(arguments: LoaderArguments) -> bool:
    """True if it is certain, without making a sample, that Python opens no image file."""
    try:
        parts = map(Part.of, parts_in(arguments.dataset))
        return not any(batching_reasons(arguments)) and all(
            part.arrays
            or (isinstance(part.dataset, NativeDataset) and not part.dataset._has_plain_files)
            for part in parts
        )
    except Untranslatable:
        return False


def has_no_images(dataset: Any) -> bool:
    """True if the classes of its parts show that it has none."""
    plain = (list, tuple, range, np.ndarray, torch.Tensor, torch.utils.data.TensorDataset)
    return all(
        type(part) in plain or (isinstance(part, NativeDataset) and not part._has_images)
        for part in parts_in(dataset)
    )


def own_parts(dataset: Any) -> list[NativeDataset]:
    return [part for part in parts_in(dataset) if isinstance(part, NativeDataset)]
