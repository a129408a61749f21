"""Turns transforms, Stoker's and torchvision's, into the daemon's steps."""

import enum
import sys
from collections.abc import Iterable
from typing import Any

from stoker._checks import dtype_name
from stoker._errors import ConfigError
from stoker.transforms._base import Step, Transform, argument_names, is_own, own_kind
from stoker.transforms._composing import Compose, RandomChoice
from stoker.transforms._finishing import Normalize, ToTensor
from stoker.transforms._framing import CenterCrop, Resize
from stoker.transforms._mixers import Mixer, Mixing


class Untranslatable(Exception):
    """Names what only Python can run."""


class _ImageType(enum.IntEnum):
    """What torchvision would hold at this step. Its results on tensors differ from Pillow's."""

    PILLOW = 0
    UINT8 = 1
    FLOAT = 2


_ON_ANY_IMAGE_TYPE = {
    "Compose",
    "RandomApply",
    "RandomChoice",
    "CenterCrop",
    "RandomCrop",
    "Pad",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "ToImage",
    "ToPureTensor",
}
_ON_TENSORS_ALONE = {"ToDtype", "ConvertImageDtype", "Normalize", "RandomErasing"}
# timm's versions differ only when given a tensor, and such a pipeline is not translated.
_OF_TIMM = {"MaybeToTensor": "ToTensor", "MaybePILToTensor": "PILToTensor"}
_GIVE_UINT8_TENSORS = {"PILToTensor", "ToImage"}


def label_of(step: Any) -> str:
    """A function's name, or else its class's."""
    return str(getattr(step, "__qualname__", None) or type(step).__qualname__)


def with_library(step: Any) -> str:
    """Its label, and its package unless that is the user's own."""
    package = str(getattr(step, "__module__", None) or type(step).__module__).partition(".")[0]
    is_installed = "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))
    return f"{label_of(step)} ({package})" if is_installed else label_of(step)


def is_unpatched(function: Any) -> bool:
    """False for a function that the user has put in the place of a library's."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return function is None or home.partition(".")[0] in ("torch", "torchvision", "timm", "stoker")


def _library_name(transform: Any) -> str | None:
    """The name among torchvision's of a transform that nothing has altered."""
    kind = type(transform)
    state = getattr(transform, "__dict__", {})
    alterations = ("forward", "transform", "make_params", "_forward_hooks", "_forward_pre_hooks")
    if any(state.get(name) for name in alterations):
        return None
    if not all(is_unpatched(getattr(kind, name, None)) for name in ("__call__", *alterations[:3])):
        return None
    if kind.__module__.startswith("torchvision.transforms."):
        return kind.__name__
    if kind.__module__ == "timm.data.transforms":
        return _OF_TIMM.get(kind.__name__)
    nn = getattr(sys.modules.get("torch"), "nn", None)
    return kind.__name__ if nn and kind in (nn.Sequential, nn.Identity) else None


def _is_the_same_on(image_type: _ImageType, name: str, transform: Any) -> bool:
    if name in _ON_ANY_IMAGE_TYPE:
        return True
    if image_type == _ImageType.PILLOW:
        return name not in _ON_TENSORS_ALONE
    if name in ("Resize", "RandomResizedCrop"):
        mode = getattr(transform.interpolation, "value", transform.interpolation)
        return mode == "bilinear" and transform.antialias is True
    return name in _ON_TENSORS_ALONE


