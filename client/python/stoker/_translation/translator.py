"""Decides, pass by pass, whether the daemon makes a loader's samples or Python does."""

import json
import os
from collections.abc import Callable, Sized
from typing import Any

from stoker import _core
from stoker._datasets.base import NativeDataset
from stoker._datasets.mix import Mix
from stoker._errors import ConfigError, brief
from stoker._settings.arguments import LoaderArguments
from stoker._settings.engine import EngineSettings
from stoker._torch import torch
from stoker._translation.parts import behaves_as
from stoker._translation.reasons import all_reasons, batching_reasons, own_parts
from stoker._translation.samples import Samples, read_samples
from stoker.transforms._mixers import Mixing
from stoker.transforms._reader import StepReader, Untranslatable, read_mixers

_RESUMED_FROM_PYTHON = (
    "a resume state that was saved in Python; for the daemon's speed, begin the next epoch with "
    "set_epoch() in place of load_state_dict()"
)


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
        self._samples: Samples | None = None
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
                self._samples = read_samples(arguments.dataset, arguments.on_error, self._samples)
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
        assert self._samples is not None
        return self._samples.decode_with_pillow

    def _read_transforms(self, arguments: LoaderArguments) -> None:
        assert self._samples is not None
        handle, parts = self._samples.handle, self._samples.parts
        readers = [StepReader() for _ in parts]
        steps = [
            reader.read([part.transform()]) for reader, part in zip(readers, parts, strict=True)
        ]
        mixers = read_mixers(arguments.batch_transform) if parts[0].has_images else None
        handle.set_transforms(steps)
        if self._samples.mix is not None:
            try:
                handle.check_transforms()
            except ConfigError as error:
                raise Untranslatable(f"transforms that the daemon refuses ({error})") from error
        request = (handle, steps, mixers)
        if request != self._last_request:
            self._refusal = None
        elif self._refusal:
            raise Untranslatable(self._refusal)
        try:
            self._update_engine(request, handle, mixers or [])
        except ConfigError as error:
            if self._samples.is_all_own and not any(each.has_read_torchvision for each in readers):
                raise
            self._last_request, self._refusal = request, f"a step that the daemon refuses ({error})"
            raise Untranslatable(self._refusal) from error
        self.mixes = mixers is not None
        self.lacks_to_tensor = any(
            part.has_images
            and not reader.has_tensor
            and not isinstance(part.dataset, NativeDataset)
            for reader, part in zip(readers, parts, strict=True)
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
        is_counted = isinstance(dataset, Sized) and not arguments.is_iterable
        size = len(dataset) if is_counted else 1
        mixture = dataset._mixture if behaves_as(dataset, Mix) else None
        handle = _core.Dataset.in_python(size, os.fsencode(reason), mixture)
        self._update_engine((size, reason, mixture), handle, [])
        self.mixes = self.is_random = False
        self.fallback_reason = reason

    def _update_engine(self, request: Any, handle: _core.Dataset, mixers: list[Mixing]) -> None:
        if self._in_engine is None:
            self.engine = _core.Engine(handle, mixers, self._settings)
        elif request != self._in_engine:
            self.engine.set_dataset(handle, mixers)
        self._in_engine = request
