"""Gives Image.open() deferred images, through its table of formats.

So it works below whatever else has hooked Image.open(), and that still applies its own checks.
"""

import functools
import io
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import Any

from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from stoker import _core
from stoker._recording import images
from stoker._recording.recipes import MAX_SOURCE_SIDE, FileIdentity, Source
from stoker._recording.session import Session, this_thread

PARSERS: dict[str, Callable[..., Any]] = {
    "JPEG": JpegImagePlugin.jpeg_factory,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_MODES = {
    "JPEG": ("RGB", "L"),
    "PNG": ("RGB", "L", "RGBA", "P"),
    "WEBP": ("RGB", "RGBA"),
    "BMP": ("RGB",),
}
# A file that has just changed may be temporary, or change again within the same tick of its clock.
_SETTLED_SECONDS = 2
_WRITING = os.O_WRONLY | os.O_RDWR


def _identity_of(file: Any) -> FileIdentity | None:
    """None unless the daemon can read it later, by its name."""
    if type(file) is not io.BufferedReader or type(file.raw) is not io.FileIO:
        return None
    if isinstance(name := file.name, int):
        return None
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return None
    path = os.fsencode(name)
    if not path.startswith(b"/"):
        path = os.getcwdb() + b"/" + path
    return FileIdentity(path, status.st_size, status.st_ino, status.st_mtime_ns)


def _content_of(file: Any) -> bytes:
    if type(file) is io.BytesIO:
        return file.getvalue()
    at = file.tell()
    file.seek(0)
    content = bytes(file.read())
    file.seek(at)
    return content


def location_of(file: Any, session: Session) -> bytes | FileIdentity:
    return (None if session.sends_content else _identity_of(file)) or _content_of(file)


def _is_within_limits(width: int, height: int) -> bool:
    limit = Image.MAX_IMAGE_PIXELS
    return max(width, height) <= MAX_SOURCE_SIDE and (limit is None or width * height <= limit)


def _oddity_of(header: Any, format: str) -> str | None:
    if header.format != format or getattr(header, "is_animated", False):
        return f"{format} files with several frames"
    if header.mode not in _MODES[format] or "transparency" in header.info:
        return f"{format} files of mode {header.mode}" + " with transparency" * (
            "transparency" in header.info
        )
    return None if _is_within_limits(*header.size) else "huge images"


def open_deferred(format: str, file: Any, filename: Any = None) -> Any:
    session, parse = this_thread.session, PARSERS[format]
    if session is None or session.is_stopped:
        return parse(file, filename)
    location = location_of(file, session)
    content = location if isinstance(location, bytes) else None
    kind: type = JpegImagePlugin.JpegImageFile
    plain = format == "JPEG" and _core.jpeg_header(file.fileno() if content is None else content)
    if plain and _is_within_limits(plain[0], plain[1]):
        source = Source(location, parse, "L" if plain[2] == 1 else "RGB", plain[:2])
        source.may_have_tags = plain[3]
    else:
        header = parse(file, filename)
        if oddity := _oddity_of(header, format):
            session.findings.undeferred_files[oddity] += 1
            return header
        kind, source = type(header), Source(location, parse, header.mode, header.size, header)
    if not isinstance(location, bytes):
        _watch_for_changes()
        session.sources_by_inode.setdefault(location.inode, []).append(source)
    session.findings.opened += 1
    # Image.open() passes a name only with a file that it has opened itself.
    if filename:
        file.close()
    opening = images.Opening(None if filename else file, content)
    return images.opened(kind, source, opening, filename or "")


def _keep_files_that_change(event: str, args: tuple[Any, ...]) -> None:
    if event == "open":
        if not args[2] & _WRITING:
            return
        targets = [(args[0], -1)]
    elif event not in ("os.remove", "os.rename", "os.truncate"):
        return
    elif event == "os.rename":
        targets = [args[0::2], args[1::2]]
    else:
        targets = [(args[0], args[1] if event == "os.remove" else -1)]
    session = this_thread.session
    if session is None or not session.sources_by_inode:
        return
    for path, folder in targets:
        try:
            inode = os.stat(path, dir_fd=None if folder < 0 else folder).st_ino
            for source in session.sources_by_inode.pop(inode, ()):
                source.location = source.read()
                session.sends_content = True
        except (OSError, ValueError):
            # The call that is announced will say what is wrong.
            continue


@functools.cache
def _watch_for_changes() -> None:
    """Has a pending file read before the user's code deletes or rewrites it."""
    sys.addaudithook(_keep_files_that_change)
