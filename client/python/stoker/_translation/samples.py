"""A dataset's present samples, as the daemon is told of them."""

import os
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker import _core
from stoker._datasets.base import NativeDataset
from stoker._datasets.mix import Mix
from stoker._errors import ConfigError
from stoker._translation.parts import MAX_CONTENT_BYTES, Part, behaves_as, take_apart
from stoker.transforms._reader import Untranslatable, label_of


@dataclass(frozen=True, eq=False)
class Samples:
    handle: _core.Dataset
    # Each has a transform of its own.
    parts: list[Part]
    # Numbers among all the parts' samples. Empty for all of those, and None for one of Stoker's.
    chosen: Any = None
    mix: Mix | None = None
    members: list["Samples"] = field(default_factory=list)

    @property
    def is_all_own(self) -> bool:
        return self.chosen is None and all(member.is_all_own for member in self.members)

    def decode_with_pillow(self, sample: int) -> tuple[int, int, bytes] | None:
        """Decodes a sample that the daemon cannot read, if its dataset is torchvision's."""
        if self.is_all_own:
            return None
        for member in self.members:
            if sample < member.handle.size():
                return member.decode_with_pillow(sample)
            sample -= member.handle.size()
        index = int(self.chosen[sample]) if len(self.chosen) else sample
        for part in self.parts:
            if index < len(part.dataset):
                return part.decode_with_pillow(index)
            index -= len(part.dataset)
        return None


def read_samples(dataset: Any, on_error: str, before: Samples | None) -> Samples:
    """Reuses the handle of `before` if nothing has changed. Raises Untranslatable."""
    if behaves_as(dataset, Mix):
        return _read_mix(dataset, on_error, before if before and before.mix is dataset else None)
    if behaves_as(dataset, NativeDataset):
        # Its length must not be asked for before the engine has said which daemon to ask.
        return Samples(dataset._handle, [Part.of(dataset)])
    parts: list[Part] = []
    chosen: Any = take_apart(dataset, parts)
    if len(chosen) == 0:
        raise ConfigError("the dataset is empty")
    if on_error != "skip" and any(part.tolerates_truncation() for part in parts):
        raise Untranslatable("Pillow's LOAD_TRUNCATED_IMAGES; unset it, or pass on_error='skip'")
    if isinstance(chosen, range):
        chosen = np.zeros(0, np.int64)
    if before and parts == before.parts and np.array_equal(chosen, before.chosen):
        return Samples(before.handle, parts, chosen)
    return Samples(_assemble(dataset, parts, chosen), parts, chosen)


def _read_mix(mix: Mix, on_error: str, before: Samples | None) -> Samples:
    members = [
        read_samples(dataset, on_error, before and before.members[number])
        for number, dataset in enumerate(mix.datasets)
    ]
    parts = [part for member in members for part in member.parts]
    _common_decoding(parts)
    if len({part.has_files for part in parts if part.has_images}) > 1:
        raise Untranslatable("a Mix of image files and arrays of images")
    handles = [member.handle for member in members]
    if before and handles == [member.handle for member in before.members]:
        return Samples(before.handle, parts, None, mix, members)
    return Samples(_core.Dataset.mix(handles, mix.weights, mix._length), parts, None, mix, members)


def _warn_of_hidden_classes(part: Part) -> None:
    hidden = [name for name in getattr(part.dataset, "classes", ()) if str(name).startswith(".")]
    if hidden and not isinstance(part.dataset, NativeDataset):
        warnings.warn(
            f"torchvision takes {', '.join(hidden[:10])} for a class, which shifts the labels "
            "after it; its numbering is kept, whereas stoker.ImageFolder leaves hidden folders "
            "out",
            stacklevel=2,
        )


def _common_decoding(parts: list[Part]) -> tuple[tuple[str, bool], int]:
    decodings = {
        (part.dataset._mode(), part.dataset.mask_fill)
        if isinstance(part.dataset, NativeDataset)
        else (("RGB", False), 0)
        for part in parts
    }
    if len(decodings) > 1:
        raise Untranslatable("joined datasets that differ in mode, exif_transpose or mask_fill")
    return decodings.pop()


def _assemble(dataset: Any, parts: list[Part], chosen: Any) -> _core.Dataset:
    decoding = _common_decoding(parts)
    if sum(data.size for part in parts for _, _, data in part.arrays) > MAX_CONTENT_BYTES:
        raise Untranslatable("joined tensors of over 1,000 MiB; save them for stoker.Arrays")
    for part in parts:
        _warn_of_hidden_classes(part)
    root = getattr(parts[0].dataset, "root", None)
    name = os.fsencode(f"{label_of(dataset)} of {root}" if root else label_of(dataset))
    contents = [part.content() for part in parts]
    return _core.Dataset.inline(name, contents, chosen, *decoding)
