"""What is known of an image before it has pixels: its file, and what has been done to it."""

import io
import os
import struct
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from PIL import Image

# An operation's name in proto/program.proto, then its arguments as client/python/programs.cc reads
# them. The numbers below are those of that file's enumerations.
Operation = tuple[Any, ...]
HORIZONTAL, VERTICAL = range(2)
BILINEAR, NEAREST, BICUBIC, BOX, HAMMING, LANCZOS = range(6)
WIDTH_FIRST, HEIGHT_FIRST, AS_TORCH = range(1, 4)
ADD_ALPHA, DROP_ALPHA, MULTIPLY_BY_ALPHA, DIVIDE_BY_ALPHA = range(4)
PAD_MODES = ("constant", "edge", "reflect", "symmetric")
DECODINGS = ("RGB", "L", "P", "RGBA")
# By Pillow's numbers.
FILTERS = (NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING)

CHANNELS = {"L": 1, "P": 1, "RGB": 3, "RGBA": 4}
# With these, no program exceeds the daemon's limits.
MAX_SOURCE_SIDE = 13_000
MAX_SIDE = 10_000
_MAX_OPERATIONS = 100


class Undeferrable(Exception):
    """The call needs real pixels. It has changed nothing."""


def require(condition: object) -> None:
    if not condition:
        raise Undeferrable


class FileIdentity(NamedTuple):
    path: bytes
    size_bytes: int
    inode: int
    modified_nanoseconds: int


class Source:
    """One opening of an image file."""

    def __init__(
        self,
        location: bytes | FileIdentity,
        parse: Callable[..., Any],
        mode: str,
        size: tuple[int, int],
        header: Any = None,
    ) -> None:
        """`location` may be the file's bytes. Only a plain JPEG comes without Pillow's `header`."""
        self.location = location
        self.parse = parse
        self.mode = mode
        self.size = size
        self.format: str = "JPEG" if header is None else header.format
        # The daemon checks such a file, and decodes a part of it, far faster than Pillow can.
        self.is_seekable = header is None or (
            self.format == "JPEG" and "progressive" not in header.info
        )
        self.may_have_tags = True
        # Known to decode.
        self.is_whole = False
        self.renders = 0
        self._header = header
        self._decoded: Any = None

    def open(self) -> IO[bytes]:
        if isinstance(self.location, bytes):
            return io.BytesIO(self.location)
        file = open(self.location.path, "rb")  # noqa: SIM115
        status = os.fstat(file.fileno())
        if (status.st_size, status.st_ino, status.st_mtime_ns) != self.location[1:]:
            file.close()
            raise OSError(f"{os.fsdecode(self.location.path)} has changed since it was opened")
        return file

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def header(self) -> Any:
        """Pillow's image as it is before loading, without its file."""
        if self._header is None:
            with self.open() as file:
                self._header = self.parse(file, "")
        return self._header

    def decode(self) -> Any:
        with self.open() as file:
            image = self.parse(file, "")
            image.load()
        self.is_whole = True
        return image

    def decoded(self) -> Image.Image:
        """Kept for further calls, so it must not be changed."""
        if self._decoded is None:
            self._decoded = self.decode()
        image: Image.Image = self._decoded
        return image

    def info_when_loaded(self) -> dict[Any, Any]:
        is_known = self.format in ("JPEG", "BMP") or (
            self.format == "PNG" and _ends_with_pixels(self.read())
        )
        return dict((self.header() if is_known else self.decoded()).info)


def _ends_with_pixels(png: bytes) -> bool:
    at, has_begun = 8, False
    while at + 8 <= len(png):
        size_bytes, name = struct.unpack_from(">I4s", png, at)
        if has_begun and name != b"IDAT":
            return bool(name == b"IEND")
        has_begun = name == b"IDAT"
        at += 12 + size_bytes
    return False


class Recipe(NamedTuple):
    """How to make an image. A palette image's levels are its indices."""

    source: Source
    decoding: str
    operations: tuple[Operation, ...]
    mode: str
    size: tuple[int, int]
    # The daemon's pixels may be a level off.
    is_approximate: bool = False

    def then(
        self, operation: Operation, size: tuple[int, int] | None = None, mode: str | None = None
    ) -> "Recipe":
        source, decoding, operations, own_mode, own_size, is_approximate = self
        if size is not None and not (0 < size[0] <= MAX_SIDE and 0 < size[1] <= MAX_SIDE):
            raise Undeferrable
        # Only moving pixels is sure not to magnify an error of one level.
        if len(operations) == _MAX_OPERATIONS or (
            is_approximate and operation[0] not in ("crop", "flip", "pad")
        ):
            raise Undeferrable
        return tuple.__new__(
            Recipe,
            (
                source,
                decoding,
                (*operations, operation),
                mode or own_mode,
                size or own_size,
                is_approximate or operation[0] == "blur",
            ),
        )

    def has_room_for(self, count: int) -> bool:
        """Whether then() will take so many operations that keep the size."""
        return not self.is_approximate and len(self.operations) + count <= _MAX_OPERATIONS

    def cropped(self, left: int, top: int, width: int, height: int) -> "Recipe":
        if (width, height) == self.size:
            return self
        return self.then(("crop", left, top, width, height), (width, height))

    def padded(self, sides: tuple[int, ...], mode: str, fill: tuple[int, ...] = ()) -> "Recipe":
        """The sides are left, top, right and bottom."""
        left, top, right, bottom = sides
        require(min(sides) >= 0)
        size = left + self.size[0] + right, top + self.size[1] + bottom
        return self.then(("pad", *sides, PAD_MODES.index(mode), fill), size) if any(sides) else self
