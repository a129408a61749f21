"""Passes over a map-style dataset and an iterable one, as the trainer takes their batches."""

import collections
import dataclasses
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker import _core
from stoker._errors import SampleError, ServiceError, warn
from stoker._recording.findings import Mode
from stoker._settings.samplers import SamplerReader
from stoker._workers.control import RecordingControl
from stoker._workers.fetcher import BatchRequest, FetchedBatch
from stoker._workers.output import PythonOutput

_FIRST_STAND_INS = 4
# Marks the digest of an iterable's batches if the daemon has made some of them.
_IS_RECORDED = 2**32


@dataclass(frozen=True)
class PassContext:
    epoch: _core.PythonEpoch
    output: PythonOutput
    control: RecordingControl
    note_randomness: Callable[[], None]
    workers: int
    # How many batches the daemon is given beyond the one that is due. Without workers it is none,
    # since the dataset would otherwise run before the trainer's earlier steps.
    look_ahead: int
    # Held while the pass uses the workers.
    lease: Any

    def receive(self, fetched: FetchedBatch) -> None:
        if fetched.is_random:
            self.note_randomness()
        self.control.note(fetched.findings)
        if fetched.times:
            self.epoch.note_python(self.workers, self.control.is_recording, fetched.times)
        if fetched.findings and fetched.findings.opened:
            self.epoch.restart_private_daemon()
        if (pending := fetched.pending) is not None:
            attached = pending.attachment.release() if pending.attachment else (-1, 0)
            self.epoch.submit(pending.programs, *attached)

    def completed(self, fetched: FetchedBatch) -> Any:
        if fetched.pending is None:
            return fetched.batch
        arrays = self.output.take_arrays(self.epoch)
        self.control.note_success(self.epoch.daemon_seconds())
        return fetched.pending.complete(fetched.batch, arrays)


@dataclass(eq=False)
class _Planned:
    request: BatchRequest
    samples: list[int]
    valid_rows: int
    # torch gives its workers requests in turn.
    worker: int
    fetched: FetchedBatch | None = None
    # The first answer, if it has been asked for again.
    failed: FetchedBatch | None = None


class Requests:
    """The batch requests of one pass, which torch's loader draws as its sampler.

    A batch may have to be made again, by its own worker. So that torch keeps the workers for that,
    empty requests follow the last one.
    """

    def __init__(
        self, context: PassContext, key: int, reader: SamplerReader | None, skips_damaged: bool
    ) -> None:
        self.planned: collections.deque[_Planned] = collections.deque()
        # Those that a worker has, in the order of their answers.
        self.sent: collections.deque[_Planned] = collections.deque()
        self.to_repeat: _Planned | None = None
        self.has_planned_all = self.is_over = False
        # The context must not be held, since persistent workers hold this.
        self._epoch, self._control, self._workers = context.epoch, context.control, context.workers
        self._key, self._reader, self._skips_damaged = key, reader, skips_damaged

    def __iter__(self) -> Iterator[BatchRequest | None]:
        for worker in itertools.cycle(range(max(self._workers, 1))):
            if self.is_over:
                return
            if worker == 0 and (again := self.to_repeat) is not None:
                self.to_repeat = None
                for each in range(max(self._workers, 1)):
                    yield self._send(again if each == again.worker else None)
            yield self._send(self._plan(worker))

    def _send(self, planned: _Planned | None) -> BatchRequest | None:
        if planned is None:
            return None
        self.sent.append(planned)
        return planned.request

    def _plan(self, worker: int) -> _Planned | None:
        if (rows := self._epoch.plan()) is None:
            self.has_planned_all = True
            return None
        samples, positions, valid_rows = rows
        keys = self._reader.keys_at(positions, samples) if self._reader else samples
        request = BatchRequest(keys, positions, self._key, self._control.next_mode())
        if self._skips_damaged:
            are_numbers = keys == samples
            request.stand_ins = self._epoch.stand_ins(positions, _FIRST_STAND_INS * are_numbers)
        self.planned.append(_Planned(request, samples, valid_rows, worker))
        return self.planned[-1]


