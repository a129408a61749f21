"""From one of torch's loaders to the arguments of Stoker's."""

import inspect
from typing import Any

from stoker._loader.data_loader import DataLoader
from stoker._settings.arguments import LoaderArguments, is_iterable

_DEFAULTS = {name: each.default for name, each in inspect.signature(DataLoader).parameters.items()}
_OF_WORKERS = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "generator", "prefetch_factor", "persistent_workers"),
)
_OF_ORDER = (
    *("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last"),
    *("distributed", "rank", "world_size", "replicas", "weights"),
)


def order_of(loader: Any) -> dict[str, Any]:
    """Its dataset, and all the arguments that decide which samples form its batches."""
    order = {name: _DEFAULTS[name] for name in _OF_ORDER} | {"dataset": loader.dataset}
    if is_iterable(loader.dataset):
        return order | {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if loader.batch_sampler is None:
        return order | {"batch_size": None, "sampler": loader.sampler}
    return order | {"batch_sampler": loader.batch_sampler}


def arguments_of(loader: Any, stokers: dict[str, Any]) -> LoaderArguments:
    of_workers = {name: getattr(loader, name) for name in _OF_WORKERS}
    return LoaderArguments.among(_DEFAULTS | order_of(loader) | of_workers | stokers)
