"""Turns the engine's arrays into what the trainer asked for."""

from collections.abc import Callable
from typing import Any

from stoker import _core
from stoker._arrays import arrange, to_numpy, to_torch
from stoker._batch import Batch
from stoker._checks import choice
from stoker._errors import ConfigError
from stoker._torch import torch


def _unchanged(array: Any) -> Any:
    return array


class Output:
    def __init__(self, array: Callable[[Any], Any], rows: Callable[[Any], Any]) -> None:
        self._array = array
        self._rows = rows

    def prepare(self, engine: _core.Engine) -> None:
        """Called before each pass."""

    def next(self, epoch: _core.NativeEpoch | _core.PythonEpoch) -> Batch:
        taken = epoch.next(None, None)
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

    def next(self, epoch: _core.NativeEpoch | _core.PythonEpoch) -> Batch:
        stream = self._stream = torch.cuda.current_stream(self._gpu)
        taken = epoch.next(stream.cuda_stream, self._allocate)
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
