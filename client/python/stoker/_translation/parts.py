"""Takes a dataset apart into what the daemon can read. All raise Untranslatable."""

import itertools
import os
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stoker import _core
from stoker._checks import dtype_name, dtype_number
from stoker._datasets.base import ImageFiles, NativeDataset
from stoker._errors import ConfigError
from stoker._torch import torch
from stoker.transforms._reader import Untranslatable, is_unpatched, label_of, with_library

# What fits a frame of the protocol, with room to spare.
MAX_CONTENT_BYTES = 1000 * 2**20


def behaves_as(dataset: Any, kind: type) -> bool:
    """Also for a subclass that leaves indexing alone."""
    return isinstance(dataset, kind) and all(
        getattr(type(dataset), name, None) is getattr(kind, name, None)
        and name not in vars(dataset)
        and is_unpatched(getattr(kind, name, None))
        for name in ("__getitem__", "__getitems__", "__len__")
    )


@dataclass
class Part:
    """One dataset as it is now. Two are equal if they have the same samples."""

    version: Any
    dataset: Any = field(compare=False)
    has_images: bool = field(compare=False, default=True)
    arrays: list[Any] = field(compare=False, default_factory=list)

    @staticmethod
    def of(dataset: Any) -> "Part":
        part = None
        if behaves_as(dataset, NativeDataset):
            dataset._check_unedited()
            part = Part(dataset._handle, dataset, dataset._has_images)
        elif torch and behaves_as(dataset, torch.utils.data.TensorDataset):
            return _in_memory_part(dataset, list(dataset.tensors), has_images=False)
        elif vision := sys.modules.get("torchvision"):
            part = _torchvision_part(dataset, vision)
        if part is None:
            raise Untranslatable(f"the dataset {with_library(dataset)}")
        if (target_transform := getattr(dataset, "target_transform", None)) is not None:
            raise Untranslatable(f"the target_transform {label_of(target_transform)}")
        return part

    @property
    def has_files(self) -> bool:
        is_own = isinstance(self.dataset, NativeDataset)
        return isinstance(self.dataset, ImageFiles) if is_own else not self.arrays

    def transform(self) -> Any:
        is_own = isinstance(self.dataset, NativeDataset)
        if is_own and not self.has_images and self.dataset.transform is not None:
            raise ConfigError("the dataset was opened without a transform, and so has no images")
        return self.dataset.transform if self.has_images else None

    def tolerates_truncation(self) -> bool:
        """Whether Pillow would make up the rest of a file that the daemon calls damaged."""
        is_read_by_pillow = not self.arrays and not isinstance(self.dataset, NativeDataset)
        is_set = getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False)
        return is_read_by_pillow and bool(is_set)

    def decode_with_pillow(self, index: int) -> tuple[int, int, bytes] | None:
        """As the dataset itself would, if it is a folder of torchvision's and can."""
        if self.arrays or isinstance(self.dataset, NativeDataset):
            return None
        folder, samples = self.version
        try:
            image = self.dataset.loader(os.path.join(folder, os.fsdecode(samples[index][0])))
        except Exception:
            # The daemon has said what is wrong.
            return None
        return image.width, image.height, image.tobytes()

    def content(self) -> Any:
        """As _core.Dataset.inline() takes it."""
        if isinstance(self.dataset, NativeDataset):
            return self.dataset._handle
        return (self.arrays, self.has_images) if self.arrays else _listing(*self.version)


def _whole_numbers(values: Any, what: str) -> Any:
    try:
        numbers = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Untranslatable(f"{what} that are not whole numbers") from error
    if numbers.dtype.kind not in "iu" or numbers.ndim != 1:
        raise Untranslatable(f"{what} that are not whole numbers")
    return numbers.astype(np.int64)


def _listing(folder: str, samples: list[Any]) -> tuple[bytes, bytes, Any]:
    paths = [os.fsdecode(path) for path, _ in samples]
    for path in paths:
        if not path.lower().endswith(_core.IMAGE_EXTENSIONS) or "\0" in path:
            raise Untranslatable(f"the format of {path}")
    # Paths below a root let the dataset move without a change of fingerprint.
    common = os.path.commonprefix(paths)  # noqa: RUF071 - far faster, and cut at a slash below
    root = common[: common.rfind("/") + 1]
    below = "".join(path[len(root) :] + "\0" for path in paths)
    labels = _labels_of([label for _, label in samples])
    return os.fsencode(os.path.join(folder, root).rstrip("/")), os.fsencode(below), labels


def _labels_of(targets: Any) -> Any:
    """default_collate keeps the width of NumPy's and torch's integers, so only int64 will do."""
    labels = _whole_numbers(targets, "targets")
    if np.asarray(targets[:1]).dtype != np.int64:
        raise Untranslatable("targets that are not int64")
    return labels


