"""torch's calls on the part of a storage that a deferred tensor shows.

They raise Undeferrable, and change nothing, unless they know torch's result down to its strides.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from stoker._recording import recipes
from stoker._recording.recipes import CHANNELS, MAX_SIDE, Recipe, require
from stoker._recording.storage import DTYPE_NUMBERS, Change, Patch, Row, Storage, table_of_levels
from stoker._torch import torch

# Each patch costs the trainer one copy.
_MAX_PATCHES = 16


class View(NamedTuple):
    """Its leading axes run over rows. Then come perhaps the channels, the height and the width."""

    storage: Storage
    first_row: int
    leading: tuple[int, ...]
    has_channels: bool
    top: int
    left: int
    height: int
    width: int
    strides: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (
            *self.leading,
            *[self.storage.channels] * self.has_channels,
            self.height,
            self.width,
        )

    @property
    def offset(self) -> int:
        storage = self.storage
        pixel = self.top * storage.width + self.left
        rows_before = self.first_row * storage.channels * storage.height * storage.width
        return rows_before + pixel * (storage.channels if storage.is_interleaved else 1)

    @property
    def is_interleaved(self) -> bool:
        return self.has_channels and self.strides[-3] == 1

    @property
    def is_whole_frame(self) -> bool:
        return self.height == self.storage.height and self.width == self.storage.width

    @property
    def row_range(self) -> slice:
        return slice(self.first_row, self.first_row + math.prod(self.leading))

    def rows(self) -> list[Row]:
        rows = self.storage.rows[self.row_range]
        if self.is_whole_frame:
            return rows
        box = self.left, self.top, self.width, self.height
        return [row.with_recipe(lambda recipe: recipe.cropped(*box)) for row in rows]


def new_view(
    rows: list[Row],
    leading: tuple[int, ...],
    frame: Sequence[int],
    dtype: Any,
    is_interleaved: bool,
) -> View:
    """`frame` is the height and the width, perhaps after the channels."""
    has_channels = len(frame) == 3
    channels, height, width = frame if has_channels else (1, *frame)
    # With axes of one element, torch's strides depend on the way there.
    require(
        1 < height <= MAX_SIDE and 1 < width <= MAX_SIDE and not (is_interleaved and 1 in leading)
    )
    strides: tuple[int, ...] = (
        (1, width * channels, channels) if is_interleaved else (height * width, width, 1)
    )[not has_channels :]
    step = channels * height * width
    for extent in reversed(leading):
        strides, step = (step, *strides), step * extent
    storage = Storage(rows, channels, height, width, dtype, is_interleaved)
    return View(storage, 0, leading, has_channels, 0, 0, height, width, strides)


def _frame_of(view: View) -> tuple[int, ...]:
    return (view.storage.channels, view.height, view.width)[not view.has_channels :]


def of_image(recipe: Recipe, is_interleaved: bool, key: Any = None, change: Any = None) -> View:
    """A view of the image's levels, or of what the change makes of them."""
    channels = CHANNELS[recipe.mode]
    table = table_of_levels(channels)
    if change is not None:
        table = table.after(key, change)
    frame = channels, recipe.size[1], recipe.size[0]
    return new_view([Row(recipe, table)], (), frame, table.dtype, is_interleaved)


def filled(count: int, frame: Sequence[int], background: Any) -> View:
    require(count > 0 and background.dtype in DTYPE_NUMBERS)
    rows = [Row(None, None, background=background)] * count
    return new_view(rows, (count,), frame, background.dtype, False)


def copied(view: View, is_interleaved: bool | None = None, rows: list[Row] | None = None) -> View:
    return new_view(
        view.rows() if rows is None else rows,
        view.leading,
        _frame_of(view),
        view.storage.dtype,
        view.is_interleaved if is_interleaved is None else is_interleaved,
    )


def _changed_rows(view: View, key: Any, change: Change) -> tuple[list[Row], Any]:
    rows = [row.changed(key, change) for row in view.rows()]
    _, table, _, _, patches, background = rows[0]
    dtype = (table or (patches[0].values if patches else background)).dtype
    if not dtype.is_floating_point and view.storage.dtype.is_floating_point:
        # Only the tables are known to be within range, and a level could cross a threshold.
        require(all(row.recipe and not row.patches and row.background is None for row in rows))
    if not dtype.is_floating_point:
        require(not any(row.recipe and row.recipe.is_approximate for row in rows))
    return rows, dtype


def changed(view: View, key: Any, change: Change) -> View:
    rows, dtype = _changed_rows(view, key, change)
    return new_view(rows, view.leading, _frame_of(view), dtype, view.is_interleaved)


def change_in_place(view: View, key: Any, change: Change) -> None:
    require(view.is_whole_frame)
    view.storage.rows[view.row_range] = _changed_rows(view, key, change)[0]


def with_recipes(view: View, change: Callable[[Recipe], Recipe]) -> list[Row]:
    return [row.with_recipe(change) for row in view.rows()]


def flipped(view: View, axes: Sequence[int]) -> View:
    rank = len(view.strides)
    flips = [
        {-1: recipes.HORIZONTAL, -2: recipes.VERTICAL}[axis - rank * (axis >= 0)] for axis in axes
    ]
    require(flips and len(set(flips)) == len(flips))

    def flip(recipe: Recipe) -> Recipe:
        for axis in flips:
            recipe = recipe.then(("flip", axis))
        return recipe

    return copied(view, rows=with_recipes(view, flip))


