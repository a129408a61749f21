import json
import os
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stoker._batch import Batch
from stoker._checks import whole
from stoker._errors import ConfigError
from stoker._loader.driver import Driver, PassIterator
from stoker._loader.explanation import Explanation
from stoker._settings.arguments import LoaderArguments, is_iterable
from stoker._settings.engine import with_batch_sampler, with_torchs_sampler
from stoker._settings.samplers import OWN, OwnSampler, batching_of, own_sampler
from stoker._torch import TorchLoader, torch

if TYPE_CHECKING:
    _Base = object
else:
    _Base = TorchLoader


class DataLoader(_Base):
    """Batches from this node's daemon. The arguments up to `in_order` are torch's.

    device, dtype, channels_last: where and how images arrive. Default: on the host.
    output: "torch" (the default where it is installed), "numpy" or "dlpack".
    distributed, or rank and world_size: take this rank's share of the dataset.
    replicas: this many consecutive ranks get the same batches.
    weights: one for each sample; an epoch draws by them, with replacement, across all ranks.
    seed: of order and augmentation. Default: the generator's initial seed, else torch's.
        With "torch", each pass draws as torch's loader does, and so has its order.
    on_error: "raise", or "skip" up to max_errors distinct damaged samples.
    cache: the most that is kept between epochs: "auto", "packed", "encoded", "index" or "none".
    threads: the most daemon workers that this loader occupies.
    batch_transform: MixUp, CutMix, a RandomChoice of them, or a function of the batch.
    service: the daemon's name. Default: STOKER_SERVICE, the Slurm job's, or a private daemon.
    execution: "auto" takes the fastest way that is right. Or "native", "recorded" or "python".

    Your own code runs on num_workers of torch's workers, and the daemon makes its pixels.
    explain() tells what runs where.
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
        seed: int | str | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        cache: str = "auto",
        threads: int | None = None,
        batch_transform: Callable[[Batch], Any] | None = None,
        service: str | None = None,
        execution: str = "auto",
    ) -> None:
        self._set_up(LoaderArguments.among(locals()))

    def _set_up(self, arguments: LoaderArguments) -> None:
        self._first_arguments = arguments = with_torchs_sampler(arguments)
        self._driver = Driver(arguments)
        dataset, settings = arguments.dataset, self._driver.settings
        values = dict(vars(arguments))
        if arguments.num_workers > 0:
            values["prefetch_factor"] = settings.prefetch_factor
        if (
            arguments.sampler is None
            and arguments.batch_sampler is None
            and not arguments.is_iterable
        ):
            values["sampler"] = own_sampler(
                self._driver.engine, dataset, settings.has_random_order, settings.is_sharded
            )
        if torch:
            names = ("sampler", "batch_sampler", "batch_size", "collate_fn")
            torchs = {name: values.pop(name) for name in names}
            if torchs["batch_sampler"] is not None or torchs["batch_size"] is not None:
                torchs["batch_size"] = whole("batch_size", torchs["batch_size"] or 1)
            TorchLoader.__init__(self, dataset, drop_last=bool(values.pop("drop_last")), **torchs)
            values["_DataLoader__multiprocessing_context"] = arguments.multiprocessing_context
        # A subclass may have attributes of its own by these names.
        vars(self).update(
            {
                name: value
                for name, value in values.items()
                if value is not None or name not in vars(self)
            }
        )
        self._batching = batching_of(self)
        if arguments.execution == "recorded":
            self._driver.python.require_recording(self._present_arguments(), self._driver.engine)

    def _present_arguments(self) -> LoaderArguments:
        return LoaderArguments.among(vars(self))

    def _current_driver(self) -> Driver:
        """Another one, from the same epoch on, if the user has changed or replaced the samplers."""
        if (batching := batching_of(self)) != self._batching:
            arguments = self._first_arguments.replace(
                dataset=self.dataset, collate_fn=vars(self)["collate_fn"]
            )
            driver = Driver(with_batch_sampler(arguments, self.batch_sampler, self.sampler))
            start = driver.state() | {"epoch": self._driver.engine.next_epoch()}
            driver.load_state(self._present_arguments(), json.dumps(start))
            if isinstance(self.sampler, OwnSampler) and driver.settings.sampler_kind == OWN:
                OwnSampler.__init__(self.sampler, driver.engine)
            self._driver, self._batching = driver, batching
        return self._driver

    @property
    def native(self) -> bool:
        """False while the samples come from Python code."""
        return self._driver.translator.fallback_reason is None

    def explain(self) -> Explanation:
        """What runs where, and every reason why it is not faster. It prints well.

        Before the first batch, it may make a few samples to find out.
        """
        return self._current_driver().explain(self._present_arguments())

    def __len__(self) -> int:
        if is_iterable(self.dataset):
            return int(TorchLoader.__len__(self))
        return self._current_driver().size(self._present_arguments())

    def __iter__(self) -> PassIterator:
        return PassIterator(self)

    def _get_iterator(self) -> PassIterator:
        """Subclasses of torch's loader call this from an __iter__() of their own."""
        return PassIterator(self)

    def set_epoch(self, epoch: int) -> None:
        """From the first call on, epochs no longer advance by themselves."""
        self._current_driver().set_epoch(whole("the epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """How far training has come, as a few JSON values. Any rank's serves all."""
        return self._driver.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there, also with another world size or batch size."""
        try:
            text = json.dumps(dict(state))
        except (TypeError, ValueError) as error:
            raise ConfigError("this is not a resume state; pass what state_dict() gave") from error
        self._current_driver().load_state(self._present_arguments(), text)

    def stats(self) -> dict[str, Any]:
        """Totals over the loader's life, such as the seconds that the trainer has waited."""
        return self._driver.engine.stats()

    def save_pipeline(self, path: str | os.PathLike[str]) -> None:
        """Writes the dataset, transforms and batch settings, for the `stoker` command."""
        self._current_driver().translator.refresh(self._present_arguments())
        self._driver.engine.save_pipeline(os.fspath(path))

    def close(self) -> None:
        """Frees the ring. Batches that were handed over stay valid."""
        self._driver.close()

    def __enter__(self) -> "DataLoader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __class_getitem__(cls, item: Any) -> Any:
        return types.GenericAlias(cls, item)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same attributes and seeds, and begins with this loader's next epoch."""
        remade = (
            "_first_arguments",
            "_driver",
            "_batching",
            "sampler",
            "batch_sampler",
            "_DataLoader__initialized",
        )
        start = {"epoch": self._driver.engine.next_epoch(), "consumed": 0, "finished": False}
        kept = {name: value for name, value in vars(self).items() if name not in remade}
        return kept | {
            "_given": dict(vars(self._first_arguments)),
            "_start": self.state_dict() | start,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        replaced = {name: state[name] for name in ("dataset", "collate_fn") if name in state}
        self._set_up(LoaderArguments.among({"execution": "auto"} | state.pop("_given") | replaced))
        self.load_state_dict(state.pop("_start"))
        vars(self).update(state)
