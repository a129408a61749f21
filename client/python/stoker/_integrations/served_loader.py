"""Decides how a loader that was built under install() runs, and says so.

The loader holds these objects, so none of them holds the loader.
"""

import os
import sys
from collections.abc import Sized
from typing import Any

from stoker._datasets.mix import Mix
from stoker._errors import brief
from stoker._integrations.native_iterator import DaemonFailures, NativeIterator
from stoker._integrations.recorded_iterators import InTrainerIterator, Recording, WorkersIterator
from stoker._integrations.torch_loaders import arguments_of
from stoker._loader.data_loader import DataLoader
from stoker._loader.explanation import Explanation
from stoker._loader.python_runner import NO_IMAGES, PythonRunner
from stoker._loader.recent_use import note_pass
from stoker._settings.arguments import LoaderArguments, is_iterable, is_torchs
from stoker._settings.engine import engine_settings
from stoker._settings.samplers import EagerDraw
from stoker._torch import torch
from stoker._translation.reasons import has_no_images, own_parts
from stoker._translation.translator import Translator
from stoker.transforms._reader import label_of

# With any other default, the user has asked for batches that torch's loader does not give.
_SPEED_ARGUMENTS = {"cache", "threads", "service", "execution"}
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_DRAWS_IN_TRAINER = "random transforms with num_workers=0, which draw from the script's generators"
_OWN_ITERATOR = "it has an iterator of its own"
_NO_STATS = {
    **dict.fromkeys(("batches", "samples", "skipped", "host_copies"), 0),
    **dict.fromkeys(("wait_seconds", "copy_seconds", "copy_bytes_per_second"), 0.0),
    "pinned": False,
}


def _is_rank_zero() -> bool:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return bool(torch.distributed.get_rank() == 0)
    return next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0") == "0"


class _Announcer:
    """Writes one line for its loader."""

    def __init__(self) -> None:
        self._has_announced = False

    def say(self, dataset_name: str, how: str) -> None:
        if not self._has_announced and _is_rank_zero() and not torch.utils.data.get_worker_info():
            line = " ".join(f"stoker: loader of {dataset_name}: {how}".split())
            print(brief(line), file=sys.stderr, flush=True)
        self._has_announced = True


def _is_empty(dataset: Any) -> bool:
    return not is_iterable(dataset) and isinstance(dataset, Sized) and len(dataset) == 0


def _batches_in(loader: Any) -> int:
    """0 unless all its samplers are torch's or Accelerate's, since len() of others may draw."""
    sampler = loader._index_sampler
    while sampler is not None:
        if not type(sampler).__module__.startswith(("torch.", "accelerate.")):
            return 0
        sampler = getattr(sampler, "batch_sampler", getattr(sampler, "sampler", None))
    return 0 if is_iterable(loader.dataset) else len(loader._index_sampler)


def _why_left_to_torch(loader: Any) -> str | None:
    """The reason, if there is one that shows without asking a daemon."""
    data = torch.utils.data
    if data.get_worker_info() is not None:
        return "it runs within another loader's worker"
    if not getattr(loader, "in_order", True):
        return "of in_order=False"
    if isinstance(loader.dataset, data.IterDataPipe | data.MapDataPipe):
        return "its dataset is a DataPipe"
    if _is_empty(loader.dataset):
        return "its dataset is empty"
    is_plain = loader.collate_fn in (data.default_collate, data.default_convert)
    return "it has no images" if is_plain and has_no_images(loader.dataset) else None


