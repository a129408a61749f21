"""torch's own iterators, with the pixels left to the daemon.

Workers, seeds, the moments at which the sampler is drawn, timeouts and exceptions are inherited.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from stoker import _core
from stoker._errors import Error, SampleError, ServiceError
from stoker._recording.findings import Mode
from stoker._settings.samplers import endless_indices
from stoker._torch import torch
from stoker._workers.control import RecordingControl
from stoker._workers.fetcher import WorkerSetup
from stoker._workers.output import PythonOutput
from stoker._workers.passes import PassContext
from stoker._workers.torch_fetcher import Again, TorchFetcher, TorchsBatch, start_worker

_torchs: Any = torch.utils.data.dataloader


@dataclass(frozen=True)
class Recording:
    """What an iterator needs of its loader."""

    engine: _core.Engine
    setup: WorkerSetup
    output: PythonOutput
    control: RecordingControl
    on_batch: Callable[[], None]
    # This rank's samples in a pass, or 0 if that is not known.
    size: int


class _Pass:
    """The daemon's part in one pass. If the daemon fails, the workers take that part over."""

    def __init__(self, recording: Recording, workers: int) -> None:
        self._recording = recording
        self._context: PassContext | None = None
        self._submitted: collections.deque[TorchsBatch] = collections.deque()
        # Persistent workers begin further passes, and none should wait for a daemon that is gone.
        if recording.control.stop_reason:
            return
        with self._giving_up_on_error():
            epoch = _core.PythonEpoch(recording.engine, endless_indices, False)
            epoch.set_size(recording.size)
            self._context = PassContext(
                epoch, recording.output, recording.control, lambda: None, workers, 0, None
            )

    @contextlib.contextmanager
    def _giving_up_on_error(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._context = None
            self._recording.control.stop(f"the daemon has failed: {error}")

    def receive(self, fetched: TorchsBatch) -> None:
        """Must be called in the order in which the batches will be delivered."""
        if self._context is None:
            return
        with self._giving_up_on_error():
            if fetched.pending is not None:
                self._submitted.append(fetched)
            self._context.receive(fetched)

    def take(
        self,
        take_fetched: Callable[[], TorchsBatch],
        ask_again: Callable[[TorchsBatch], TorchsBatch],
    ) -> Any:
        if (context := self._context) is not None:
            context.epoch.plan()
            context.epoch.begin_wait()
        samples = 0
        try:
            fetched = take_fetched()
            self._recording.on_batch()
            batch = self._completed(fetched, ask_again)
            samples = fetched.samples
            return batch
        except StopIteration:
            if context is not None:
                context.epoch.finish()
                context = self._context = None
            raise
        finally:
            if context is not None:
                context.epoch.end_wait(samples)

    def _completed(
        self, fetched: TorchsBatch, ask_again: Callable[[TorchsBatch], TorchsBatch]
    ) -> Any:
        if fetched.pending is None:
            return fetched.batch
        # An earlier batch is still there if the wait for it was interrupted.
        while (context := self._context) is not None and self._submitted:
            with self._giving_up_on_error():
                try:
                    arrays = context.output.take_arrays(context.epoch)
                except SampleError as error:
                    arrays = None
                    context.control.note_failure(error, fetched.mode)
                if self._submitted.popleft() is not fetched:
                    continue
                if arrays is None:
                    break
                context.control.note_success(context.epoch.daemon_seconds())
                return fetched.pending.complete(fetched.batch, arrays)
        if fetched.position is None:
            reason = self._recording.control.stop_reason or "a file has changed meanwhile"
            raise ServiceError(f"a batch of the IterableDataset is lost, because {reason}")
        again = ask_again(fetched)
        return (
            fetched.pending.complete(fetched.batch, again.arrays) if again.arrays else again.batch
        )


class InTrainerIterator(_torchs._SingleProcessDataLoaderIter):  # type: ignore[misc]
    _dataset_fetcher: Any

    def __init__(self, loader: Any, recording: Recording) -> None:
        self._control, self._pass = recording.control, _Pass(recording, 0)
        super().__init__(loader)
        made = self._dataset_fetcher
        self._dataset_fetcher = TorchFetcher(recording.setup, self._dataset).begin_pass(
            lambda *_: made, self._dataset_kind, self._auto_collation, self._drop_last
        )

    def _next_index(self) -> tuple[Mode, Any]:
        index = super()._next_index()
        return self._control.next_mode(), index

    def _next_data(self) -> Any:
        return self._pass.take(self._take_fetched, self._ask_again)

    def _take_fetched(self) -> TorchsBatch:
        fetched: TorchsBatch = super()._next_data()
        self._pass.receive(fetched)
        return fetched

    def _ask_again(self, failed: TorchsBatch) -> TorchsBatch:
        fetched: TorchsBatch = self._dataset_fetcher.fetch(Again(failed.position or 0))
        return fetched.pin_memory() if self._pin_memory else fetched


class _WithRecordingWorkers:
    """The loader, as its iterator is to see it."""

    def __init__(self, loader: Any, setup: WorkerSetup) -> None:
        self._loader, self.worker_init_fn = loader, functools.partial(start_worker, setup)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class WorkersIterator(_torchs._MultiProcessingDataLoaderIter):  # type: ignore[misc]
    """The daemon is given each batch that has come from a worker, also before it is due."""

    def __init__(self, loader: Any, recording: Recording) -> None:
        self._recording = recording
        # Those that torch has yet to ask for, and by their tasks' numbers those not yet submitted.
        self._early: collections.deque[tuple[Any, Any]] = collections.deque()
        self._arrived: dict[Any, Any] = {}
        super().__init__(_WithRecordingWorkers(loader, recording.setup))

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._early.clear()
        self._pass, self._next_submitted = _Pass(self._recording, self._num_workers), 0
        super()._reset(loader, first_iter)
        self._arrived.clear()

    def _next_index(self) -> tuple[Mode, Any]:
        index = super()._next_index()
        return self._recording.control.next_mode(), index

    def _next_data(self) -> Any:
        return self._pass.take(self._take_fetched, self._ask_again)

    def _get_data(self) -> tuple[Any, Any]:
        while True:
            number, answer = self._early.popleft() if self._early else self._await_answer()
            # Otherwise it is a batch that was asked for again, by a call that was interrupted.
            if type(number) is not int or number >= 0:
                return number, answer

    def _await_answer(self) -> tuple[Any, Any]:
        number, answer = super()._get_data()
        if type(number) is int and number >= self._next_submitted:
            self._arrived[number] = answer
        return number, answer

    def _take_fetched(self) -> TorchsBatch:
        fetched: TorchsBatch = super()._next_data()
        due = self._rcvd_idx - 1
        for number in range(self._next_submitted, due):
            self._arrived.pop(number, None)
        self._next_submitted = max(self._next_submitted, due)
        self._submit_arrived()
        while not self._data_queue.empty():
            self._early.append(self._await_answer())
            self._submit_arrived()
        return fetched

    def _submit_arrived(self) -> None:
        while self._next_submitted in self._arrived:
            answer = self._arrived.pop(self._next_submitted)
            self._next_submitted += 1
            if isinstance(answer, TorchsBatch):
                self._pass.receive(answer)

    def _ask_again(self, failed: TorchsBatch) -> TorchsBatch:
        # No task of torch's has a negative number.
        number = -self._rcvd_idx
        self._index_queues[failed.worker].put((number, Again(failed.position or 0)))
        while (answer := self._await_answer())[0] != number:
            self._early.append(answer)
        if not isinstance(fetched := answer[1], TorchsBatch):
            fetched.reraise()
        return fetched  # type: ignore[no-any-return]
