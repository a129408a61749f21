"""Passes whose samples come from Python, on torch's workers and in the engine's order."""

import collections
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stoker import _core
from stoker._errors import SampleError
from stoker._settings.arguments import LoaderArguments
from stoker._settings.samplers import SamplerReader
from stoker._torch import torch
from stoker._workers.fetcher import (
    BatchFetcher,
    BatchRequest,
    Damaged,
    FetchedBatch,
    IterableFetcher,
)
from stoker._workers.output import PythonOutput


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


class _Requests:
    """The sampler of torch's loader, which outlasts a pass if its workers do."""

    pending: Iterator[BatchRequest] = iter(())

    def __iter__(self) -> Iterator[BatchRequest]:
        return self.pending


class _Turn:
    """Held by the pass that is using the workers."""


class WorkerPool:
    """torch's loader for one of Stoker's."""

    def __init__(
        self, arguments: LoaderArguments, output: PythonOutput, note_randomness: Callable[[], None]
    ) -> None:
        self.output = output
        self.requests = _Requests()
        self._note_randomness = note_randomness
        self._fetcher: BatchFetcher | IterableFetcher
        self._turns: weakref.WeakSet[_Turn] = weakref.WeakSet()
        dataset = arguments.dataset
        options = _worker_options(arguments, output)
        if isinstance(dataset, torch.utils.data.IterableDataset):
            self._fetcher = IterableFetcher(arguments.collate_fn, arguments.worker_init_fn)
            self.loader = torch.utils.data.DataLoader(
                dataset,
                arguments.batch_size,
                drop_last=arguments.drop_last,
                collate_fn=self._fetcher.collate,
                worker_init_fn=self._fetcher.start_worker,
                **options,
            )
            return
        self._fetcher = BatchFetcher(
            dataset,
            arguments.collate_fn,
            arguments.batch_sampler is not None,
            arguments.on_error == "skip",
            arguments.worker_init_fn,
        )
        self.loader = torch.utils.data.DataLoader(
            self._fetcher,
            None,
            sampler=self.requests,
            collate_fn=_unchanged,
            worker_init_fn=BatchFetcher.start_worker,
            **options,
        )

    def can_serve_again(self) -> bool:
        """A pass that is going on keeps its workers, so a peek within it needs others."""
        return self.loader.persistent_workers and not self._turns

    def begin(
        self, engine: _core.Engine, reader: SamplerReader | None, is_within_loop: bool
    ) -> Iterator[Any]:
        self._turns.add(turn := _Turn())
        if isinstance(self._fetcher, BatchFetcher):
            epoch = _core.PythonEpoch(engine, reader, is_within_loop)
            return _Pass(self, turn, self._fetcher, engine, epoch, reader)
        epoch = _core.PythonEpoch(engine, lambda: ([0] * 4096, [], False), is_within_loop)
        if self.loader.num_workers == 0:
            self._fetcher.seed_transforms(self.loader.dataset, _key(engine, epoch))
        return _stream(self, turn, epoch, _key(engine, epoch))

    def start(self, key: int) -> Iterator[FetchedBatch]:
        self.loader.generator.manual_seed(key % 2**63)
        with self.output.on_its_gpu():
            batches: Iterator[FetchedBatch] = iter(self.loader)
        return batches

    def batch_in(self, fetched: FetchedBatch) -> Any:
        if fetched.is_random:
            self._note_randomness()
        return fetched.batch


def _key(engine: _core.Engine, epoch: _core.PythonEpoch) -> int:
    return hash((*engine.augment_keys(), epoch.start()[0]))


def _stream(workers: WorkerPool, _turn: _Turn, epoch: _core.PythonEpoch, key: int) -> Iterator[Any]:
    """An IterableDataset has its own order. A position counts its batches."""
    if epoch.plan() is None:
        epoch.finish()
        return
    batches = workers.start(key)
    epoch.begin_wait()
    digest = 0
    for _, fetched in zip(range(epoch.start()[1]), batches, strict=False):
        digest = zlib.crc32(fetched.digest, digest)
    if epoch.resumed_digest() not in (None, digest):
        warnings.warn(
            "the IterableDataset gives other batches than before the state was saved, so the rest "
            "of this epoch may repeat some samples and miss others; seed its shuffle and its "
            "augmentation, and keep num_workers and batch_size",
            stacklevel=3,
        )
    for fetched in batches:
        digest = zlib.crc32(fetched.digest, digest)
        epoch.end_wait(workers.loader.batch_size or 1, digest)
        yield workers.output.deliver(workers.batch_in(fetched))
        epoch.plan()
        epoch.begin_wait()
    epoch.finish()


def _plan(
    epoch: _core.PythonEpoch, key: int, reader: SamplerReader | None, planned: Any
) -> Iterator[BatchRequest]:
    while (rows := epoch.plan()) is not None:
        samples, positions, valid = rows
        request = BatchRequest(
            reader.keys_at(positions, samples) if reader else samples, positions, key
        )
        planned.append((request, samples, valid))
        yield request


class _Pass:
    def __init__(
        self,
        workers: WorkerPool,
        turn: _Turn,
        fetcher: BatchFetcher,
        engine: _core.Engine,
        epoch: _core.PythonEpoch,
        reader: SamplerReader | None,
    ) -> None:
        self._workers, self._fetcher, self._engine = workers, fetcher, engine
        self._turn: _Turn | None = turn
        self._epoch = epoch
        # The workers' sampler holds it for longer.
        weakref.finalize(self, self._epoch.end)
        self._planned: collections.deque[tuple[BatchRequest, list[int], int]] = collections.deque()
        key = _key(engine, self._epoch)
        workers.requests.pending = _plan(self._epoch, key, reader, self._planned)
        self._batches: Iterator[FetchedBatch] | None = workers.start(key)

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            raise StopIteration
        self._epoch.begin_wait()
        fetched = next(self._batches, None)
        if fetched is None:
            self._batches = self._turn = None
            self._epoch.finish()
            raise StopIteration
        batch = self._workers.batch_in(fetched)
        # Those before it have raised.
        while self._planned[0][0].positions[0] != fetched.position:
            self._planned.popleft()
            self._epoch.end_wait(0)
        request, samples, valid_rows = self._planned[0]
        valid = np.arange(len(samples)) < valid_rows
        if isinstance(batch, Damaged):
            batch = self._with_stand_ins(request, samples, valid)
        self._planned.popleft()
        self._epoch.end_wait(len(samples))
        return self._workers.output.deliver(batch, np.array(samples, np.int64), valid)

    def _with_stand_ins(self, request: BatchRequest, samples: list[int], valid: Any) -> Any:
        steps: collections.Counter[int] = collections.Counter()

        def stand_in(row: int, error: Exception) -> int:
            message = f"cannot read sample {request.samples[row]}: {error}"
            if request.samples[row] != samples[row] or steps[row] == _core.MAX_STAND_IN_SEARCH:
                raise SampleError(message + "; and nothing can stand in") from error
            if steps[row] == 0:
                self._engine.note_damage(samples[row], message.encode(errors="replace").decode())
            steps[row] += 1
            valid[row] = False
            samples[row] = self._epoch.stand_in(row, steps[row])
            return samples[row]

        return self._fetcher.make(request, stand_in)
