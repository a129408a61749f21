"""Stoker keeps GPUs fed: a DataLoader whose work is done by a daemon on each node."""

import importlib
from typing import TYPE_CHECKING, Any

from stoker import transforms
from stoker._datasets import (
    Arrays,
    Idx,
    ImageFolder,
    ImageList,
    SegmentationFolder,
    Tokens,
    WebDataset,
)
from stoker._errors import ConfigError, Error, SampleError, ServiceError

if TYPE_CHECKING:
    from stoker._batch import Batch
    from stoker._loader import DataLoader

__all__ = [
    "Arrays",
    "Batch",
    "ConfigError",
    "DataLoader",
    "Error",
    "Idx",
    "ImageFolder",
    "ImageList",
    "SampleError",
    "SegmentationFolder",
    "ServiceError",
    "Tokens",
    "WebDataset",
    "transforms",
]


def __getattr__(name: str) -> Any:
    # These import torch, which takes seconds that the `stoker` command must not spend.
    if name not in ("Batch", "DataLoader"):
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    return getattr(importlib.import_module("stoker._loader"), name)
