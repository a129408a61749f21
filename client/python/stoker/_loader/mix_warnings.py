"""What is doubtful about a Mix, where the daemon cannot see it."""

from typing import Any

from stoker._datasets.base import NativeDataset
from stoker._datasets.mix import Mix
from stoker._errors import warn
from stoker._torch import torch
from stoker._translation.parts import behaves_as
from stoker._translation.reasons import parts_in


def warn_about_mix(dataset: Any, is_native: bool) -> None:
    if not behaves_as(dataset, Mix):
        if _holds_mix(dataset):
            warn(
                "a Mix within another dataset, or with its own __getitem__, gives the same samples "
                "in every epoch; give the loader the Mix itself, and wrap the datasets within it"
            )
        return
    if not is_native:
        for number, count in enumerate(dataset._mixture.counts()):
            if count == 0 and dataset.weights[number] > 0:
                warn(f"dataset {number} of the Mix is never used; raise its weight or the length")
    if is_native and all(isinstance(each, NativeDataset) for each in dataset.datasets):
        return
    classes = [getattr(part, "classes", None) for part in parts_in(dataset)]
    if len({tuple(map(str, each)) for each in classes if isinstance(each, list) and each}) > 1:
        warn(
            "the datasets of the Mix have different classes, so one label means two things; give "
            "all the same classes"
        )


def _holds_mix(dataset: Any) -> bool:
    if torch and isinstance(dataset, torch.utils.data.Subset):
        return _holds_mix(dataset.dataset)
    if torch and isinstance(dataset, torch.utils.data.ConcatDataset):
        return any(map(_holds_mix, dataset.datasets))
    return isinstance(dataset, Mix)
