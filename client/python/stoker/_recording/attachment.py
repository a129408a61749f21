"""The bytes of a batch's files, in shared memory that goes to the daemon by way of the trainer.

Within the programs, they would be copied a dozen times.
"""

import fcntl
import os
from multiprocessing.reduction import DupFd
from typing import Any

# Linux takes no more in one call.
_MAX_AT_ONCE = 1024


class Attachment:
    def __init__(self, descriptor: int, size_bytes: int) -> None:
        self._descriptor, self._size_bytes = descriptor, size_bytes

    @staticmethod
    def of(contents: list[bytes]) -> "Attachment":
        """Writes the contents end to end into new shared memory."""
        descriptor = os.memfd_create("stoker-files", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        attachment = Attachment(descriptor, sum(map(len, contents)))
        for first in range(0, len(contents), _MAX_AT_ONCE):
            os.writev(descriptor, contents[first : first + _MAX_AT_ONCE])
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return attachment

    def release(self) -> tuple[int, int]:
        """The descriptor, which is then the caller's to close, and the size."""
        descriptor, self._descriptor = self._descriptor, -1
        return descriptor, self._size_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (DupFd(self._descriptor), self._size_bytes)

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)


def _received(duplicate: Any, size_bytes: int) -> Attachment:
    return Attachment(duplicate.detach(), size_bytes)


def attach_contents(programs: list[tuple[Any, ...]]) -> Attachment | None:
    """Puts an offset and a size in the place of each program's bytes."""
    contents: list[bytes] = []
    offset_bytes = 0
    for at, (location, *rest) in enumerate(programs):
        if isinstance(location, bytes):
            programs[at] = (offset_bytes, len(location)), *rest
            contents.append(location)
            offset_bytes += len(location)
    return Attachment.of(contents) if contents else None
