import functools
import json
import os
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stoker import _core
from stoker._arguments import dtype_name, whole
from stoker._batch import Batch, with_rows
from stoker._errors import ConfigError
from stoker._output import PythonOutput, make_output
from stoker._samplers import FOREIGN, Drawing, EpochWatch, own_sampler, plain_batching
from stoker._settings import engine_settings, is_iterable
from stoker._source import Source
from stoker._torch import torch
from stoker._workers import Workers

if TYPE_CHECKING:
    _Base = object
else:
    _Base = torch.utils.data.DataLoader if torch else object


class DataLoader(_Base):
    """Batches from this node's daemon. The arguments up to `in_order` are torch's.

    device, dtype, channels_last: where and how images arrive. Default: on the host.
    output: "torch" (the default where it is installed), "numpy" or "dlpack".
    distributed, or rank and world_size: take this rank's share of the dataset.
    replicas: this many consecutive ranks get the same batches.
    weights: one for each sample; an epoch draws by them, with replacement, across all ranks.
    seed: of order and augmentation. Default: the generator's initial seed, else torch's.
    on_error: "raise", or "skip" up to max_errors distinct damaged samples.
    cache: the most that is kept between epochs: "auto", "encoded", "index" or "none".
    threads: the most daemon workers that this loader occupies.
    batch_transform: MixUp, CutMix, a RandomChoice of them, or a function of the batch.
    service: the daemon's name. Default: STOKER_SERVICE, the Slurm job's, or a private daemon.

    What the daemon cannot do runs on num_workers of torch's workers, with a warning.
    """

    dataset: Any
    sampler: Any
    batch_sampler: Any
    batch_transform: Callable[[Batch], Any] | None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | str | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: Any = None,
        dtype: Any = None,
        channels_last: bool = False,
        output: str | None = None,
        distributed: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        replicas: int = 1,
        weights: Any = None,
        seed: int | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        cache: str = "auto",
        threads: int | None = None,
        batch_transform: Callable[[Batch], Any] | None = None,
        service: str | None = None,
    ) -> None:
        given = {
            name: value for name, value in locals().items() if name not in ("self", "__class__")
        }
        settings = engine_settings(given)
        self._format = output, settings["device"], None if dtype is None else dtype_name(dtype)
        self._output = make_output(*self._format)
        self._source = Source(settings)
        self._source.refresh(given)
        self._engine = self._source.engine
        self._workers: Workers | None = None
        batching = given | plain_batching(given)
        self._batches = batching["batch_sampler"]
        self._sampler = batching["sampler"] if self._batches is None else self._batches
        self._batch_size = settings["batch_size"]
        self._is_foreign = settings["sampler_kind"] == FOREIGN
        self._epoch_watch = EpochWatch(self._epoch_keeper())
        if self._sampler is None and not is_iterable(dataset):
            given["sampler"] = own_sampler(self._engine, dataset, settings)
        if torch:
            names = ("sampler", "batch_sampler", "batch_size", "drop_last", "collate_fn")
            torchs = {name: given.pop(name) for name in names} | {"drop_last": bool(drop_last)}
            if batch_sampler is None and batch_size is not None:
                torchs["batch_size"] = whole("batch_size", batch_size)
            else:
                torchs["batch_size"] = None if batch_sampler is None else 1
            torch.utils.data.DataLoader.__init__(self, dataset, **torchs)
            given["_DataLoader__multiprocessing_context"] = multiprocessing_context
        vars(self).update(given)

    @property
    def native(self) -> bool:
        """False while the samples come from Python code."""
        return self._source.obstacle is None

    def __len__(self) -> int:
        if is_iterable(self.dataset):
            return int(torch.utils.data.DataLoader.__len__(self))
        if self._batches is not None:
            return len(self._batches)
        if not self._is_foreign and len(self.dataset) != self._engine.dataset_size():
            self._source.refresh(vars(self))
        return self._engine.size(len(self._sampler) if self._is_foreign else None)

    def __iter__(self) -> "_Iterator":
        return _Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """From the first call on, epochs no longer advance by themselves."""
        self._engine.set_epoch(whole("the epoch", epoch))
        if (keeper := self._epoch_keeper()) is not None:
            keeper.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """How far training has come, as a few JSON values. Any rank's serves all."""
        self._epoch_watch.tell(self._engine)
        state: dict[str, Any] = json.loads(self._engine.state())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there, also with another world size or batch size."""
        try:
            text = json.dumps(dict(state))
        except (TypeError, ValueError) as error:
            raise ConfigError("this is not a resume state; pass what state_dict() gave") from error
        self._epoch_watch.tell(self._engine)
        self._engine.load_state(text)

    def stats(self) -> dict[str, Any]:
        """Totals over the loader's life, such as the seconds that the trainer has waited."""
        return self._engine.stats()

    def save_pipeline(self, path: str | os.PathLike[str]) -> None:
        """Writes the dataset, transforms and batch settings, for the `stoker` command."""
        self._source.refresh(vars(self))
        self._engine.save_pipeline(os.fspath(path))

    def close(self) -> None:
        """Frees the ring. Batches that were handed over stay valid."""
        self._engine.close()
        self._workers = None

    def __enter__(self) -> "DataLoader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _epoch_keeper(self) -> Any:
        """The user's sampler, or the one within their batch sampler, if it has set_epoch()."""
        samplers = (self._sampler, getattr(self._sampler, "sampler", None))
        return next((sampler for sampler in samplers if hasattr(sampler, "set_epoch")), None)

    def _refresh(self, *, with_samples: bool) -> None:
        """Takes up what the user may have changed between passes."""
        self._epoch_watch.tell(self._engine, is_new_pass=True)
        self._source.refresh(vars(self), with_samples=with_samples)

    def _drawing(self) -> Drawing | None:
        if not self._is_foreign or self._sampler is None:
            return None
        batch_size = self._batch_size if self._batches is None else None
        size = len(self.dataset) if self.native else None
        return Drawing(self._sampler, batch_size, size, self._engine)

    def _python_pass(self) -> Iterator[Any]:
        if self._workers is None or not self._workers.loader.persistent_workers:
            output = PythonOutput(*self._format, vars(self)["channels_last"])
            self._workers = Workers(vars(self), output)
        return self._workers.begin(self._engine, self._drawing())


