"""Passes whose samples come from Python, on torch's workers and in the engine's order."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from stoker import _core
from stoker._errors import ConfigError, SampleError
from stoker._maker import Damaged, Maker, Order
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


class Workers:
    """torch's loader for one of Stoker's. `given` has the attributes of that."""

    def __init__(self, given: dict[str, Any], output: PythonOutput) -> None:
        self.output = output
        self.latest_pass = 0
        self.orders = _Orders()
        dataset = given["dataset"]
        options = _worker_options(given, output)
        if isinstance(dataset, torch.utils.data.IterableDataset):
            names = ("batch_size", "drop_last", "collate_fn", "worker_init_fn")
            options |= {name: given[name] for name in names}
            self.maker = None
            self.loader = torch.utils.data.DataLoader(dataset, **options)
            return
        self.maker = Maker(
            dataset,
            given["collate_fn"],
            given["batch_sampler"] is not None,
            given["on_error"] == "skip",
            given["worker_init_fn"],
        )
        self.loader = torch.utils.data.DataLoader(
            self.maker,
            None,
            sampler=self.orders,
            collate_fn=_unchanged,
            worker_init_fn=Maker.start_worker,
            **options,
        )

    def begin(self, engine: _core.Engine, drawing: Drawing | None) -> Iterator[Any]:
        self.latest_pass += 1
        if self.maker is None:
            return _stream(self, engine)
        return _Pass(self, self.maker, engine, drawing)

    def start(self, key: int) -> Iterator[Any]:
        self.loader.generator.manual_seed(key % 2**63)
        batches: Iterator[Any] = iter(self.loader)
        return batches


def _key(engine: _core.Engine, walk: _core.GuestPass) -> int:
    return hash((*engine.augment_keys(), walk.start()[0]))


def _stream(workers: Workers, engine: _core.Engine) -> Iterator[Any]:
    """An IterableDataset has its own order. A position counts its batches."""
    walk = _core.GuestPass(engine, lambda: ([0] * 4096, [], False))
    if walk.plan() is None:
        walk.finish()
        return
    batches = workers.start(_key(engine, walk))
    walk.begin_wait()
    for position, batch in enumerate(batches):
        if position < walk.start()[1]:
            continue
        walk.end_wait(workers.loader.batch_size or 1)
        yield workers.output.deliver(batch)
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
        self, workers: Workers, maker: Maker, engine: _core.Engine, drawing: Drawing | None
    ) -> None:
        self._workers, self._maker, self._engine = workers, maker, engine
        self._number = workers.latest_pass
        self._walk = _core.GuestPass(engine, drawing)
        self._planned: collections.deque[tuple[Order, list[int], int]] = collections.deque()
        key = _key(engine, self._walk)
        workers.orders.pending = _plan(self._walk, key, drawing, self._planned)
        self._batches: Iterator[Any] | None = workers.start(key)

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        if self._batches is None:
            raise StopIteration
        if self._workers.loader.persistent_workers and self._number != self._workers.latest_pass:
            raise ConfigError("a newer pass has taken over this loader's persistent workers")
        self._walk.begin_wait()
        made = next(self._batches, None)
        if made is None:
            self._batches = None
            self._walk.finish()
            raise StopIteration
        position, batch = made
        # Those before it have raised.
        while self._planned[0][0].positions[0] != position:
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
