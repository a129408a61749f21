"""Brings batches that Python has made to where the trainer wants them."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _core
from stoker._batch import with_rows
from stoker._torch import torch


def pinned(batch: Any) -> Any:
    """As torch's loader pins a batch, but what cannot be pinned stays as it is."""

    def pin(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and not (leaf.is_cpu and leaf.layout == torch.strided):
            return leaf
        # An object that pytree does not open may hold such tensors too.
        with contextlib.suppress(RuntimeError):
            return torch.utils.data._utils.pin_memory.pin_memory(leaf)
        return leaf

    return torch.utils._pytree.tree_map(pin, batch)


class PythonOutput:
    """Brings what Python workers have collated to the device, dtype and layout asked for."""

    def __init__(
        self,
        output: str | None,
        device: str,
        dtype: str | None,
        channels_last: bool,
        take_arrays: Callable[[_core.PythonEpoch], list[Any]],
    ) -> None:
        # Gives the arrays of the oldest submitted batch, as tensors on the device.
        self.take_arrays = take_arrays
        self.on_gpu = device.startswith("cuda")
        self._as_numpy = output == "numpy"
        self._rows = torch.from_numpy if output in (None, "torch") else np.asarray
        self._dtype = dtype and getattr(torch, dtype)
        self._channels_last = channels_last
        self._copies = torch.cuda.Stream(device) if self.on_gpu else None

    def on_its_gpu(self) -> contextlib.AbstractContextManager[Any]:
        """torch's pinning thread makes a context on the GPU that is current when it starts."""
        return torch.cuda.device(self._copies.device) if self._copies else contextlib.nullcontext()

    def deliver(self, collated: Any, indices: Any = None, valid: Any = None) -> Any:
        if self.on_gpu or self._as_numpy or self._dtype or self._channels_last:
            collated = torch.utils._pytree.tree_map(self._convert, collated)
        if indices is None:
            return collated
        return with_rows(collated, self._rows(indices), self._rows(valid))

    def _convert(self, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf.to(self._copies.device) if self._copies and hasattr(leaf, "to") else leaf
        if self._copies is not None and not leaf.is_cpu:
            leaf = leaf.to(self._copies.device, non_blocking=True)
        elif self._copies is not None:
            current = torch.cuda.current_stream(self._copies.device)
            with torch.cuda.stream(self._copies):
                leaf = leaf.to(self._copies.device, non_blocking=True)
            current.wait_stream(self._copies)
            leaf.record_stream(current)
        if leaf.dim() == 4 and self._dtype and leaf.is_floating_point():
            leaf = leaf.to(self._dtype)
        if leaf.dim() == 4 and self._channels_last:
            leaf = leaf.contiguous(memory_format=torch.channels_last)
        return leaf.numpy() if self._as_numpy else leaf