def _why_not_native(loader: Any) -> str | None:
    """What the daemon alone could not do as torch does."""
    batches = loader.batch_sampler
    if is_iterable(loader.dataset) or batches is None:
        return None
    if isinstance(loader.dataset, Mix):
        return "a Mix, whose order goes on from epoch to epoch only in stoker.DataLoader"
    if not is_torchs(batches, "BatchSampler"):
        return f"the batch sampler {label_of(batches)}, which is drawn step by step"
    if loader._index_sampler is not batches:
        return "a subclass that has an _index_sampler of its own"
    if not EagerDraw.suits(batches.sampler):
        return f"the sampler {label_of(batches.sampler)}, which is drawn step by step"
    if loader.num_workers and loader.worker_init_fn is not None:
        return "a worker_init_fn, which needs workers"
    if not loader.num_workers and own_parts(loader.dataset):
        return "num_workers=0, where Stoker's datasets draw from the script's generator"
    if loader.timeout:
        return "a timeout, which is for workers"
    if torch.get_default_dtype() != torch.float32 or torch.get_default_device().type != "cpu":
        return "torch's default dtype or device"
    return None


def _why_unrecorded(loader: Any, fallback_reason: str) -> str:
    """Why recording found no image. Stoker's datasets fetch theirs from the daemon, one by one."""
    return f"of {fallback_reason}" if own_parts(loader.dataset) else NO_IMAGES


class _TorchEquivalentLoader:
    """Gives what torch's loader would."""

    def __init__(self, defaults: dict[str, Any]) -> None:
        self._defaults = defaults
        self._announcer = _Announcer()
        # Why it is left to torch for good.
        self._left_to_torch_reason: str | None = None
        self._draws_in_trainer = False
        self._failures = DaemonFailures()
        self._parts: tuple[Translator, PythonRunner] | None = None
        self._made_for: Any = None

    def iterator(self, loader: Any) -> Any:
        """None if torch is to make it."""
        name = label_of(loader.dataset)
        if isinstance(ready := self._refresh(loader), str):
            self._announcer.say(name, f"left to torch, because {ready}")
            return None
        arguments, translator, runner = ready
        note_pass(translator)
        if (reason := translator.fallback_reason) is None:
            self._announcer.say(name, "native")
            return NativeIterator(loader, translator, self._failures)
        announcer, control, engine = self._announcer, runner.control, translator.engine
        unrecorded = _why_unrecorded(loader, reason)

        def on_batch() -> None:
            if control.is_recording:
                announcer.say(name, f"recorded, because of {reason}")
            elif control.has_findings or control.stop_reason:
                announcer.say(name, f"left to torch, because {control.stop_reason or unrecorded}")

        size = _batches_in(loader) * (arguments.batch_size or 1)
        setup = runner.setup(arguments, engine)
        recording = Recording(engine, setup, runner.output(engine), control, on_batch, size)
        return (WorkersIterator if loader.num_workers else InTrainerIterator)(loader, recording)

    def note_own_iterator(self, loader: Any) -> None:
        self._left_to_torch_reason = _OWN_ITERATOR
        self._announcer.say(label_of(loader.dataset), f"left to torch, because {_OWN_ITERATOR}")

    def explain(self, loader: Any) -> Explanation:
        if isinstance(ready := self._refresh(loader), str):
            return Explanation("python", [f"left to torch because {ready}"])
        arguments, translator, runner = ready
        if translator.fallback_reason is None:
            return Explanation("native", [])
        return runner.explain(arguments, translator.engine)

    def native(self, loader: Any) -> bool:
        ready = self._refresh(loader)
        return not isinstance(ready, str) and ready[1].fallback_reason is None

    def stats(self, loader: Any) -> dict[str, Any]:
        return self._parts[0].engine.stats() if self._parts else dict(_NO_STATS)

    def _refresh(self, loader: Any) -> tuple[LoaderArguments, Translator, PythonRunner] | str:
        """Takes up what the script has changed. Gives the reason if the loader is left to torch."""
        if self._defaults.get("execution") == "python":
            return "of execution='python'"
        try:
            if reason := self._left_to_torch_reason or _why_left_to_torch(loader):
                return reason
            arguments, translator, runner = self._translate(loader)
            if translator.is_random and not loader.num_workers:
                self._draws_in_trainer = True
                arguments, translator, runner = self._translate(loader)
        except Exception as error:
            # If the fault is the script's, torch will raise it in its own words.
            self._left_to_torch_reason, self._parts = f"Stoker cannot serve it: {error}", None
            return self._left_to_torch_reason
        if translator.fallback_reason is None and translator.lacks_to_tensor:
            return "its samples are Pillow's images, and no tensors"
        if translator.fallback_reason is not None:
            control = runner.control
            if reason := runner.unrecordable_reason or control.stop_reason:
                return reason
            if control.has_findings and not control.findings.opened:
                return _why_unrecorded(loader, translator.fallback_reason)
        return arguments, translator, runner

    def _translate(self, loader: Any) -> tuple[LoaderArguments, Translator, PythonRunner]:
        batches = loader.batch_sampler
        size = getattr(batches, "batch_size", None)
        is_plain = is_torchs(batches, "BatchSampler")
        # The iterators draw the sampler. The engine only needs to know that it does not.
        order = {
            "sampler": None if is_iterable(loader.dataset) else (),
            "batch_sampler": None,
            "batch_size": None if batches is None else size if type(size) is int else 1,
            "drop_last": is_plain and batches.drop_last,
        }
        pins = bool(loader.pin_memory) and torch.cuda.is_available()
        arguments = arguments_of(loader, self._defaults).replace(**order, seed=0, pin_memory=pins)
        reason = _why_not_native(loader) or (_DRAWS_IN_TRAINER if self._draws_in_trainer else None)
        made_for = id(loader.dataset), order, reason
        if self._parts is None or made_for != self._made_for:
            settings = engine_settings(arguments.replace(timeout=0))
            runner = PythonRunner(settings, arguments.execution, None, None, warns=False)
            self._parts = Translator(settings, arguments.execution, reason), runner
            self._made_for = made_for
        translator, runner = self._parts
        translator.refresh(arguments)
        runner.refresh(arguments, translator.engine, translator.fallback_reason)
        return arguments, translator, runner


