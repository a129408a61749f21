"""The engine's arrays as NumPy's and torch's."""

from typing import Any

import numpy as np

from stoker import _core
from stoker._torch import torch


class _ArrayInterface:
    """Used in place of DLPack, with which older NumPys refuse bool and make arrays read-only."""

    def __init__(self, array: _core.Array) -> None:
        self._owner = array
        dtype = np.dtype(array.dtype)
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "strides": tuple(stride * dtype.itemsize for stride in array._strides),
            "typestr": dtype.str,
            "data": (array._address, False),
        }


def to_numpy(array: _core.Array) -> Any:
    return np.asarray(_ArrayInterface(array))


def to_torch(array: _core.Array) -> Any:
    return torch.from_dlpack(array.__dlpack__())


def arrange(arrays: dict[str, Any], captions: Any) -> list[Any]:
    """A batch's or a sample's entries: the views as one list, and any captions before a mask."""
    views = [array for name, array in arrays.items() if name.startswith("view")]
    entries = [*([views] if views else []), *list(arrays.values())[len(views) :]]
    if captions is not None:
        entries.insert(len(entries) - ("mask" in arrays), captions)
    return entries