def _bytes_of(tensor: Any) -> Any:
    packed = tensor.resolve_conj().resolve_neg().contiguous()
    return packed.as_strided([packed.numel()], [1]).view(torch.uint8).numpy()


def _in_memory_part(dataset: Any, tensors: list[Any], has_images: bool) -> Part:
    for tensor in tensors:
        is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
        if not is_plain or not tensor.is_cpu or tensor.requires_grad or tensor.is_nested:
            raise Untranslatable(f"{label_of(dataset)} with other than plain tensors on the host")
        if dtype_name(tensor.dtype) not in _core.DTYPES or tensor.numel() == 0:
            raise Untranslatable(f"{label_of(dataset)} with an empty or {tensor.dtype} tensor")
    if sum(tensor.numel() * tensor.element_size() for tensor in tensors) > MAX_CONTENT_BYTES:
        raise Untranslatable(f"{label_of(dataset)} of over 1,000 MiB; save it for stoker.Arrays")
    arrays = [
        (
            dtype_number(tensor.dtype),
            tuple(tensor.shape),
            _bytes_of(tensor),
        )
        for tensor in tensors
    ]
    version = [(dtype, shape, _core.digest(data)) for dtype, shape, data in arrays]
    return Part(version, dataset, has_images, arrays)


def _images(dataset: Any, data: Any, labels: Any, row_shape: str) -> Part:
    images = (
        data if isinstance(data, torch.Tensor) else torch.from_numpy(np.ascontiguousarray(data))
    )
    fits = images.dim() == 3 if row_shape == "HW" else images.dim() == 4 and images.shape[3] == 3
    if images.dtype != torch.uint8 or not fits:
        raise Untranslatable(f"{label_of(dataset)} whose data is not uint8 {row_shape}")
    return _in_memory_part(dataset, [images, torch.from_numpy(labels)], has_images=True)


def _torchvision_part(dataset: Any, vision: Any) -> Part | None:
    kinds = vision.datasets
    if behaves_as(dataset, kinds.DatasetFolder):
        loaders = [kinds.folder.pil_loader]
        if vision.get_image_backend() == "PIL":
            loaders.append(kinds.folder.default_loader)
        if dataset.loader not in loaders or not all(map(is_unpatched, loaders)):
            raise Untranslatable(f"the loader {label_of(dataset.loader)}")
        samples = list(map(tuple, dataset.samples))
        if not {type(sample[-1]) for sample in samples} <= {int, np.int64}:
            raise Untranslatable("targets that are not int64")
        return Part((os.getcwd(), samples), dataset)
    if behaves_as(dataset, kinds.CIFAR10):
        return _images(dataset, dataset.data, _labels_of(dataset.targets), "HWC")
    if behaves_as(dataset, kinds.MNIST):
        return _images(dataset, dataset.data, _whole_numbers(dataset.targets, "targets"), "HW")
    if behaves_as(dataset, kinds.QMNIST) and dataset.compat:
        labels = _whole_numbers(dataset.targets[:, 0], "targets")
        return _images(dataset, dataset.data, labels, "HW")
    return None


def take_apart(dataset: Any, parts: list[Part]) -> Any:
    """Adds its parts, and gives its samples' numbers among all parts', as an array or a range."""
    if torch and behaves_as(dataset, torch.utils.data.Subset):
        if len(dataset.indices) == 0:
            return np.zeros(0, np.int64)
        inner = take_apart(dataset.dataset, parts)
        indices = _whole_numbers(dataset.indices, "a Subset's indices")
        if indices.min() < -len(inner) or indices.max() >= len(inner):
            raise Untranslatable("a Subset's index that its dataset lacks")
        return inner.start + indices % len(inner) if isinstance(inner, range) else inner[indices]
    if torch and behaves_as(dataset, torch.utils.data.ConcatDataset):
        if list(dataset.cumulative_sizes) != dataset.cumsum(dataset.datasets):
            raise Untranslatable("a ConcatDataset whose datasets have changed their lengths")
        runs = [take_apart(inner, parts) for inner in dataset.datasets]
        runs = [run for run in runs if len(run) > 0] or [range(0)]
        if all(isinstance(run, range) for run in runs) and all(
            run.stop == after.start for run, after in itertools.pairwise(runs)
        ):
            return range(runs[0].start, runs[-1].stop)
        return np.concatenate(
            [np.arange(run.start, run.stop) if isinstance(run, range) else run for run in runs]
        )
    start = 0
    for part in parts:
        if part.dataset is dataset:
            break
        start += len(part.dataset)
    else:
        parts.append(Part.of(dataset))
    return range(start, start + len(dataset))
