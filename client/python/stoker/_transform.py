"""What all transforms share."""

import enum
import importlib
from collections.abc import Iterable
from typing import Any, Protocol

from stoker._arguments import choice, one_or_more, real
from stoker._errors import ConfigError

# A transform's name, and then the members of its C++ struct.
Step = tuple[Any, ...]


class InterpolationMode(enum.Enum):
    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


_INTERPOLATIONS = ("bilinear", "nearest", "bicubic")


def interpolation_number(mode: Any) -> int:
    """Takes torchvision's enum and Pillow's numbers too. On Pillow, the two nearests are one."""
    name = getattr(mode, "value", mode)
    aliases = {0: "nearest", 2: "bilinear", 3: "bicubic", "nearest-exact": "nearest"}
    return choice("interpolation", aliases.get(name, name), _INTERPOLATIONS)


def fill_levels(fill: Any) -> list[int]:
    return (
        []
        if fill is None
        else [int(min(max(real("fill", level), -1), 256)) for level in one_or_more(fill)]
    )


def torchvision_v2() -> Any:
    try:
        return importlib.import_module("torchvision.transforms.v2")
    except ModuleNotFoundError as error:
        raise ConfigError("running a transform in Python needs torchvision") from error


class Reader(Protocol):
    """Turns the transforms within another into steps."""

    def read(self, transforms: Iterable[Any]) -> list[Step]: ...
    def read_branches(self, transforms: Iterable[Any]) -> list[list[Step]]: ...


class Transform:
    def __post_init__(self) -> None:
        self._members()

    def _members(self) -> tuple[Any, ...]:
        """Those of its C++ struct. Raises ConfigError for arguments of the wrong kind."""
        return ()

    def _steps(self, reader: Reader) -> list[Step]:
        return [(self._name(), *self._members())]

    def _name(self) -> str:
        return next(kind for kind in type(self).__mro__ if is_own(kind)).__name__

    def _twin(self) -> Any:
        """torchvision's transform of the same meaning, for as long as the arguments stay."""
        fields = getattr(self, "__dataclass_fields__", ())
        arguments = {name: getattr(self, name) for name in fields}
        key = repr(arguments)
        if vars(self).get("_twin_key") != key:
            v2 = torchvision_v2()
            if "alpha" in arguments:
                arguments["alpha"] = float(arguments["alpha"])
            if "interpolation" in arguments:
                name = _INTERPOLATIONS[interpolation_number(arguments["interpolation"])]
                arguments["interpolation"] = v2.InterpolationMode(name)
            vars(self).update(_made_twin=getattr(v2, self._name())(**arguments), _twin_key=key)
        return vars(self)["_made_twin"]

    def __call__(self, image: Any, *masks: Any) -> Any:
        if masks:
            raise ConfigError("to transform image and mask in Python, use torchvision's v2 alone")
        return self._run(image)

    def _run(self, image: Any) -> Any:
        return self._twin()(image)


def is_own(kind: type) -> bool:
    """False for a user's subclass, which may change what the transform does."""
    return issubclass(kind, Transform) and kind.__module__.startswith("stoker.")
