"""OpenCV's and torchvision's decoders. They get their pixels at once, from the daemon's cache.

That is only for sequential JPEGs that no tag turns, which all three decode alike. Each function is
as those of library_calls.py.
"""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import ExifTags

from stoker._recording.opening import location_of, plain_jpeg
from stoker._recording.recipes import MAX_SIDE, Recipe, Undeferrable, require
from stoker._recording.session import this_thread
from stoker._torch import torch

_OPENCV_COLOR = 1


def _decoded(
    name: str, file: Any, convert: Callable[[Any], Any], original: Callable[[], Any]
) -> Any:
    """`convert` copies RGB levels into the form that `original` gives."""
    session = this_thread.session
    assert session is not None
    # For a whole image, the daemon's decoder gains less than asking it costs.
    require(session.caches_pixels)
    source = plain_jpeg(file, location_of(file, session))
    if source is None or source.mode != "RGB" or max(source.size) > MAX_SIDE:
        raise Undeferrable
    if source.may_have_tags:
        require(source.header().getexif().get(ExifTags.Base.Orientation, 1) == 1)
    recipe = Recipe(source, "RGB", (), "RGB", source.size)
    session.findings.opened += 1
    session.note_demand(name)
    require(session.is_worth_asking(recipe))
    (levels,) = session.levels_from_daemon([recipe])
    require(levels is not None)
    result = convert(levels)
    session.check_if_due([name], lambda: bool(np.array_equal(result, original())))
    require(not session.is_stopped)
    session.findings.given += 1
    return result


def _as_opencv(levels: Any) -> Any:
    cv2 = sys.modules["cv2"]
    return cv2.cvtColor(levels, cv2.COLOR_RGB2BGR)


def _imread(original: Any, filename: Any, flags: Any = _OPENCV_COLOR) -> Any:
    require(type(flags) is int and flags == _OPENCV_COLOR and type(filename) is str)
    require(filename.lower().endswith((".jpg", ".jpeg")) and os.path.isfile(filename))
    try:
        with open(filename, "rb") as file:
            return _decoded("cv2.imread()", file, _as_opencv, lambda: original(filename, flags))
    except OSError as error:
        raise Undeferrable from error


def _imdecode(original: Any, buf: Any, flags: Any) -> Any:
    require(type(flags) is int and flags == _OPENCV_COLOR)
    require(type(buf) is np.ndarray and buf.dtype == np.uint8 and buf.ndim == 1)
    file = io.BytesIO(buf.tobytes())
    return _decoded("cv2.imdecode()", file, _as_opencv, lambda: original(buf, flags))


def _as_torchvision(levels: Any) -> Any:
    return torch.from_numpy(levels.copy()).permute(2, 0, 1)


def _decode_image(
    original: Any, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: Any = False
) -> Any:
    given = {} if mode == "UNCHANGED" else {"mode": mode}
    require(
        getattr(mode, "name", mode) in ("RGB", "UNCHANGED") and type(apply_exif_orientation) is bool
    )
    # Each kind of call is checked once, since older versions refuse some.
    name = f"torchvision's decode_image({type(input).__name__}, {mode!s})"
    if type(input) is torch.Tensor:
        require(input.dtype == torch.uint8 and input.dim() == 1 and input.is_cpu)
        file = io.BytesIO(input.numpy().tobytes())
        return _decoded(name, file, _as_torchvision, lambda: original(input, **given))
    require(isinstance(input, str | os.PathLike) and os.path.isfile(input))
    try:
        with open(input, "rb") as opened:
            return _decoded(name, opened, _as_torchvision, lambda: original(input, **given))
    except OSError as error:
        raise Undeferrable from error


DECODERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("cv2", "imread"): _imread,
    ("cv2", "imdecode"): _imdecode,
    ("torchvision.io.image", "decode_image"): _decode_image,
}
