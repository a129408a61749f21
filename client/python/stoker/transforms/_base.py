"""What all transforms share."""

import dataclasses
import enum
import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from stoker._checks import choice, one_or_more, pair, real
from stoker._errors import ConfigError

Fill = int | Sequence[int] | None


class Step(NamedTuple):
    """One transform, as stoker/detail/step.h describes it."""

    name: str
    kind: str
    fields: Mapping[str, Any]
    p: float | None = None
    branches: Sequence[Sequence["Step"]] = ()
    is_random: bool = False

    def draws(self) -> bool:
        """Whether it or a step within it takes random numbers."""
        inner = (step for branch in self.branches for step in branch)
        return self.is_random or self.p is not None or any(step.draws() for step in inner)


class InterpolationMode(enum.Enum):
    """How pixels are sampled when an image is resized or warped.

    NEAREST and NEAREST_EXACT are the same here, as they are on Pillow images. Transforms also take
    torchvision's enum, a name such as "bilinear", or Pillow's number for the filter.
    """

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


def warp_fields(interpolation: Any, fill: Any, center: Any = None) -> dict[str, Any]:
    """The fields of a transform message's `warp`."""
    return {
        "warp.interpolation": interpolation_number(interpolation),
        "warp.fill": fill_levels(fill),
        "warp.center": None if center is None else pair("center", center),
    }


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
    """If a subclass has the name and fields of a transform of torchvision's, that is translated."""

    # The field of proto/transform.proto's Transform that describes it.
    _kind: ClassVar[str]
    # Its field `p` is the probability that it is applied at all.
    _is_by_chance: ClassVar[bool] = False
    # The daemon draws its parameters.
    _is_random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._fields()
        self._chance()

    def _fields(self) -> dict[str, Any]:
        """The fields of its protobuf message. Raises ConfigError for invalid arguments."""
        return {}

    def _copy_extra_state(self, theirs: Any) -> None:
        """Takes what torchvision's transform has beyond the fields, or raises ConfigError."""

    def _chance(self) -> float | None:
        return real("p", vars(self)["p"]) if self._is_by_chance else None

    def _steps(self, reader: Reader) -> list[Step]:
        return [Step(self._name(), self._kind, self._fields(), self._chance(), (), self._is_random)]

    def _name(self) -> str:
        return next(kind for kind in type(self).__mro__ if is_own(kind)).__name__

    def _torchvision_arguments(self) -> dict[str, Any]:
        arguments = {name: getattr(self, name) for name in argument_names(self)}
        if "interpolation" in arguments:
            name = _INTERPOLATIONS[interpolation_number(arguments["interpolation"])]
            arguments["interpolation"] = torchvision_v2().InterpolationMode(name)
        return arguments

    def _torchvision_equivalent(self) -> Any:
        """It is made anew only when the arguments have changed."""
        arguments = self._torchvision_arguments()
        if vars(self).get("_equivalent_key") != (key := repr(arguments)):
            equivalent = getattr(torchvision_v2(), self._name())(**arguments)
            vars(self).update(_equivalent=equivalent, _equivalent_key=key)
        return vars(self)["_equivalent"]

    def __call__(self, image: Any, *masks: Any) -> Any:
        """Applies the transform in Python, which needs torchvision."""
        if masks:
            raise ConfigError("to transform image and mask in Python, use torchvision's v2 alone")
        return self._run(image)

    def _run(self, image: Any) -> Any:
        return self._torchvision_equivalent()(image)


def argument_names(transform: Any) -> list[str]:
    """The constructor's parameters, for one of Stoker's transforms or its class."""
    fields = dataclasses.fields(transform) if dataclasses.is_dataclass(transform) else ()
    return [field.name for field in fields]


def own_kind(name: str | None, base: type[Transform] = Transform) -> type[Transform] | None:
    """Stoker's public transform of that name."""
    for kind in filter(is_own, base.__subclasses__()):
        if kind.__name__ == name and name in sys.modules[kind.__module__].__all__:
            return kind
        if found := own_kind(name, kind):
            return found
    return None


def is_own(kind: type) -> bool:
    """False for a user's subclass, which may change what the transform does."""
    return issubclass(kind, Transform) and kind.__module__.startswith("stoker.")
