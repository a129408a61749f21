"""The kinds of dataset that the daemon reads. docs/datasets.md describes their files.

Image files take `mode`, "RGB" or "L", and `exif_transpose`, to turn them upright by their tag.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from stoker import _core
from stoker._checks import dtype_number, whole
from stoker._datasets.base import ImageFiles, Labelled, NativeDataset, as_tensors
from stoker._errors import ConfigError

__all__ = [
    "Arrays",
    "Idx",
    "ImageFolder",
    "ImageList",
    "Images",
    "SegmentationFolder",
    "Tokens",
    "WebDataset",
]

_Path = str | bytes | os.PathLike[str]


def _absolute(name: str, path: Any) -> str:
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise ConfigError(f"{name} is {path!r}, but must be a path") from None
    if not text or "\0" in text:
        raise ConfigError(f"{name} is {text!r}, which names no file")
    return os.path.join(os.getcwd(), os.path.expanduser(text))


def _patterns(name: str, paths: Any) -> list[str]:
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    return [_absolute(name, path) for path in (paths if is_many else [paths])]


def _class_names(classes: Iterable[Any] | None) -> list[str]:
    return [] if classes is None else list(map(str, classes))


class ImageFolder(ImageFiles):
    """Images in a folder per class, in torchvision's order."""

    _kind = "image_folder"
    _has_plain_files = True

    def __init__(
        self, root: _Path, transform: Any = None, *, mode: str = "RGB", exif_transpose: bool = False
    ) -> None:
        self.root = _absolute("root", root)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {"root": _core.existing(self.root)}


class Idx(Labelled):
    """Images and labels in MNIST's format, gzipped or not."""

    _kind = "idx"

    def __init__(self, images: _Path, labels: _Path, transform: Any = None) -> None:
        self._files = _absolute("images", images), _absolute("labels", labels)
        super().__init__(transform)

    def _fields(self) -> dict[str, Any]:
        return dict(zip(("images", "labels"), map(_core.existing, self._files), strict=True))


class ImageList(ImageFiles):
    """CSV, TSV or `path label` lines, with paths below `root`, or else the list's folder.

    `classes` fixes the numbers of class names, which are otherwise sorted.
    """

    _kind = "image_list"
    _has_plain_files = True

    def __init__(
        self,
        csv: _Path,
        root: _Path | None = None,
        transform: Any = None,
        *,
        classes: Sequence[str] | None = None,
        mode: str = "RGB",
        exif_transpose: bool = False,
    ) -> None:
        self._csv = _absolute("csv", csv)
        self.root = os.path.dirname(self._csv) if root is None else _absolute("root", root)
        self._classes = _class_names(classes)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {
            "file": _core.existing(self._csv),
            "root": _core.existing(self.root),
            "classes": self._classes,
        }


class WebDataset(ImageFiles):
    """Tar shards, named by paths, wildcards or brace ranges.

    `image` is the extension of the member to take. `label` is one too, "json:KEY", or "none".
    Without them, the first sample decides.
    """

    _kind = "web_dataset"

    def __init__(
        self,
        shards: _Path | Iterable[_Path],
        transform: Any = None,
        *,
        image: str | None = None,
        label: str | None = None,
        classes: Sequence[str] | None = None,
        mode: str = "RGB",
        exif_transpose: bool = False,
    ) -> None:
        self._shards = _patterns("shards", shards)
        self._image, self._label = (str(name or "").lstrip(".") for name in (image, label))
        self._classes = _class_names(classes)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {
            "shards": _core.matching(self._shards),
            "image": self._image,
            "label": self._label,
            "classes": self._classes,
        }


class SegmentationFolder(ImageFiles):
    """Images and masks whose paths below two folders differ only in their extensions."""

    _kind = "segmentation_folder"

    def __init__(
        self,
        images: _Path,
        masks: _Path,
        transform: Any = None,
        *,
        mask_fill: int = 255,
        mode: str = "RGB",
        exif_transpose: bool = False,
    ) -> None:
        self._folders = _absolute("images", images), _absolute("masks", masks)
        self.mask_fill = whole("mask_fill", mask_fill)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return dict(zip(("images", "masks"), map(_core.existing, self._folders), strict=True))

    def _transform_in_python(self, entries: list[Any]) -> list[Any]:
        from torchvision.tv_tensors import Mask

        from stoker.transforms._mask_fill import with_mask_fill

        transform = with_mask_fill(self.transform, self.mask_fill)
        image, mask = transform(entries[0], Mask(entries[1]))
        return [as_tensors(image), mask]


class Arrays(NativeDataset):
    """The rows of .npy files. With a transform, the first holds uint8 images."""

    _kind = "arrays"

    def __init__(self, *npy_files: _Path, transform: Any = None) -> None:
        self._files = [_absolute("an array's file", file) for file in npy_files]
        self._has_images = transform is not None
        super().__init__(transform)

    def _fields(self) -> dict[str, Any]:
        return {"files": list(map(_core.existing, self._files)), "has_images": self._has_images}


class Tokens(NativeDataset):
    """(input, target) windows over .bin or .npy files, named as WebDataset's shards are."""

    _kind = "tokens"
    _has_images = False

    def __init__(self, files: _Path | Iterable[_Path], seq_len: int, dtype: Any = None) -> None:
        self._files = _patterns("files", files)
        self._seq_len = whole("seq_len", seq_len)
        self._dtype = None if dtype is None else dtype_number(dtype)
        super().__init__(None)

    def _fields(self) -> dict[str, Any]:
        return {
            "files": _core.matching(self._files),
            "seq_len": self._seq_len,
            "dtype": self._dtype,
        }


class Images(ImageFiles):
    """Every image below a folder, with no label."""

    _kind = "images"
    _has_plain_files = True

    def __init__(
        self, root: _Path, transform: Any = None, *, mode: str = "RGB", exif_transpose: bool = False
    ) -> None:
        self.root = _absolute("root", root)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {"root": _core.existing(self.root)}
