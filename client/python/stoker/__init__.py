"""Stoker keeps GPUs fed: a DataLoader whose work is done by a daemon on each node."""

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
    from stoker._loader import DataLoader

__all__ = [
    "Arrays",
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
    # DataLoader imports torch, which takes seconds that the `stoker` command must not spend.
    if name != "DataLoader":
        raise AttributeError(f"module 'stoker' has no attribute {name!r}")
    from stoker._loader import DataLoader

    return DataLoader
