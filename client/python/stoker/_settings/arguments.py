"""A DataLoader's arguments as one value."""

import dataclasses
from collections.abc import Callable
from typing import Any

from stoker._torch import torch


@dataclasses.dataclass(frozen=True, eq=False)
class LoaderArguments:
    """As the user has passed them, unchecked. DataLoader describes them."""

    dataset: Any
    batch_size: int | None
    shuffle: bool | str | None
    sampler: Any
    batch_sampler: Any
    num_workers: int
    collate_fn: Any
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Any
    multiprocessing_context: Any
    generator: Any
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    device: Any
    dtype: Any
    channels_last: bool
    output: str | None
    distributed: bool
    rank: int | None
    world_size: int | None
    replicas: int
    weights: Any
    seed: int | str | None
    on_error: str
    max_errors: int | None
    cache: str
    threads: int | None
    batch_transform: Callable[[Any], Any] | None
    service: str | None
    execution: str

    @classmethod
    def among(cls, values: dict[str, Any]) -> "LoaderArguments":
        """Picks the arguments out of a larger dict, such as a loader's attributes."""
        return cls(*map(values.__getitem__, cls.__dataclass_fields__))

    def replace(self, **changes: Any) -> "LoaderArguments":
        return dataclasses.replace(self, **changes)

    @property
    def is_iterable(self) -> bool:
        return is_iterable(self.dataset)

    @property
    def has_torchs_seeds(self) -> bool:
        return isinstance(self.seed, str) and self.seed == "torch"

    def without_plain_batch_sampler(self) -> "LoaderArguments":
        """The arguments that say the same as torch's own BatchSampler, if there is one."""
        batches = self.batch_sampler
        if not is_torchs(batches, "BatchSampler"):
            return self
        same = {name: getattr(batches, name) for name in ("sampler", "batch_size", "drop_last")}
        return self.replace(batch_sampler=None, **same)


def is_iterable(dataset: Any) -> bool:
    return bool(torch) and isinstance(dataset, torch.utils.data.IterableDataset)


def is_torchs(sampler: Any, name: str) -> bool:
    """Whether it is exactly torch's class of that name. A subclass may have another order."""
    return bool(torch) and type(sampler) is getattr(torch.utils.data, name)
