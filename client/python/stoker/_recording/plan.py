"""Gathers recipes into the daemon's programs, and says where their results go."""

import collections
from typing import Any

from stoker._recording.recipes import CHANNELS, DECODINGS, Recipe, Source

# Keeps a program within the daemon's limit of chains.
_MAX_OUTPUTS = 32
# After so many recipes that begin alike, the next is taken to do so at every visit.
_MIN_RUN_LENGTH = 8


def _rules_of(recipe: Recipe) -> list[set[Any]]:
    """For each of the first operations, the rules without randomness that would give it."""
    rules: list[set[Any]] = []
    size = recipe.source.size
    for operation in recipe.operations:
        if operation[0] == "resize" and not operation[5]:
            size = operation[1:3]
            rules.append({size, ("shorter", min(size)), ("longer", max(size))})
        elif operation[0] == "crop":
            _, left, top, width, height = operation
            if abs(2 * left + width - size[0]) > 1 or abs(2 * top + height - size[1]) > 1:
                break
            rules.append({("center", width, height), *["square"] * (width == height == min(size))})
            size = width, height
        else:
            break
    return rules


class FixedOperations:
    """Guesses which operations are the same at each visit, as in a validation transform.

    The daemon caches their result. A wrong guess costs room in its cache, and changes no pixel.
    """

    def __init__(self) -> None:
        # By decoding: for each operation, the rules that have held, and for how many recipes.
        self._runs: dict[str, list[tuple[set[Any], int]]] = collections.defaultdict(list)

    def observe(self, recipe: Recipe) -> None:
        before = self._runs[recipe.decoding]
        runs: list[tuple[set[Any], int]] = []
        for rules in _rules_of(recipe):
            held, count = before[len(runs)] if len(runs) < len(before) else (set(), 0)
            runs.append((held & rules, count + 1) if held & rules else (rules, 1))
        self._runs[recipe.decoding] = runs

    def count(self, decoding: str) -> int:
        runs = self._runs[decoding]
        return next((at for at, run in enumerate(runs) if run[1] < _MIN_RUN_LENGTH), len(runs))


class Plan:
    """A CollatedPrograms in the making."""

    def __init__(self) -> None:
        # Rows, channels, width, height, dtype, and whether channels are last.
        self.arrays: list[tuple[Any, ...]] = []
        self.tables: list[bytes] = []
        self._table_numbers: dict[bytes | None, int] = {None: -1}
        self._outputs: dict[tuple[Source, str], list[tuple[Any, ...]]] = {}

    def add_array(
        self, rows: int, channels: int, size: tuple[int, int], dtype: int, is_interleaved: bool
    ) -> int:
        self.arrays.append((rows, channels, *size, dtype, is_interleaved))
        return len(self.arrays) - 1

    def add_image(self, recipe: Recipe) -> None:
        """As an array of its own, in Pillow's layout."""
        self.place(recipe, self.add_array(1, CHANNELS[recipe.mode], recipe.size, 0, True), 0)

    def place(
        self,
        recipe: Recipe,
        array: int,
        row: int,
        top: int = 0,
        left: int = 0,
        table: bytes | None = None,
    ) -> None:
        if (number := self._table_numbers.get(table)) is None:
            number = self._table_numbers[table] = len(self.tables)
            self.tables.append(table or b"")
        output = recipe.operations, array, row, top, left, number, recipe
        self._outputs.setdefault(recipe[:2], []).append(output)

    def recipes(self) -> list[Recipe]:
        return [output[-1] for outputs in self._outputs.values() for output in outputs]

    def content_bytes(self) -> int:
        locations = (source.location for source, _ in self._outputs)
        return sum(len(location) for location in locations if isinstance(location, bytes))

    def programs(self, fixed: FixedOperations) -> list[tuple[Any, ...]]:
        """Each has a source, its size and decoding, its fixed operations, and its outputs.

        An output is operations, array, row, top, left and table, and then the recipe.
        """
        for outputs in self._outputs.values():
            fixed.observe(outputs[0][-1])
        counts = {decoding: fixed.count(decoding) for decoding in DECODINGS}
        programs = []
        for (source, decoding), outputs in self._outputs.items():
            for first in range(0, len(outputs), _MAX_OUTPUTS):
                some = outputs[first : first + _MAX_OUTPUTS]
                number = DECODINGS.index(decoding)
                programs.append((source.location, *source.size, number, counts[decoding], some))
        return programs
