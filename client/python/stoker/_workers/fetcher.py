"""Makes batches from a Python dataset, in one of torch's workers or in the trainer."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from stoker import _core
from stoker._recording.batches import Pending
from stoker._recording.findings import Findings, Mode
from stoker._recording.settings import RecordingSettings, recorder_class
from stoker._torch import torch
from stoker._workers.digest import digest_of
from stoker._workers.generators import (
    Generator,
    HeldGenerators,
    global_generators,
    restore_states,
    save_states,
)
from stoker._workers.output import pinned
from stoker._workers.stand_ins import NeedsMoreStandIns, StandIns, is_damage
from stoker._workers.timing import BatchTimer, BatchTimes

# From here on, seeding all generators costs too little to be worth avoiding.
_SLOW_SAMPLE_SECONDS = 1e-3
_MAX_LABELS_BY_VALUE = 4096


@dataclass
class BatchRequest:
    """One batch to make. A row's seed follows from `key` and its position."""

    samples: list[Any]
    positions: list[int]
    key: int
    mode: Mode = Mode.UNRECORDED
    # None unless damaged samples are skipped.
    stand_ins: list[int] | None = None
    # The daemon has failed on its programs.
    has_failed: bool = False


@dataclass
class FetchedBatch:
    """A batch on its way to the trainer."""

    # The position of its first row, or None in the answer to an empty request.
    position: int | None
    batch: Any = None
    # Whether the dataset is known to draw from a generator that the loader seeds.
    is_random: bool = False
    # Set only for an IterableDataset's batch.
    digest: bytes = b""
    pending: Pending | None = None
    findings: Findings | None = None
    # By row: its stand-in, and what is wrong with its own sample.
    skipped: dict[int, tuple[int, str]] = field(default_factory=dict)
    needs_more_stand_ins: bool = False
    # In the place of a batch: the arrays that the daemon has failed to make.
    arrays: list[Any] | None = None
    # An exception from a worker, with its traceback.
    error: Any = None
    times: BatchTimes | None = None

    def pin_memory(self) -> "FetchedBatch":
        """torch's loader calls this in the place of its own walk through the batch."""
        return dataclasses.replace(self, batch=pinned(self.batch))


@dataclass(frozen=True)
class WorkerSetup:
    collate: Any
    worker_init_fn: Any
    # As _core.use_parents_daemon() takes them, if there is a daemon.
    daemon_and_cache: Any
    recording: RecordingSettings | None

    def use_parents_daemon(self) -> None:
        if self.daemon_and_cache:
            _core.use_parents_daemon(*self.daemon_and_cache)

    def new_recorder(self, dataset: Any) -> Any:
        return self.recording and recorder_class()(self.recording, dataset, self.collate)