class _ConfiguredLoader:
    """Gives what a stoker.DataLoader with the defaults of install() would."""

    def __init__(self, defaults: dict[str, Any]) -> None:
        self._defaults = {"seed": "torch"} | defaults
        self._announcer = _Announcer()
        self._own: DataLoader | None = None
        self._made_for: Any = None

    def iterator(self, loader: Any) -> Any:
        name = label_of(loader.dataset)
        if _is_empty(loader.dataset):
            self._announcer.say(name, "left to torch, because its dataset is empty")
            return None
        own = self._current(loader)
        how = (
            "native" if own.native else "your code runs in Python, and is recorded where it can be"
        )
        self._announcer.say(name, f"{how}, with the arguments of install()")
        return iter(own)

    def note_own_iterator(self, loader: Any) -> None:
        how = f"left to torch, without the arguments of install(), because {_OWN_ITERATOR}"
        self._announcer.say(label_of(loader.dataset), how)

    def explain(self, loader: Any) -> Explanation:
        return self._current(loader).explain()

    def native(self, loader: Any) -> bool:
        return self._current(loader).native

    def stats(self, loader: Any) -> dict[str, Any]:
        return self._current(loader).stats()

    def _current(self, loader: Any) -> DataLoader:
        made_for = id(loader.dataset), id(loader.sampler), id(loader.batch_sampler)
        if self._own is None or made_for != self._made_for:
            self._own = DataLoader(**vars(arguments_of(loader, self._defaults)))
            self._made_for = made_for
        vars(self._own).update(
            {
                name: getattr(loader, name)
                for name in ("collate_fn", "num_workers", "worker_init_fn")
            }
        )
        return self._own


def serve(defaults: dict[str, Any]) -> _TorchEquivalentLoader | _ConfiguredLoader:
    others = {name: value for name, value in defaults.items() if name not in _SPEED_ARGUMENTS}
    is_equivalent = others in ({}, {"seed": "torch"})
    return (_TorchEquivalentLoader if is_equivalent else _ConfiguredLoader)(defaults)
