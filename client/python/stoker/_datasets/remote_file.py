"""Files behind URLs, for the libraries that read tables in this process."""

import io
from typing import Any

from stoker import _core

_MAX_REQUEST_BYTES = 2**24


class RemoteFile(io.RawIOBase):
    """The daemon reads it, so that credentials, retries and messages are those of all its reads."""

    def __init__(self, url: str) -> None:
        self._file = _core.RemoteFile(url)
        self._size = self._file.size()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        for start in range(0, len(room), _MAX_REQUEST_BYTES):
            part = room[start : start + _MAX_REQUEST_BYTES]
            part[:] = self._file.read(self._position + start, len(part))
        self._position += len(room)
        return len(room)
