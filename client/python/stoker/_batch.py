import sys
from collections.abc import Iterable
from typing import Any

from stoker._errors import ConfigError
from stoker._torch import torch


class _WithRows:
    """Gives a batch `indices` and `valid`, which stay on the host, and to()."""

    indices: Any = None
    """The dataset index of each row, as int64."""
    valid: Any = None
    """For each row, False if it is padding or replaces a damaged sample."""

    def __reduce__(self) -> tuple[Any, ...]:
        """In a form that torch.load() takes with weights_only."""
        plain = next(kind for kind in _BATCH_KINDS if isinstance(self, kind))
        return with_rows, (plain(self), self.indices, self.valid)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        """Returns a batch whose tensors have been moved or converted, as by ``Tensor.to``.

        A dtype applies only to floating-point tensors and to uint8 images, so integer labels keep
        theirs. A memory format applies only to tensors with four axes. ``indices`` and ``valid``
        stay on the host.

        Raises:
            ConfigError: If the batch does not hold torch tensors.
        """
        if not torch or not isinstance(self.indices, torch.Tensor | None):
            raise ConfigError("Batch.to() moves torch tensors; pass output='torch'")
        # Lightning copies tensors without blocking, and leaves that to any object with a to().
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_asynchronous = caller.endswith("fabric.utilities.apply_func") and args[0].type not in (
            "cpu",
            "mps",
        )
        return _pytree.tree_map(lambda leaf: _move(leaf, args, kwargs, is_asynchronous), self)


class Batch(_WithRows, list[Any]):
    """One batch from a DataLoader: a list such as ``[images, labels]``.

    It also tells which sample is in each row, and which rows to count in an exact evaluation. Its
    tensors stay valid for as long as you hold them.

    Args:
        arrays: The entries of the list. The dataset's class says what they are.
        indices: The dataset index of each row. It becomes the attribute of that name.
        valid: For each row, False if it is padding that gives all ranks equally many samples, or if
            it replaces a damaged sample. It becomes the attribute of that name.

    Example:
        >>> for batch in loader:
        ...     images, labels = batch
        ...     counted_labels = labels[batch.valid]
    """

    def __init__(self, arrays: Iterable[Any] = (), indices: Any = None, valid: Any = None) -> None:
        super().__init__(arrays)
        self.indices = indices
        self.valid = valid


class TupleBatch(_WithRows, tuple[Any, ...]):
    """What a collate_fn's tuple becomes."""


class DictBatch(_WithRows, dict[Any, Any]):
    """What collated dicts become."""


_BATCH_KINDS: dict[type, type] = {list: Batch, tuple: TupleBatch, dict: DictBatch}


def with_rows(collated: Any, indices: Any, valid: Any) -> Any:
    """Attaches indices and valid. Anything but a plain list, tuple or dict stays as it is."""
    kind = type(collated) if isinstance(collated, _WithRows) else _BATCH_KINDS.get(type(collated))
    if kind is None:
        return collated
    batch: Any = kind(collated)
    batch.indices, batch.valid = indices, valid
    return batch


def _move(leaf: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_asynchronous: bool) -> Any:
    if not isinstance(leaf, torch.Tensor):
        return leaf.to(*args, **kwargs) if hasattr(leaf, "to") else leaf
    if args and isinstance(args[0], torch.Tensor):
        args = (args[0].device, args[0].dtype, *args[1:])
    if is_asynchronous:
        kwargs = {"non_blocking": True} | kwargs
    if leaf.dim() != 4:
        kwargs = {name: value for name, value in kwargs.items() if name != "memory_format"}
    if not leaf.is_floating_point() and (leaf.dim(), leaf.dtype) != (4, torch.uint8):
        # Labels must not be rounded to the images' type.
        kwargs = {name: value for name, value in kwargs.items() if name != "dtype"}
        args = tuple(leaf.dtype if isinstance(arg, torch.dtype) else arg for arg in args)
    return leaf.to(*args, **kwargs)


class _Context:
    """A batch's pytree context. Equality ignores indices and valid, so structures match."""

    def __init__(self, batch: Any) -> None:
        self._kind = type(batch)
        self._keys = tuple(batch) if isinstance(batch, dict) else None
        self._rows = batch.indices, batch.valid

    def rebuild(self, entries: Iterable[Any]) -> Any:
        if self._keys is not None:
            entries = zip(self._keys, entries, strict=True)
        return with_rows(self._kind(entries), *self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Context) and self._keys == other._keys

    def __hash__(self) -> int:
        return hash(self._keys)


if torch:
    from torch.utils import _pytree

    torch.serialization.add_safe_globals([with_rows])
    for _kind in _BATCH_KINDS.values():
        _pytree.register_pytree_node(
            _kind,
            lambda batch: (
                list(batch.values() if isinstance(batch, dict) else batch),
                _Context(batch),
            ),
            lambda entries, context: context.rebuild(entries),
            serialized_type_name=f"stoker.{_kind.__name__}",
        )