class MapPass:
    def __init__(
        self, context: PassContext, requests: Requests, batches: Iterator[FetchedBatch]
    ) -> None:
        self._context: PassContext | None = context
        self._requests, self._batches = requests, batches
        # The workers' sampler holds the epoch for longer.
        weakref.finalize(self, context.epoch.end)

    def __iter__(self) -> "MapPass":
        return self

    def __next__(self) -> Any:
        if (context := self._context) is None:
            raise StopIteration
        context.epoch.begin_wait()
        planned = self._requests.planned
        while True:
            self._receive_enough(context)
            if not planned:
                self._finish(context)
                raise StopIteration
            due, fetched = planned[0], planned[0].fetched
            assert fetched is not None
            if fetched.needs_more_stand_ins:
                self._repeat(due, context)
                continue
            if fetched.arrays and due.failed and due.failed.pending:
                batch, fetched = (
                    due.failed.pending.complete(due.failed.batch, fetched.arrays),
                    due.failed,
                )
                break
            try:
                batch = context.completed(fetched)
                break
            except SampleError as error:
                context.control.note_failure(error, due.request.mode)
                self._repeat(due, context)
        planned.popleft()
        samples, valid = list(due.samples), np.arange(len(due.samples)) < due.valid_rows
        try:
            if fetched.error is not None:
                fetched.error.reraise()
            for row, (stand_in, message) in sorted(fetched.skipped.items()):
                context.epoch.note_damage(samples[row], message)
                samples[row], valid[row] = stand_in, False
        except BaseException:
            context.epoch.end_wait(0)
            raise
        context.epoch.end_wait(len(samples))
        return context.output.deliver(batch, np.array(samples, np.int64), valid)

    def _receive_enough(self, context: PassContext) -> None:
        requests = self._requests
        while True:
            self._drop_lost(context)
            if not requests.planned:
                if requests.has_planned_all:
                    return
            elif (fetched := requests.planned[0].fetched) is not None:
                last = requests.planned[min(context.look_ahead, len(requests.planned) - 1)]
                if fetched.pending is None or last.fetched is not None:
                    return
            self._receive(context)

    def _receive(self, context: PassContext) -> None:
        requests = self._requests
        fetched = next(self._batches, None)
        if fetched is None:
            # The sampler has raised, or the workers have died.
            requests.has_planned_all = True
            if (lost := requests.to_repeat) is not None:
                requests.to_repeat, lost.fetched = None, FetchedBatch(None)
                raise ServiceError("a batch has to be made again, but the workers have ended")
        elif fetched.position is None:
            return
        while requests.sent:
            planned = requests.sent.popleft()
            if fetched is not None and planned.request.positions[0] == fetched.position:
                planned.fetched = fetched
                context.receive(fetched)
                break
            # torch has raised in the place of its answer.
            planned.fetched = FetchedBatch(None)

    def _drop_lost(self, context: PassContext) -> None:
        planned = self._requests.planned
        while planned and planned[0].fetched is not None and planned[0].fetched.position is None:
            planned.popleft()
            context.epoch.end_wait(0)

    def _repeat(self, due: _Planned, context: PassContext) -> None:
        """Has the batch made again in Python alone, since the daemon is busy with later ones."""
        assert due.fetched is not None
        request = due.request = dataclasses.replace(
            due.request, mode=Mode.UNRECORDED, has_failed=due.fetched.pending is not None
        )
        if due.fetched.needs_more_stand_ins and request.stand_ins:
            each = min(8 * len(request.stand_ins) // len(due.samples), _core.MAX_STAND_IN_SEARCH)
            request.stand_ins = context.epoch.stand_ins(request.positions, each)
        due.fetched, due.failed = None, due.fetched
        self._requests.to_repeat = due

    def _finish(self, context: PassContext) -> None:
        self._requests.is_over = True
        collections.deque(self._batches, 0)
        self._context, self._batches = None, iter(())
        context.epoch.finish()


def _received(context: PassContext, batches: Iterator[FetchedBatch]) -> Iterator[FetchedBatch]:
    """Yields each batch only after the look-ahead's batches have been submitted to the daemon."""
    ahead: collections.deque[FetchedBatch] = collections.deque()
    try:
        for fetched in batches:
            context.receive(fetched)
            ahead.append(fetched)
            while ahead and (ahead[0].pending is None or len(ahead) > context.look_ahead):
                yield ahead.popleft()
    except Exception:
        yield from ahead
        raise
    yield from ahead


def _with_batch(digest: int, fetched: FetchedBatch) -> int:
    mark = _IS_RECORDED if fetched.pending is not None else digest & _IS_RECORDED
    return zlib.crc32(fetched.digest, digest % _IS_RECORDED) | mark


def iterable_pass(
    context: PassContext, start: Callable[[], Iterator[FetchedBatch]], batch_size: int
) -> Iterator[Any]:
    """An IterableDataset has its own order. A position counts its batches."""
    epoch = context.epoch
    if epoch.plan() is None:
        epoch.finish()
        return
    batches = start()
    epoch.begin_wait()
    digest = 0
    for _, fetched in zip(range(epoch.start()[1]), batches, strict=False):
        digest = _with_batch(digest, fetched)
    saved = epoch.resumed_digest()
    if saved not in (None, digest) and (saved or 0) & _IS_RECORDED == digest & _IS_RECORDED:
        warn(
            "the IterableDataset gives other batches than before the state was saved, so the rest "
            "of this epoch may repeat some samples and miss others; seed its shuffle and its "
            "augmentation, and keep num_workers and batch_size"
        )
    for fetched in _received(context, batches):
        digest = _with_batch(digest, fetched)
        # No variable may hold the batch, and with it a slot, while the trainer runs.
        yield _delivered(context, fetched, batch_size, digest)
        epoch.plan()
        epoch.begin_wait()
    epoch.finish()


def _delivered(context: PassContext, fetched: FetchedBatch, samples: int, digest: int) -> Any:
    batch = context.completed(fetched)
    context.epoch.end_wait(samples, digest)
    return context.output.deliver(batch)
