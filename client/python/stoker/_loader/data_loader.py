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
    """A replacement for torch's DataLoader, whose images are made by a daemon on this node.

    It runs in one of three ways, and ``explain()`` tells which and why. Stoker's datasets and
    transforms, and many of torchvision's, are *native*: they run entirely in the daemon. Your own
    code is *recorded*: it runs in Python workers, and the daemon does the image operations that it
    asks for. What cannot be recorded runs in *Python*, at torch's speed. A loader that finds no
    daemon starts its own.

    A batch is usually a ``Batch``, a list such as ``[images, labels]``. Batches from your own code
    keep their structure, and lists, tuples and dicts from a map-style dataset also have
    ``indices``, ``valid`` and ``to()``.

    The arguments up to ``in_order`` are torch's. Each argument is also an attribute, but setting
    one later counts only for ``batch_transform``, ``collate_fn`` and the workers' arguments.

    Args:
        dataset: One of Stoker's datasets, or any map-style or iterable dataset.
        batch_size: The number of samples in each of this rank's batches. None gives single samples.
        shuffle: True for a new order in each epoch. "node" shuffles too, but keeps each node on a
            fixed shard of the dataset.
        sampler: Gives the indices to load. They are not sharded again.
        batch_sampler: Gives a list of indices for each batch.
        num_workers: The number of processes that run your Python code. With 0, it runs in this
            process. A native loader needs none.
        collate_fn: Turns a list of samples into a batch. With your own, the loader is not native.
        pin_memory: Whether batches on the host are in pinned memory.
        drop_last: Whether to leave out an epoch's last batch if it is not full.
        timeout: How many seconds to wait for a batch. With 0, waits for the daemon have a default
            deadline, and waits for Python workers have none.
        worker_init_fn: Called with the worker's id in each Python worker, as it starts.
        multiprocessing_context: How Python workers are started, such as "spawn".
        generator: A ``torch.Generator`` whose initial seed is the default for ``seed``.
        prefetch_factor: How many batches are prepared ahead, by the daemon or by each Python
            worker. Default: 2.
        persistent_workers: Whether Python workers are kept from one epoch to the next.
        pin_memory_device: Has no effect.
        in_order: Has no effect. Batches always come in order.
        device: "cuda" or "cuda:N" to get batches on that GPU, ready on the current stream. Default:
            the host.
        dtype: float32, float16 or bfloat16, for the images. It needs ``ToTensor`` in the transform.
        channels_last: Whether images are NHWC in memory. Their shape stays NCHW.
        output: The type of the arrays: "torch", "numpy", or "dlpack" for JAX and CuPy. Default:
            "torch" if it is installed.
        distributed: Whether to load only this rank's share of the dataset. The rank comes from
            ``torch.distributed``, or else from torchrun, Open MPI or Slurm.
        rank: This process's rank, to choose the share yourself. It goes with ``world_size``.
        world_size: The number of ranks.
        replicas: How many consecutive ranks get the same batches, as in tensor parallelism.
        weights: A weight for each sample. An epoch then draws as many samples as the dataset has,
            with replacement, in one order that all ranks share.
        seed: The seed of the order and the augmentation. Default: the initial seed of
            ``generator``, or else torch's; a sharded order defaults to 0, so that ranks agree. With
            "torch", each pass draws its seeds as torch's loader does, and so has the same order.
        on_error: "raise" to raise on a damaged sample, or "skip" to put the next readable sample in
            its row and mark that row False in ``batch.valid``.
        max_errors: How many distinct damaged samples this rank may skip. Default: no limit.
        cache: The most that the daemon keeps between epochs: "none", "index" (seek indexes of
            JPEGs), "encoded" (the files too), "packed" (partly decoded JPEGs) or "auto" (pixels,
            where there is room). All give the same batches.
        threads: The most daemon threads that this loader may occupy. Default: all.
        batch_transform: ``MixUp``, ``CutMix``, a ``RandomChoice`` of those, or a function that
            takes a batch and returns one. A function runs in this process.
        service: The name of a running daemon to use. Default: ``STOKER_SERVICE``, or else the Slurm
            job's daemon, or else a private one.
        execution: "native", "recorded" or "python" to insist on that way. "auto" takes the fastest
            that is possible.

    Raises:
        ConfigError: If an argument, the dataset or its transform is invalid, or if the chosen
            ``execution`` is not possible.
        SampleError: While iterating, if the daemon cannot read a sample that is not skipped.
        ServiceError: If the daemon, a data server or the GPU fails, or a wait times out.

    Example:
        >>> from stoker import transforms as T
        >>> transform = T.Compose([T.RandomResizedCrop(224), T.ToTensor()])
        >>> dataset = stoker.ImageFolder("train", transform)
        >>> loader = stoker.DataLoader(dataset, batch_size=8, shuffle=True)
        >>> images, labels = next(iter(loader))
        >>> images.shape
        torch.Size([8, 3, 224, 224])
    """

    dataset: Any
    batch_size: int | None
    sampler: Any
    batch_sampler: Any
    num_workers: int
    collate_fn: Any
    pin_memory: bool
    drop_last: bool
    device: Any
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
        self._driver, self._driver_arguments = Driver(arguments), arguments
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
            arguments = with_batch_sampler(arguments, self.batch_sampler, self.sampler)
            driver = Driver(arguments)
            start = driver.state() | {"epoch": self._driver.engine.next_epoch()}
            driver.load_state(self._present_arguments(), json.dumps(start))
            if isinstance(self.sampler, OwnSampler) and driver.settings.sampler_kind == OWN:
                OwnSampler.__init__(self.sampler, driver.engine)
            self._driver, self._driver_arguments, self._batching = driver, arguments, batching
        return self._driver

    @property
    def native(self) -> bool:
        """True if the daemon alone makes the samples, and False if Python code runs for them."""
        return self._driver.translator.fallback_reason is None

    def explain(self) -> Explanation:
        """Tells how this loader runs, and what keeps it from running faster.

        Before the first batch, it may make a few samples to find out. That changes no batch.

        Returns:
            An object to print. Its ``execution`` is "native", "recorded" or "python", and its
            ``reasons`` are a list of strings.
        """
        return self._current_driver().explain(self._present_arguments())

    def __len__(self) -> int:
        """Returns the number of batches that this rank gets in a whole epoch."""
        if is_iterable(self.dataset):
            return int(TorchLoader.__len__(self))
        return self._current_driver().size(self._present_arguments())

    def __iter__(self) -> PassIterator:
        """Begins a pass over the dataset."""
        return PassIterator(self)

    def _get_iterator(self) -> PassIterator:
        """Subclasses of torch's loader call this from an __iter__() of their own."""
        return PassIterator(self)

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass, which decides its order and its augmentation.

        Epochs advance by themselves until the first call. After that, only this method changes
        them. The call is passed on to a sampler that has ``set_epoch()``.

        Args:
            epoch: The epoch's number, from 0.
        """
        self._current_driver().set_epoch(whole("the epoch", epoch))

    def state_dict(self) -> dict[str, Any]:
        """Returns the loader's position, to store in a checkpoint.

        Returns:
            A small dict of JSON values. One rank's state can be loaded on all ranks.
        """
        return self._driver.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass continue from a saved position.

        The world size and the batch size may have changed, except with ``shuffle="node"`` or a
        sampler of your own.

        Args:
            state: What ``state_dict()`` returned.

        Raises:
            ConfigError: If this is not such a state, or if it does not fit this loader or dataset.

        Example:
            >>> state = loader.state_dict()
            >>> resumed = stoker.DataLoader(dataset)
            >>> resumed.load_state_dict(state)
        """
        try:
            text = json.dumps(dict(state))
        except (TypeError, ValueError) as error:
            raise ConfigError("this is not a resume state; pass what state_dict() gave") from error
        self._current_driver().load_state(self._present_arguments(), text)

    def stats(self) -> dict[str, Any]:
        """Returns totals over the loader's life.

        Returns:
            A dict. ``batches`` and ``samples`` count what was delivered, and ``skipped`` the
            distinct damaged samples. ``wait_seconds`` is the time spent waiting for batches.
            ``host_copies`` counts batches that had to be copied because you held many earlier ones.
            ``copy_seconds`` and ``copy_bytes_per_second`` describe the copies to the GPU, and
            ``pinned`` tells whether those come from pinned memory.
        """
        return self._driver.engine.stats()

    def save_pipeline(self, path: str | os.PathLike[str]) -> None:
        """Saves the dataset's description, its transforms and the batch settings to a file.

        The commands ``stoker check``, ``stoker preview`` and ``stoker bench`` read that file.

        Args:
            path: The file to write.

        Raises:
            ConfigError: If the loader is not native.
        """
        self._current_driver().translator.refresh(self._present_arguments())
        self._driver.engine.save_pipeline(os.fspath(path))

    def close(self) -> None:
        """Frees the loader's shared memory and workers, as leaving a ``with`` block does.

        The loader cannot be used afterwards. Batches that you already have stay valid.
        """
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
            "_driver_arguments",
            "_batching",
            "sampler",
            "batch_sampler",
            "_DataLoader__initialized",
        )
        start = {
            "epoch": self._current_driver().engine.next_epoch(),
            "consumed": 0,
            "finished": False,
        }
        kept = {name: value for name, value in vars(self).items() if name not in remade}
        return kept | {
            "_given": dict(vars(self._driver_arguments)),
            "_start": self.state_dict() | start,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        replaced = {name: state[name] for name in ("dataset", "collate_fn") if name in state}
        self._set_up(LoaderArguments.among({"execution": "auto"} | state.pop("_given") | replaced))
        self.load_state_dict(state.pop("_start"))
        vars(self).update(state)
