"""Tells whether an IterableDataset gives the same batches again. Resume states keep the result."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker._torch import torch

# Of an array, spread over all of it. Reading every pixel would slow training down.
_MOST_ELEMENTS = 509


def _step(count: int) -> int:
    return count // _MOST_ELEMENTS | 1


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, torch.Tensor):
        if (
            not value.is_cpu
            or value.layout != torch.strided
            or value.is_nested
            or value.is_quantized
        ):
            return b""
        flat = value.detach().as_subclass(torch.Tensor).reshape(-1)
        some = flat[:: _step(len(flat))].clone(memory_format=torch.contiguous_format)
        return bytes(some.view(torch.uint8).numpy())
    if isinstance(value, bytes):
        return value[:: _step(len(value))]
    if isinstance(value, str | int | float):
        return ascii(value).encode()
    if hasattr(type(value), "__array_interface__"):
        array = np.asarray(value)
        return b"" if array.dtype.hasobject else array.flat[:: _step(array.size)].tobytes()
    return b""


def digest_with(digest: int, value: Any, depth: int = 0) -> int:
    """The digest of what went before, and of this."""
    if isinstance(value, Mapping):
        value = list(value.values())
    elif hasattr(value, "__dataclass_fields__"):
        value = [getattr(value, name, None) for name in value.__dataclass_fields__]
    if not isinstance(value, list | tuple):
        return zlib.crc32(_bytes_of(value) + b"\0", digest)
    for entry in value[:: _step(len(value))] if depth < 8 else ():
        digest = digest_with(digest, entry, depth + 1)
    return digest
