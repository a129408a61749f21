"""Passes whose samples come from Python, on torch's workers and in the engine's order."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from stoker import _core
from stoker._recording.findings import Findings, Mode
from stoker._settings.arguments import LoaderArguments
from stoker._settings.samplers import PassSeeds, SamplerReader, endless_indices
from stoker._torch import torch
from stoker._workers.control import RecordingControl
from stoker._workers.fetcher import (
    BatchFetcher,
    BatchRequest,
    FetchedBatch,
    IterableFetcher,
    WorkerSetup,
)
from stoker._workers.output import PythonOutput
from stoker._workers.passes import MapPass, PassContext, Requests, iterable_pass
from stoker._workers.worker_loader import WorkerLoader

# An even number, as mixing needs.
_TRIAL_SAMPLES = 4


def _unchanged(batch: Any) -> Any:
    return batch


def _worker_options(arguments: LoaderArguments, output: PythonOutput) -> dict[str, Any]:
    options = {
        "pin_memory": (arguments.pin_memory or output.on_gpu) and torch.cuda.is_available(),
        "generator": torch.Generator(),
    }
    if arguments.num_workers > 0:
        names = (
            "num_workers",
            "timeout",
            "multiprocessing_context",
            "prefetch_factor",
            "persistent_workers",
        )
        options |= {name: getattr(arguments, name) for name in names}
    return options


class _Sampler:
    """The sampler of torch's loader. With persistent workers, it serves several passes."""

    def __init__(self, requests: Iterable[BatchRequest | None] = ()) -> None:
        self.requests = iter(requests)

    def __iter__(self) -> Iterator[BatchRequest | None]:
        return self.requests


class _WorkerLease:
    """Held by the pass that is using the workers."""


def _map_loader(
    arguments: LoaderArguments, setup: WorkerSetup, sampler: _Sampler, **options: Any
) -> Any:
    fetcher = BatchFetcher(arguments.dataset, arguments.batch_sampler is not None, setup)
    return WorkerLoader(
        fetcher,
        None,
        sampler=sampler,
        collate_fn=_unchanged,
        worker_init_fn=BatchFetcher.start_worker,
        **options,
    )


def _iterable_loader(arguments: LoaderArguments, fetcher: IterableFetcher, **options: Any) -> Any:
    return WorkerLoader(
        arguments.dataset,
        arguments.batch_size,
        drop_last=arguments.drop_last,
        collate_fn=fetcher.collate,
        worker_init_fn=fetcher.start_worker,
        **options,
    )


def try_recording(arguments: LoaderArguments, setup: WorkerSetup) -> Findings | None:
    """Makes a few samples, where that changes nothing for the loader's passes."""
    options = {"generator": torch.Generator(), "num_workers": min(arguments.num_workers, 1)}
    if arguments.num_workers > 0:
        options |= {
            "timeout": arguments.timeout,
            "multiprocessing_context": arguments.multiprocessing_context,
        }
    elif arguments.is_iterable:
        options |= {"num_workers": 1, "multiprocessing_context": "fork"}
    if arguments.is_iterable:
        few = arguments.replace(
            batch_size=arguments.batch_size and min(arguments.batch_size, _TRIAL_SAMPLES),
            drop_last=False,
        )
        loader = _iterable_loader(few, IterableFetcher(setup, Mode.TRIAL), **options)
    else:
        samples = [number % len(arguments.dataset) for number in range(_TRIAL_SAMPLES)]
        request = BatchRequest(samples, samples, 0, Mode.TRIAL)
        loader = _map_loader(arguments, setup, _Sampler([request] * 2), **options)
    findings = None
    # The first batch's time is mostly that of starting up.
    with contextlib.suppress(Exception):
        for _, fetched in zip(range(2), loader, strict=False):
            findings = (
                fetched.findings
                if fetched.findings and fetched.findings.opened
                else findings or fetched.findings
            )
    return findings


class WorkerPool:
    """The torch loader, and so the workers, behind one of Stoker's loaders."""

    def __init__(
        self,
        arguments: LoaderArguments,
        setup: WorkerSetup,
        output: PythonOutput,
        control: RecordingControl,
        note_randomness: Callable[[], None],
    ) -> None:
        self._output, self._control, self._note_randomness = output, control, note_randomness
        self._skips_damaged = arguments.on_error == "skip"
        self._leases: weakref.WeakSet[_WorkerLease] = weakref.WeakSet()
        self._sampler = _Sampler()
        self._fetcher = IterableFetcher(setup) if arguments.is_iterable else None
        options = _worker_options(arguments, output)
        if self._fetcher is not None:
            self._loader = _iterable_loader(arguments, self._fetcher, **options)
        else:
            self._loader = _map_loader(arguments, setup, self._sampler, **options)

    def can_serve_again(self) -> bool:
        """A pass that is going on keeps its workers, so a peek within it needs others."""
        return self._loader.persistent_workers and not self._leases

    def begin(
        self,
        engine: _core.Engine,
        reader: SamplerReader | None,
        is_within_loop: bool,
        seeds: PassSeeds | None,
    ) -> Iterator[Any]:
        self._leases.add(lease := _WorkerLease())
        loader = self._loader
        indices = reader if self._fetcher is None else endless_indices
        epoch = _core.PythonEpoch(engine, indices, is_within_loop)
        key = hash((*engine.augment_keys(), epoch.start()[0]))
        if seeds is not None:
            key, loader.base_seed = hash((seeds.augmentation, engine.augment_keys()[1])), seeds.base
        context = PassContext(
            epoch,
            self._output,
            self._control,
            self._note_randomness,
            loader.num_workers,
            loader.prefetch_factor or 0,
            lease,
        )
        if self._fetcher is None:
            requests = Requests(context, key, reader, self._skips_damaged)
            self._sampler.requests = iter(requests)
            return MapPass(context, requests, self._start(key))
        epoch.set_size(0)
        if loader.num_workers == 0:
            self._fetcher.seed_transforms(loader.dataset, key)
        return iterable_pass(context, functools.partial(self._start, key), loader.batch_size or 1)

    def _start(self, key: int) -> Iterator[FetchedBatch]:
        self._loader.generator.manual_seed(key % 2**63)
        with self._output.on_its_gpu():
            batches: Iterator[FetchedBatch] = iter(self._loader)
        if self._fetcher is not None and self._loader.num_workers == 0:
            return self._fetcher.in_trainer(self._loader.dataset, batches)
        return batches
