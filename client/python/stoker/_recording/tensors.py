"""Tensors that only note what is done to them.

Once anything needs its values, such a tensor passes all calls on to a real one.
"""

import functools
from collections.abc import Callable
from typing import Any

from stoker._recording import private
from stoker._recording.classes import lookalike
from stoker._recording.recipes import Undeferrable, require
from stoker._recording.session import shared, this_thread
from stoker._recording.storage import Storage, realize_together
from stoker._recording.views import View
from stoker._torch import torch

REFUSALS = (Undeferrable, TypeError, ValueError, LookupError, RuntimeError, OverflowError)
# By torch's function: what takes its arguments, and notes the call or raises one of REFUSALS.
NOTED_CALLS: dict[Any, Callable[..., Any]] = {}

_ATTRIBUTES = """
    dtype device layout requires_grad grad_fn is_leaf is_cuda is_cpu is_meta
    is_sparse is_nested is_quantized is_mkldnn
"""
_QUESTIONS = """
    size dim ndimension numel nelement stride storage_offset element_size is_contiguous
    is_floating_point is_complex __len__
"""
_WITHOUT_VALUES = frozenset(
    [getattr(torch.Tensor, name).__get__ for name in _ATTRIBUTES.split()]
    + [getattr(torch.Tensor, name) for name in _QUESTIONS.split()]
    + [torch.is_floating_point, torch.numel]
)


class DeferredTensor(torch.Tensor):  # type: ignore[misc]
    # What it stands for.
    _kind: Any = torch.Tensor
    # None if as_subclass() has given this class to a real tensor.
    _view: View | None = None
    _real: Any = None

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _WITHOUT_VALUES and args and getattr(args[0], "_real", 0) is None:
            return private.ask_tensor_itself(function, args, kwargs)
        if (note := NOTED_CALLS.get(function)) is not None:
            try:
                require(len(types) == 1 or not mixes_kinds(types))
                with shared.lock:
                    return note(*args, **kwargs)
            except REFUSALS:
                pass
        return call_with_values(function, args, kwargs)

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """For C++ that has got hold of one."""
        return call_with_values(function, args, kwargs or {})

    # torchvision's own would not ask the real tensor, which may have changed its shape in place.
    @property
    def shape(self) -> Any:
        if self._real is None and self._view is not None:
            return torch.Size(self._view.shape)
        return real_of(self).shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def as_subclass(self, cls: Any) -> Any:
        kind = cls._kind if issubclass(cls, DeferredTensor) else cls
        is_known = kind is torch.Tensor or private.is_plain_torchvision_kind(kind)
        if is_known and is_pending(self):
            return deferred(view_of(self), kind)
        return call_with_values(torch.Tensor.as_subclass, (self, kind), {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return call_with_values(lambda real: real.__reduce_ex__(protocol), (self,), {}, "pickling")


@functools.cache
def _deferred_class(kind: Any) -> Any:
    return lookalike(DeferredTensor, kind)


def mixes_kinds(types: Any) -> bool:
    """torchvision refuses a call with both an image and a mask."""
    return len({*types} - {torch.Tensor}) > 1


def deferred(view: View, kind: Any = torch.Tensor) -> Any:
    tensor = private.tensor_without_memory(
        _deferred_class(kind), view.shape, view.strides, view.offset, view.storage.dtype
    )
    tensor._view = view
    return tensor


def is_pending(value: Any) -> bool:
    return (
        isinstance(value, DeferredTensor)
        and value._view is not None
        and value._view.storage.real is None
    )


def view_of(value: Any) -> View:
    if not is_pending(value):
        raise Undeferrable
    view: View = value._view
    return view


def users_attributes(tensor: DeferredTensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name not in ("_view", "_real")}


def real_of(tensor: DeferredTensor) -> Any:
    """Its storage must have been made."""
    if tensor._real is None:
        if (view := tensor._view) is None:
            tensor._real = private.as_ordinary(tensor, tensor._kind)
        else:
            real = view.storage.real.as_strided(view.shape, view.strides, view.offset)
            tensor._real = (
                real.data if tensor._kind is torch.Tensor else real.as_subclass(tensor._kind)
            )
    vars(tensor._real).update(users_attributes(tensor))
    return tensor._real


def _replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, DeferredTensor):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([_replaced(each, change) for each in value])
    if isinstance(value, list | tuple) and any(isinstance(each, DeferredTensor) for each in value):
        return _replaced(list(value), change)
    if type(value) is dict:
        return {name: _replaced(each, change) for name, each in value.items()}
    return value


def _with_similar_samples(storages: list[Storage]) -> list[Storage]:
    """A collate_fn that needs one sample's values will need the others' too."""
    session = this_thread.session
    if session is None or not session.is_collating:
        return storages
    kinds = {(each.channels, each.dtype) for each in storages if each.is_of_sample}
    others = (reference() for reference in session.storages) if kinds else ()
    return storages + [
        each
        for each in others
        if each and each.is_of_sample and (each.channels, each.dtype) in kinds
    ]


def call_with_values(function: Any, args: Any, kwargs: Any, name: str | None = None) -> Any:
    tensors: list[DeferredTensor] = []
    _replaced((args, kwargs), tensors.append)
    with shared.lock:
        if storages := [view_of(tensor).storage for tensor in tensors if is_pending(tensor)]:
            if (session := this_thread.session) is not None:
                session.note_demand(name or f"torch's {getattr(function, '__name__', 'call')}()")
            realize_together(_with_similar_samples(storages))
        args, kwargs = _replaced((args, kwargs), real_of)
    result = function(*args, **kwargs)
    # A call that works in place gives the object that it was given.
    return next((tensor for tensor in tensors if tensor._real is result), result)
