"""Decides, pass by pass, whether the daemon makes a loader's samples or Python does."""

import json
import os
import warnings
from collections.abc import Callable, Sized
from typing import Any

import numpy as np

from stoker import _core
from stoker._datasets.base import NativeDataset
from stoker._errors import ConfigError, brief
from stoker._settings.arguments import LoaderArguments
from stoker._settings.engine import EngineSettings
from stoker._torch import torch
from stoker._translation.parts import MAX_CONTENT_BYTES, Part, behaves_as, take_apart
from stoker._translation.reasons import all_reasons, batching_reasons, own_parts
from stoker.transforms._mixers import Mixing
from stoker.transforms._reader import StepReader, Untranslatable, label_of, read_mixers

_RESUMED_FROM_PYTHON = (
    "a resume state that was saved in Python; for the daemon's speed, begin the next epoch with "
    "set_epoch() in place of load_state_dict()"
)


def _warn_of_hidden_classes(part: Part) -> None:
    hidden = [name for name in getattr(part.dataset, "classes", ()) if str(name).startswith(".")]
    if hidden and not isinstance(part.dataset, NativeDataset):
        warnings.warn(
            f"torchvision takes {', '.join(hidden[:10])} for a class, which shifts the labels "
            "after it; its numbering is kept, whereas stoker.ImageFolder leaves hidden folders "
            "out",
            stacklevel=2,
        )


def _assemble(dataset: Any, parts: list[Part], chosen: Any) -> _core.Dataset:
    decodings = {
        (part.dataset._mode(), part.dataset.mask_fill)
        if isinstance(part.dataset, NativeDataset)
        else (("RGB", False), 0)
        for part in parts
    }
    if len(decodings) > 1:
        raise Untranslatable("joined datasets that differ in mode, exif_transpose or mask_fill")
    if sum(data.size for part in parts for _, _, data in part.arrays) > MAX_CONTENT_BYTES:
        raise Untranslatable("joined tensors of over 1,000 MiB; save them for stoker.Arrays")
    for part in parts:
        _warn_of_hidden_classes(part)
    root = getattr(parts[0].dataset, "root", None)
    name = os.fsencode(f"{label_of(dataset)} of {root}" if root else label_of(dataset))
    contents = [part.content() for part in parts]
    return _core.Dataset.inline(name, contents, chosen, *decodings.pop())


