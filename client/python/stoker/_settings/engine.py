"""Translates a DataLoader's arguments into the engine's settings."""

import dataclasses
import os
import sys
from typing import Any

from stoker._checks import (
    CACHE_LEVELS,
    choice,
    image_dtype_number,
    optional_whole,
    real,
    reals,
    seed_bits,
    whole,
)
from stoker._datasets.mix import Mix
from stoker._errors import ConfigError
from stoker._settings.arguments import LoaderArguments, is_torchs
from stoker._settings.samplers import (
    FOREIGN,
    OWN,
    TORCH_DISTRIBUTED,
    OwnSampler,
    sampler_settings,
    uses_global_generator,
)
from stoker._torch import torch

_SHARDING = {"distributed": False, "rank": None, "world_size": None, "replicas": 1}
_NO_ORDER = _SHARDING | {"shuffle": None, "weights": None}
_SHUFFLES = (False, True, "node")


def device_name(device: Any) -> str:
    if isinstance(device, int):
        return f"cuda:{device}"
    return "cpu" if device is None or str(device).startswith("cpu:") else str(device)


@dataclasses.dataclass(frozen=True)
class EngineSettings:
    """The engine's LoaderOptions and Sampling. An enumeration's value is its number."""

    sampler_kind: int
    sampler_seed: int
    drop_tail: bool
    weights: list[float]
    batch_size: int
    shuffle: int
    drop_last: bool
    seed: int | None
    default_seed: int
    has_torchs_seeds: bool
    may_be_sharded_later: bool
    distributed: bool
    process_group: tuple[int, int] | None
    rank: int | None
    world_size: int | None
    replicas: int
    device: str
    dtype: int | None
    channels_last: bool
    pin_memory: bool
    on_error: int
    max_errors: int | None
    cache: int
    threads: int | None
    prefetch_factor: int
    service: str | None
    timeout: float | None

    @property
    def has_random_order(self) -> bool:
        return bool(self.shuffle or self.weights)

    @property
    def is_sharded(self) -> bool:
        return self.distributed or self.rank is not None or self.shuffle == _SHUFFLES.index("node")


def _require_unset(arguments: LoaderArguments, defaults: dict[str, Any], why: str) -> None:
    for name, default in defaults.items():
        value = getattr(arguments, name)
        is_unset = value is None or (isinstance(value, int) and value == default)
        if not is_unset:
            raise ConfigError(f"{why}; leave {name} out")


def _check_combination(arguments: LoaderArguments) -> None:
    ordering = {"shuffle": False, **_SHARDING}
    if arguments.is_iterable:
        samplers = {"sampler": None, "batch_sampler": None, "weights": None}
        _require_unset(
            arguments, ordering | samplers, "an IterableDataset has its own order and shards"
        )
    elif not hasattr(arguments.dataset, "__getitem__") or isinstance(arguments.dataset, str):
        raise ConfigError(f"the dataset is {arguments.dataset!r}, which cannot be indexed")
    if arguments.batch_sampler is not None:
        batching = {"batch_size": 1, "drop_last": False, "sampler": None}
        _require_unset(arguments, ordering | batching, "a batch sampler decides the batches")
    if arguments.sampler is not None:
        _require_unset(arguments, ordering, "a sampler decides the order and the shard")
    if arguments.batch_size is None:
        _require_unset(arguments, {"drop_last": False}, "batch_size=None forms no batches")
    if arguments.batch_transform is not None and not callable(arguments.batch_transform):
        raise ConfigError(f"batch_transform is {arguments.batch_transform!r}, not a callable")
    if whole("num_workers", arguments.num_workers) < 0:
        raise ConfigError("num_workers cannot be negative")


def _weights(weights: Any) -> list[float]:
    numbers = [] if weights is None else reals("weights", weights)
    if weights is not None and not numbers:
        raise ConfigError("weights is empty; give one for each sample")
    return numbers


def _default_seed(generator: Any) -> int:
    if generator is not None:
        return int(generator.initial_seed())
    return int(torch.initial_seed()) if torch else 0


def _process_group() -> tuple[int, int] | None:
    if torch and torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return None


def with_batch_sampler(arguments: LoaderArguments, batches: Any, sampler: Any) -> LoaderArguments:
    """The arguments for a loader with `sampler`, whose batch sampler has become `batches`."""
    if is_torchs(batches, "BatchSampler") and batches.sampler is sampler:
        plain = arguments.replace(batch_sampler=batches).without_plain_batch_sampler()
        return plain.replace(sampler=arguments.sampler)
    return arguments.replace(
        **_NO_ORDER, sampler=None, batch_size=1, drop_last=False, batch_sampler=batches
    )


