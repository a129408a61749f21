"""Translates a DataLoader's arguments into the engine's settings."""

import os
from typing import Any

from stoker._arguments import (
    choice,
    image_dtype_number,
    optional_whole,
    real,
    reals,
    seed_bits,
    whole,
)
from stoker._errors import ConfigError
from stoker._samplers import (
    FOREIGN,
    OWN,
    OwnSampler,
    draws_afresh,
    plain_batching,
    sampler_settings,
)
from stoker._torch import torch

_SHARDING = {"distributed": False, "rank": None, "world_size": None, "replicas": 1}


def device_name(device: Any) -> str:
    if isinstance(device, int):
        return f"cuda:{device}"
    return "cpu" if device is None or str(device).startswith("cpu:") else str(device)


def is_iterable(dataset: Any) -> bool:
    return bool(torch) and isinstance(dataset, torch.utils.data.IterableDataset)


def _leave_out(given: dict[str, Any], defaults: dict[str, Any], why: str) -> None:
    for name, default in defaults.items():
        value = given[name]
        is_unset = value is None or (isinstance(value, int) and value == default)
        if not is_unset:
            raise ConfigError(f"{why}; leave {name} out")


def _check_combination(given: dict[str, Any]) -> None:
    ordering = {"shuffle": False, **_SHARDING}
    if is_iterable(given["dataset"]):
        samplers = {"sampler": None, "batch_sampler": None, "weights": None}
        _leave_out(given, ordering | samplers, "an IterableDataset has its own order and shards")
    elif not hasattr(given["dataset"], "__getitem__") or isinstance(given["dataset"], str):
        raise ConfigError(f"the dataset is {given['dataset']!r}, which cannot be indexed")
    if given["batch_sampler"] is not None:
        batching = {"batch_size": 1, "drop_last": False, "sampler": None}
        _leave_out(given, ordering | batching, "a batch sampler decides the batches")
    if given["sampler"] is not None:
        _leave_out(given, ordering, "a sampler decides the order and the shard")
    if given["batch_size"] is None:
        _leave_out(given, {"drop_last": False}, "batch_size=None forms no batches")
    if given["batch_transform"] is not None and not callable(given["batch_transform"]):
        raise ConfigError(f"batch_transform is {given['batch_transform']!r}, not a callable")
    if whole("num_workers", given["num_workers"]) < 0:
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


def with_batch_sampler(given: dict[str, Any], batches: Any, sampler: Any) -> dict[str, Any]:
    """The arguments for a loader with `sampler`, whose batch sampler has become `batches`."""
    plain = plain_batching({"batch_sampler": batches})
    if plain and plain["sampler"] is sampler:
        return given | plain | {"sampler": given["sampler"]}
    unset = {"sampler": None, "batch_size": 1, "drop_last": False, "shuffle": None, "weights": None}
    return given | _SHARDING | unset | {"batch_sampler": batches}


def engine_settings(given: dict[str, Any]) -> dict[str, Any]:
    settings = _read_settings(given)
    if settings["seed"] is not None:
        return settings
    if settings["sampler_kind"] == FOREIGN and draws_afresh(
        (given | plain_batching(given))["sampler"]
    ):
        # As in torch, each loader's draws are new.
        settings["sampler_seed"] = int(torch.randint(2**62, ()))
    return settings


def _read_settings(given: dict[str, Any]) -> dict[str, Any]:
    if isinstance(getattr(given["batch_sampler"], "sampler", given["sampler"]), OwnSampler):
        # A framework has rebuilt a loader around its sampler, which knows all this already.
        given = given | _SHARDING | {"shuffle": None, "weights": None}
    _check_combination(given)
    given = given | plain_batching(given)
    is_streamed = is_iterable(given["dataset"])
    is_single = is_streamed or given["batch_size"] is None
    prefetch_factor = optional_whole("prefetch_factor", given["prefetch_factor"])
    return {
        "sampler_kind": FOREIGN if is_streamed or given["batch_sampler"] is not None else OWN,
        "sampler_seed": 0,
        "drop_tail": False,
        "weights": _weights(given["weights"]),
        "batch_size": 1 if is_single else whole("batch_size", given["batch_size"]),
        "shuffle": choice("shuffle", given["shuffle"] or False, (False, True, "node")),
        "drop_last": bool(given["drop_last"]),
        "seed": None if given["seed"] is None else seed_bits("seed", given["seed"]),
        "default_seed": _default_seed(given["generator"]),
        "distributed": bool(given["distributed"]),
        "process_group": _process_group(),
        "rank": optional_whole("rank", given["rank"]),
        "world_size": optional_whole("world_size", given["world_size"]),
        "replicas": whole("replicas", given["replicas"]),
        "device": device_name(given["device"]),
        "dtype": None if given["dtype"] is None else image_dtype_number(given["dtype"]),
        "channels_last": bool(given["channels_last"]),
        "pin_memory": bool(given["pin_memory"]),
        "on_error": choice("on_error", given["on_error"], ("raise", "skip")),
        "max_errors": optional_whole("max_errors", given["max_errors"]),
        "cache": choice("cache", given["cache"], ("auto", "encoded", "index", "none")),
        "threads": optional_whole("threads", given["threads"]),
        "prefetch_factor": 2 if prefetch_factor is None else prefetch_factor,
        "service": None if given["service"] is None else os.fspath(given["service"]),
        "timeout": real("timeout", given["timeout"]) if given["timeout"] else None,
    } | sampler_settings(given["sampler"], given["dataset"])
