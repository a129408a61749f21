"""Gives Image.open() deferred images.

That goes through its table of formats, and so works below whatever else has hooked it. A plain JPEG
takes a shorter way, on which only its header is read.
"""

import builtins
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
from stoker._recording import images, private
from stoker._recording.recipes import MAX_SOURCE_SIDE, FileIdentity, Source, Undeferrable, require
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
_JPEG_START = b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1\0\0\1"
_WRITING = os.O_WRONLY | os.O_RDWR


def _is_at(path: bytes, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except OSError:
        return False


def _identity_of(file: Any) -> FileIdentity | None:
    """None unless the daemon can read it later, by its name."""
    if type(file.raw if type(file) is io.BufferedReader else file) is not io.FileIO:
        return None
    if isinstance(name := file.name, int):
        return None
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode) or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return None
    path = os.fsencode(name)
    if not path.startswith(b"/"):
        path = os.getcwdb() + b"/" + path
    # The user's file may have been opened from another folder, or replaced since.
    if type(file) is io.BufferedReader and not _is_at(path, status):
        return None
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


def _why_undeferrable(header: Any, format: str) -> str | None:
    if header.format != format or getattr(header, "is_animated", False):
        return f"{format} files with several frames"
    if header.mode not in _MODES[format] or "transparency" in header.info:
        return f"{format} files of mode {header.mode}" + " with transparency" * (
            "transparency" in header.info
        )
    return None if _is_within_limits(*header.size) else "huge images"


def plain_jpeg(file: Any, location: bytes | FileIdentity) -> Source | None:
    header = _core.jpeg_header(location if isinstance(location, bytes) else file.fileno())
    if header is None or not _is_within_limits(header[0], header[1]):
        return None
    source = Source(location, PARSERS["JPEG"], "L" if header[2] == 1 else "RGB", header[:2])
    source.may_have_tags = header[3]
    return source


def _opened(session: Session, kind: type, source: Source, users_file: Any, filename: Any) -> Any:
    location = source.location
    if not isinstance(location, bytes):
        _watch_for_changes()
        session.sources_by_inode.setdefault(location.inode, []).append(source)
    session.findings.opened += 1
    return images.opened(kind, source, images.Opening(users_file, location), filename)


def open_deferred(format: str, file: Any, filename: Any = None) -> Any:
    """In the place of the format's parser."""
    session, parse = this_thread.session, PARSERS[format]
    if session is None or session.is_stopped:
        return parse(file, filename)
    location = location_of(file, session)
    kind: type = JpegImagePlugin.JpegImageFile
    source = plain_jpeg(file, location) if format == "JPEG" else None
    if source is None:
        header = parse(file, filename)
        if reason := _why_undeferrable(header, format):
            session.findings.undeferred_files[reason] += 1
            return header
        kind, source = type(header), Source(location, parse, header.mode, header.size, header)
    # Image.open() passes a name only with a file that it has opened itself.
    if filename:
        file.close()
    return _opened(session, kind, source, None if filename else file, filename or "")


@functools.lru_cache(1)
def _has_other_jpeg_plugin(_formats: int) -> bool:
    """Whether a plug-in might take a JPEG before Pillow's own parser does."""
    return any(
        not getattr(parse, "__module__", "").startswith("PIL.")
        and (not accepts or accepts(_JPEG_START))
        for format, (parse, accepts) in Image.OPEN.items()
        if format not in PARSERS
    )


def open_plain_jpeg(_: Any, fp: Any) -> Any:
    """In the place of Image.open(), whose buffer would read megabytes on a network file system."""
    session = this_thread.session
    assert session is not None
    require(not session.is_stopped and not _has_other_jpeg_plugin(len(Image.OPEN)))
    require(getattr(Image.OPEN["JPEG"][0], "func", None) is open_deferred)
    try:
        if type(fp) in (io.BufferedReader, io.BytesIO):
            users_file, filename, source = fp, "", plain_jpeg(fp, location_of(fp, session))
        else:
            users_file, filename = None, os.fspath(fp)
            require(private.KEEPS_PATH_AS_GIVEN and builtins.open is io.open)
            require(filename.endswith((".jpg", ".jpeg", ".JPG", ".JPEG")))
            with io.FileIO(filename) as file:
                source = plain_jpeg(file, location_of(file, session))
    except OSError as error:
        raise Undeferrable from error
    if source is None:
        raise Undeferrable
    return _opened(session, JpegImagePlugin.JpegImageFile, source, users_file, filename)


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
    if session is None:
        return
    batches = [
        session.sources_by_inode,
        *(each.sources_by_inode for each in session.in_flight.values()),
    ]
    for path, folder in targets if any(batches) else ():
        try:
            inode = os.stat(path, dir_fd=None if folder < 0 else folder).st_ino
            for source in [source for files in batches for source in files.get(inode, ())]:
                source.location = source.read()
                session.sends_content = True
        except (OSError, ValueError):
            # The call that is announced will say what is wrong.
            continue


@functools.cache
def _watch_for_changes() -> None:
    """Has a pending file read before the user's code deletes or rewrites it."""
    sys.addaudithook(_keep_files_that_change)