def with_torchs_sampler(arguments: LoaderArguments) -> LoaderArguments:
    """Under seed="torch", shuffle=True means what it means to torch."""
    if not arguments.has_torchs_seeds or not torch or arguments.shuffle in (None, False, "node"):
        return arguments
    others = arguments.sampler, arguments.batch_sampler, arguments.weights, arguments.rank
    if arguments.distributed or arguments.is_iterable or any(each is not None for each in others):
        return arguments
    if isinstance(arguments.dataset, Mix):
        return arguments
    _check_combination(arguments)
    choice("shuffle", arguments.shuffle, _SHUFFLES)
    if len(arguments.dataset) == 0:
        raise ConfigError("the dataset is empty")
    sampler = torch.utils.data.RandomSampler(arguments.dataset, generator=arguments.generator)
    return arguments.replace(shuffle=None, sampler=sampler)


def _with_torchs_order(
    settings: EngineSettings, sampler: Any, arguments: LoaderArguments
) -> EngineSettings:
    if not torch:
        raise ConfigError("seed='torch' needs PyTorch, which is not installed")
    if settings.replicas != 1:
        raise ConfigError("replicas must agree on their seed, so give a number and not 'torch'")
    if settings.sampler_kind != OWN or settings.shuffle != 1 or settings.weights:
        return settings
    if is_torchs(sampler, "RandomSampler"):
        return dataclasses.replace(settings, sampler_kind=FOREIGN, shuffle=0)
    if isinstance(arguments.dataset, Mix):
        # Its order goes on from pass to pass, and so is drawn once.
        drawn = torch.randint(2**62, (), generator=arguments.generator, device="cpu")
        return dataclasses.replace(settings, default_seed=int(drawn))
    return dataclasses.replace(settings, sampler_kind=TORCH_DISTRIBUTED)


def engine_settings(arguments: LoaderArguments) -> EngineSettings:
    settings = _read_settings(arguments)
    sampler = arguments.without_plain_batch_sampler().sampler
    if settings.has_torchs_seeds:
        return _with_torchs_order(settings, sampler, arguments)
    if (
        settings.seed is None
        and settings.sampler_kind == FOREIGN
        and uses_global_generator(sampler)
    ):
        # As in torch, each loader's draws are new.
        return dataclasses.replace(settings, sampler_seed=int(torch.randint(2**62, ())))
    return settings


def _read_settings(arguments: LoaderArguments) -> EngineSettings:
    if isinstance(getattr(arguments.batch_sampler, "sampler", arguments.sampler), OwnSampler):
        # A framework has rebuilt a loader around its sampler, which knows all this already.
        arguments = arguments.replace(**_NO_ORDER)
    _check_combination(arguments)
    arguments = arguments.without_plain_batch_sampler()
    is_streamed = arguments.is_iterable
    is_single = is_streamed or arguments.batch_size is None
    prefetch_factor = optional_whole("prefetch_factor", arguments.prefetch_factor)
    is_unseeded = arguments.seed is None or arguments.has_torchs_seeds
    settings = EngineSettings(
        sampler_kind=FOREIGN if is_streamed or arguments.batch_sampler is not None else OWN,
        sampler_seed=0,
        drop_tail=False,
        weights=_weights(arguments.weights),
        batch_size=1 if is_single else whole("batch_size", arguments.batch_size),
        shuffle=choice("shuffle", arguments.shuffle or False, _SHUFFLES),
        drop_last=bool(arguments.drop_last),
        seed=None if is_unseeded else seed_bits("seed", arguments.seed),
        default_seed=_default_seed(arguments.generator),
        has_torchs_seeds=arguments.has_torchs_seeds,
        may_be_sharded_later="accelerate" in sys.modules,
        distributed=bool(arguments.distributed),
        process_group=_process_group(),
        rank=optional_whole("rank", arguments.rank),
        world_size=optional_whole("world_size", arguments.world_size),
        replicas=whole("replicas", arguments.replicas),
        device=device_name(arguments.device),
        dtype=None if arguments.dtype is None else image_dtype_number(arguments.dtype),
        channels_last=bool(arguments.channels_last),
        pin_memory=bool(arguments.pin_memory),
        on_error=choice("on_error", arguments.on_error, ("raise", "skip")),
        max_errors=optional_whole("max_errors", arguments.max_errors),
        cache=choice("cache", arguments.cache, CACHE_LEVELS),
        threads=optional_whole("threads", arguments.threads),
        prefetch_factor=2 if prefetch_factor is None else prefetch_factor,
        service=None if arguments.service is None else os.fspath(arguments.service),
        timeout=real("timeout", arguments.timeout) if arguments.timeout else None,
    )
    return dataclasses.replace(settings, **sampler_settings(arguments.sampler, arguments.dataset))
