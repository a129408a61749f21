import json
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stoker import _core
from stoker._arguments import whole
from stoker._batch import Batch
from stoker._errors import ConfigError
from stoker._output import make_output
from stoker._samplers import FOREIGN, EpochWatch, draw_epoch, own_sampler
from stoker._settings import dtype_name, engine_settings, refuse_collate_fn
from stoker._torch import torch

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
    seed: of order and augmentation. Default: the generator's initial seed, else torch's.
    on_error: "raise", or "skip" up to max_errors distinct damaged samples.
    cache: the most that is kept between epochs: "auto", "encoded", "index" or "none".
    threads: the most daemon workers that this loader occupies. num_workers has no effect.
    batch_transform: called with each batch; what it returns is handed over.
    service: the daemon's name. Default: STOKER_SERVICE, the Slurm job's, or a private daemon.
    """

    dataset: Any
    sampler: Any
    batch_transform: Callable[[Batch], Any] | None
    native = True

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
        self._output = make_output(output, settings["device"], dtype_name(dtype))
        self._engine = _core.Engine(dataset._with_transform(), settings)
        dataset._check_unedited()
        self._is_foreign = settings["sampler_kind"] == FOREIGN
        self._epoch_watch = EpochWatch(sampler)
        if sampler is None:
            given["sampler"] = own_sampler(self._engine, dataset, settings)
        if torch:
            torch.utils.data.DataLoader.__init__(
                self,
                dataset,
                settings["batch_size"],
                sampler=given["sampler"],
                drop_last=settings["drop_last"],
            )
            del given["batch_sampler"], given["collate_fn"]
            given["_DataLoader__multiprocessing_context"] = multiprocessing_context
        vars(self).update(given)

    def __len__(self) -> int:
        return self._engine.size(len(self.sampler) if self._is_foreign else None)

    def __iter__(self) -> "_Iterator":
        return _Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """From the first call on, epochs no longer advance by themselves."""
        self._engine.set_epoch(whole("the epoch", epoch))
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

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
        self.dataset._with_transform()
        self._engine.save_pipeline(os.fspath(path))

    def close(self) -> None:
        """Frees the ring. Batches that were handed over stay valid."""
        self._engine.close()

    def __enter__(self) -> "DataLoader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refresh(self) -> None:
        """Takes up what the user may have changed between passes."""
        self._epoch_watch.tell(self._engine, is_new_pass=True)
        self.dataset._with_transform()
        self.dataset._check_unedited()
        refuse_collate_fn(vars(self)["collate_fn"])


class _Iterator:
    """One pass. Its epoch and position are bound at the first next()."""

    def __init__(self, loader: DataLoader) -> None:
        loader._refresh()
        loader._output.prepare(loader._engine)
        self._loader = loader
        self._pass = _core.Pass(loader._engine)
        self._is_bound = False

    def __iter__(self) -> "_Iterator":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        if not self._is_bound:
            loader._refresh()
            if loader._is_foreign:
                self._pass.set_samples(draw_epoch(loader.sampler))
                loader._epoch_watch.note_draw()
            self._is_bound = True
        batch = loader._output.next(self._pass)
        if batch is None:
            raise StopIteration
        if loader.batch_transform is None:
            return batch
        result = loader.batch_transform(batch)
        if isinstance(result, list | tuple):
            return Batch(result, batch.indices, batch.valid)
        return result
