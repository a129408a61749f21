"""A cheap hash of a batch. Resume states store it, so its values must never change."""

import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker._torch import torch

# Spread over all of an array, and of a batch. Reading everything would slow training down.
_MAX_ELEMENTS = 509
_MAX_LEAVES = 64
_MAX_LEVELS = 6
_SCALARS = (str, int, float)


def _step(count: int, most: int = _MAX_ELEMENTS) -> int:
    return count // most | 1


def _bytes_of_tensor(tensor: Any) -> bytes:
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
        return b""
    try:
        return _bytes_of_array(tensor.numpy())
    except (TypeError, RuntimeError):
        # It has a gradient, or a type that NumPy lacks.
        flat = tensor.detach().reshape(-1)
        return b"" if flat.is_quantized else ascii(flat[:: _step(len(flat))].tolist()).encode()


def _bytes_of_array(array: Any) -> bytes:
    return b"" if array.dtype.hasobject else bytes(array.flat[:: _step(array.size)].tobytes())


def _bytes_of(value: Any) -> bytes | None:
    """None for what has parts."""
    if isinstance(value, torch.Tensor):
        return _bytes_of_tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        return _bytes_of_array(np.asarray(value))
    if isinstance(value, bytes | bytearray):
        return bytes(value[:: _step(len(value))])
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    if isinstance(value, _SCALARS):
        return ascii(value).encode()
    # A Pillow image that has yet to be decoded has tiles, and is known by its attributes.
    if hasattr(type(value), "__array_interface__") and not getattr(value, "tile", None):
        return _bytes_of_array(np.asarray(value))
    return None


def _parts_of(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return list(value.values())
    if callable(value):
        return ()
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [*slots, *getattr(value, "__dict__", {}).values()]


def _add(digest: int, value: Any, leaves: int, levels: int) -> int:
    if (content := _bytes_of(value)) is not None:
        return zlib.crc32(content + b"\0", digest)
    parts = _parts_of(value) if levels > 0 else ()
    # A sample's few fields all count, however many samples share the leaves.
    parts = parts[:: _step(len(parts), max(leaves, 4))]
    for part in parts:
        digest = _add(digest, part, leaves // len(parts), levels - 1)
    return digest


def digest_of(batch: Any) -> bytes:
    return _add(0, batch, _MAX_LEAVES, _MAX_LEVELS).to_bytes(4, "little")
