"""The kinds of dataset that the daemon reads. docs/datasets.md describes their files."""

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
    """Images in one folder for each class, such as ``train/cat/1.jpg``.

    A batch is ``[images, labels]``, with images of shape (N, C, H, W) and int64 labels. The order
    and the labels are those of torchvision's ImageFolder, but hidden files and folders are left
    out.

    Args:
        root: The folder that holds the class folders, or an ``s3://`` prefix.
        transform: The transform for each image, Stoker's or torchvision's. Without ``ToTensor``,
            images arrive as uint8.
        mode: "RGB" for three channels, or "L" for one gray channel.
        exif_transpose: Whether to turn images upright according to their EXIF orientation.

    Example:
        >>> data = stoker.ImageFolder("train", transform)
        >>> images, labels = next(iter(stoker.DataLoader(data, batch_size=8)))
        >>> first_class = data.classes[labels[0]]
    """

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
    """Images and labels in MNIST's IDX format, gzipped or not.

    A batch is ``[images, labels]``, with images of shape (N, 1, H, W) and int64 labels.

    Args:
        images: The path or URL of the file of images.
        labels: The path or URL of the file of labels.
        transform: The transform for each image, Stoker's or torchvision's. Without ``ToTensor``,
            images arrive as uint8.

    Example:
        >>> data = stoker.Idx("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
        >>> images, labels = next(iter(stoker.DataLoader(data, batch_size=8)))
    """

    _kind = "idx"

    def __init__(self, images: _Path, labels: _Path, transform: Any = None) -> None:
        self._files = _absolute("images", images), _absolute("labels", labels)
        super().__init__(transform)

    def _fields(self) -> dict[str, Any]:
        return dict(zip(("images", "labels"), map(_core.existing, self._files), strict=True))


