"""The memory of deferred tensors, as rows that the daemon has yet to make."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stoker import _core
from stoker._arrays import to_torch
from stoker._recording import twin
from stoker._recording.plan import Plan
from stoker._recording.recipes import Recipe, require
from stoker._recording.session import image_now, this_thread
from stoker._torch import torch

_DTYPES = ("uint8", "int64", "float32", "float16", "bfloat16", "bool", "int16", "int32", "float64")
DTYPE_NUMBERS = {getattr(torch, name): _core.DTYPES.index(name) for name in _DTYPES}
# A random factor for each sample gives a new table each time.
_MAX_REMEMBERED = 16

# On tensors of 1 x channels x rows x columns, element by element.
Change = Callable[[Any], Any]


def _changed(values: Any, change: Change) -> Any:
    result = change(values.clone())
    # Broadcasting may have added channels.
    require(result.shape == values.shape and result.dtype in DTYPE_NUMBERS)
    return result


class Table:
    """What each channel's 256 levels have become.

    torch itself does the user's arithmetic on these few values, so the result is exact whatever
    that is.
    """

    def __init__(self, values: Any, are_levels: bool = False) -> None:
        self.values = values
        self.dtype = values.dtype
        self._are_levels = are_levels
        self._results: dict[Any, Table] = {}

    @functools.cached_property
    def for_daemon(self) -> bytes | None:
        if self._are_levels:
            return None
        return bytes(self.values.reshape(-1).view(torch.uint8).numpy().tobytes())

    def after(self, key: Any, change: Change) -> "Table":
        """`key` stands for the change."""
        if (result := self._results.get(key)) is None:
            values = _changed(self.values, change)
            if self.dtype.is_floating_point and not values.is_floating_point():
                # Beyond that range, torch's vector and scalar casts may differ.
                require(
                    values.dtype == torch.bool or 0 <= self.values.min() <= self.values.max() < 256
                )
            if len(self._results) == _MAX_REMEMBERED:
                self._results.clear()
            result = self._results[key] = Table(values)
        return result

    def look_up(self, levels: Any) -> Any:
        """From rows, columns and channels to channels, rows and columns."""
        indices = torch.from_numpy(levels.transpose(2, 0, 1).astype(np.int64))
        return self.values[0, :, :, 0].gather(1, indices.flatten(1)).view(indices.shape)


@functools.cache
def table_of_levels(channels: int) -> Table:
    with torch.inference_mode(False):
        levels = torch.arange(256, device="cpu").to(torch.uint8).view(1, 1, 256, 1)
        return Table(levels.repeat(1, channels, 1, 1), are_levels=True)


class Patch(NamedTuple):
    """Values that lie over a row's image, such as an erased box."""

    top: int
    left: int
    height: int
    width: int
    # With one row and column if they are all alike. Nothing changes them in place.
    values: Any


class Row(NamedTuple):
    """One image of a storage: its background, then the daemon's pixels, then the patches."""

    recipe: Recipe | None
    table: Table | None
    top: int = 0
    left: int = 0
    patches: tuple[Patch, ...] = ()
    # One value for each channel, as a patch has them. None if none of it shows.
    background: Any = None

    def changed(self, key: Any, change: Change) -> "Row":
        recipe, table, top, left, patches, background = self
        if patches:
            patches = tuple(each._replace(values=_changed(each.values, change)) for each in patches)
        if background is not None:
            background = _changed(background, change)
        return Row(recipe, table and table.after(key, change), top, left, patches, background)

    def moved(self, down: int, right: int, background: Any) -> "Row":
        """Into a larger frame."""
        require(self.background is None)
        patches = tuple(
            each._replace(top=each.top + down, left=each.left + right) for each in self.patches
        )
        return Row(self.recipe, self.table, down, right, patches, background)

    def with_recipe(self, change: Callable[[Recipe], Recipe]) -> "Row":
        require(self.recipe is not None and self.background is None and not self.patches)
        assert self.recipe is not None
        return Row(change(self.recipe), self.table)


