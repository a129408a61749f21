"""Runs a loader whose samples come from the user's code, recorded if it can be."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _core
from stoker._datasets.mix import Mix
from stoker._errors import ConfigError, warn
from stoker._loader.explanation import Explanation, reasons_in
from stoker._loader.output import make_output
from stoker._recording.settings import RecordingSettings, recorder_class, why_not_recordable
from stoker._settings.arguments import LoaderArguments
from stoker._settings.engine import EngineSettings
from stoker._settings.samplers import PassSeeds, SamplerReader
from stoker._torch import torch
from stoker._translation.parts import behaves_as
from stoker._translation.reasons import all_reasons, opens_no_files, own_parts
from stoker._workers.control import RecordingControl
from stoker._workers.fetcher import WorkerSetup
from stoker._workers.output import PythonOutput
from stoker._workers.pool import WorkerPool, try_recording

_NO_DAEMON = "no daemon can be started"
NO_IMAGES = "its samples open no JPEG, PNG, WebP or BMP file that can be recorded"


def _as_ordered(arguments: LoaderArguments) -> LoaderArguments:
    """Swaps a Mix for its joined datasets, since the engine mixes and gives indices into those."""
    dataset = arguments.dataset
    return arguments.replace(dataset=dataset._joined) if behaves_as(dataset, Mix) else arguments


class PythonRunner:
    def __init__(
        self,
        settings: EngineSettings,
        execution: str,
        output: str | None,
        dtype: str | None,
        warns: bool = True,
    ) -> None:
        self._settings, self._execution = settings, execution
        self._output, self._dtype = output, dtype
        # Why the loader is not native, and why it cannot be recorded, whatever its samples do.
        self._fallback_reason: str | None = None
        self.unrecordable_reason: str | None = None
        self._warns, self._has_warned = warns, False
        # Dropping the loader must end its workers at once, without the garbage collector.
        warn_once = weakref.WeakMethod(self._warn_once)
        self.control = RecordingControl(lambda: (method := warn_once()) and method())
        self._workers: WorkerPool | None = None

    def refresh(self, arguments: LoaderArguments, engine: _core.Engine, reason: str | None) -> None:
        """`reason` is the translator's."""
        if reason == self._fallback_reason:
            return
        self._fallback_reason, self._has_warned = reason, engine.daemon() is None
        if reason is None:
            return
        self.unrecordable_reason = self._find_unrecordable_reason(arguments, engine)
        if self.unrecordable_reason:
            self._warn_once()

    def require_recording(self, arguments: LoaderArguments, engine: _core.Engine) -> None:
        if (explanation := self.explain(arguments, engine)).execution != "recorded":
            reasons = "; ".join(reversed(explanation.reasons))
            raise ConfigError(f"execution='recorded' is not possible: {reasons}")

    def explain(self, arguments: LoaderArguments, engine: _core.Engine) -> Explanation:
        control = self.control
        findings = control.findings if control.has_findings else None
        if findings is None and not self.unrecordable_reason:
            findings = try_recording(_as_ordered(arguments), self.setup(arguments, engine))
        untranslated = all_reasons(arguments)
        if self._execution == "auto" and self._fallback_reason:
            untranslated = list(dict.fromkeys([self._fallback_reason, *untranslated]))
        reasons = [f"not native because of {reason}" for reason in untranslated]
        if self._execution == "recorded" and not reasons:
            reasons.append("not native because of execution='recorded'")
        unrecordable_reason = self.unrecordable_reason or control.stop_reason
        if findings is not None:
            reasons += reasons_in(findings)
            unrecordable_reason = unrecordable_reason or (None if findings.opened else NO_IMAGES)
        elif not unrecordable_reason:
            reasons.append("no sample could be made yet; ask again after the first batch")
        if unrecordable_reason:
            return Explanation("python", [*reasons, f"not recorded because {unrecordable_reason}"])
        return Explanation("recorded", reasons)

    def begin(
        self,
        arguments: LoaderArguments,
        engine: _core.Engine,
        reader: SamplerReader | None,
        is_within_loop: bool,
        note_randomness: Callable[[], None],
        seeds: PassSeeds | None,
    ) -> Iterator[Any]:
        if self._workers is None or not self._workers.can_serve_again():
            setup, output = self.setup(arguments, engine), self.output(engine)
            self._workers = WorkerPool(
                _as_ordered(arguments), setup, output, self.control, note_randomness
            )
        return self._workers.begin(engine, reader, is_within_loop, seeds)

    def output(self, engine: _core.Engine) -> PythonOutput:
        settings = self._settings
        arrays = make_output("torch", settings.device, None)
        arrays.prepare(engine)
        return PythonOutput(
            self._output, settings.device, self._dtype, settings.channels_last, arrays.next
        )

    def close(self) -> None:
        self._workers = None

    def _find_unrecordable_reason(
        self, arguments: LoaderArguments, engine: _core.Engine
    ) -> str | None:
        if self._execution == "python":
            return "of execution='python'"
        if engine.daemon() is None:
            return _NO_DAEMON
        return why_not_recordable() or (NO_IMAGES if opens_no_files(arguments) else None)

    def _warn_once(self) -> None:
        if self._warns and self._execution == "auto" and not self._has_warned:
            self._has_warned = True
            warn(
                f"this loader runs in Python, at torch's speed, because of {self._fallback_reason}"
            )

    def setup(self, arguments: LoaderArguments, engine: _core.Engine) -> WorkerSetup:
        settings, daemon, recording = self._settings, engine.daemon(), None
        if daemon is not None and not self.unrecordable_reason and not self.control.stop_reason:
            # Stoker's datasets are recorded by their paths, which each worker would ask for anew.
            for part in own_parts(arguments.dataset):
                if part._has_plain_files:
                    part._handle.sample(0)
            recording = RecordingSettings(
                daemon,
                settings.cache,
                caches_pixels=arguments.cache == "auto",
                size=engine.dataset_size(),
                timeout=settings.timeout,
                dtype=self._dtype and getattr(torch, self._dtype),
                channels_last=settings.channels_last,
                is_for_gpu=settings.device.startswith("cuda"),
                batches_in_flight=3 * settings.prefetch_factor + 2,
                checked=self.control.findings.checked,
            )
            # Imports the recorder now, so that forked workers need not.
            recorder_class()
        return WorkerSetup(
            arguments.collate_fn,
            arguments.worker_init_fn,
            daemon and (daemon, settings.cache),
            recording,
        )
