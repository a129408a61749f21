"""Finds the line of the user's code that has asked for pixels."""

import functools
import os
import sys
from types import FrameType

# Their frames only carry out what another has asked for.
_PASS_THROUGH_PACKAGES = ("PIL", "numpy", "torch", "stoker")
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.cache
def is_librarys(path: str | None) -> bool:
    standard = os.path.dirname(os.__file__), "<frozen"
    return path is not None and ("-packages" in path or path.startswith(standard))


def _package_of(frame: FrameType) -> str:
    # A hook runs among the globals of the function that it stands for.
    if frame.f_code.co_filename.startswith(_PACKAGE):
        return "stoker"
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _function_of(frame: FrameType) -> str:
    return f"{_package_of(frame)}'s {getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}"


def describe_caller(call: str) -> str:
    """`call` is what has been asked of the image or tensor, unless a library's function has."""
    frame: FrameType | None = sys._getframe(1)
    asker = None
    while frame and not str(frame.f_globals.get("__name__")).startswith("stoker._workers"):
        package = _package_of(frame)
        if package not in _PASS_THROUGH_PACKAGES and not is_librarys(frame.f_code.co_filename):
            break
        if asker is None and package not in _PASS_THROUGH_PACKAGES:
            asker, call = frame, _function_of(frame)
        elif asker is None and package == "PIL":
            call = _function_of(frame)
        frame = frame.f_back
    else:
        frame = asker
    return f"{call}, at {frame.f_code.co_filename}:{frame.f_lineno}" if frame else call
