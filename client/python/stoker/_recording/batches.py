"""A batch on its way from a worker to the trainer, without the arrays that the daemon makes."""

import collections
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker._recording.attachment import Attachment
from stoker._torch import torch

_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_LEVELS = 8
# With one of these, a class would run its own code on a placeholder, or keep it elsewhere.
_CUSTOMIZATIONS = (
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__setstate__",
    "__getattr__",
    "__slots__",
    "__del__",
)


@functools.lru_cache(256)
def _has_plain_attributes(kind: Any) -> bool:
    if kind.__new__ is not object.__new__ or kind.__getattribute__ is not object.__getattribute__:
        return False
    return all(not vars(base).get(name) for base in kind.__mro__[:-1] for name in _CUSTOMIZATIONS)


def _entries_of(value: Any) -> Any:
    """Nothing, unless the value can be copied with other entries."""
    kind: Any = type(value)
    if kind in (dict, collections.OrderedDict):
        return value.items()
    if kind in (list, tuple) or (isinstance(value, tuple) and "_fields" in vars(kind)):
        return enumerate(value)
    return getattr(value, "__dict__", {}).items() if _has_plain_attributes(kind) else ()


def _with_entries(value: Any, changes: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return type(value)(value | changes)
    if isinstance(value, list | tuple):
        entries = [changes.get(at, old) for at, old in enumerate(value)]
        return entries if isinstance(value, list) else tuple.__new__(type(value), entries)
    result = object.__new__(type(value))
    vars(result).update(vars(value) | changes)
    return result


class Replacer:
    """Replaces the objects of some classes within a structure, whose holders it then copies."""

    def __init__(self, kinds: Any, change: Callable[[Any], Any]) -> None:
        # If so, the copy would still refer to the original.
        self.has_met_cycle = False
        self._kinds, self._change = kinds, change
        self._done: dict[int, Any] = {}

    def __call__(self, value: Any, level: int = 0) -> Any:
        if type(value) in _PLAIN or level > _MAX_LEVELS:
            return value
        if id(value) not in self._done:
            self._done[id(value)] = None
            self._done[id(value)] = self._replaced(value, level + 1)
        if (result := self._done[id(value)]) is None:
            self.has_met_cycle = True
            return value
        return result

    def _replaced(self, value: Any, level: int) -> Any:
        if isinstance(value, self._kinds):
            return self._change(value)
        changes = {
            key: new for key, old in _entries_of(value) if (new := self(old, level)) is not old
        }
        return _with_entries(value, changes) if changes else value


@dataclass(frozen=True)
class Placeholder:
    """Stands for a tensor that lies in one of the daemon's arrays."""

    array: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    kind: Any
    attributes: dict[str, Any]

    def pin_memory(self, *_: Any) -> "Placeholder":
        return self

    def within(self, arrays: list[Any]) -> Any:
        array = arrays[self.array]
        tensor = array.as_strided(self.shape, self.strides, array.storage_offset() + self.offset)
        # torch would otherwise take it for a view, which cannot be detached in place.
        tensor = tensor.data if self.kind is torch.Tensor else tensor.as_subclass(self.kind)
        vars(tensor).update(self.attributes)
        return tensor


@dataclass
class Patches:
    """What the trainer writes over one array."""

    array: int
    # Row, top, left, height and width, and the height and width of the values.
    boxes: list[tuple[int, ...]]
    # All of them, end to end.
    values: Any

    def apply(self, arrays: list[Any]) -> None:
        array, at = arrays[self.array], 0
        channels, values = array.shape[1], self.values.to(array.device, array.dtype, True)
        if array.is_cpu:
            # torch would wake its threads for each copy, which then spin on the workers' cores.
            # NumPy lacks some of its dtypes.
            bits = getattr(torch, f"int{8 * array.element_size()}")
            array, values = array.view(bits).numpy(), values.view(bits).numpy()
        for row, top, left, height, width, given_height, given_width in self.boxes:
            count = channels * given_height * given_width
            given = values[at : at + count].reshape(channels, given_height, given_width)
            array[row, :, top : top + height, left : left + width] = given
            at += count


@dataclass
class Pending:
    """What a batch with placeholders still needs."""

    # A serialised CollatedPrograms.
    programs: bytes
    attachment: Attachment | None
    patches: list[Patches]
    # Tells batches apart without their pixels.
    digest: bytes

    def complete(self, batch: Any, arrays: list[Any]) -> Any:
        for patches in self.patches:
            patches.apply(arrays)
        return Replacer(Placeholder, lambda placeholder: placeholder.within(arrays))(batch)
