"""Notices set_epoch() on a user's sampler, also when the number stays the same."""

import functools
import weakref
from typing import Any

from stoker import _core
from stoker._checks import whole


class _Calls:
    """Counts the calls of one sampler's set_epoch(), for as long as a loader watches it."""

    count = 0


_calls: weakref.WeakValueDictionary[int, _Calls] = weakref.WeakValueDictionary()


def _note_call(sampler: Any) -> None:
    if (calls := _calls.get(id(sampler))) is not None:
        calls.count += 1


def _count_calls(kind: Any) -> None:
    """The class is wrapped, since anything left on the sampler would end up in checkpoints."""
    original = getattr(kind, "set_epoch", None)
    if original is None or hasattr(original, "_is_watched"):
        return

    @functools.wraps(original)
    def set_epoch(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        _note_call(self)
        return result

    vars(set_epoch)["_is_watched"] = True
    kind.set_epoch = set_epoch


class EpochWatch:
    def __init__(self, sampler: Any) -> None:
        has_epoch = hasattr(sampler, "set_epoch") and "epoch" in getattr(sampler, "__dict__", {})
        self._sampler: Any = sampler if has_epoch else None
        self._calls = _calls.setdefault(id(sampler), _Calls()) if has_epoch else _Calls()
        if has_epoch:
            _count_calls(type(sampler))
        # An epoch of 0 that nobody has set leaves the loader to count for itself.
        self._last_applied: tuple[Any, int] = (0, 0)
        self._after_draw: tuple[Any, int] | None = None

    def note_draw(self) -> None:
        """Some samplers count their epoch up as they are drawn, which is for the next pass."""
        self._after_draw = self._now()

    def update_engine(self, engine: _core.Engine, *, is_new_pass: bool = False) -> None:
        now = self._now()
        if (
            now[0] is None
            or now == self._last_applied
            or (now == self._after_draw and not is_new_pass)
        ):
            return
        engine.set_epoch(now[0])
        self._last_applied = now

    def _now(self) -> tuple[Any, int]:
        epoch = getattr(self._sampler, "epoch", None)
        return None if epoch is None else whole("the sampler's epoch", epoch), self._calls.count
