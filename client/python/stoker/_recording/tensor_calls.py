"""The calls of torch's that a deferred tensor notes."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from stoker._recording import views
from stoker._recording.recipes import require
from stoker._recording.tensors import (
    NOTED_CALLS,
    REFUSALS,
    DeferredTensor,
    deferred,
    is_pending,
    mixes_kinds,
    real_of,
    view_of,
)
from stoker._recording.views import View
from stoker._torch import torch

_SCALARS = (int, float, bool, type(None), np.float64, np.float32, np.int64)
# Their results do not depend on whether torch's vector or scalar code computes an element.
_ARITHMETIC = """
    add sub mul div true_divide neg clamp clip __add__ __radd__ __sub__ __rsub__ __mul__
    __rmul__ __truediv__ __neg__ eq ne gt ge lt le __eq__ __ne__ __gt__ __ge__ __lt__ __le__
"""
_IN_PLACE = "add_ sub_ mul_ div_ neg_ clamp_ clip_ __iadd__ __isub__ __imul__ __itruediv__ __idiv__"
_CASTS = {
    "float": "float32",
    "half": "float16",
    "bfloat16": "bfloat16",
    "double": "float64",
    "long": "int64",
    "int": "int32",
    "byte": "uint8",
    "bool": "bool",
}


def _functions(names: str) -> list[Any]:
    homes = torch.Tensor, torch
    found = (getattr(home, name, None) for name in names.split() for home in homes)
    return [function for function in found if callable(function) and not isinstance(function, type)]


def _notes(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(note: Callable[..., Any]) -> Callable[..., Any]:
        NOTED_CALLS.update(dict.fromkeys(_functions(names), note))
        return note

    return register


def _real(value: Any) -> Any:
    """A tensor that has its values, and nothing else to it."""
    require(isinstance(value, torch.Tensor) and not is_pending(value))
    value = real_of(value) if isinstance(value, DeferredTensor) else value
    require(value.is_cpu and value.layout == torch.strided and not value.requires_grad)
    require(type(value) is torch.Tensor and not value.is_nested)
    return value


def key_of(operand: Any, view: View) -> Any:
    """For a number, or a tensor with one for each channel."""
    if type(operand) in _SCALARS:
        return repr(operand)
    shape = _real(operand).shape
    require(len(shape) <= min(len(view.strides), 4))
    require(operand.numel() == 1 or (view.has_channels and shape[-3:] == (operand.numel(), 1, 1)))
    return operand.dtype, shape, repr(operand.tolist())


def _as_given(tensor: Any) -> Any:
    """What an in-place call returns."""
    return tensor if tensor._kind is torch.Tensor else deferred(view_of(tensor))


def _arithmetic(function: Any, is_in_place: bool, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    view = view_of(tensor)
    if is_in_place and function.__name__ in ("add_", "__iadd__") and is_pending(args[0]):
        require(len(args) == 1 and not kwargs)
        views.assign_view(view, view_of(args[0]), adds=True)
        return _as_given(tensor)
    # These choose other strides for a single channel than the rest do.
    is_unary = function.__name__.strip("_") in ("neg", "clamp", "clip")
    require(not is_unary or view.storage.channels > 1 or not view.is_interleaved)
    require(kwargs.keys() <= {"min", "max", "other"})
    operands = [key_of(each, view) for each in (*args, *kwargs.values())]
    key = function, torch.get_default_dtype(), *kwargs, *operands

    def change(values: Any) -> Any:
        return function(values, *args, **kwargs)

    if not is_in_place:
        return deferred(views.changed(view, key, change))
    views.change_in_place(view, key, change)
    return _as_given(tensor)


def _cast(tensor: Any, dtype: Any, kind: Any) -> Any:
    view = view_of(tensor)
    if dtype != view.storage.dtype:
        return deferred(views.changed(view, dtype, operator.methodcaller("to", dtype)), kind)
    return tensor if kind is tensor._kind else deferred(view, kind)


def _cast_to(dtype: Any, tensor: Any) -> Any:
    return _cast(tensor, dtype, torch.Tensor)


for _function in _functions(_ARITHMETIC):
    NOTED_CALLS[_function] = functools.partial(_arithmetic, _function, False)
for _function in _functions(_IN_PLACE):
    NOTED_CALLS[_function] = functools.partial(_arithmetic, _function, True)
for _name, _dtype in _CASTS.items():
    NOTED_CALLS[getattr(torch.Tensor, _name)] = functools.partial(_cast_to, getattr(torch, _dtype))


def _is_host(device: Any) -> bool:
    return isinstance(device, str | torch.device) and str(device) == "cpu"


@_notes("to")
def _to(
    tensor: Any,
    *args: Any,
    dtype: Any = None,
    device: Any = "cpu",
    non_blocking: bool = False,
    memory_format: Any = None,
) -> Any:
    view = view_of(tensor)
    if args and _is_host(args[0]):
        args = args[1:]
    if args:
        require(dtype is None)
        (dtype,) = args
    require(
        _is_host(device) and isinstance(dtype, torch.dtype | None) and type(non_blocking) is bool
    )
    result = _cast(tensor, dtype or view.storage.dtype, tensor._kind)
    if memory_format in (None, torch.preserve_format):
        return result
    require(view.is_whole_frame and not view.is_interleaved)
    return _contiguous(result, memory_format=memory_format, kind=tensor._kind)


@_notes("contiguous")
def _contiguous(
    tensor: Any, *, memory_format: Any = torch.contiguous_format, kind: Any = torch.Tensor
) -> Any:
    view = view_of(tensor)
    if tensor.is_contiguous(memory_format=memory_format):
        require(memory_format == torch.contiguous_format or view.is_interleaved)
        return _cast(tensor, view.storage.dtype, kind)
    is_last = memory_format == torch.channels_last
    require(
        view.has_channels and len(view.leading) == 1
        if is_last
        else memory_format == torch.contiguous_format
    )
    return deferred(views.copied(view, is_last), kind)


@_notes("clone")
def _clone(tensor: Any) -> Any:
    require(tensor._kind is torch.Tensor)
    return deferred(views.copied(view_of(tensor)))


@_notes("detach")
def _detach(tensor: Any) -> Any:
    require(tensor._kind is torch.Tensor)
    return deferred(view_of(tensor))


@_notes("cpu")
def _cpu(tensor: Any) -> Any:
    return _as_given(tensor)


@_notes("requires_grad_")
def _requires_grad(tensor: Any, requires_grad: bool = True) -> Any:
    require(requires_grad is False and is_pending(tensor))
    return tensor


@_notes("flip")
def _flip(tensor: Any, *axes: Any, dims: Any = None) -> Any:
    (given,) = (dims,) if dims is not None and not axes else axes if len(axes) == 1 else (axes,)
    given = given if isinstance(given, tuple | list) else [given]
    require(all(type(axis) is int for axis in given))
    return deferred(views.flipped(view_of(tensor), given))


@_notes("unsqueeze")
def _unsqueeze(tensor: Any, dim: int) -> Any:
    require(type(dim) is int)
    return deferred(views.unsqueezed(view_of(tensor), dim))


@_notes("squeeze")
def _squeeze(tensor: Any, dim: int | None = None) -> Any:
    view = view_of(tensor)
    shape = view.shape
    axes = range(len(shape)) if dim is None else [range(len(shape))[operator.index(dim)]]
    index = tuple(
        0 if axis in axes and shape[axis] == 1 else slice(None) for axis in range(len(shape))
    )
    return deferred(views.indexed(view, index))


@_notes("__getitem__")
def _getitem(tensor: Any, index: Any) -> Any:
    return deferred(views.indexed(view_of(tensor), index))


@_notes("unbind")
def _unbind(tensor: Any, dim: int = 0) -> Any:
    view = view_of(tensor)
    require(type(dim) is int and dim == 0 and view.leading)
    return tuple(deferred(views.indexed(view, at)) for at in range(view.leading[0]))


def _assign(target: View, value: Any, write: Callable[[Any, Any], object]) -> None:
    if is_pending(value):
        # This is how `tensor[i] += ...` ends.
        if view_of(value) != target:
            views.assign_view(target, view_of(value))
        return
    if type(value) not in _SCALARS:
        value = _real(value)
    is_uniform = all(extent == 1 for extent in getattr(value, "shape", ())[-2:])
    views.assign_values(target, is_uniform, lambda values: write(values, value))


@_notes("__setitem__")
def _setitem(tensor: Any, index: Any, value: Any) -> None:
    target = views.indexed(view_of(tensor), index)
    _assign(target, value, lambda values, given: values.__setitem__(..., given))


@_notes("copy_")
def _copy(tensor: Any, value: Any) -> Any:
    require(isinstance(value, torch.Tensor))
    _assign(view_of(tensor), value, torch.Tensor.copy_)
    return _as_given(tensor)


@_notes("fill_")
def _fill(tensor: Any, value: Any) -> Any:
    require(type(value) in _SCALARS)
    _assign(view_of(tensor), value, torch.Tensor.fill_)
    return _as_given(tensor)


@_notes("zero_")
def _zero(tensor: Any) -> Any:
    return _fill(tensor, 0)


def _join(is_stacked: bool, tensors: Any, dim: int = 0) -> Any:
    require(isinstance(tensors, tuple | list) and type(dim) is int and dim == 0)
    require(not mixes_kinds(map(type, tensors)))
    parts = [each._view if is_pending(each) else _real(each) for each in tensors]
    return deferred(views.joined(parts, is_stacked))


NOTED_CALLS[torch.stack] = functools.partial(_join, True)
NOTED_CALLS[torch.cat] = NOTED_CALLS[torch.concat] = functools.partial(_join, False)


def _pad(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    view = view_of(input)
    require(mode == "constant" and isinstance(pad, tuple | list) and len(pad) in (2, 4))
    require(all(type(side) is int for side in pad) and type(value) in _SCALARS)
    one = torch.zeros((1, view.storage.channels, 1, 1), dtype=view.storage.dtype, device="cpu")
    background = torch.nn.functional.pad(one, (1, 0), value=value)[..., :1].contiguous()
    return deferred(views.padded(view, (*pad, 0, 0)[:4], background))


NOTED_CALLS[torch.nn.functional.pad] = _pad


def _buffer(make: Callable[..., Any], has_value: bool, *args: Any, **kwargs: Any) -> Any:
    """A batch of images that are all one value, which a collate_fn will copy samples into."""
    size, rest = (args[0], args[1:]) if has_value or len(args) == 1 else (args, ())
    require(isinstance(size, tuple | list) and kwargs.keys() <= {"dtype", "device", "fill_value"})
    count, *frame = map(operator.index, size)
    require(len(frame) == 3 and frame[0] in (1, 3, 4))
    require(kwargs.get("device") is None or _is_host(kwargs["device"]))
    background = _real(make((1, frame[0], 1, 1), *rest, **kwargs))
    return deferred(views.filled(count, frame, background))


def _buffer_like(name: str, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    like = torch.empty(0, dtype=view_of(tensor).storage.dtype, device="cpu")
    return _buffer(getattr(like, name), name == "new_full", *args, **kwargs)


for _name in ("new_zeros", "new_ones", "new_full"):
    NOTED_CALLS[getattr(torch.Tensor, _name)] = functools.partial(_buffer_like, _name)
NOTED_CALLS[torch.Tensor.new_empty] = functools.partial(_buffer_like, "new_zeros")


@_notes("new")
def _new(tensor: Any, *size: Any) -> Any:
    # A single list would be the values.
    require(len(size) == 4)
    return _buffer_like("new_zeros", tensor, *size)


_BUFFERS = {
    torch.zeros: torch.zeros,
    torch.empty: torch.zeros,
    torch.ones: torch.ones,
    torch.full: torch.full,
}


class DeferringBuffers(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Within a collate_fn, and on its thread alone, torch.zeros() and its like defer too."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if (make := _BUFFERS.get(function)) is not None:
            try:
                return _buffer(make, make is torch.full, *args, **kwargs)
            except REFUSALS:
                pass
        return function(*args, **kwargs)