def padded(view: View, sides: Sequence[int], background: Any) -> View:
    """The sides are left, right, top and bottom."""
    left, right, top, bottom = sides
    require(min(sides) >= 0 and not view.leading)
    if not any(sides):
        return copied(view)
    frame = *_frame_of(view)[:-2], top + view.height + bottom, left + view.width + right
    rows = [row.moved(top, left, background) for row in view.rows()]
    return new_view(rows, (), frame, view.storage.dtype, False)


def unsqueezed(view: View, axis: int) -> View:
    shape = view.shape
    axis += (len(shape) + 1) * (axis < 0)
    require(0 <= axis <= len(view.leading))
    strides = (*view.strides[:axis], shape[axis] * view.strides[axis], *view.strides[axis:])
    if axis == len(view.leading) and not view.has_channels:
        return view._replace(has_channels=True, strides=strides)
    return view._replace(leading=(*view.leading[:axis], 1, *view.leading[axis:]), strides=strides)


def _bounds(index: Any, extent: int) -> tuple[int, int]:
    require(type(index) is slice)
    start, stop, step = index.indices(extent)
    require(step == 1 and start < stop)
    return start, stop - start


def indexed(view: View, index: Any) -> View:
    shape = view.shape
    parts = list(index) if type(index) is tuple else [index]
    require(all(type(part) in (int, slice) or part is ... for part in parts))
    at = parts.index(...) if ... in parts else len(parts)
    require(len(parts) - (... in parts) <= len(shape))
    parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + (... in parts))

    first_row, has_channels = view.first_row, view.has_channels
    leading: list[int] = []
    strides: list[int] = []
    for axis, (part, extent) in enumerate(zip(parts[:-2], shape, strict=False)):
        if type(part) is int:
            require(-extent <= part < extent)
            start, count = part % extent, 1
        else:
            start, count = _bounds(part, extent)
            strides.append(view.strides[axis])
        if axis == len(view.leading):
            require(count == extent)
            has_channels = type(part) is slice
            continue
        # The rows must stay side by side.
        require(count == extent or math.prod(leading) == 1)
        first_row += start * math.prod(view.leading[axis + 1 :])
        if type(part) is slice:
            leading.append(count)
    top, height = _bounds(parts[-2], view.height)
    left, width = _bounds(parts[-1], view.width)
    box = view.top + top, view.left + left, height, width
    return View(
        view.storage, first_row, tuple(leading), has_channels, *box, (*strides, *view.strides[-2:])
    )


def _as_rows(values: Any, like: View) -> list[Any]:
    """From a tensor with the view's axes to a patch's values for each of its rows."""
    return list(values.reshape(-1, 1, like.storage.channels, *values.shape[-2:]))


def joined(parts: Sequence[Any], is_stacked: bool) -> View:
    """Along the first axis. The parts are views and real tensors."""
    views = [part for part in parts if type(part) is View]
    require(2 * len(views) >= len(parts))
    like = views[0]
    shape, dtype, skipped = like.shape, like.storage.dtype, int(not is_stacked)
    require(is_stacked or like.leading)
    rows: list[Row] = []
    for part in parts:
        if type(part) is View:
            require(part.shape[skipped:] == shape[skipped:] and part.storage.dtype == dtype)
            require(
                part.has_channels == like.has_channels
                and not (part.leading and part.is_interleaved)
            )
            rows += part.rows()
            continue
        require(part.shape[skipped:] == shape[skipped:] and part.dtype == dtype)
        require(part.dim() < 4 or part.is_contiguous())
        whole = 0, 0, like.height, like.width
        rows += [
            Row(None, None, patches=(Patch(*whole, each),)) for each in _as_rows(part.clone(), like)
        ]
    inner = like.leading[skipped:]
    return new_view(rows, (len(rows) // math.prod(inner), *inner), _frame_of(like), dtype, False)


def assign_view(target: View, value: View, adds: bool = False) -> None:
    """Adding is known only where the target is zero."""
    require(target.shape == value.shape and target.has_channels == value.has_channels)
    require(target.storage is not value.storage)
    dtype = target.storage.dtype
    require(not adds or dtype == value.storage.dtype == torch.uint8)
    if dtype == value.storage.dtype:
        rows = value.rows()
    else:
        rows = _changed_rows(value, dtype, operator.methodcaller("to", dtype))[0]
    if adds or not target.is_whole_frame:
        old = target.storage.rows[target.row_range]
        require(all(row.recipe is None and not row.patches for row in old))
        require(not adds or not any(row.background.any() for row in old))
        if not target.is_whole_frame:
            rows = [
                row.moved(target.top, target.left, under.background)
                for row, under in zip(rows, old, strict=True)
            ]
    target.storage.rows[target.row_range] = rows


def assign_values(target: View, is_uniform: bool, write: Callable[[Any], object]) -> None:
    """`write` puts real values into a tensor with the target's axes."""
    shape = (*target.shape[:-2], 1, 1) if is_uniform else target.shape
    values = torch.empty(shape, dtype=target.storage.dtype, device="cpu")
    write(values)
    rows = target.storage.rows[target.row_range]
    require(all(len(row.patches) < _MAX_PATCHES for row in rows))
    box = target.top, target.left, target.height, target.width
    for at, each in enumerate(_as_rows(values, target)):
        if not target.is_whole_frame:
            rows[at] = rows[at]._replace(patches=(*rows[at].patches, Patch(*box, each)))
        elif is_uniform:
            rows[at] = Row(None, None, background=each)
        else:
            rows[at] = Row(None, None, patches=(Patch(*box, each),))
    target.storage.rows[target.row_range] = rows
