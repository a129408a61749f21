"""Runs a loader's passes, in the daemon or on Python workers."""

import functools
import json
import sys
import weakref
from collections.abc import Callable, Iterator, Sized
from typing import Any

from stoker import _core
from stoker._arguments import dtype_name
from stoker._batch import Batch, with_rows
from stoker._epoch_watch import EpochWatch
from stoker._loops import Loop
from stoker._output import PythonOutput, make_output
from stoker._repeats import RepeatWatch
from stoker._samplers import FOREIGN, Drawing, plain_batching
from stoker._settings import engine_settings
from stoker._source import Source
from stoker._workers import Workers


class Driver:
    """An engine, set up for one way of sampling and batching. `given` has a loader's arguments."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.settings = engine_settings(given)
        dtype = None if given["dtype"] is None else dtype_name(given["dtype"])
        self._format = given["output"], self.settings["device"], dtype
        self._output = make_output(*self._format)
        self.source = Source(self.settings)
        self.source.refresh(given)
        self.engine = self.source.engine
        self._workers: Workers | None = None
        batching = given | plain_batching(given)
        self._is_batched = batching["batch_sampler"] is not None
        self._sampler = batching["batch_sampler" if self._is_batched else "sampler"]
        self._is_foreign = self.settings["sampler_kind"] == FOREIGN
        self._epoch_watch = EpochWatch(self._epoch_keeper())
        # Those of the passes that are alive.
        self._loops: weakref.WeakSet[Loop] = weakref.WeakSet()
        self._repeat_watch = RepeatWatch(given, self.settings)

    def size(self, attributes: dict[str, Any]) -> int:
        if self._is_batched:
            return len(self._sampler)
        if self._is_foreign:
            return self.engine.size(len(self._sampler))
        if len(attributes["dataset"]) != self.engine.dataset_size():
            self.source.refresh(attributes)
        return self.engine.size(None)

    def set_epoch(self, epoch: int) -> None:
        self.engine.set_epoch(epoch)
        if (keeper := self._epoch_keeper()) is not None:
            keeper.set_epoch(epoch)

    def state(self) -> dict[str, Any]:
        self._epoch_watch.tell(self.engine)
        state: dict[str, Any] = json.loads(self.engine.state())
        return state

    def load_state(self, text: str) -> None:
        self._epoch_watch.tell(self.engine)
        self.engine.load_state(text)

    def close(self) -> None:
        self.engine.close()
        self._workers = None

    def prepare(self, attributes: dict[str, Any]) -> _core.Pass | None:
        """Takes up what the user has changed, and lets the daemon start on the next pass."""
        self._refresh(attributes, with_samples=True)
        return None if self.source.obstacle else self._start_daemon()

    def bind(
        self, attributes: dict[str, Any], walk: _core.Pass | None, loop: Loop
    ) -> Callable[[], Any]:
        """Gives the function that takes the pass's next batch."""
        self._refresh(attributes, with_samples=False)
        is_within_loop = any(other.is_running() for other in self._loops)
        self._loops.add(loop)
        self._repeat_watch.begin_pass(self.engine, attributes["dataset"])
        if self.settings["shuffle"] or self.settings["weights"] or self.source.is_random:
            self._repeat_watch.note_randomness()
        take: Callable[[], Any]
        if self.source.obstacle:
            take = self._python_pass(attributes, is_within_loop).__next__
        else:
            walk = walk or self._start_daemon()
            walk.bind(self._drawing(self.engine.dataset_size()), is_within_loop)
            take = functools.partial(self._output.next, walk)
        if self._is_foreign:
            self._epoch_watch.note_draw()
        if self.source.mixes or attributes["batch_transform"] is None:
            return take
        return functools.partial(_transformed, take, attributes["batch_transform"])

    def _epoch_keeper(self) -> Any:
        """The user's sampler, or the one within their batch sampler, if it has set_epoch()."""
        samplers = (self._sampler, getattr(self._sampler, "sampler", None))
        return next((sampler for sampler in samplers if hasattr(sampler, "set_epoch")), None)

    def _refresh(self, attributes: dict[str, Any], *, with_samples: bool) -> None:
        self._epoch_watch.tell(self.engine, is_new_pass=True)
        self.source.refresh(attributes, with_samples=with_samples)

    def _start_daemon(self) -> _core.Pass:
        self._output.prepare(self.engine)
        return _core.Pass(self.engine)

    def _drawing(self, size: int | None) -> Drawing | None:
        if not self._is_foreign or self._sampler is None:
            return None
        batch_size = None if self._is_batched else self.settings["batch_size"]
        return Drawing(self._sampler, batch_size, size, self.engine)

    def _python_pass(self, attributes: dict[str, Any], is_within_loop: bool) -> Iterator[Any]:
        if self._workers is None or not self._workers.can_serve_again():
            output = PythonOutput(*self._format, self.settings["channels_last"])
            self._workers = Workers(attributes, output, self._repeat_watch.note_randomness)
        return self._workers.begin(self.engine, self._drawing(None), is_within_loop)


def _transformed(take: Callable[[], Any], batch_transform: Callable[[Any], Any]) -> Any:
    batch = take()
    result = batch_transform(batch)
    if not hasattr(batch, "valid"):
        return result
    is_sequence = isinstance(result, list | tuple) and isinstance(batch, Batch)
    return with_rows(list(result) if is_sequence else result, batch.indices, batch.valid)


class PassIterator:
    """One pass. Its epoch and position are bound at the first next()."""

    def __init__(self, loader: Sized, driver: Driver) -> None:
        self._loader = loader
        self._driver = driver
        self._walk = driver.prepare(vars(loader))
        self._take: Callable[[], Any] | None = None

    def __iter__(self) -> "PassIterator":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._take is None:
            self._loop = Loop(sys._getframe().f_back or sys._getframe())
            self._take = self._driver.bind(vars(self._loader), self._walk, self._loop)
            self._walk = None
        return self._take()
