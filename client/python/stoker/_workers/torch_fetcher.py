"""Records the batches of torch's own fetcher, and leaves the random generators to run on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from stoker._recording.findings import Mode
from stoker._torch import torch
from stoker._workers.fetcher import FetchedBatch, WorkerSetup, for_sending
from stoker._workers.generators import (
    Generator,
    HeldGenerators,
    global_generators,
    restore_states,
    save_states,
)
from stoker._workers.timing import BatchTimer

_DatasetKind = torch.utils.data.dataloader._DatasetKind


class Again(NamedTuple):
    """Asks for a batch that the daemon has failed on."""

    position: int


@dataclass
class TorchsBatch(FetchedBatch):
    """Its position counts its fetcher's batches."""

    worker: int = 0
    samples: int = 1
    mode: Mode = Mode.UNRECORDED

    def pin_memory(self) -> "TorchsBatch":
        self.batch = torch.utils.data._utils.pin_memory.pin_memory(self.batch)
        return self


class TorchFetcher:
    """Takes the place of torch's fetcher. Each index comes with the mode to record in."""

    def __init__(self, setup: WorkerSetup, dataset: Any) -> None:
        assert setup.recording is not None
        self.is_fetching = False
        self._dataset, self._collate = dataset, setup.collate
        self._recorder = setup.new_recorder(dataset)
        self._timer = BatchTimer()
        self._generators = global_generators()
        self._position = self._samples = 0
        # By position: the index, and the generators' states before it was fetched.
        self._recent: dict[int, tuple[Any, dict[Generator, Any]]] = {}
        self._most_recent = setup.recording.batches_in_flight
        self._worker = torch.utils.data.get_worker_info()

    def begin_pass(
        self, create: Any, kind: int, is_batched: bool, drop_last: bool
    ) -> "TorchFetcher":
        """`create` is torch's function that makes a fetcher."""
        self._is_iterable, self._is_batched = kind == _DatasetKind.Iterable, is_batched
        self._fetcher = create(kind, self._dataset, is_batched, None, drop_last)
        return self

    def fetch(self, request: tuple[Mode, Any] | Again) -> TorchsBatch:
        # Only for now, since a cycle would keep the dataset until the next garbage collection.
        self.is_fetching, self._fetcher.collate_fn = True, self._timed_collate
        self._timer.start()
        try:
            if isinstance(request, Again):
                fetched = self._again(request.position)
            else:
                fetched = (self._next_of_iterable if self._is_iterable else self._record)(*request)
        finally:
            self.is_fetching, self._fetcher.collate_fn = False, None
        fetched.times, fetched.samples = self._timer.stop(fetched.findings), self._samples
        if self._worker is not None:
            fetched.worker = self._worker.id
            if fetched.pending is not None:
                fetched.batch = for_sending(fetched.batch)
        return fetched

    def _timed_collate(self, samples: Any) -> Any:
        self._samples = len(samples) if self._is_batched and type(samples) is list else 1
        return self._timer.collate(self._recorder.collate, samples)

    def _next_of_iterable(self, mode: Mode, index: Any) -> TorchsBatch:
        """Nothing can be made twice, so each file is checked at once."""
        mode = mode if mode == Mode.UNRECORDED else Mode.CAREFUL
        self._recorder.begin(mode)
        try:
            batch, pending = self._recorder.detach(self._fetcher.fetch(index), mode)
        finally:
            findings = self._recorder.end()
        return TorchsBatch(None, batch, pending=pending, findings=findings)

    def _record(self, mode: Mode, index: Any) -> TorchsBatch:
        position = self._position = self._position + 1
        # Some datasets make their generators when they are first asked.
        if position <= 2:
            held = HeldGenerators(self._dataset, self._collate)
            self._generators = global_generators() + held.generators()
        states = save_states(self._generators)
        self._recent[position] = index, states
        self._recent.pop(position - self._most_recent, None)
        attempts = 0

        def make() -> Any:
            nonlocal attempts
            if (attempts := attempts + 1) > 1:
                restore_states(states)
            return self._fetcher.fetch(index)

        batch, pending, findings = self._recorder.record(make, mode, position)
        return TorchsBatch(position, batch, pending=pending, findings=findings, mode=mode)

    def _again(self, position: int) -> TorchsBatch:
        if arrays := self._recorder.arrays_as_recorded(position):
            return TorchsBatch(position, arrays=arrays)
        index, states = self._recent[position]
        # Later batches have drawn the numbers that follow.
        later = save_states(self._generators) if position < self._position else {}
        restore_states(states)
        try:
            return TorchsBatch(position, self._fetcher.fetch(index))
        finally:
            restore_states(later)


def start_worker(setup: WorkerSetup, worker: int) -> None:
    """A worker_init_fn. torch makes the worker's fetcher after it, and again for each pass."""
    setup.use_parents_daemon()
    if setup.worker_init_fn is not None:
        setup.worker_init_fn(worker)
    create = _DatasetKind.create_fetcher
    fetcher = TorchFetcher(setup, torch.utils.data.get_worker_info().dataset)

    def create_fetcher(
        kind: int, dataset: Any, is_batched: bool, collate: Any, drop_last: bool
    ) -> Any:
        # The dataset may have a loader of its own within.
        if fetcher.is_fetching or dataset is not torch.utils.data.get_worker_info().dataset:
            return create(kind, dataset, is_batched, collate, drop_last)
        return fetcher.begin_pass(create, kind, is_batched, drop_last)

    _DatasetKind.create_fetcher = staticmethod(create_fetcher)
