"""One thread's recording: what is pending in its batch, and how it gets pixels."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from stoker import _core
from stoker._arrays import to_numpy
from stoker._recording import twin
from stoker._recording.callers import describe_caller
from stoker._recording.findings import Findings
from stoker._recording.plan import FixedOperations, Plan
from stoker._recording.recipes import Recipe, Source

_Result = TypeVar("_Result")

# Pillow decodes a smaller image in less time than it takes to ask the daemon.
_SMALL_PIXELS = 160 * 160
# For more parts of one image, Pillow's one decode is cheaper than a request for each.
_MAX_RENDERS = 4
# A batch with more bytes of files is left to Pillow, since the daemon limits what may wait.
MAX_BATCH_CONTENT_BYTES = 256 * 2**20
# The time between two spot checks against the twin, as a multiple of the time that one takes.
_TIME_PER_CHECK = 200


class Replay(BaseException):
    """A file has turned out to be damaged after the moment when Pillow would have said so."""


class _Thread(threading.local):
    session: "Session | None" = None


# Has a session while this thread makes a recorded batch.
this_thread = _Thread()


class _Shared:
    """The user's code may hand a deferred object to other threads, which then make it real."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "lock", threading.RLock()))


shared = _Shared()


def _kinds_in(recipe: Recipe) -> list[Any]:
    kinds: list[Any] = [(recipe.source.format, recipe.source.mode, recipe.decoding)]
    for operation in recipe.operations:
        name = operation[0]
        kinds.append(
            (name, *operation[3:5], not operation[5])
            if name == "resize"
            else (name, operation[3])
            if name == "warp"
            else name
        )
    return kinds


class InFlight(NamedTuple):
    """A batch that has left the worker, and whose files the daemon may not have read yet."""

    sources_by_inode: dict[int, list[Source]]
    # The storages of its arrays.
    storages: list[Any]