class Storage:
    """Rows x channels x height x width. All tensors that share it see it change."""

    __slots__ = (
        "__weakref__",
        "channels",
        "dtype",
        "height",
        "is_interleaved",
        "is_of_sample",
        "real",
        "rows",
        "width",
    )

    def __init__(
        self,
        rows: list[Row],
        channels: int,
        height: int,
        width: int,
        dtype: Any,
        is_interleaved: bool,
    ) -> None:
        self.rows = rows
        self.channels, self.height, self.width = channels, height, width
        self.dtype = dtype
        self.is_interleaved = is_interleaved
        # Once it has been made, in the place of the rows.
        self.real: Any = None
        session = this_thread.session
        self.is_of_sample = session is not None and not session.is_collating
        if session is not None:
            session.storages.append(weakref.ref(self))

    def add_to(self, plan: Plan, exact_only: bool = False) -> int:
        size = self.width, self.height
        array = plan.add_array(
            len(self.rows), self.channels, size, DTYPE_NUMBERS[self.dtype], self.is_interleaved
        )
        for number, (recipe, table, top, left, _, _) in enumerate(self.rows):
            if (
                recipe is not None
                and table is not None
                and not (exact_only and recipe.is_approximate)
            ):
                plan.place(recipe, array, number, top, left, table.for_daemon)
        return array

    def patches(self, is_rest_zero: bool) -> list[tuple[int, Patch]]:
        """By row, all that the daemon does not write. It may have zeroed the rest of its rows."""
        found = []
        for number, row in enumerate(self.rows):
            if row.background is not None:
                found += [(number, patch) for patch in self._margins(row, is_rest_zero)]
            if row.patches:
                found += [(number, patch) for patch in row.patches]
        return found

    def _margins(self, row: Row, is_rest_zero: bool) -> list[Patch]:
        if row.recipe is None:
            return [Patch(0, 0, self.height, self.width, row.background)]
        if is_rest_zero and not row.background.reshape(-1).view(torch.uint8).any():
            return []
        width, height = row.recipe.size
        bottom, right = row.top + height, row.left + width
        boxes = [
            (0, 0, row.top, self.width),
            (bottom, 0, self.height - bottom, self.width),
            (row.top, 0, height, row.left),
            (row.top, right, height, self.width - right),
        ]
        return [Patch(*box, row.background) for box in boxes if box[2] and box[3]]

    def memory(self, rendered: _core.Array | None) -> Any:
        shape = len(self.rows), self.channels, self.height, self.width
        layout = torch.channels_last if self.is_interleaved else torch.contiguous_format
        real = torch.empty(shape, dtype=self.dtype, device="cpu", memory_format=layout)
        return real if rendered is None else real.copy_(to_torch(rendered))


def apply_patch(array: Any, row: int, patch: Patch) -> None:
    top, left, height, width, values = patch
    array[row : row + 1, :, top : top + height, left : left + width] = values


def realize_together(storages: Sequence[Storage]) -> None:
    """Has the daemon make those that are not real yet, side by side."""
    storages = [each for each in dict.fromkeys(storages) if each.real is None]
    plan, session = Plan(), this_thread.session
    for storage in storages:
        storage.add_to(plan, exact_only=True)
    recipes = plan.recipes()
    rendered = None
    if session and recipes and (len(recipes) > 1 or session.is_worth_asking(recipes[0])):
        session.check(recipes)
        if rendered := session.render(plan):
            session.findings.given += len(recipes) - len(rendered[1])
    # These come first, since the next request overwrites the daemon's arrays.
    reals = [each.memory(rendered and rendered[0][at]) for at, each in enumerate(storages)]
    for array, (storage, real) in enumerate(zip(storages, reals, strict=True)):
        for number, (recipe, table, top, left, _, _) in enumerate(storage.rows):
            if recipe is None or table is None:
                continue
            if rendered is None or recipe.is_approximate or (array, number) in rendered[1]:
                values = table.look_up(twin.levels_of(image_now(recipe, None)))
                apply_patch(real, number, Patch(top, left, *recipe.size[::-1], values))
        for number, patch in storage.patches(is_rest_zero=False):
            apply_patch(real, number, patch)
        storage.real, storage.rows = real, []
