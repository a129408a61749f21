"""Puts the hooks in place while any thread records, and takes them away again.

On other threads, they only pass calls on.
"""

import functools
import gc
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from PIL import Image

from stoker._code_patch import CodePatch
from stoker._recording import pillow_calls, tensors
from stoker._recording.chances import CHANCES
from stoker._recording.decoders import DECODERS
from stoker._recording.library_calls import LIBRARY_CALLS
from stoker._recording.opening import PARSERS, open_deferred, open_plain_jpeg
from stoker._recording.own_datasets import OWN_CALLS
from stoker._recording.session import shared, this_thread
from stoker._recording.shortcuts import SHORTCUTS

_REFUSALS = (*pillow_calls.REFUSALS, *tensors.REFUSALS)


def _hook(note: Callable[..., Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if this_thread.session is not None:
        try:
            with shared.lock:
                return note(original, *args, **kwargs)
        except _REFUSALS:
            pass
    return original(*args, **kwargs)


class _EntryPatch:
    """Replaces an entry of a table or a module, unless another hook has."""

    def __init__(self, entries: Any, name: str, hooked: Any) -> None:
        self._entries, self._name, self._hooked = entries, name, hooked
        self._original = entries[name]

    def apply(self) -> None:
        if self._entries.get(self._name) is self._original:
            self._entries[self._name] = self._hooked

    def undo(self) -> None:
        if self._entries.get(self._name) is self._hooked:
            self._entries[self._name] = self._original


class _RareCollections:
    """Recipes live until their batch ends, so collecting garbage meanwhile would only age them.

    That brings on collections of the whole heap, which take a tenth of a worker's time.
    """

    _THRESHOLD = 50_000

    def __init__(self) -> None:
        self._before: int | None = None

    def apply(self) -> None:
        if 0 < (threshold := gc.get_threshold()[0]) < self._THRESHOLD:
            self._before = threshold
            gc.set_threshold(self._THRESHOLD)

    def undo(self) -> None:
        if self._before is not None and gc.get_threshold()[0] == self._THRESHOLD:
            gc.set_threshold(self._before)
        self._before = None


def _patch_for(module: str, name: str, hook: Callable[..., Any]) -> CodePatch | _EntryPatch | None:
    function: Any = sys.modules[module]
    for part in name.split("."):
        function = getattr(function, part, None)
    if isinstance(function, types.BuiltinFunctionType):
        return _EntryPatch(vars(sys.modules[module]), name, functools.partial(hook, function))
    return CodePatch(function, hook) if CodePatch.suits(function, module) else None


class _Hooks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        notes = {
            **LIBRARY_CALLS,
            **SHORTCUTS,
            **DECODERS,
            **OWN_CALLS,
            ("PIL.Image", "open"): open_plain_jpeg,
        }
        self._waiting = CHANCES | {
            key: functools.partial(_hook, note) for key, note in notes.items()
        }
        self._patches: list[CodePatch | _EntryPatch | _RareCollections] = [_RareCollections()]
        for format, parse in PARSERS.items():
            # A plug-in may have taken the format over.
            if (entry := Image.OPEN.get(format)) and entry[0] is parse:
                hooked = functools.partial(open_deferred, format), entry[1]
                self._patches.append(_EntryPatch(Image.OPEN, format, hooked))
        os.register_at_fork(after_in_child=self._after_fork)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()
        this_thread.session = None
        if self._users:
            self._users = 1
            self.release()

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            # Libraries are hooked only once the user has imported them.
            for module, name in [key for key in self._waiting if key[0] in sys.modules]:
                if found := _patch_for(module, name, self._waiting.pop((module, name))):
                    self._patches.append(found)
            for patch in self._patches:
                patch.apply()

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            for patch in self._patches if self._users == 0 else ():
                patch.undo()


HOOKS = _Hooks()
