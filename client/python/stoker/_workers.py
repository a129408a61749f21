"""Passes whose samples come from Python, on torch's workers and in the engine's order."""

import collections
import warnings
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from stoker import _core
from stoker._errors import SampleError
from stoker._maker import Damaged, IterableMaker, Made, Maker, Order
from stoker._output import PythonOutput
from stoker._samplers import Drawing
from stoker._torch import torch


def _unchanged(batch: Any) -> Any:
    return batch


def _worker_options(given: dict[str, Any], output: PythonOutput) -> dict[str, Any]:
    options = {
        "pin_memory": (given["pin_memory"] or output.on_gpu) and torch.cuda.is_available(),
        "generator": torch.Generator(),
    }
    if given["num_workers"] > 0:
        names = (
            "num_workers",
            "timeout",
            "multiprocessing_context",
            "prefetch_factor",
            "persistent_workers",
        )
        options |= {name: given[name] for name in names}
    return options


class _Orders:
    """The sampler of torch's loader, which outlasts a pass if its workers do."""

    pending: Iterator[Order] = iter(())

    def __iter__(self) -> Iterator[Order]:
        return self.pending


class _Turn:
    """Held by the pass that is using the workers."""


class Workers:
    """torch's loader for one of Stoker's. `given` has the attributes of that."""

    def __init__(
        self, given: dict[str, Any], output: PythonOutput, note_randomness: Callable[[], None]
    ) -> None:
        self.output = output
        self.orders = _Orders()
        self._note_randomness = note_randomness
        self._maker: Maker | IterableMaker
        self._turns: weakref.WeakSet[_Turn] = weakref.WeakSet()
        dataset = given["dataset"]
        options = _worker_options(given, output)
        if isinstance(dataset, torch.utils.data.IterableDataset):
            self._maker = IterableMaker(given["collate_fn"], given["worker_init_fn"])
            self.loader = torch.utils.data.DataLoader(
                dataset,
                given["batch_size"],
                drop_last=given["drop_last"],
                collate_fn=self._maker.collate,
                worker_init_fn=self._maker.start_worker,
                **options,
            )
            return
        self._maker = Maker(
            dataset,
            given["collate_fn"],
            given["batch_sampler"] is not None,
            given["on_error"] == "skip",
            given["worker_init_fn"],
        )
        self.loader = torch.utils.data.DataLoader(
            self._maker,
            None,
            sampler=self.orders,
            collate_fn=_unchanged,
            worker_init_fn=Maker.start_worker,
            **options,
        )

    def can_serve_again(self) -> bool:
        """A pass that is going on keeps its workers, so a peek within it needs others."""
        return self.loader.persistent_workers and not self._turns

    def begin(
        self, engine: _core.Engine, drawing: Drawing | None, is_within_loop: bool
    ) -> Iterator[Any]:
        self._turns.add(turn := _Turn())
        if isinstance(self._maker, Maker):
            walk = _core.GuestPass(engine, drawing, is_within_loop)
            return _Pass(self, turn, self._maker, engine, walk, drawing)
        walk = _core.GuestPass(engine, lambda: ([0] * 4096, [], False), is_within_loop)
        if self.loader.num_workers == 0:
            self._maker.seed_transforms(self.loader.dataset, _key(engine, walk))
        return _stream(self, turn, walk, _key(engine, walk))

    def start(self, key: int) -> Iterator[Made]:
        self.loader.generator.manual_seed(key % 2**63)
        with self.output.on_its_gpu():
            batches: Iterator[Made] = iter(self.loader)
        return batches

    def batch_in(self, made: Made) -> Any:
        if made.is_random:
            self._note_randomness()
        return made.batch


def _key(engine: _core.Engine, walk: _core.GuestPass) -> int:
    return hash((*engine.augment_keys(), walk.start()[0]))


def _stream(workers: Workers, _turn: _Turn, walk: _core.GuestPass, key: int) -> Iterator[Any]:
    """An IterableDataset has its own order. A position counts its batches."""
    if walk.plan() is None:
        walk.finish()
        return
    batches = workers.start(key)
    walk.begin_wait()
    digest = 0
    for _, made in zip(range(walk.start()[1]), batches, strict=False):
        digest = zlib.crc32(made.digest, digest)
    if walk.resumed_digest() not in (None, digest):
        warnings.warn(
            "the IterableDataset gives other batches than before the state was saved, so the rest "
            "of this epoch may repeat some samples and miss others; seed its shuffle and its "
            "augmentation, and keep num_workers and batch_size",
            stacklevel=3,
        )
    for made in batches:
        digest = zlib.crc32(made.digest, digest)
        walk.end_wait(workers.loader.batch_size or 1, digest)
        yield workers.output.deliver(workers.batch_in(made))
        walk.plan()
        walk.begin_wait()
    walk.finish()


def _plan(
    walk: _core.GuestPass, key: int, drawing: Drawing | None, planned: Any
) -> Iterator[Order]:
    while (rows := walk.plan()) is not None:
        samples, positions, valid = rows
        order = Order(drawing.keys_at(positions, samples) if drawing else samples, positions, key)
        planned.append((order, samples, valid))
        yield order


class _Pass:
    def __init__(
        self,
        workers: Workers,
        turn: _Turn,
        maker: Maker,
        engine: _core.Engine,
        walk: _core.GuestPass,
        drawing: Drawing | None,
    ) -> None:
        self._workers, self._maker, self._engine = workers, maker, engine
        self._turn: _Turn | None = turn
        self._walk = walk
        # The workers' sampler holds it for longer.
        weakref.finalize(self, self._walk.end)
        self._planned: collections.deque[tuple[Order, list[int], int]] = collections.deque()
        key = _key(engine, self._walk)
        workers.orders.pending = _plan(self._walk, key, drawing, self._planned)
        self._batches: Iterator[Made] | None = workers.start(key)

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            raise StopIteration
        self._walk.begin_wait()
        made = next(self._batches, None)
        if made is None:
            self._batches = self._turn = None
            self._walk.finish()
            raise StopIteration
        batch = self._workers.batch_in(made)
        # Those before it have raised.
        while self._planned[0][0].positions[0] != made.position:
            self._planned.popleft()
            self._walk.end_wait(0)
        order, samples, valid_rows = self._planned[0]
        valid = np.arange(len(samples)) < valid_rows
        if isinstance(batch, Damaged):
            batch = self._with_stand_ins(order, samples, valid)
        self._planned.popleft()
        self._walk.end_wait(len(samples))
        return self._workers.output.deliver(batch, np.array(samples, np.int64), valid)

    def _with_stand_ins(self, order: Order, samples: list[int], valid: Any) -> Any:
        steps: collections.Counter[int] = collections.Counter()

        def stand_in(row: int, error: Exception) -> int:
            message = f"cannot read sample {order.samples[row]}: {error}"
            if order.samples[row] != samples[row] or steps[row] == _core.MAX_STAND_IN_SEARCH:
                raise SampleError(message + "; and nothing can stand in") from error
            if steps[row] == 0:
                self._engine.note_damage(samples[row], message.encode(errors="replace").decode())
            steps[row] += 1
            valid[row] = False
            samples[row] = self._walk.stand_in(row, steps[row])
            return samples[row]

        return self._maker.make(order, stand_in)