class Session:
    def __init__(
        self, client: _core.RenderClient, checked: set[Any], caches_pixels: bool, can_replay: bool
    ) -> None:
        self.client = client
        self.caches_pixels = caches_pixels
        self.can_replay = can_replay
        self.fixed_operations = FixedOperations()
        self.is_stopped = False
        # The daemon does not see this process's files, or they do not last.
        self.sends_content = not can_replay
        # The transform whose result goes straight to timm's fast_collate, if there is one.
        self.last_step: Any = None
        # An iterable may hold deferred samples from batch to batch.
        self.has_deferred = False
        self.check_seconds = 0.0
        # By the positions of their batches, the oldest first.
        self.in_flight: dict[int, InFlight] = {}
        self._checked = set(checked)
        self._next_check_seconds = time.thread_time() + 1
        self.begin_batch(is_careful=False)

    def begin_batch(self, is_careful: bool) -> None:
        self.is_careful = is_careful or not self.can_replay
        self.is_collating = self.must_replay = self._has_probed = False
        self.findings = Findings()
        # What Pillow would have decoded by now, and nobody has.
        self.unverified: list[Source] = []
        self.sources_by_inode: dict[int, list[Source]] = {}
        self.images: list[weakref.ref[Any]] = []
        self.storages: list[weakref.ref[Any]] = []

    def note_demand(self, call: str) -> None:
        self.findings.demands[describe_caller(call)] += 1

    def may_defer_decoding(self, source: Source) -> bool:
        """Called at the moment when Pillow would decode."""
        if self.is_stopped:
            return False
        if not self.is_careful:
            self.unverified.append(source)
            return True
        # The daemon is asked about one file in any case, to find out whether it sees them.
        is_probe = not self._has_probed and not isinstance(source.location, bytes)
        self._has_probed |= is_probe
        if not is_probe and source.size[0] * source.size[1] < _SMALL_PIXELS:
            with contextlib.suppress(Exception):
                source.decode()
            return source.is_whole
        if not is_probe and not source.is_seekable:
            kind = "progressive JPEG" if source.format == "JPEG" else source.format
            self.findings.undeferred_files[f"{kind} files that must be checked at once"] += 1
            return False
        if not self.verify([source]) and not isinstance(source.location, bytes):
            source.location = source.read()
            self.sends_content |= self.verify([source])
        self.findings.has_met_damage |= not source.is_whole
        return source.is_whole

    def verify(self, sources: Sequence[Source]) -> bool:
        """Has the daemon check the files, and tells whether all are whole."""
        plan = Plan()
        for source in sources:
            plan.add_image(
                Recipe(source, source.mode, (("crop", 0, 0, 1, 1),), source.mode, (1, 1))
            )
        self.render(plan, FixedOperations())
        return all(source.is_whole for source in sources)

    def render(
        self, plan: Plan, fixed: FixedOperations | None = None
    ) -> tuple[list[_core.Array], set[tuple[int, int]]] | None:
        """The arrays, which hold until the next call, and the arrays' rows that have failed."""
        if self.is_stopped or plan.content_bytes() > MAX_BATCH_CONTENT_BYTES:
            return None
        programs = plan.programs(fixed or self.fixed_operations)
        began = time.perf_counter()
        rendered = self.client.render(programs, plan.arrays, plan.tables)
        self.findings.render_wait_seconds += time.perf_counter() - began
        if rendered is None:
            return None
        arrays, failed, seconds = rendered
        self.findings.daemon_seconds += seconds
        for number in set(range(len(programs))).difference(failed):
            programs[number][-1][0][-1].source.is_whole = True
        return arrays, {output[1:3] for number in failed for output in programs[number][-1]}

    def levels_from_daemon(self, recipes: Sequence[Recipe]) -> list[Any]:
        """As twin.levels_of() gives them, or None. They hold until the next render."""
        plan = Plan()
        for recipe in recipes:
            plan.add_image(recipe)
        if (rendered := self.render(plan)) is None:
            return [None] * len(recipes)
        return [
            None if (number, 0) in rendered[1] else to_numpy(array)[0].transpose(1, 2, 0)
            for number, array in enumerate(rendered[0])
        ]

    def is_worth_asking(self, recipe: Recipe) -> bool:
        """Whether asking the daemon for this one image is cheaper than having Pillow make it."""
        source = recipe.source
        source.renders += 1
        if source.renders > _MAX_RENDERS or source.size[0] * source.size[1] < _SMALL_PIXELS:
            return False
        is_resized = any(operation[0] == "resize" for operation in recipe.operations)
        return source.is_seekable or self.caches_pixels or is_resized

    def check(self, recipes: Sequence[Recipe]) -> None:
        """Compares with the twin each recipe with a new kind of operation, and at times another."""
        for recipe in recipes:
            kinds = _kinds_in(recipe)
            if self._checked.issuperset(kinds) and recipe is not recipes[-1]:
                continue
            self.check_if_due(kinds, lambda recipe=recipe: self._agrees_with_twin(recipe))  # type: ignore[misc]

    def check_if_due(self, kinds: list[Any], agrees: Callable[[], bool | None]) -> None:
        """`agrees` gives None if it cannot tell."""
        began = time.thread_time()
        if self.is_stopped or (
            self._checked.issuperset(kinds) and began < self._next_check_seconds
        ):
            return
        daemon_seconds = self.findings.daemon_seconds
        verdict = agrees()
        self.findings.daemon_seconds = daemon_seconds
        now = time.thread_time()
        self.check_seconds += now - began
        self._next_check_seconds = now + _TIME_PER_CHECK * (now - began)
        if verdict:
            self._checked.update(kinds)
            self.findings.checked.update(kinds)
        elif verdict is not None:
            names = dict.fromkeys(kind if isinstance(kind, str) else kind[0] for kind in kinds)
            self.stop(
                "the daemon's pixels differ from those of the installed libraries for one of: "
                f"{', '.join(names)}; please report that, with their versions"
            )

    def stop(self, reason: str) -> None:
        self.is_stopped, self.findings.stop_reason = True, reason

    def _agrees_with_twin(self, recipe: Recipe) -> bool | None:
        (levels,) = self.levels_from_daemon([recipe])
        if levels is None:
            return None
        try:
            expected = twin.levels_of(twin.follow(recipe))
        except Exception:
            # Unless the file has changed, the daemon has accepted what Pillow refuses.
            recipe.source.is_whole = False
            self.must_replay = True
            return None
        if recipe.is_approximate:
            return bool(np.abs(levels.astype(np.int16) - expected).max() <= 1)
        return bool(np.array_equal(levels, expected))


def with_pillow(read: Callable[[], _Result]) -> _Result:
    """Reads a file at a later moment than the user's code would have."""
    try:
        return read()
    except Exception:
        session = this_thread.session
        if session is None or session.is_careful:
            raise
        # The user's code may swallow even this.
        session.must_replay = True
        raise Replay from None


def levels_now(recipes: Sequence[Recipe]) -> list[Any]:
    """The daemon's levels, where it has exact ones and asking pays, and otherwise None."""
    session = this_thread.session
    if session is None:
        return [None] * len(recipes)
    asked = [
        recipe
        for recipe in recipes
        if not recipe.is_approximate and (len(recipes) > 1 or session.is_worth_asking(recipe))
    ]
    session.check(asked)
    found = dict(
        zip(map(id, asked), session.levels_from_daemon(asked) if asked else (), strict=True)
    )
    session.findings.given += sum(levels is not None for levels in found.values())
    return [found.get(id(recipe)) for recipe in recipes]


def image_now(recipe: Recipe, levels: Any) -> Image.Image:
    """From what levels_now() has given. It is gray for a palette image."""
    if levels is not None:
        mode = "L" if recipe.mode == "P" else recipe.mode
        return Image.frombytes(mode, recipe.size, levels.reshape(-1).data)
    if not recipe.is_approximate:
        return with_pillow(lambda: twin.follow(recipe))
    at = [operation[0] for operation in recipe.operations].index("blur")
    exact = recipe._replace(
        operations=recipe.operations[:at], size=recipe.operations[at][5], is_approximate=False
    )
    return twin.apply(recipe.operations[at:], image_now(exact, levels_now([exact])[0]))
