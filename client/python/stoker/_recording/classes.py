"""Classes for deferred objects that pass for those of the real ones."""

import functools
from typing import Any


@functools.cache
def _metaclass(base: type) -> Any:
    def equals(cls: Any, other: object) -> bool:
        return cls is other or cls._kind is other

    def differs(cls: Any, other: object) -> bool:
        return not equals(cls, other)

    # Its hash stays its own, so that tables by class keep the two apart.
    members = {"__eq__": equals, "__ne__": differs, "__hash__": type.__hash__}
    return type(base.__name__, (base,), members)


def lookalike(deferred: type, kind: type) -> Any:
    """A subclass of both. It prints as `kind` does, and `type(value) == kind` holds."""
    bases = (deferred,) if issubclass(deferred, kind) else (deferred, kind)
    members = {"_kind": kind, "__module__": kind.__module__}
    return _metaclass(type(kind))(kind.__name__, bases, members)
