"""What the datasets that the daemon reads have in common."""

import operator
import random
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from stoker import _core
from stoker._errors import ConfigError
from stoker.transforms._reader import StepReader, Untranslatable


class NativeDataset:
    """A dataset that the daemon reads. It lists the samples when they are first needed."""

    # The field of proto/dataset.proto's Dataset that describes it.
    _kind: ClassVar[str]
    mode = "RGB"
    exif_transpose = False
    mask_fill = 0
    _has_images = True
    # Whether a sample is one image file and at most a label and a caption.
    _has_plain_files = False

    def __init__(self, transform: Any) -> None:
        self.transform = transform
        self._listed: dict[str, list[Any]] = {}
        self._refused_steps: Any = None
        self._handle = self._open()

    def __setattr__(self, name: str, value: Any) -> None:
        is_fixed = name in ("root", "mode", "exif_transpose", "mask_fill")
        if is_fixed and "_handle" in vars(self) and value != getattr(self, name, None):
            raise ConfigError(f"{name} is settled when a dataset is made; make another")
        super().__setattr__(name, value)

    def _fields(self) -> dict[str, Any]:
        """The fields of its protobuf message. Paths go through _core.existing() or matching()."""
        raise NotImplementedError

    def _open(self) -> _core.Dataset:
        # From here on, the handle has the only copy of a table.
        table = vars(self).pop("_table", None)
        return _core.Dataset.stored(self._kind, self._fields(), self._mode(), self.mask_fill, table)

    def _mode(self) -> tuple[str, bool]:
        return str(self.mode), bool(self.exif_transpose)

    def _list(self, name: str) -> list[Any]:
        if name not in self._listed:
            self._listed[name] = getattr(self, "_list_" + name)()
        return list(self._listed[name])

    def _check_unedited(self) -> None:
        """Edits to these lists never reach the daemon, and must not pass in silence."""
        for name in ("samples", "targets"):
            if name not in vars(self):
                continue
            seen, listed = list(vars(self)[name]), self._list(name)
            # A NaN differs from its own copy.
            if seen != listed and repr(seen) != repr(listed):
                raise ConfigError(
                    f"the dataset's {name} were edited, but the daemon reads the files as they "
                    "are; choose samples with a Subset, and change labels in batch_transform"
                )

    def __len__(self) -> int:
        """Returns the number of samples."""
        return self._handle.size()

    def __add__(self, other: Any) -> Any:
        """Returns a ConcatDataset of this dataset and the other."""
        from torch.utils.data import ConcatDataset

        joined: list[Any] = [self, other]
        return ConcatDataset(joined)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """Returns one sample as a tuple, with new random augmentation at each call."""
        sample = range(len(self))[operator.index(index)]
        entries = self._render(sample)
        if entries is None:
            entries = self._transform_in_python(self._image_and_labels(sample))
        if (target_transform := getattr(self, "target_transform", None)) is not None:
            entries[-1] = target_transform(entries[-1])
        return tuple(entries)

    def _render(self, sample: int) -> list[Any] | None:
        """None if the daemon cannot run the transform."""
        reader = StepReader()
        try:
            steps = reader.read([self.transform])
        except Untranslatable:
            return None
        if steps == self._refused_steps:
            return None
        try:
            return self._fetch(sample, steps)
        except ConfigError:
            if not reader.has_read_torchvision:
                raise
            self._refused_steps = steps
            return None

    def _fetch(self, sample: int, steps: list[Any]) -> list[Any]:
        # These import torch, which `import stoker` alone must not.
        from stoker._arrays import arrange, to_numpy, to_torch
        from stoker._torch import torch

        seed = 0
        if steps:
            seed = int(torch.randint(2**62, ())) if torch else random.getrandbits(62)
        self._handle.set_transforms([steps])
        arrays, captions = self._handle.at(sample, seed)
        rows = {name: (to_torch if torch else to_numpy)(array)[0] for name, array in arrays.items()}
        if "label" in arrays and (arrays["label"].dtype, arrays["label"].shape) == ("int64", (1,)):
            rows["label"] = int(rows["label"])
        return arrange(rows, captions[0] if captions else None)

    def _image_and_labels(self, sample: int) -> list[Any]:
        image, *labels = self._fetch(sample, [])
        return [as_pillow(image), *labels]

    def _transform_in_python(self, entries: list[Any]) -> list[Any]:
        return [as_tensors(self.transform(entries[0])), *entries[1:]]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle = self._open()


def as_pillow(image: Any) -> Any:
    from PIL import Image

    planes = [Image.fromarray(plane) for plane in np.asarray(image)]
    return Image.merge("RGB", planes) if len(planes) == 3 else planes[0]


def as_tensors(value: Any) -> Any:
    """Pillow images, also in a list, become uint8 CHW, as the daemon gives them."""
    from PIL import Image

    from stoker._torch import torch

    if isinstance(value, list):
        return list(map(as_tensors, value))
    if not isinstance(value, Image.Image):
        return value
    planes = np.stack([np.asarray(plane) for plane in value.split()])
    return torch.from_numpy(planes) if torch else planes


class Labelled(NativeDataset):
    @cached_property
    def targets(self) -> list[Any]:
        """The label of each sample, or an empty list if there are no labels. Do not edit it."""
        return self._list("targets")

    def _list_targets(self) -> list[Any]:
        return self._handle.targets()


class ImageFiles(Labelled):
    def __init__(self, transform: Any, mode: str, exif_transpose: bool) -> None:
        self.mode = mode
        self.exif_transpose = exif_transpose
        super().__init__(transform)

    @cached_property
    def classes(self) -> list[str]:
        """The class names, in the order of their label numbers."""
        return self._handle.classes()

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        """The label number of each class name."""
        return {name: label for label, name in enumerate(self.classes)}

    @cached_property
    def samples(self) -> list[tuple[str, Any]]:
        """A ``(path, label)`` pair for each sample, with None for no label. Do not edit it."""
        return self._list("samples")

    def _list_samples(self) -> list[tuple[str, Any]]:
        return [self._handle.sample(sample)[:2] for sample in range(len(self))]