class ImageList(MaskedFiles):
    """Images that are listed in a table, with one row for each.

    A batch holds the images, and then whichever of labels, captions and masks the dataset has, in
    that order. Whole numbers and class names give int64 labels. Other numbers, several columns and
    multi-hot labels give float32, with NaN for an empty cell. Captions are a tuple of strings.
    Masks are int64, of shape (N, H, W).

    Columns are named by title, or by number from 0. A doubtful guess of a column gives a warning.

    Args:
        table: The path or URL of a CSV or other text list, or of a JSON, JSON Lines or Parquet
            file. Or a pandas, Polars or Arrow table, a list of tuples, dicts or paths, or a dict of
            lists.
        root: The folder or URL that paths are relative to. Default: the table's folder, or the
            working directory if the table is not a file.
        transform: The transform for each image, Stoker's or torchvision's. Without ``ToTensor``,
            images arrive as uint8.
        image: The column of image paths, or a pattern that makes a path from columns, such as
            ``"{id}.png"``. Default: guessed.
        label: The column of labels, a list of columns, or ``[]`` for no labels. Default: guessed,
            unless ``text`` or ``mask`` is given.
        label_separator: What separates several class names in one cell. The label is then
            multi-hot.
        text: The column of captions.
        mask: The column of mask paths, or a pattern as for ``image``.
        mask_values: The class of each stored value or ``(red, green, blue)`` colour, such as ``{0:
            0, 255: 1}``. Default: a mask's palette indices or gray levels are its classes.
        mask_fill: The class of any area that a transform adds to a mask, as by padding.
        classes: The class names, in the order of their label numbers. Default: the names found,
            sorted. Give a validation set those of the training set.
        mode: "RGB" for three channels, or "L" for one gray channel.
        exif_transpose: Whether to turn images upright according to their EXIF orientation.
        csv: Another name for ``table``.

    Example:
        >>> data = stoker.ImageList("train.csv", "train", transform, image="path", label="breed")
        >>> images, labels = next(iter(stoker.DataLoader(data, batch_size=8)))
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
    """Samples in uncompressed tar shards, in the layout of the webdataset library.

    Members such as ``0001.jpg`` and ``0001.cls`` form one sample. The dataset has a length and can
    be indexed, so a shuffle covers all shards. A batch holds the images, and then whichever of
    labels and captions the dataset has. Captions are a tuple of strings.

    Args:
        shards: A path or URL, a pattern such as ``"train-*.tar"`` or ``"train-{0000..0127}.tar"``,
            or a list of those.
        transform: The transform for each image, Stoker's or torchvision's. Without ``ToTensor``,
            images arrive as uint8.
        image: The extension of the member that is the image, such as "jpg" or "seg.png". Default:
            the member with a plain image extension.
        label: The extension of the member that is the label, "json:KEY" for a value in the JSON
            member, or "none". Default: what the first sample has, of ``cls``, a label in ``json``,
            and ``txt`` as a caption.
        text: The extension of the member that is the caption, or "json:KEY".
        classes: The class names, in the order of their label numbers. Default: the names found,
            sorted. Give a validation set those of the training set.
        mode: "RGB" for three channels, or "L" for one gray channel.
        exif_transpose: Whether to turn images upright according to their EXIF orientation.

    Example:
        >>> data = stoker.WebDataset("shards/*.tar", transform, label="cls", text="txt")
        >>> images, labels, captions = next(iter(stoker.DataLoader(data, batch_size=2)))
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
    """Images and their segmentation masks, paired by their paths below two folders.

    A batch is ``[images, masks]``. Masks are int64, of shape (N, H, W). A mask follows its image
    through every crop, flip, pad, resize and warp, with nearest sampling. Images without a mask are
    left out with a warning, and a mask without an image is an error.

    Args:
        images: The folder of images, or an ``s3://`` prefix.
        masks: The folder of masks, or an ``s3://`` prefix.
        transform: The transform for each image and its mask. Without ``ToTensor``, images arrive as
            uint8.
        image_suffix: The end of an image's name that its mask does not share, such as
            "_leftImg8bit.png". Default: any image extension.
        mask_suffix: The same for a mask's name, such as "_gtFine_labelIds.png".
        mask_values: The class of each stored value or ``(red, green, blue)`` colour, such as ``{0:
            0, 255: 1}``. Default: a mask's palette indices or gray levels are its classes.
        mask_fill: The class of any area that a transform adds to a mask, as by padding.
        mode: "RGB" for three channels, or "L" for one gray channel.
        exif_transpose: Whether to turn images upright according to their EXIF orientation.

    Example:
        >>> data = stoker.SegmentationFolder("images", "masks", mask_values={0: 0, 255: 1})
        >>> images, masks = next(iter(stoker.DataLoader(data, batch_size=2)))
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
    """The rows of NumPy files: sample i is row i of each file.

    A batch holds one array for each file, in that file's dtype.

    Args:
        *npy_files: The paths or URLs of ``.npy`` files with equally many rows.
        transform: A transform for the first file, which must then hold uint8 images of shape (N, H,
            W), (N, H, W, C) or (N, C, H, W), where C is 1 or 3.

    Example:
        >>> data = stoker.Arrays("features.npy", "labels.npy")
        >>> features, labels = next(iter(stoker.DataLoader(data, batch_size=8)))
    """

    _kind = "arrays"

    def __init__(self, *npy_files: _Path, transform: Any = None) -> None:
        self._files = [_absolute("an array's file", file) for file in npy_files]
        self._has_images = transform is not None
        super().__init__(transform)

    def _fields(self) -> dict[str, Any]:
        return {"files": list(map(_core.existing, self._files)), "has_images": self._has_images}


class Tokens(NativeDataset):
    """Consecutive windows of tokenised text, for training a language model.

    A batch is ``[inputs, targets]``, both int64 of shape (N, seq_len). The targets begin one token
    after the inputs. A window never spans two files, and the remainder of each file is left out.

    Args:
        files: The path or URL of a ``.bin`` or ``.npy`` file, a pattern such as ``"web/*.bin"`` or
            ``"web/{000..127}.bin"``, or a list of those.
        seq_len: The number of tokens in a window.
        dtype: The type of the stored tokens, such as "uint16". Only raw ``.bin`` files need it,
            since ``.npy`` files and llm.c's files state theirs.

    Example:
        >>> data = stoker.Tokens("web/*.bin", seq_len=16, dtype="uint16")
        >>> inputs, targets = next(iter(stoker.DataLoader(data, batch_size=8, shuffle=True)))
        >>> targets.shape
        torch.Size([8, 16])
    """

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
    """Every image below a folder, without labels.

    A batch is ``[images]``, of shape (N, C, H, W). Hidden files and folders are left out.

    Args:
        root: The folder to search, with its subfolders, or an ``s3://`` prefix.
        transform: The transform for each image, Stoker's or torchvision's. Without ``ToTensor``,
            images arrive as uint8.
        mode: "RGB" for three channels, or "L" for one gray channel.
        exif_transpose: Whether to turn images upright according to their EXIF orientation.

    Example:
        >>> data = stoker.Images("train", transform)
        >>> for batch in stoker.DataLoader(data, batch_size=8):
        ...     (images,) = batch
        ...     paths = [data.samples[index][0] for index in batch.indices]
    """

    _kind = "images"
    _has_plain_files = True

    def __init__(
        self, root: _Path, transform: Any = None, *, mode: str = "RGB", exif_transpose: bool = False
    ) -> None:
        self.root = _absolute("root", root)
        super().__init__(transform, mode, exif_transpose)

    def _fields(self) -> dict[str, Any]:
        return {"root": _core.existing(self.root)}
