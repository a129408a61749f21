"""Runs a loader's passes, in the daemon or on Python workers."""

import functools
import json
import sys
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker import _core
from stoker._batch import Batch, with_rows
from stoker._checks import EXECUTIONS, choice, dtype_name
from stoker._datasets.mix import Mix
from stoker._loader.epoch_watch import EpochWatch
from stoker._loader.explanation import Explanation
from stoker._loader.loops import Loop
from stoker._loader.mix_warnings import warn_about_mix
from stoker._loader.output import make_output
from stoker._loader.python_runner import PythonRunner
from stoker._loader.recent_use import note_pass
from stoker._loader.repeats import RepeatWatch
from stoker._loader.torch_seeds import TorchPass, TorchSeeds
from stoker._settings.arguments import LoaderArguments, is_torchs
from stoker._settings.engine import engine_settings
from stoker._settings.samplers import FOREIGN, SamplerReader, seeded
from stoker._translation.translator import Translator


class Preparation(NamedTuple):
    """What iter() has done for a pass."""

    epoch: _core.NativeEpoch | None
    drawn: TorchPass | None


class Driver:
    """An engine, set up for one way of sampling and batching."""

    def __init__(self, arguments: LoaderArguments) -> None:
        self.settings = engine_settings(arguments)
        dtype = None if arguments.dtype is None else dtype_name(arguments.dtype)
        self._output = make_output(arguments.output, self.settings.device, dtype)
        choice("execution", arguments.execution, EXECUTIONS)
        self.translator = Translator(self.settings, arguments.execution)
        self.translator.refresh(arguments)
        self.engine = self.translator.engine
        warn_about_mix(arguments.dataset, self.translator.fallback_reason is None)
        self.python = PythonRunner(self.settings, arguments.execution, arguments.output, dtype)
        self.python.refresh(arguments, self.engine, self.translator.fallback_reason)
        batching = arguments.without_plain_batch_sampler()
        self._is_batched = batching.batch_sampler is not None
        self._sampler = batching.batch_sampler if self._is_batched else batching.sampler
        self._is_foreign = self.settings.sampler_kind == FOREIGN
        self._epoch_watch = EpochWatch(self._sampler_with_set_epoch())
        # The loops of the passes that are still alive.
        self._loops: weakref.WeakSet[Loop] = weakref.WeakSet()
        self._repeat_watch = RepeatWatch(arguments, self.settings)
        self._torch_seeds = TorchSeeds() if self.settings.has_torchs_seeds else None

    def size(self, arguments: LoaderArguments) -> int:
        if self._is_batched:
            return len(self._sampler)
        if self._is_foreign:
            return self.engine.size(len(self._sampler))
        if len(arguments.dataset) != self.engine.dataset_size():
            self._translate(arguments, with_samples=True)
        return self.engine.size(None)

    def set_epoch(self, epoch: int) -> None:
        self.engine.set_epoch(epoch)
        if (sampler := self._sampler_with_set_epoch()) is not None:
            sampler.set_epoch(epoch)

    def chosen_epoch(self) -> int | None:
        """The one that the user has set, on the loader or its sampler."""
        self._epoch_watch.update_engine(self.engine)
        return self.engine.next_epoch() if self.engine.is_epoch_chosen() else None

    def state(self) -> dict[str, Any]:
        self._epoch_watch.update_engine(self.engine)
        state: dict[str, Any] = json.loads(self.engine.state())
        if self._torch_seeds:
            self._torch_seeds.add_to(state)
        return state

    def load_state(self, arguments: LoaderArguments, text: str) -> None:
        self._epoch_watch.update_engine(self.engine)
        self.translator.load_state(arguments, text)
        if self._torch_seeds:
            self._torch_seeds.load(json.loads(text), self.engine)
        self.python.refresh(arguments, self.engine, self.translator.fallback_reason)

    def explain(self, arguments: LoaderArguments) -> Explanation:
        self._translate(arguments, with_samples=True)
        if self.translator.fallback_reason is None:
            return Explanation("native", [])
        return self.python.explain(arguments, self.engine)

    def close(self) -> None:
        self.engine.close()
        self.python.close()

    def prepare(self, arguments: LoaderArguments) -> Preparation:
        """Takes up what the user has changed, and lets the daemon start on the next pass."""
        self._refresh(arguments, with_samples=True)
        note_pass(self.translator)
        drawn = None
        if self._torch_seeds:
            self._stay_in_samplers_epoch()
            drawn = self._torch_seeds.begin_pass(arguments, self.engine)
            self.engine.set_pass_seed(drawn.seeds.augmentation)
            if arguments.num_workers > 0:
                self._sampler_reader(arguments, drawn)
        return Preparation(None if self.translator.fallback_reason else self._start_daemon(), drawn)

    def bind(
        self, arguments: LoaderArguments, preparation: Preparation, loop: Loop
    ) -> Callable[[], Any]:
        """Gives the function that takes the pass's next batch."""
        self._refresh(arguments, with_samples=False)
        is_within_loop = any(other.is_running() for other in self._loops)
        self._loops.add(loop)
        self._repeat_watch.begin_pass(self.engine, arguments.dataset)
        if self.settings.has_random_order or self.translator.is_random:
            self._repeat_watch.note_randomness()
        epoch, drawn = preparation
        reader = self._sampler_reader(arguments, drawn)
        if self._torch_seeds and drawn:
            self.engine.set_pass_seed(drawn.seeds.augmentation)
            if not is_within_loop:
                self._torch_seeds.note_outer_pass(self.engine.next_epoch(), drawn)
        take: Callable[[], Any]
        if self.translator.fallback_reason:
            note, seeds = self._repeat_watch.note_randomness, drawn.seeds if drawn else None
            take = self.python.begin(
                arguments, self.engine, reader, is_within_loop, note, seeds
            ).__next__
        else:
            epoch = epoch or self._start_daemon()
            epoch.bind(reader, is_within_loop)
            epoch.decode_in_trainer(self.translator.pillow_decoder())
            take = functools.partial(self._output.next, epoch)
        if drawn:
            take = functools.partial(drawn.take, take)
        if self._is_foreign:
            self._epoch_watch.note_draw()
        if self.translator.mixes or arguments.batch_transform is None:
            return take
        return functools.partial(_transformed, take, arguments.batch_transform)

    def _sampler_with_set_epoch(self) -> Any:
        """The user's sampler, or the one within their batch sampler, if it has set_epoch()."""
        samplers = (self._sampler, getattr(self._sampler, "sampler", None))
        return next((sampler for sampler in samplers if hasattr(sampler, "set_epoch")), None)

    def _stay_in_samplers_epoch(self) -> None:
        """As in torch, a DistributedSampler repeats its epoch until the user sets another."""
        engine = self.engine
        if not is_torchs(self._sampler, "DistributedSampler") or engine.is_epoch_chosen():
            return
        if engine.next_position() > 0:
            return engine.set_epoch(engine.next_epoch())
        # The first call drops a state that was saved at that epoch's end.
        engine.set_epoch(self._sampler.epoch + 1)
        engine.set_epoch(self._sampler.epoch)

    def _refresh(self, arguments: LoaderArguments, *, with_samples: bool) -> None:
        self._epoch_watch.update_engine(self.engine, is_new_pass=True)
        self._translate(arguments, with_samples=with_samples)

    def _translate(self, arguments: LoaderArguments, *, with_samples: bool) -> None:
        self.translator.refresh(arguments, with_samples=with_samples)
        self.python.refresh(arguments, self.engine, self.translator.fallback_reason)

    def _start_daemon(self) -> _core.NativeEpoch:
        self._output.prepare(self.engine)
        return _core.NativeEpoch(self.engine)

    def _sampler_reader(
        self, arguments: LoaderArguments, drawn: TorchPass | None
    ) -> SamplerReader | None:
        if not self._is_foreign or self._sampler is None:
            return None
        batch_size = None if self._is_batched else self.settings.batch_size
        takes_any_key = self.translator.fallback_reason and not isinstance(arguments.dataset, Mix)
        size = None if takes_any_key else self.engine.dataset_size()
        make_reader = functools.partial(SamplerReader, batch_size=batch_size, size=size)
        if drawn:
            return drawn.read(self._sampler, batch_size, arguments, make_reader)
        return make_reader(seeded(self._sampler, self.engine))


def _transformed(take: Callable[[], Any], batch_transform: Callable[[Any], Any]) -> Any:
    batch = take()
    result = batch_transform(batch)
    if not hasattr(batch, "valid"):
        return result
    is_sequence = isinstance(result, list | tuple) and isinstance(batch, Batch)
    return with_rows(list(result) if is_sequence else result, batch.indices, batch.valid)


class PassIterator:
    """One pass. Its epoch and position are bound at the first next()."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._reset()

    def _reset(self, *_: object) -> None:
        """Begins another pass. torch's loader calls this if its workers are persistent."""
        self._driver: Driver = self._loader._current_driver()
        self._preparation = self._driver.prepare(self._loader._present_arguments())
        self._take: Callable[[], Any] | None = None

    def __iter__(self) -> "PassIterator":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._take is None:
            self._loop = Loop(sys._getframe().f_back or sys._getframe())
            arguments = self._loader._present_arguments()
            self._take = self._driver.bind(arguments, self._preparation, self._loop)
            self._preparation = Preparation(None, None)
        return self._take()
