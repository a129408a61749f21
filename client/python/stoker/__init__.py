"""Stoker loads data for GPU training, with a daemon on each node that decodes and augments.

Use ``stoker.DataLoader`` where you had ``torch.utils.data.DataLoader``. If a framework builds the
loader, call ``stoker.install()`` first. Both work with your own datasets and torchvision's. Stoker
also has datasets for common file layouts, such as ``ImageFolder`` and ``WebDataset``, and
transforms in ``stoker.transforms``.
"""

import importlib
from typing import TYPE_CHECKING, Any

from stoker import _moved
from stoker import transforms as transforms
from stoker._datasets import kinds as _kinds
from stoker._datasets.kinds import *
from stoker._datasets.mix import Mix as Mix
from stoker._errors import *
from stoker._integrations import installation as _installation
from stoker._integrations.installation import install as install
from stoker._integrations.installation import uninstall as uninstall

if TYPE_CHECKING:
    from stoker._batch import Batch as Batch
    from stoker._loader.data_loader import DataLoader as DataLoader

# These import torch, which takes seconds that the `stoker` command must not spend.
_LAZY = {"Batch": "stoker._batch", "DataLoader": "stoker._loader.data_loader"}

# A type checker would take a computed __all__ for an empty one.
globals()["__all__"] = sorted(
    [
        *_kinds.__all__,
        *_LAZY,
        "ConfigError",
        "Error",
        "Mix",
        "SampleError",
        "ServiceError",
        "transforms",
        "install",
        "uninstall",
    ]
)
_moved.keep_old_names()
_installation.watch_for_accelerate()


def __dir__() -> list[str]:
    """Lets help() and tab completion find the lazy names."""
    return sorted({*globals(), *_LAZY})


# A type checker that saw this would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'stoker' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