def _own_equivalent(transform: Any, image_type: _ImageType) -> Transform:
    """Raises ConfigError for arguments that Stoker's transform does not take."""
    name = _library_name(transform)
    if name in ("Identity", "Sequential"):
        return Compose(list(transform) if name == "Sequential" else [])
    if name == "ImageClassification" and image_type == _ImageType.PILLOW:
        resize = Resize(transform.resize_size, transform.interpolation)
        normalize = Normalize(transform.mean, transform.std)
        return Compose([resize, CenterCrop(transform.crop_size), ToTensor(), normalize])
    kind = own_kind(name)
    if name is None or kind is None or issubclass(kind, Mixer):
        raise Untranslatable(f"the transform {with_library(transform)}")
    if not _is_the_same_on(image_type, name, transform):
        given = "a Pillow image" if image_type == _ImageType.PILLOW else "a tensor"
        raise Untranslatable(f"the transform {name} on {given}")
    arguments = {each: getattr(transform, each) for each in argument_names(kind)}
    if isinstance(arguments.get("fill"), dict):
        raise ConfigError("its fill depends on the input's type")
    if name in ("ToDtype", "ConvertImageDtype"):
        dtype = dtype_name(transform.dtype)
        if dtype not in ("uint8", "float32") or (dtype, image_type) == ("uint8", _ImageType.FLOAT):
            raise ConfigError(f"it gives {dtype}; pass dtype= to the loader instead")
        if image_type == _ImageType.FLOAT:
            return Compose([])
    if name == "RandomErasing" and transform.value is None:
        arguments["value"] = "random"
    if name == "RandomCrop" and ".v2." in type(transform).__module__ and transform.padding:
        if transform.pad_if_needed and transform.padding_mode in ("reflect", "symmetric"):
            raise ConfigError("it mirrors for both padding and pad_if_needed")
        left, right, top, bottom = transform.padding
        arguments["padding"] = left, top, right, bottom
    own = kind(**arguments)
    own._copy_extra_state(transform)
    return own


class StepReader:
    """Follows one image through its transforms. Raises Untranslatable."""

    def __init__(self) -> None:
        self.has_read_torchvision = False
        self._image_type = _ImageType.PILLOW

    @property
    def has_tensor(self) -> bool:
        return self._image_type != _ImageType.PILLOW

    def read(self, transforms: Iterable[Any]) -> list[Step]:
        return [step for transform in transforms for step in self._read_one(transform)]

    def read_branches(self, transforms: Iterable[Any]) -> list[list[Step]]:
        before = after = self._image_type
        branches = []
        for transform in transforms:
            self._image_type = before
            branches.append(self._read_one(transform))
            after = max(after, self._image_type)
        self._image_type = after
        return branches

    def _read_one(self, transform: Any) -> list[Step]:
        if transform is None:
            return []
        if isinstance(transform, Mixer):
            raise ConfigError(f"{label_of(transform)} mixes batches; pass it as batch_transform")
        if not is_own(type(transform)):
            self.has_read_torchvision = True
            try:
                transform = _own_equivalent(transform, self._image_type)
            except ConfigError as error:
                raise Untranslatable(f"the transform {label_of(transform)} ({error})") from error
        steps: list[Step] = transform._steps(self)
        if transform._name() in _GIVE_UINT8_TENSORS:
            self._image_type = max(self._image_type, _ImageType.UINT8)
        if any(step.kind == "to_dtype" and step.fields["dtype"] != 0 for step in steps):
            self._image_type = _ImageType.FLOAT
        return steps


def read_mixers(batch_transform: Any, weight: float = 1) -> list[Mixing] | None:
    """None unless it is MixUp, CutMix, or a choice among those."""
    own = is_own(type(batch_transform))
    name = type(batch_transform).__name__ if own else _library_name(batch_transform)
    if name == "RandomChoice":
        weights = RandomChoice(batch_transform.transforms, batch_transform.p)._fields()["weights"]
        shares = [weight * share / (sum(weights) or 1) for share in weights]
        choices = list(map(read_mixers, batch_transform.transforms, shares))
        return None if None in choices else [mixer for some in choices for mixer in some or ()]
    if name not in ("MixUp", "CutMix"):
        return None
    if not own and label_of(batch_transform._labels_getter) != "_find_labels_default_heuristic":
        return None
    fields = Mixer(batch_transform.alpha, batch_transform.num_classes)._fields()
    return [Mixing(cuts=name == "CutMix", weight=weight, **fields)]
