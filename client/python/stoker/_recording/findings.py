"""What recording has found out about the user's code. It needs no Pillow."""

import collections
import enum
from dataclasses import dataclass, field
from typing import Any


class Mode(enum.IntEnum):
    """How one batch is made."""

    UNRECORDED = 0
    RECORDED = 1
    # The daemon checks each file at the moment when Pillow would decode it.
    CAREFUL = 2
    # Only to see what happens. The worker fetches the pixels itself.
    TRIAL = 3


@dataclass
class Findings:
    """What recording has observed in one batch, or the sum over many."""

    # Images that were deferred when they were opened, and that the daemon has been given.
    opened: int = 0
    given: int = 0
    # CPU time.
    python_seconds: float = 0
    daemon_seconds: float = 0
    # Wall time spent waiting for pixels that were needed at once.
    render_wait_seconds: float = 0
    # By the call that needed the pixels, and its place in the user's code.
    demands: collections.Counter[str] = field(default_factory=collections.Counter)
    # Files that were left to Pillow, counted by kind.
    undeferred_files: collections.Counter[str] = field(default_factory=collections.Counter)
    # The kinds of operation that have agreed with the slow twin.
    checked: set[Any] = field(default_factory=set)
    # Why the worker has given recording up.
    stop_reason: str = ""
    has_met_damage: bool = False

    def add(self, more: "Findings") -> None:
        self.opened += more.opened
        self.given += more.given
        self.python_seconds += more.python_seconds
        self.daemon_seconds += more.daemon_seconds
        self.demands.update(more.demands)
        self.undeferred_files.update(more.undeferred_files)
        self.checked |= more.checked
