"""Pillow images that only note what is done to them.

A deferred image lacks Pillow's own attributes. Whatever asks for one of those, or sets one, turns
the very object into Pillow's, so that all references to it stay right.
"""

import functools
import io
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from stoker._recording import pillow_calls, private
from stoker._recording.classes import lookalike
from stoker._recording.pillow_calls import REFUSALS
from stoker._recording.recipes import CHANNELS, Recipe, Source, Undeferrable
from stoker._recording.session import image_now, levels_now, shared, this_thread, with_pillow

_STATE = ("_recipe", "_has_info_of_file", "_opening", "_levels")
# Setting these changes no pixel.
_HARMLESS = ("info", "filename", *private.HARMLESS_IMAGE_ATTRIBUTES)


class Opening:
    """The state of an image that has come straight from Image.open()."""

    def __init__(self, file: Any, content: object) -> None:
        # The user's, or None if Pillow has opened it by its path.
        self.file = file
        # What a buffer held, which may be filled anew before the image is loaded.
        self.content = content
        self.is_loaded = False
        self.has_exited = False

    def is_as_opened(self) -> bool:
        file = self.file
        if self.has_exited or (file is not None and getattr(file, "closed", False)):
            return False
        return type(file) is not io.BytesIO or file.getvalue() == self.content


