"""A script may keep hundreds of loaders. Only the latest few keep a connection and a ring."""

import weakref

from stoker._translation.translator import Translator

_MAX_IDLE_STREAMS = 8
# The latest is last. A translator stands for its engine, which has no weak references.
_users: weakref.WeakKeyDictionary[Translator, None] = weakref.WeakKeyDictionary()


def note_pass(translator: Translator) -> None:
    _users.pop(translator, None)
    _users[translator] = None
    for reference in _users.keyrefs()[:-_MAX_IDLE_STREAMS]:
        if (earlier := reference()) is not None and earlier.engine.rest():
            _users.pop(earlier, None)
