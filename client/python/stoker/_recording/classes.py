"""Classes for deferred objects that pass for those of the real ones."""

import copyreg
import functools
import operator
from typing import Any


def _reduce(cls: Any) -> Any:
    return operator.getitem, ([cls._kind], 0)


@functools.cache
def _metaclass(base: type) -> Any:
    members: dict[str, Any] = {
        "__eq__": lambda cls, other: cls is other or cls._kind is other,
        "__ne__": lambda cls, other: cls is not other and cls._kind is not other,
        "__hash__": lambda cls: hash(cls._kind),
        "__instancecheck__": lambda cls, value: isinstance(value, cls._kind),
    }
    made: Any = type(base.__name__, (base,), members)
    copyreg.pickle(made, _reduce)
    return made


def lookalike(deferred: type, kind: type) -> Any:
    """A subclass of both, which only `is` tells from `kind`.

    torchvision and users choose fills, dtypes and collations from tables that are keyed by class.
    """
    bases = (deferred,) if issubclass(deferred, kind) else (deferred, kind)
    members = {"_kind": kind, "__module__": kind.__module__}
    return _metaclass(type(kind))(kind.__name__, bases, members)