class _Iterator:
    """One pass. Its epoch and position are bound at the first next()."""

    def __init__(self, loader: DataLoader) -> None:
        loader._refresh(with_samples=True)
        self._loader = loader
        self._walk = self._start_daemon() if loader.native else None
        self._take: Callable[[], Any] | None = None
        self._batch_transform: Callable[[Any], Any] | None = None

    def _start_daemon(self) -> _core.Pass:
        self._loader._output.prepare(self._loader._engine)
        return _core.Pass(self._loader._engine)

    def _bind(self) -> Callable[[], Any]:
        loader = self._loader
        loader._refresh(with_samples=False)
        self._batch_transform = None if loader._source.mixes else loader.batch_transform
        take: Callable[[], Any]
        if loader.native:
            walk = self._walk or self._start_daemon()
            walk.bind(loader._drawing())
            take = functools.partial(loader._output.next, walk)
        else:
            take = loader._python_pass().__next__
        self._walk = None
        if loader._is_foreign:
            loader._epoch_watch.note_draw()
        return take

    def __iter__(self) -> "_Iterator":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._take is None:
            self._take = self._bind()
        batch = self._take()
        if self._batch_transform is None:
            return batch
        result = self._batch_transform(batch)
        if not hasattr(batch, "valid"):
            return result
        is_sequence = isinstance(result, list | tuple) and isinstance(batch, Batch)
        return with_rows(list(result) if is_sequence else result, batch.indices, batch.valid)
