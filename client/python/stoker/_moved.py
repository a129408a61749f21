"""Pickles name a class by its module, and checkpoints hold transforms, datasets and loaders."""

import functools
import importlib
import re
import sys
import types
from typing import Any

# Modules of earlier releases, and where their classes are now.
_MOVED = {
    "_composing": "transforms._composing",
    "_effects": "transforms",
    "_finishing": "transforms",
    "_framing": "transforms",
    "_mixers": "transforms",
    "_transform": "transforms",
    "_samplers": "_settings.samplers",
    "_datasets": "_datasets.kinds",
    "_loader": "_loader.data_loader",
}


def _find(home: str, name: str) -> Any:
    # Tools look through sys.modules for such names as __file__, which must not import torch.
    if not re.match("_?[A-Z]", name):
        raise AttributeError(name)
    return getattr(importlib.import_module(f"stoker.{home}"), name)


def keep_old_names() -> None:
    for old, home in _MOVED.items():
        name = f"stoker.{old}"
        is_package = home.startswith(f"{old}.")
        module = importlib.import_module(name) if is_package else types.ModuleType(name)
        vars(module)["__getattr__"] = functools.partial(_find, home)
        sys.modules[name] = module
