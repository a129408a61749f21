import os
import sys
import warnings
from types import FrameType

from stoker._core import shortened

__all__ = ["ConfigError", "Error", "SampleError", "ServiceError"]

# A cached property puts a frame of functools between the user's and Stoker's.
_NOT_THE_USERS = ("stoker._", "functools")


class Error(Exception):
    """The base class of Stoker's exceptions. A message of over 1,500 bytes loses its middle."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(brief(arg) if isinstance(arg, str) else arg for arg in args))


def brief(message: str) -> str:
    whole = message.encode(errors="surrogatepass")
    return shortened(whole).decode(errors="surrogatepass")


def users_frame() -> tuple[FrameType, int]:
    """The nearest frame outside Stoker, and the stacklevel at which the caller sees it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    return frame, level


def script_name() -> bytes:
    """The name under which `stoker status` lists this trainer."""
    module = getattr(sys.modules.get("__main__"), "__spec__", None)
    path = next(iter(sys.argv), "")
    if module and path.endswith("__main__.py"):
        return os.fsencode(module.parent)
    return os.fsencode("python" if path in ("", "-", "-c") else os.path.basename(path))


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=users_frame()[1])


class ConfigError(Error, ValueError):
    """An argument, transform, dataset or resume state is invalid. This is also a ValueError."""


class SampleError(Error):
    """A sample cannot be read or decoded. The message names its file.

    After this error, the same iterator continues with the next batch. To skip damaged samples
    instead, pass ``on_error="skip"`` to the loader.
    """


class ServiceError(Error):
    """The daemon, the machine, a data server or the GPU failed, or a wait timed out.

    ``on_error="skip"`` never skips this error.
    """


for _kind in (Error, ConfigError, SampleError, ServiceError):
    _kind.__module__ = "stoker"
