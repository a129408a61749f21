"""Tells a pass that begins within a `for` loop over another from one that comes after it."""

import dis
import inspect
import itertools
import sys
from types import FrameType


class Loop:
    """The statement that takes a pass's first batch, which may turn out to be no loop."""

    def __init__(self, frame: FrameType) -> None:
        # A progress bar and its like stand between the pass and the user's loop.
        while frame.f_back and frame.f_code.co_flags & inspect.CO_GENERATOR:
            frame = frame.f_back
        # Holding the frame would keep its variables, the pass among them.
        self._frame, self._code, self._offset = id(frame), frame.f_code, frame.f_lasti

    def is_running(self) -> bool:
        """Whether this thread is in its body."""
        frame: FrameType | None = sys._getframe()
        while frame and (id(frame) != self._frame or frame.f_code is not self._code):
            frame = frame.f_back
        if frame is None:
            return False
        for head, body in itertools.pairwise(dis.get_instructions(self._code)):
            if body.offset > self._offset:
                return head.opname == "FOR_ITER" and body.offset <= frame.f_lasti < head.argval
        return False