class _ByValue:
    """Arrives as a copy of the tensor. torch would send shared memory, over a new connection."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self._tensor.numpy(),)


def _labels_by_value(entry: Any) -> Any:
    are_labels = (
        type(entry) is torch.Tensor
        and (entry.dtype, entry.layout, entry.is_cpu) == (torch.int64, torch.strided, True)
        and entry.dim() == 1
        and len(entry) <= _MAX_LABELS_BY_VALUE
    )
    return _ByValue(entry) if are_labels else entry


def for_sending(batch: Any) -> Any:
    return list(map(_labels_by_value, batch)) if type(batch) is list else batch


def _fetches_batches(dataset: Any) -> bool:
    while type(dataset) is torch.utils.data.Subset:
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


class BatchFetcher:
    """A dataset of whole batches, whose randomness depends on each sample's position alone.

    Seeding costs as much as a small sample does, so for those only the generators that they turn
    out to use are seeded. A batch that draws from another one is made again.
    """

    def __init__(self, dataset: Any, is_batched: bool, setup: WorkerSetup) -> None:
        self._dataset = dataset
        self._is_batched = is_batched
        self._setup = setup
        self._generators: list[Generator] = []
        self._used: set[Generator] | None = None
        self._held: HeldGenerators | None = None
        self._has_made_one = False
        self._is_random = False
        self._recorder: Any = None
        self._timer = BatchTimer()

    @staticmethod
    def start_worker(worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        fetcher = info.dataset
        object.__setattr__(info, "dataset", fetcher._dataset)
        fetcher._setup.use_parents_daemon()
        if fetcher._setup.worker_init_fn is not None:
            fetcher._setup.worker_init_fn(worker)

    def __getitem__(self, request: BatchRequest | None) -> FetchedBatch:
        if request is None:
            return FetchedBatch(None)
        info = torch.utils.data.get_worker_info()
        if info is None:
            return self.fetch(request)
        try:
            fetched = self.fetch(request)
        except Exception:
            # The trainer looks ahead, and must know which batch to raise it for.
            error = torch._utils.ExceptionWrapper(where=f"in DataLoader worker process {info.id}")
            return FetchedBatch(request.positions[0], error=error)
        fetched.batch = for_sending(fetched.batch)
        return fetched

    def fetch(self, request: BatchRequest) -> FetchedBatch:
        fetched = FetchedBatch(request.positions[0])

        def make() -> Any:
            if request.stand_ins is None:
                return self._make(request, None)
            if self._is_batched and _fetches_batches(self._dataset):
                try:
                    return self._make(request, None)
                except Exception as error:
                    if not is_damage(error):
                        raise
            stand_ins = StandIns(request.samples, request.stand_ins)
            batch = self._make(dataclasses.replace(request, samples=stand_ins.samples), stand_ins)
            fetched.skipped = {
                row: (stand_ins.samples[row], why) for row, why in stand_ins.skipped.items()
            }
            return batch

        self._recorder = self._recorder or self._setup.new_recorder(self._dataset)
        if request.has_failed and (arrays := self._recorder.arrays_as_recorded(fetched.position)):
            return FetchedBatch(fetched.position, arrays=arrays)
        self._timer.start()
        try:
            if self._recorder is None:
                fetched.batch = make()
            else:
                fetched.batch, fetched.pending, fetched.findings = self._recorder.record(
                    make, request.mode, request.positions[0]
                )
        except NeedsMoreStandIns:
            fetched.needs_more_stand_ins = True
        fetched.is_random, fetched.times = self._is_random, self._timer.stop(fetched.findings)
        return fetched

    def _make(self, request: BatchRequest, stand_ins: StandIns | None) -> Any:
        self._generators = self._generators or global_generators()
        is_trainer = torch.utils.data.get_worker_info() is None
        seeded = set(self._generators) if self._used is None else self._used
        states = save_states(each for each in self._generators if is_trainer or each not in seeded)
        held = self._held = (
            HeldGenerators(self._dataset, self._setup.collate) if self._held is None else self._held
        )
        held_states: dict[Generator, Any] = {}
        seed_held = functools.partial(held.seed, states=held_states if is_trainer else None)
        try:
            if held:
                with self._recorder.suspended() if self._recorder else contextlib.nullcontext():
                    self._warm_up(held, request.samples, held_states if is_trainer else None)
            while True:
                batch = self._collated(
                    request, list(seeded), seed_held if held else None, stand_ins
                )
                # Some datasets make their generators when they are first asked.
                has_more, self._has_made_one = not self._has_made_one and held.search(), True
                unseeded_but_used = {
                    each for each in states.keys() - seeded if each.has_moved_from(states[each])
                }
                if not unseeded_but_used and not has_more:
                    # The others have not moved, and restoring them is slow.
                    states = {each: states[each] for each in states.keys() & seeded}
                    return batch
                seeded = self._used = seeded | unseeded_but_used
                self._is_random = True
        finally:
            if is_trainer:
                restore_states(states | held_states)

    def _warm_up(
        self, held: HeldGenerators, samples: list[Any], states: dict[Generator, Any] | None
    ) -> None:
        """What a dataset draws once, at its first sample, must come from the user's own seed."""
        for sample in held.first_of_each_part(samples, states):
            # The real read will raise it.
            with contextlib.suppress(Exception):
                first = digest_of(self._dataset[sample])
                held.seed(0, sample, states)
                # Some draw for each sample, whether or not they are random.
                self._is_random |= first != digest_of(self._dataset[sample])

    def _collated(
        self,
        request: BatchRequest,
        seeded: list[Generator],
        seed_held: Callable[[int, Any], None] | None,
        stand_ins: StandIns | None,
    ) -> Any:
        fresh: dict[Generator, Any] = {}
        seeders = [generator.seed for generator in seeded]
        # Generators take the low 32 bits, which this odd factor keeps apart for all positions.
        numbers = [(request.key + position * 0x9E3779B1) % 2**63 for position in request.positions]

        fetches_batches = self._is_batched and stand_ins is None and _fetches_batches(self._dataset)

        def seed(row: int) -> None:
            for seeder in seeders:
                seeder(numbers[row])
            if seed_held:
                seed_held(numbers[row], None if fetches_batches else request.samples[row])
            if self._used is None:
                fresh.update(save_states(seeded))

        began = time.perf_counter()
        if fetches_batches:
            seed(0)
            samples = self._dataset.__getitems__(request.samples)
        elif self._used is None or stand_ins is not None or seed_held:
            samples = [self._read(request, row, seed, stand_ins) for row in range(len(numbers))]
        else:
            samples = []
            for number, sample in zip(numbers, request.samples, strict=True):
                for seeder in seeders:
                    seeder(number)
                samples.append(self._dataset[sample])
        collate = self._recorder.collate if self._recorder else self._setup.collate
        batch = self._timer.collate(collate, samples if self._is_batched else samples[0])
        if self._used is None:
            is_slow = time.perf_counter() - began > _SLOW_SAMPLE_SECONDS * len(numbers)
            # Recording must not change what is seeded, and Pillow would have been slow.
            is_slow |= bool(self._recorder and self._recorder.has_opened_images)
            moved = {each for each, state in fresh.items() if each.has_moved_from(state)}
            self._used = set(fresh) if is_slow else moved
            self._is_random |= bool(moved)
        return batch

    def _read(
        self,
        request: BatchRequest,
        row: int,
        seed: Callable[[int], None],
        stand_ins: StandIns | None,
    ) -> Any:
        while True:
            seed(row)
            try:
                return self._dataset[request.samples[row]]
            except Exception as error:
                if stand_ins is None or not is_damage(error):
                    raise
                stand_ins.replace(row, error)


