"""Turns the engine's arrays into what the trainer asked for."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker import _core
from stoker._arguments import choice
from stoker._batch import Batch, with_rows
from stoker._errors import ConfigError
from stoker._torch import torch


class _ArrayInterface:
    """Over DLPack, older NumPys take no booleans and make every array read-only."""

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
    """A batch's or a sample's entries: the views as one list, and any captions last."""
    views = [array for name, array in arrays.items() if name.startswith("view")]
    entries = list(arrays.values())[len(views) :]
    return [*([views] if views else []), *entries, *([] if captions is None else [captions])]


def _unchanged(array: Any) -> Any:
    return array


class Output:
    def __init__(self, array: Callable[[Any], Any], rows: Callable[[Any], Any]) -> None:
        self._array = array
        self._rows = rows

    def prepare(self, engine: _core.Engine) -> None:
        """Called before each pass."""

    def next(self, walk: _core.Pass) -> Batch:
        taken = walk.next(None, None)
        if taken is None:
            raise StopIteration
        arrays, captions, indices, valid = taken
        converted = {name: self._array(array) for name, array in arrays.items()}
        return Batch(arrange(converted, captions or None), self._rows(indices), self._rows(valid))


class TorchGpuOutput(Output):
    """Has batches written into tensors of torch's own allocator, which then guards their reuse."""

    def __init__(self) -> None:
        self._gpu = 0
        self._stream: Any = None

    def prepare(self, engine: _core.Engine) -> None:
        self._gpu = engine.choose_gpu(torch.cuda.current_device())

    def next(self, walk: _core.Pass) -> Batch:
        stream = self._stream = torch.cuda.current_stream(self._gpu)
        taken = walk.next(stream.cuda_stream, self._allocate)
        if taken is None:
            raise StopIteration
        owners, captions, indices, valid = taken
        for tensor, allocated_on in owners.values():
            # The tensor was allocated a step ago, when another stream may have been current.
            if allocated_on != stream:
                tensor.record_stream(stream)
        tensors = arrange({name: tensor for name, (tensor, _) in owners.items()}, captions or None)
        return Batch(tensors, torch.from_numpy(indices), torch.from_numpy(valid))

    def _allocate(self, shape: list[int], strides: list[int], dtype: str) -> tuple[int, Any]:
        with torch.inference_mode(False):
            tensor = torch.empty_strided(
                shape, strides, dtype=getattr(torch, dtype), device=self._gpu
            )
        return tensor.data_ptr(), (tensor, self._stream)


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
        self, output: str | None, device: str, dtype: str | None, channels_last: bool
    ) -> None:
        self.on_gpu = device.startswith("cuda")
        self._as_numpy = output == "numpy"
        self._rows = torch.from_numpy if output in (None, "torch") else _unchanged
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
            is_movable = self._copies is not None and hasattr(leaf, "to")
            return leaf.to(self._copies.device) if is_movable and self._copies else leaf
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


def make_output(output: str | None, device: str, dtype: str | None) -> Output:
    on_gpu = device.startswith("cuda")
    if output is None:
        output = "torch" if torch else "dlpack" if on_gpu else "numpy"
    choice("output", output, ("torch", "numpy", "dlpack"))
    if output == "dlpack":
        return Output(_unchanged, _unchanged)
    if output == "numpy":
        if on_gpu or dtype == "bfloat16":
            raise ConfigError("NumPy has neither GPU arrays nor bfloat16; pass output='dlpack'")
        return Output(to_numpy, _unchanged)
    if not torch:
        raise ConfigError("output='torch' needs PyTorch, which is not installed")
    if on_gpu and not torch.cuda.is_available():
        raise ConfigError(
            f"cannot use device '{device}': PyTorch finds no GPU; leave device out to get batches "
            "on the host"
        )
    return TorchGpuOutput() if on_gpu else Output(to_torch, torch.from_numpy)