class Translator:
    """Keeps an engine up to date with a loader's attributes."""

    engine: _core.Engine

    def __init__(
        self, settings: EngineSettings, execution: str, python_reason: str | None = None
    ) -> None:
        """With `python_reason`, nothing is translated."""
        # What keeps the loader in Python, if anything does.
        self.fallback_reason: str | None = None
        # Whether the daemon does the batch_transform.
        self.mixes = False
        # Whether the daemon draws random numbers for the samples.
        self.is_random = False
        # Whether a dataset of torchvision's gives Pillow's images, which torch cannot collate.
        self.lacks_to_tensor = False
        self._settings = settings
        self._execution = execution
        self._python_reason = python_reason
        self._parts: list[Part] = []
        self._chosen: Any = None
        self._handle: _core.Dataset | None = None
        self._last_request: Any = None
        self._refusal: str | None = None
        self._in_engine: Any = None
        self._resumes_from_python = False

    def refresh(self, arguments: LoaderArguments, *, with_samples: bool = True) -> None:
        """Without samples, only transforms are looked at again, which takes no time."""
        if self.fallback_reason and not with_samples:
            return
        try:
            if self._execution in ("recorded", "python"):
                raise Untranslatable(f"execution={self._execution!r}")
            for reason in batching_reasons(arguments):
                raise Untranslatable(reason)
            if self._python_reason:
                raise Untranslatable(self._python_reason)
            if with_samples:
                self._read_samples(arguments.dataset, arguments.on_error)
            if self._resumes_from_python:
                raise Untranslatable(_RESUMED_FROM_PYTHON)
            self._read_transforms(arguments)
            self.fallback_reason = None
        except Untranslatable as error:
            self._fall_back(arguments, brief(str(error)))

    def load_state(self, arguments: LoaderArguments, text: str) -> None:
        """An earlier release may have run this pipeline in Python, with other random numbers.

        Only Python can go on from such a state byte for byte.
        """
        fingerprint = str(json.loads(text).get("fingerprint"))
        is_from_python = fingerprint == str(_core.python_fingerprint(self.engine.dataset_size()))
        before = self._resumes_from_python
        if is_from_python == before or (self.fallback_reason and not before):
            return self.engine.load_state(text)
        try:
            self._resumes_from_python = is_from_python
            self.refresh(arguments)
            self.engine.load_state(text)
        except BaseException:
            self._resumes_from_python = before
            self.refresh(arguments)
            raise

    def pillow_decoder(self) -> Callable[[int], tuple[int, int, bytes] | None]:
        """For the present samples that the daemon cannot read."""
        parts, chosen = self._parts, self._chosen

        def decode(sample: int) -> tuple[int, int, bytes] | None:
            if isinstance(parts[0].dataset, NativeDataset) and len(parts) == 1:
                return None
            index = int(chosen[sample]) if len(chosen) else sample
            for part in parts:
                if index < len(part.dataset):
                    return part.decode_with_pillow(index)
                index -= len(part.dataset)
            return None

        return decode

    def _read_samples(self, dataset: Any, on_error: str) -> None:
        parts: list[Part] = []
        if behaves_as(dataset, NativeDataset):
            # Its length must not be asked for before the engine has said which daemon to ask.
            self._parts, self._handle = [Part.of(dataset)], dataset._handle
            return
        chosen: Any = take_apart(dataset, parts)
        if len(chosen) == 0:
            raise ConfigError("the dataset is empty")
        if on_error != "skip" and any(part.tolerates_truncation() for part in parts):
            raise Untranslatable(
                "Pillow's LOAD_TRUNCATED_IMAGES; unset it, or pass on_error='skip'"
            )
        if isinstance(chosen, range):
            chosen = np.zeros(0, np.int64)
        if parts != self._parts or not np.array_equal(chosen, self._chosen):
            self._handle = _assemble(dataset, parts, chosen)
        self._parts, self._chosen = parts, chosen

    def _read_transforms(self, arguments: LoaderArguments) -> None:
        assert self._handle is not None
        readers = [StepReader() for _ in self._parts]
        steps = [
            reader.read([part.transform()])
            for reader, part in zip(readers, self._parts, strict=True)
        ]
        mixers = read_mixers(arguments.batch_transform) if self._parts[0].has_images else None
        self._handle.set_transforms(steps)
        request = (self._handle, steps, mixers)
        if request != self._last_request:
            self._refusal = None
        elif self._refusal:
            raise Untranslatable(self._refusal)
        try:
            self._update_engine(request, self._handle, mixers or [])
        except ConfigError as error:
            is_all_own = (
                behaves_as(arguments.dataset, NativeDataset) and not readers[0].has_read_torchvision
            )
            if is_all_own:
                raise
            self._last_request, self._refusal = request, f"a step that the daemon refuses ({error})"
            raise Untranslatable(self._refusal) from error
        self.mixes = mixers is not None
        self.lacks_to_tensor = any(
            part.has_images
            and not reader.has_tensor
            and not isinstance(part.dataset, NativeDataset)
            for reader, part in zip(readers, self._parts, strict=True)
        )
        self.is_random = self.mixes or any(step.draws() for part in steps for step in part)

    def _fall_back(self, arguments: LoaderArguments, reason: str) -> None:
        dataset = arguments.dataset
        if self._execution == "native":
            reasons = "; ".join(dict.fromkeys([reason, *all_reasons(arguments)]))
            raise ConfigError(f"execution='native' is not possible, because of {reasons}")
        if not torch:
            raise ConfigError(
                f"the daemon cannot run {reason}, and running it in Python needs PyTorch"
            )
        for part in own_parts(dataset):
            part._handle.fetch_as(self._settings.service, self._settings.cache)
        is_counted = isinstance(dataset, Sized) and not isinstance(
            dataset, torch.utils.data.IterableDataset
        )
        size = len(dataset) if is_counted else 1
        self._update_engine((size, reason), _core.Dataset.in_python(size, os.fsencode(reason)), [])
        self.mixes = self.is_random = False
        self.fallback_reason = reason

    def _update_engine(self, request: Any, handle: _core.Dataset, mixers: list[Mixing]) -> None:
        if self._in_engine is None:
            self.engine = _core.Engine(handle, mixers, self._settings)
        elif request != self._in_engine:
            self.engine.set_dataset(handle, mixers)
        self._in_engine = request
