"""A batch on its way from a worker to the trainer, without the arrays that the daemon makes."""

import copy
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stoker._recording.attachment import Attachment
from stoker._torch import torch

_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})
_CLOSED = (np.ndarray, np.generic, type, types.ModuleType, types.FunctionType)
_MOST_LEVELS = 8


class Replacer:
    """Replaces the objects of some classes within a structure, whose holders it then copies."""

    def __init__(self, kinds: Any, change: Callable[[Any], Any]) -> None:
        self._kinds, self._change = kinds, change
        self._done: dict[int, Any] = {}

    def __call__(self, value: Any, level: int = 0) -> Any:
        if type(value) in _PLAIN or level > _MOST_LEVELS:
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value
            self._done[id(value)] = self._replaced(value, level + 1)
        return self._done[id(value)]

    def _replaced(self, value: Any, level: int) -> Any:
        if isinstance(value, self._kinds):
            return self._change(value)
        if isinstance(value, (torch.Tensor, *_CLOSED)):
            return value
        entries: Any = value
        if not isinstance(value, list | tuple | dict):
            entries = getattr(value, "__dict__", {})
        pairs = entries.items() if isinstance(entries, dict) else enumerate(entries)
        changes = {key: new for key, old in pairs if (new := self(old, level)) is not old}
        if not changes:
            return value
        if isinstance(value, tuple):
            return tuple.__new__(
                type(value), [changes.get(at, old) for at, old in enumerate(value)]
            )
        result = copy.copy(value)
        target = result if entries is value else vars(result)
        for key, new in changes.items():
            target[key] = new
        return result


@dataclass(frozen=True)
class Placeholder:
    """Stands for a tensor that lies in one of the daemon's arrays."""

    array: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    kind: Any

    def pin_memory(self, *_: Any) -> "Placeholder":
        return self

    def within(self, arrays: list[Any]) -> Any:
        array = arrays[self.array]
        tensor = array.as_strided(self.shape, self.strides, array.storage_offset() + self.offset)
        return tensor if self.kind is torch.Tensor else tensor.as_subclass(self.kind)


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
        channels, values = array.shape[1], self.values.to(array.device, non_blocking=True)
        for row, top, left, height, width, given_height, given_width in self.boxes:
            count = channels * given_height * given_width
            given = values[at : at + count].view(channels, given_height, given_width)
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
