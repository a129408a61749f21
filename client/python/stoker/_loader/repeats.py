"""Warns where a loader's default seed gives other randomness than torch's loader would."""

import collections
import contextlib
import os
import weakref
import zlib
from dataclasses import dataclass
from typing import Any

from stoker import _core
from stoker._errors import users_frame, warn
from stoker._settings.arguments import LoaderArguments
from stoker._settings.engine import EngineSettings
from stoker._settings.samplers import FOREIGN
from stoker._torch import torch
from stoker._workers.generators import parts_of
from stoker.transforms._reader import label_of

# Two loaders that draw alike are common, but a third suggests one for each epoch.
_SUSPICIOUS_COUNT = 3


def _reference(value: Any) -> Any:
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: None


def _is_same(reference: Any, other: Any) -> bool:
    return reference() is not None and reference() is other()


def _kinds_of_transforms(dataset: Any) -> list[str]:
    transform = getattr(dataset, "__dict__", {}).get("transform")
    steps = getattr(transform, "transforms", None)
    return list(map(label_of, steps if isinstance(steps, list | tuple) else [transform]))


def _texts_of(dataset: Any) -> list[str]:
    """Such as its root and its split, which tell datasets of one class and size apart."""
    values = getattr(dataset, "__dict__", {}).values()
    return [str(value) for value in values if isinstance(value, str | os.PathLike)]


@dataclass
class _FirstPass:
    """What is remembered of a loader's first pass, to notice later loaders that repeat it."""

    seeds: Any
    made_at: tuple[str, int]
    size: int
    texts: list[str]
    # Weak references.
    loader: Any
    dataset: Any
    part: Any
    has_warned: bool = False

    def is_like(self, later: "_FirstPass") -> bool:
        is_alike = (self.size, self.texts) == (later.size, later.texts) or _is_same(
            self.part, later.part
        )
        return self.seeds == later.seeds and (
            _is_same(self.dataset, later.dataset) or (is_alike and self.made_at == later.made_at)
        )


class _GeneratorWatch:
    """One for all the loaders of a generator. Each pass draws from it, as torch's does, or
    seeding it anew with the same number would leave no trace.
    """

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.left_at = self._state()
        self._earlier: set[int] = set()

    def was_set(self, is_first_pass: bool) -> bool:
        """Between later passes, other code may well draw from it."""
        state = self._state()
        was_set = state != self.left_at and (is_first_pass or state in self._earlier)
        self._earlier |= {state, self.left_at}
        torch.randint(2, (), generator=self.generator, device=self.generator.device)
        self.left_at = self._state()
        return was_set

    def note_loader(self) -> None:
        self.left_at = self._state()

    def _state(self) -> int:
        return zlib.crc32(self.generator.get_state().numpy())


_first_passes: collections.deque[_FirstPass] = collections.deque(maxlen=64)
# For each dataset, the number of shuffled loaders with each default seed.
_shuffled_loaders: weakref.WeakKeyDictionary[Any, collections.Counter[int]] = (
    weakref.WeakKeyDictionary()
)
_generator_watches: weakref.WeakValueDictionary[int, _GeneratorWatch] = (
    weakref.WeakValueDictionary()
)


def _seeding_generator(arguments: LoaderArguments, settings: EngineSettings) -> Any:
    """None also if a sampler in the trainer draws from it, which follows whatever is done to it."""
    batching = arguments.without_plain_batch_sampler()
    samplers = batching.sampler, getattr(batching.batch_sampler, "sampler", None)
    own = next(filter(None, (getattr(each, "generator", None) for each in samplers)), None)
    if settings.sampler_kind == FOREIGN:
        return None if own is arguments.generator else arguments.generator
    return own or arguments.generator


class RepeatWatch:
    """Watches one loader for repeated randomness, and for changes to its generator."""

    def __init__(self, arguments: LoaderArguments, settings: EngineSettings) -> None:
        self._settings = settings
        frame = users_frame()[0]
        self._made_at = frame.f_code.co_filename, frame.f_lineno
        self._has_begun = self._has_warned = False
        # These two wait until the pass is known to be random.
        self._first_pass: _FirstPass | None = None
        self._generator_was_set = False
        self._generator: _GeneratorWatch | None = None
        if settings.seed is not None or settings.has_torchs_seeds:
            return
        if (generator := _seeding_generator(arguments, settings)) is not None:
            self._generator = _generator_watches.setdefault(
                id(generator), _GeneratorWatch(generator)
            )
            self._generator.note_loader()
        if settings.shuffle and not settings.is_sharded:
            with contextlib.suppress(TypeError):
                made = _shuffled_loaders.setdefault(arguments.dataset, collections.Counter())
                made[settings.default_seed] += 1
                self._has_warned = made[settings.default_seed] > _SUSPICIOUS_COUNT
                if made[settings.default_seed] == _SUSPICIOUS_COUNT:
                    self._warn_of_repeat()

    def begin_pass(self, engine: _core.Engine, dataset: Any) -> None:
        settings = self._settings
        if settings.seed is not None or settings.has_torchs_seeds:
            return
        if self._generator is not None:
            is_reseeded = self._generator.generator.initial_seed() != settings.default_seed
            self._generator_was_set = self._generator.was_set(not self._has_begun) or is_reseeded
        if not self._has_begun:
            start = engine.next_epoch(), engine.next_position(), settings.rank
            part = parts_of(dataset)[0] if torch else dataset
            # Without a shuffle, other transforms make other use of the same numbers.
            draws = settings.shuffle or _kinds_of_transforms(part)
            seeds = engine.order_seed(), engine.augment_keys(), draws, start
            held = self, dataset, part
            self._first_pass = _FirstPass(
                seeds, self._made_at, engine.dataset_size(), _texts_of(part), *map(_reference, held)
            )
        self._has_begun = True

    def note_randomness(self) -> None:
        """The pass that has begun shuffles or augments."""
        if self._generator_was_set:
            self._generator, self._generator_was_set = None, False
            warn(
                "the loader's generator has been seeded anew or restored, or drawn from, which has "
                "no effect, since only its seed counts, as it was when the loader was made; choose "
                "a pass's randomness with set_epoch(), and resume with load_state_dict()"
            )
        if self._first_pass is None:
            return
        own, self._first_pass = self._first_pass, None
        alike = [earlier for earlier in _first_passes if earlier.is_like(own)]
        _first_passes.append(own)
        # One line may also make the loaders for training, validation and test, which all live.
        gone = sum(each.loader() is None or _is_same(each.dataset, own.dataset) for each in alike)
        is_due = gone + 1 >= _SUSPICIOUS_COUNT or len(alike) >= _SUSPICIOUS_COUNT
        own.has_warned = self._has_warned or any(each.has_warned for each in alike)
        if is_due and not own.has_warned:
            own.has_warned = True
            self._warn_of_repeat()

    def _warn_of_repeat(self) -> None:
        self._has_warned = True
        warn(
            "loaders are made alike and with the same seed, so this one repeats the order and "
            "augmentation of the first; keep one loader, or pass seed=epoch"
        )
