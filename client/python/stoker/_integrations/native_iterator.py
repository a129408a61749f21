"""An iterator for one of torch's loaders, whose batches the daemon makes without any worker."""

from collections.abc import Iterator
from typing import Any

from stoker import _core
from stoker._errors import Error, SampleError, ServiceError, warn
from stoker._loader.output import make_output
from stoker._settings.samplers import EagerDraw, SamplerReader
from stoker._torch import torch
from stoker._translation.translator import Translator
from stoker._workers.worker_loader import WorkerLoader


class DaemonFailures:
    """Of one loader. Each failed pass may have waited a minute for the daemon, so trying ends."""

    def __init__(self) -> None:
        self._passes_in_a_row = 0

    @property
    def has_given_up(self) -> bool:
        return self._passes_in_a_row >= 2

    def note_batch(self) -> None:
        self._passes_in_a_row = 0

    def note(self, failure: str) -> None:
        self._passes_in_a_row += 1
        if self.has_given_up:
            warn(f"this loader now runs in Python, at torch's speed, because {failure}")
        else:
            warn(f"the rest of this pass runs at torch's speed, because: {failure}")


class NativeIterator(torch.utils.data.dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    """Its loader has torch's BatchSampler, around a sampler that suits EagerDraw."""

    def __init__(self, loader: Any, translator: Translator, failures: DaemonFailures) -> None:
        super().__init__(loader)
        self._translator, self._failures = translator, failures
        self._output = make_output("torch", "cpu", None)
        self._batches_ahead = loader.num_workers * (loader.prefetch_factor or 0)
        self._context = loader.multiprocessing_context
        self._workers: list[Any] = []
        self._passes = 0
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._passes += 1
        self._taken = 0
        self._draw: EagerDraw | None = None
        self._shutdown_workers()
        # torch begins at once if it has workers to keep busy.
        if self._num_workers:
            self._begin()

    def _shutdown_workers(self) -> None:
        self._batches: list[list[int]] = []
        self._epoch: _core.NativeEpoch | None = None
        # The rest of the pass, once the daemon has failed.
        self._rest: Iterator[Any] | None = None

    def _begin(self) -> EagerDraw:
        given, engine = self._index_sampler, self._translator.engine
        draw = self._draw = EagerDraw(given.sampler, given.batch_size, self._batches_ahead)
        self._batches = list(type(given)(draw.indices, given.batch_size, given.drop_last))
        engine.set_pass_seed(hash((self._base_seed, self._passes)) % 2**63)
        if self._failures.has_given_up:
            self._rest = self._from_torch(self._batches)
            return draw
        try:
            self._epoch = _core.NativeEpoch(engine)
            self._epoch.bind(SamplerReader(self._batches, None, engine.dataset_size()), False)
            self._epoch.decode_in_trainer(self._translator.pillow_decoder())
        except Error as error:
            self._epoch, self._rest = None, self._from_torch(self._batches)
            if isinstance(error, ServiceError):
                self._failures.note(str(error))
        return draw

    def _next_data(self) -> Any:
        (self._draw or self._begin()).note_batches(1)
        if self._taken >= len(self._batches):
            self._shutdown_workers()
            raise StopIteration
        if self._epoch is not None:
            return self._from_daemon(self._epoch)
        assert self._rest is not None
        self._taken += 1
        return next(self._rest)

    def _from_daemon(self, epoch: _core.NativeEpoch) -> Any:
        """Where that fails, torch is asked, and raises its own exception if there is one."""
        at, failure = self._taken, None
        try:
            batch = list(self._output.next(epoch))
        except SampleError:
            batch = None
        except Error as error:
            batch, failure = None, str(error)
        self._taken += 1
        if failure is None:
            self._failures.note_batch()
            return batch or next(self._from_torch(self._batches[at : at + 1]))
        self._epoch, self._rest = None, self._from_torch(self._batches[at:])
        batch = next(self._rest)
        self._failures.note(failure)
        return batch

    def _from_torch(self, batches: list[list[int]]) -> Iterator[Any]:
        seed = hash((self._base_seed, self._passes, self._taken)) % 2**63
        loader = WorkerLoader(
            self._dataset,
            batch_sampler=batches,
            num_workers=min(self._num_workers, max(len(batches), 1)),
            pin_memory=self._pin_memory,
            multiprocessing_context=self._context,
            generator=torch.Generator().manual_seed(seed),
        )
        rest: Iterator[Any] = iter(loader)
        return rest