def _noting(change: Callable[..., Recipe]) -> Any:
    name = change.__name__

    @functools.wraps(getattr(Image.Image, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return derive(self, change(recipe_of(self), *args, **kwargs))
        except REFUSALS:
            pass
        realize(self, f"{name}() with such arguments")
        return getattr(self, name)(*args, **kwargs)

    return method


class _PixelAccess:
    """What load() gives, which few callers look at."""

    def __init__(self, image: Any) -> None:
        self._image = image

    @functools.cached_property
    def _real(self) -> Any:
        realize(self._image, "reading or writing a pixel")
        return self._image.load()

    def __getitem__(self, place: Any) -> Any:
        return self._real[place]

    def __setitem__(self, place: Any, color: Any) -> None:
        self._real[place] = color

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class DeferredImage(Image.Image):
    _recipe: Recipe
    # Whether `info`, which is looked up only on request, is the file's. Otherwise it is empty.
    _has_info_of_file = True
    _opening: Opening | None = None
    # If they have been fetched together with other images'.
    _levels: Any = None

    convert = _noting(pillow_calls.convert)
    copy = __copy__ = _noting(pillow_calls.copy)
    crop = _noting(pillow_calls.crop)
    filter = _noting(pillow_calls.filter)
    resize = _noting(pillow_calls.resize)
    transpose = _noting(pillow_calls.transpose)
    _transform = _noting(pillow_calls.transform)
    _point_with_table = _noting(pillow_calls.point)

    def transform(self, *args: Any, **kwargs: Any) -> Any:
        is_early = (
            isinstance(self, DeferredImage) and not _is_loaded(self) and self.format != "JPEG"
        )
        # Pillow copies it before it loads the image, which may add to it.
        info = private.copy_of_info(self) if is_early else None
        result = DeferredImage._transform(self, *args, **kwargs)
        if info is not None and isinstance(result, DeferredImage):
            result.info = info
        return result

    def point(self, lut: Any, mode: Any = None) -> Any:
        if not isinstance(self, DeferredImage) or self.mode not in ("L", "RGB"):
            realize(self, "point()")
            return self.point(lut, mode)
        if callable(lut) and not isinstance(lut, Image.ImagePointHandler):
            lut = [lut(level) for level in range(256)] * CHANNELS[self.mode]
        return DeferredImage._point_with_table(self, lut, mode)

    def load(self) -> Any:
        try:
            recipe_of(self)
            mark_loaded(self)
        except Undeferrable:
            realize(self, "load()")
            return self.load()
        return _PixelAccess(self)

    def getexif(self) -> Any:
        source = self._recipe.source
        if source.may_have_tags or "info" in vars(self):
            return super().getexif()
        return private.empty_exif(self)

    @property
    def __array_interface__(self) -> Any:
        try:
            mark_loaded(self)
        except Undeferrable:
            realize(self, "np.array()")
            return self.__array_interface__
        _note_demand("np.array()")
        recipe = self._recipe
        levels = _fetch_levels(self)
        data = image_now(recipe, None).tobytes() if levels is None else levels.tobytes()
        shape = recipe.size[1], recipe.size[0], CHANNELS[recipe.mode]
        return {"version": 3, "data": data, "typestr": "|u1", "shape": shape[: 2 + (shape[2] > 1)]}

    def close(self) -> None:
        if isinstance(self, DeferredImage):
            _become_real(self, lambda: Image.new("L", (1, 1)))
        self.close()

    def __exit__(self, *args: object) -> None:
        if not isinstance(self, DeferredImage):
            self.__exit__(*args)
        elif self._opening is not None:
            self._opening.has_exited = True

    def __eq__(self, other: object) -> bool:
        realize(self, "==")
        realize(other, "==")
        return self == other

    def __reduce_ex__(self, protocol: Any) -> Any:
        realize(self, "pickling or copying")
        return self.__reduce_ex__(protocol)

    def __getattr__(self, name: str) -> Any:
        if name == "info":
            return vars(self).setdefault(name, with_pillow(self._info_now))
        if name.startswith("__") or name in _STATE:
            raise AttributeError(name)
        like = with_pillow(self._recipe.source.header) if self._opening else _PLAIN
        if name not in private.IMAGE_ATTRIBUTES and name not in vars(like):
            return getattr(like, name)
        realize(self, f"the attribute {name}")
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_pillows = self._opening or name in private.IMAGE_ATTRIBUTES
        if is_pillows and name not in _HARMLESS:
            realize(self, f"setting {name}")
        object.__setattr__(self, name, value)

    def _info_now(self) -> dict[Any, Any]:
        source = self._recipe.source
        if self._opening is not None and not self._opening.is_loaded:
            return dict(source.header().info)
        return source.info_when_loaded() if self._has_info_of_file else {}


_PLAIN = Image.new("L", (1, 1))


@functools.cache
def _deferred_class(kind: type) -> Any:
    return lookalike(DeferredImage, kind)


_DERIVED = _deferred_class(Image.Image)


def _new(kind: Any, recipe: Recipe) -> Any:
    image = object.__new__(kind)
    state = image.__dict__
    state["_recipe"] = recipe
    state[private.MODE], state["_size"], state["_exif"] = recipe[3], recipe[4], None
    if (session := this_thread.session) is not None:
        session.images.append(weakref.ref(image))
    return image


def opened(kind: type, source: Source, opening: Opening, filename: Any) -> DeferredImage:
    recipe = Recipe(source, source.mode, (), source.mode, source.size)
    image: DeferredImage = _new(_deferred_class(kind), recipe)
    vars(image).update(_opening=opening, filename=filename)
    return image


def recipe_of(image: Any) -> Recipe:
    if not isinstance(image, DeferredImage) or "transparency" in image.__dict__.get("info", ()):
        raise Undeferrable
    return image._recipe


def mark_loaded(image: DeferredImage) -> None:
    """This is where Pillow would decode. Raises Undeferrable if it has to."""
    opening = image._opening
    if opening is None or opening.is_loaded:
        return
    session, source = this_thread.session, image._recipe.source
    if session is None or not opening.is_as_opened() or not session.may_defer_decoding(source):
        raise Undeferrable
    if "info" in image.__dict__:
        before, after = source.header().info, with_pillow(source.info_when_loaded)
        image.info.update({key: after[key] for key in after if after[key] != before.get(key)})
    opening.is_loaded = True
    opening.file = image.__dict__["fp"] = None


def derive(parent: DeferredImage, recipe: Recipe, keeps_info: bool = True) -> DeferredImage:
    mark_loaded(parent)
    image: DeferredImage = _new(_DERIVED, recipe)
    if not keeps_info or not parent._has_info_of_file:
        image.__dict__["_has_info_of_file"] = False
    if keeps_info and "info" in parent.__dict__:
        image.__dict__["info"] = private.copy_of_info(parent)
    return image


def _note_demand(call: str) -> None:
    if (session := this_thread.session) is not None:
        session.note_demand(call)


def _is_loaded(image: DeferredImage) -> bool:
    return image._opening is None or image._opening.is_loaded


def fetch_together(images: Sequence[Any]) -> None:
    """Has the daemon make the pixels of those that are deferred, side by side."""
    wanted = [
        image
        for image in images
        if isinstance(image, DeferredImage) and image._levels is None and _is_loaded(image)
    ]
    for image, levels in zip(wanted, levels_now([each._recipe for each in wanted]), strict=True):
        vars(image)["_levels"] = None if levels is None else np.array(levels)


def _fetch_levels(image: DeferredImage) -> Any:
    session = this_thread.session
    if session is not None and session.is_collating and image._levels is None:
        pending, session.images = session.images, []
        fetch_together([reference() for reference in pending])
        session.images = [reference for reference in pending if reference() is not None]
    return image._levels if image._levels is not None else levels_now([image._recipe])[0]


def realize(image: Any, call: str | None) -> None:
    """Turns a deferred image into Pillow's. `call` is what needs that, if the user's code does."""
    with shared.lock:
        if not isinstance(image, DeferredImage):
            return
        if call is not None:
            _note_demand(call)
        recipe = image._recipe
        if image._opening is not None and recipe.source.format != "JPEG":
            _become_real(image, None)
        else:
            _become_real(image, lambda: image_now(recipe, _fetch_levels(image)))


def _become_real(image: Any, make_pixels: Callable[[], Image.Image] | None) -> None:
    """Without `make_pixels`, Pillow loads the file."""
    source, opening = image._recipe.source, image._opening
    if opening is None:
        assert make_pixels is not None
        real = make_pixels()
        if image.mode == "P" and real.size == image.size:
            real = _with_palette(real, source)
        real.info = image.info
    elif not opening.is_loaded:
        real = with_pillow(lambda: _reopen(image, source, opening))
    elif make_pixels is None:
        real = with_pillow(source.decode)
    else:
        real = private.loaded_with(with_pillow(source.header), make_pixels())
    own = {name: value for name, value in vars(image).items() if name not in _STATE}
    if own["_exif"] is None:
        del own["_exif"]
    vars(image).update(vars(real), **own)
    object.__setattr__(image, "__class__", type(real))
    for name in _STATE:
        vars(image).pop(name, None)
    if opening is not None and opening.has_exited:
        image.__exit__(None, None, None)


def _with_palette(indices: Image.Image, source: Source) -> Image.Image:
    image = with_pillow(source.decoded).crop((0, 0, *indices.size))
    image.frombytes(indices.tobytes())
    return image


def _reopen(image: Any, source: Source, opening: Opening) -> Any:
    if opening.file is None:
        return source.parse(source.open(), image.filename)
    if opening.is_as_opened():
        opening.file.seek(0)
        return source.parse(opening.file, image.filename)
    # Loading then fails, or reads the new content, as it would have.
    with source.open() as file:
        real = source.parse(file, image.filename)
    real.fp = opening.file
    return real
