"""An iterator for one of torch's loaders, whose batches the daemon makes without any worker."""

from collections.abc import Iterator
from typing import Any

from stoker import _core
from stoker._errors import Error, SampleError, warn
from stoker._loader.output import make_output
from stoker._settings.samplers import EagerDraw, SamplerReader
from stoker._torch import torch
from stoker._translation.translator import Translator
from stoker._workers.worker_loader import WorkerLoader


class NativeIterator(torch.utils.data.dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    """Its loader has torch's BatchSampler, around a sampler that suits EagerDraw."""

    def __init__(self, loader: Any, translator: Translator) -> None:
        super().__init__(loader)
        self._translator = translator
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
        self._epoch: _core.NativeEpoch | None = None
        # The rest of the pass, once the daemon has failed.
        self._rest: Iterator[Any] | None = None
        # torch draws the sampler at once if it has workers to keep busy.
        self._draw = self._new_draw() if self._num_workers else None

    def _shutdown_workers(self) -> None:
        self._epoch = self._rest = None

    def _new_draw(self) -> EagerDraw:
        batches = self._index_sampler
        return EagerDraw(batches.sampler, batches.batch_size, self._batches_ahead)

    def _next_data(self) -> Any:
        draw = self._draw = self._draw or self._new_draw()
        draw.note_batches(1)
        size = self._index_sampler.batch_size
        first, self._taken = self._taken * size, self._taken + 1
        if len(draw.indices) - first < (size if self._index_sampler.drop_last else 1):
            self._shutdown_workers()
            raise StopIteration
        if self._rest is None:
            try:
                return self._from_daemon(draw.indices)
            except SampleError:
                damaged = draw.indices[first : first + size]
            except Error as error:
                self._epoch, self._rest = None, self._from_torch(draw.indices[first:])
                failure = f"the rest of this pass runs at torch's speed, because: {error}"
            except BaseException:
                self._taken -= 1
                raise
            if self._rest is None:
                return next(self._from_torch(damaged))
            # If the fault is the script's, torch raises its own exception here.
            batch = next(self._rest)
            warn(failure)
            return batch
        return next(self._rest)

    def _from_daemon(self, indices: list[int]) -> list[Any]:
        if self._epoch is None:
            engine = self._translator.engine
            engine.set_pass_seed(hash((self._base_seed, self._passes)) % 2**63)
            epoch = _core.NativeEpoch(engine)
            size = self._index_sampler.batch_size
            epoch.bind(SamplerReader(indices, size, engine.dataset_size()), False)
            epoch.decode_in_trainer(self._translator.pillow_decoder())
            self._epoch = epoch
        return list(self._output.next(self._epoch))

    def _from_torch(self, indices: list[int]) -> Iterator[Any]:
        batches = self._index_sampler
        seed = hash((self._base_seed, self._passes, self._taken)) % 2**63
        loader = WorkerLoader(
            self._dataset,
            batches.batch_size,
            sampler=indices,
            num_workers=min(self._num_workers, -(-len(indices) // batches.batch_size)),
            pin_memory=self._pin_memory,
            drop_last=batches.drop_last,
            timeout=self._timeout,
            multiprocessing_context=self._context,
            generator=torch.Generator().manual_seed(seed),
        )
        rest: Iterator[Any] = iter(loader)
        return rest
