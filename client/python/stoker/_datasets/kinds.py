"""The kinds of dataset that the daemon reads. docs/datasets.md describes their files.

Wherever one takes a file, a pattern or a root, that may be an http://, https:// or s3:// URL.
Image files take `mode`, "RGB" or "L", and `exif_transpose`, to turn them upright by their tag.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stoker import _core
from stoker._checks import dtype_number, one_or_more, whole
from stoker._datasets.base import ImageFiles, Labelled, NativeDataset
from stoker._datasets.masks import MaskedFiles, mask_value_fields
from stoker._datasets.tables import encode_table, is_parquet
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
    if _core.names_url(text) or ("://" in text and not os.path.exists(text)):
        return _core.existing(text)
    return os.path.join(os.getcwd(), os.path.expanduser(text))


def _patterns(name: str, paths: Any) -> list[str]:
    is_many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    return [_absolute(name, path) for path in (paths if is_many else [paths])]


def _class_names(classes: Iterable[Any] | None) -> list[str]:
    return [] if classes is None else list(map(str, classes))


def _text(name: str, value: Any) -> str:
    if value is not None and (not isinstance(value, str) or not value):
        raise ConfigError(f"{name} is {value!r}, but must be a text that is not empty")
    return value or ""


def _column(name: str, column: Any) -> str:
    """As proto/dataset.proto spells it."""
    if column is None or isinstance(column, str):
        return "#" * _text(name, column).startswith("#") + (column or "")
    if not hasattr(column, "__index__") or isinstance(column, bool) or column < 0:
        raise ConfigError(
            f"{name} is {column!r}, but must be a column's name, or its number from 0"
        )
    return f"#{whole(name, column)}"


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


class ImageList(MaskedFiles):
    """A table with a row for each image.

    table: a text list, a JSON Lines or Parquet file, a pandas, Polars or Arrow table, or a list of
        tuples or dicts. It may also be passed as `csv`.
    root: of the paths. Default: the file's folder, or else the working one.
    image, mask: a column's name or number, or a pattern such as "{id}.png".
    label: a column, a list of columns, or [] for none. Empty cells among numbers become NaN.
    label_separator: a cell lists several names, and the label is multi-hot.
    text: a column of captions.
    classes: fixes the numbers of class names, which are otherwise sorted.
    mask_values, mask_fill: as for SegmentationFolder.

    A batch has the image, and then those of label, text and mask that exist. The image's column is
    guessed unless it is named, and so is the label's, unless it, a text or a mask is named.
    """

    _kind = "image_list"
    _has_plain_files = True
    _has_masks = False
    _columns: Mapping[str, Any] = {}
    _is_read_here = False

    def __init__(
        self,
        table: Any = None,
        root: _Path | None = None,
        transform: Any = None,
        *,
        image: str | int | None = None,
        label: str | int | Iterable[str | int] | None = None,
        label_separator: str | None = None,
        text: str | int | None = None,
        mask: str | int | None = None,
        mask_values: Mapping[Any, int] | None = None,
        mask_fill: int = 255,
        classes: Sequence[str] | None = None,
        mode: str = "RGB",
        exif_transpose: bool = False,
        csv: Any = None,
    ) -> None:
        if (table is None) == (csv is None):
            raise ConfigError("ImageList needs one table, as its first argument")
        table = csv if table is None else table
        is_file = isinstance(table, str | bytes | os.PathLike)
        self._csv = _absolute("table", table) if is_file else f"the {type(table).__name__}"
        folder = _core.parent_of(self._csv) if is_file else os.getcwd()
        self.root = folder if root is None else _absolute("root", root)
        self._classes = _class_names(classes)
        labels = [] if label is None else [_column("label", each) for each in one_or_more(label)]
        self._columns = {
            "image": _column("image", image),
            "label": labels,
            "has_no_label": label is not None and not labels,
            "label_separator": _text("label_separator", label_separator),
            "text": _column("text", text),
            "mask": _column("mask", mask),
        }
        self._mask_values = mask_value_fields(mask_values)
        if mask is not None:
            self.mask_fill = whole("mask_fill", mask_fill)
            self._has_masks, self._has_plain_files = True, False
        if not is_file or is_parquet(self._csv):
            named = [*labels, *(self._columns[name] for name in ("image", "text", "mask"))]
            guesses_label = label is None and (label_separator or (text is None and mask is None))
            takes_all = image is None or bool(guesses_label)
            self._table = encode_table(
                self._csv if is_file else table, list(filter(None, named)), takes_all
            )
            self._is_read_here = True
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {
            "file": self._csv if self._is_read_here else _core.existing(self._csv),
            "root": _core.existing(self.root),
            "classes": self._classes,
            **self._columns,
            **(self._mask_values or {}),
        }

    def __getstate__(self) -> dict[str, Any]:
        table = {"_table": self._handle.table()} if self._is_read_here else {}
        return super().__getstate__() | table


class WebDataset(ImageFiles):
    """Tar shards, named by paths, wildcards or brace ranges.

    `image` is the extension of the member to take. `label` is one too, "json:KEY", or "none".
    Without them, the first sample decides. `text` is the extension of a caption, or "json:KEY".
    """

    _kind = "web_dataset"
    _text = ""

    def __init__(
        self,
        shards: _Path | Iterable[_Path],
        transform: Any = None,
        *,
        image: str | None = None,
        label: str | None = None,
        text: str | None = None,
        classes: Sequence[str] | None = None,
        mode: str = "RGB",
        exif_transpose: bool = False,
    ) -> None:
        self._shards = _patterns("shards", shards)
        label = "none" if isinstance(label, list | tuple) and not label else label
        self._image, self._label, self._text = (
            str(name or "").lstrip(".") for name in (image, label, text)
        )
        self._classes = _class_names(classes)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {
            "shards": _core.matching(self._shards),
            "image": self._image,
            "label": self._label,
            "text": self._text,
            "classes": self._classes,
        }


class SegmentationFolder(MaskedFiles):
    """Images and masks whose paths below two folders differ only in their suffixes.

    image_suffix, mask_suffix: such as "_leftImg8bit.png". Default: any image's extension.
    mask_values: the class of each stored value or colour, as in {0: 0, 255: 1}.
    mask_fill: the class of area that a transform adds.
    """

    _kind = "segmentation_folder"
    _suffixes = "", ""

    def __init__(
        self,
        images: _Path,
        masks: _Path,
        transform: Any = None,
        *,
        image_suffix: str | None = None,
        mask_suffix: str | None = None,
        mask_values: Mapping[Any, int] | None = None,
        mask_fill: int = 255,
        mode: str = "RGB",
        exif_transpose: bool = False,
    ) -> None:
        self._folders = _absolute("images", images), _absolute("masks", masks)
        self._suffixes = (
            _text("image_suffix", image_suffix or None),
            _text("mask_suffix", mask_suffix or None),
        )
        self._mask_values = mask_value_fields(mask_values)
        self.mask_fill = whole("mask_fill", mask_fill)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {
            **dict(zip(("images", "masks"), map(_core.existing, self._folders), strict=True)),
            **dict(zip(("image_suffix", "mask_suffix"), self._suffixes, strict=True)),
            **(self._mask_values or {}),
        }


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