class IterableFetcher:
    """Collates what an IterableDataset gives.

    torch seeds a worker's global generators. Of the others, only albumentations' are seeded, since
    the dataset's own may have to agree among workers and ranks for their shards to come out right.
    """

    def __init__(self, setup: WorkerSetup, mode: Mode = Mode.CAREFUL) -> None:
        self._setup = setup
        self._mode = mode
        self._first_states: dict[Generator, Any] = {}
        self._is_random = False
        self._recorder: Any = None
        self._timer = BatchTimer()

    def seed_transforms(self, dataset: Any, number: int) -> None:
        held = HeldGenerators(dataset, self._setup.collate, of_library="albumentations")
        held.seed(number, None)
        self._is_random = bool(held)

    def start_worker(self, worker: int) -> None:
        info = torch.utils.data.get_worker_info()
        self._setup.use_parents_daemon()
        self.seed_transforms(info.dataset, info.seed)
        if self._setup.worker_init_fn is not None:
            self._setup.worker_init_fn(worker)
        self._first_states = save_states(global_generators())
        if recorder := self._setup.new_recorder(info.dataset):
            self._recorder = recorder
            recorder.begin(self._mode)
        self._timer.start()

    def in_trainer(self, dataset: Any, batches: Iterator[FetchedBatch]) -> Iterator[FetchedBatch]:
        """Records only while a batch is being made."""
        recorder = self._recorder = self._recorder or self._setup.new_recorder(dataset)

        def take() -> FetchedBatch | None:
            self._timer.start()
            if recorder is None:
                return next(batches, None)
            recorder.begin(self._mode)
            try:
                return next(batches, None)
            finally:
                recorder.end()

        return iter(take, None)

    def collate(self, samples: Any) -> FetchedBatch:
        fetched = FetchedBatch(0)
        if (recorder := self._recorder) is None:
            fetched.batch = self._timer.collate(self._setup.collate, samples)
        else:
            batch = self._timer.collate(recorder.collate, samples)
            fetched.batch, fetched.pending = recorder.detach(batch, self._mode)
            fetched.findings = recorder.end()
        while self._first_states:
            generator, state = self._first_states.popitem()
            self._is_random |= generator.has_moved_from(state)
        fetched.is_random = self._is_random
        fetched.digest = digest_of(fetched.batch) + (
            fetched.pending.digest if fetched.pending else b""
        )
        fetched.times = self._timer.stop(fetched.findings)
        self._timer.start()
        if recorder is not None and torch.utils.data.get_worker_info() is not None:
            recorder.begin(self._mode)
        return fetched
