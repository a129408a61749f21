"""Records the making of batches, in a worker or in the trainer."""

import contextlib
import copy
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _core
from stoker._recording import images, private
from stoker._recording.attachment import attach_contents
from stoker._recording.batches import Patches, Pending, Placeholder, Replacer
from stoker._recording.findings import Findings, Mode
from stoker._recording.hooks import HOOKS
from stoker._recording.images import DeferredImage
from stoker._recording.plan import Plan
from stoker._recording.session import (
    MAX_BATCH_CONTENT_BYTES,
    InFlight,
    Replay,
    Session,
    this_thread,
    with_pillow,
)
from stoker._recording.settings import RecordingSettings
from stoker._recording.storage import Storage, realize_together
from stoker._recording.tensor_calls import DeferringBuffers
from stoker._recording.tensors import DeferredTensor, is_pending, real_of, users_attributes, view_of
from stoker._settings.arguments import is_iterable
from stoker._torch import torch

# While recording does not help, it is tried for only one batch in up to so many.
_LONGEST_PAUSE = 64


def _step_before_fast_collate(dataset: Any, collate: Any) -> Any:
    """Only timm's own datasets are known to leave their transform's result alone."""
    homes = getattr(collate, "__module__", ""), type(dataset).__module__
    if homes != ("timm.data.loader", "timm.data.dataset") or collate.__name__ != "fast_collate":
        return None
    steps = getattr(getattr(dataset, "transform", None), "transforms", None)
    return steps[-1] if steps else None


def _found_in(structure: Any, kinds: Any) -> dict[int, Any]:
    found: dict[int, Any] = {}
    search = Replacer(kinds, lambda each: found.setdefault(id(each), each))
    search(structure)
    return {} if search.has_met_cycle else found


def _is_mostly_deferred(storage: Storage) -> bool:
    """If not, leaving it to the daemon does not pay: the trainer would copy in Python's rows."""
    return 2 * sum(row.recipe is not None for row in storage.rows) >= len(storage.rows)


def _patches_of(storage: Storage, array: int, is_for_gpu: bool) -> Patches | None:
    found = storage.patches(is_rest_zero=not is_for_gpu)
    if not found:
        return None
    boxes = [(row, *patch[:4], *patch.values.shape[-2:]) for row, patch in found]
    return Patches(array, boxes, torch.cat([patch.values.reshape(-1) for _, patch in found]))


class Recorder:
    """Records one dataset's batches in one process."""

    def __init__(self, settings: RecordingSettings, dataset: Any, collate: Any) -> None:
        self._settings = settings
        self._collate = collate
        can_replay = not is_iterable(dataset)
        client = _core.RenderClient(
            settings.daemon, settings.cache, settings.size, settings.timeout
        )
        self._session = Session(client, settings.checked, settings.caches_pixels, can_replay)
        self._session.last_step = _step_before_fast_collate(dataset, collate)
        self._pause = self._batches_to_pause = 0
        self._began = 0.0
        self._keeps_images = False
        self._planned: list[Storage] = []
        self._outer: Session | None = None
        self.is_recording = False

    def begin(self, mode: Mode) -> None:
        """From here to end(), this thread's images are deferred, unless recording has paused."""
        session = self._session
        if self._batches_to_pause and mode != Mode.TRIAL:
            self._batches_to_pause -= 1
        elif mode != Mode.UNRECORDED and not session.is_stopped:
            self._start(mode == Mode.CAREFUL or self._keeps_images)

    def _start(self, is_careful: bool) -> None:
        self._session.begin_batch(is_careful)
        self._began = time.thread_time() - self._session.check_seconds
        HOOKS.acquire()
        self._outer, this_thread.session = this_thread.session, self._session
        self.is_recording = True

    def end(self) -> Findings | None:
        if not self.is_recording:
            return None
        self.is_recording = False
        this_thread.session = self._outer
        session = self._session
        findings = session.findings
        # First, so that the garbage collector, which then resumes, has less to go through.
        session.begin_batch(is_careful=False)
        HOOKS.release()
        findings.python_seconds = time.thread_time() - session.check_seconds - self._began
        self._pause = 0 if findings.given else min(2 * self._pause + 1, 2 * _LONGEST_PAUSE)
        self._batches_to_pause = self._pause // 2
        return findings

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        session, this_thread.session = this_thread.session, None
        try:
            yield
        finally:
            this_thread.session = session

    @property
    def has_opened_images(self) -> bool:
        return self._session.findings.opened > 0

    def collate(self, samples: Any) -> Any:
        if not self.is_recording or not self._session.findings.opened:
            return self._collate(samples)
        self._session.is_collating = True
        try:
            if self._collate is torch.utils.data.default_collate:
                return self._collate(samples)
            with DeferringBuffers():
                return self._collate(samples)
        finally:
            self._session.is_collating = False

    def record(
        self, make: Callable[[], Any], mode: Mode, position: int = 0
    ) -> tuple[Any, Pending | None, Findings | None]:
        """`make` gives the same batch if it is called again, which it is if a file is damaged."""
        self.begin(mode)
        if not self.is_recording:
            return make(), None, None
        session = self._session
        try:
            try:
                batch, pending = self._record_once(make, mode)
            except Replay:
                self.end()
                self._start(is_careful=True)
                session.findings.has_met_damage = True
                batch, pending = self._record_once(make, mode)
            self._note_in_flight(position)
        except RuntimeError as error:
            if not private.is_about_missing_memory(error):
                raise
            session.stop("compiled code takes the address of a tensor's values")
            batch, pending = make(), None
        finally:
            findings = self.end()
        return batch, pending, findings

    def _note_in_flight(self, position: int) -> None:
        in_flight = self._session.in_flight
        in_flight.pop(position, None)
        in_flight[position] = InFlight(self._session.sources_by_inode, self._planned)
        self._planned = []
        if len(in_flight) > self._settings.batches_in_flight:
            del in_flight[next(iter(in_flight))]

    def arrays_as_recorded(self, position: int) -> list[Any] | None:
        """Of a batch that the daemon has failed on, if the dataset itself has changed its files."""
        files, storages = self._session.in_flight.pop(position, InFlight({}, []))
        if not any(
            isinstance(source.location, bytes) for some in files.values() for source in some
        ):
            return None
        try:
            realize_together(storages)
        except Exception:
            # One is damaged as well, which making the batch again will show.
            return None
        return [storage.real for storage in storages]

    def _record_once(self, make: Callable[[], Any], mode: Mode) -> tuple[Any, Pending | None]:
        session = self._session
        try:
            batch, pending = self.detach(make(), mode)
        except Exception:
            # Pillow may have raised before this did.
            self._verify_the_rest()
            raise
        self._verify_the_rest()
        # What is still alive, the dataset has kept.
        kept = [each() for each in session.images], [each() for each in session.storages]
        # A replay would find a damaged image among those, and not open it again.
        self._keeps_images = any(
            isinstance(each, DeferredImage | Storage) for some in kept for each in some
        )
        self._realize(*kept)
        return batch, pending

    def _verify_the_rest(self) -> None:
        """Pillow would have raised also for an image that is of no further use."""
        session = self._session
        if session.must_replay and not session.is_careful:
            raise Replay
        sources = [source for source in session.unverified if not source.is_whole]
        if sources and not session.verify(sources):
            for source in sources:
                if not source.is_whole:
                    with_pillow(source.decode)

    def _realize(self, some_images: list[Any], storages: list[Any]) -> None:
        images.fetch_together(some_images)
        for image in some_images:
            images.realize(image, None)
        if storages := [storage for storage in storages if storage is not None]:
            realize_together(storages)

    def detach(self, batch: Any, mode: Mode) -> tuple[Any, Pending | None]:
        """Puts placeholders where the daemon will fill the batch in, and makes the rest real."""
        session = self._session
        if not self.is_recording or not (
            session.images or session.storages or session.has_deferred
        ):
            return batch, None
        session.has_deferred = True
        found = self._find(batch)
        pillows = [each for each in found.values() if isinstance(each, DeferredImage)]
        if pillows:
            session.findings.demands["a batch that holds Pillow's images"] += len(pillows)
        tensors = {key: each for key, each in found.items() if is_pending(each)}
        if self._settings.dtype or self._settings.channels_last:
            leaves = [
                leaf for leaf in torch.utils._pytree.tree_leaves(batch) if id(leaf) in tensors
            ]
            tensors |= {id(leaf): self._converted(leaf) for leaf in leaves}
        storages = list(
            dict.fromkeys(view_of(each).storage for each in tensors.values() if is_pending(each))
        )
        self._realize(
            pillows,
            [each for each in storages if mode == Mode.TRIAL or not _is_mostly_deferred(each)],
        )
        arrays, pending = self._plan([each for each in storages if each.real is None])

        def replace(given: Any) -> Any:
            tensor = tensors.get(id(given), given)
            if not is_pending(tensor):
                return real_of(tensor) if isinstance(tensor, DeferredTensor) else tensor
            view = view_of(tensor)
            place = arrays[view.storage], view.shape, view.strides, view.offset
            return Placeholder(*place, tensor._kind, users_attributes(tensor))

        return Replacer(DeferredTensor, replace)(batch) if found else batch, pending

    def _find(self, batch: Any) -> dict[int, Any]:
        """By id, the deferred objects that can be replaced. Others are later made as they stand."""
        found = _found_in(batch, (DeferredTensor, DeferredImage))
        if self._settings.is_for_gpu:
            # What the trainer would not move must stay on the host.
            staying = [
                leaf for leaf in torch.utils._pytree.tree_leaves(batch) if not hasattr(leaf, "to")
            ]
            on_host = _found_in(staying, DeferredTensor).values()
            realize_together([view_of(each).storage for each in on_host if is_pending(each)])
        return found

    def _converted(self, tensor: Any) -> Any:
        """As the loader's `dtype` and `channels_last` ask, which the trainer then finds done."""
        settings = self._settings
        if tensor.dim() == 4 and settings.dtype and tensor.is_floating_point():
            tensor = tensor.to(settings.dtype)
        if tensor.dim() == 4 and settings.channels_last and min(tensor.shape) > 1:
            tensor = tensor.contiguous(memory_format=torch.channels_last)
        return tensor

    def _plan(self, storages: list[Storage]) -> tuple[dict[Storage, int], Pending | None]:
        if not storages:
            return {}, None
        session, plan = self._session, Plan()
        arrays = {storage: storage.add_to(plan) for storage in storages}
        recipes = plan.recipes()
        session.check(recipes)
        if session.is_stopped or plan.content_bytes() > MAX_BATCH_CONTENT_BYTES:
            realize_together(storages)
            return {}, None
        # Copies, since a storage that stays alive counts as kept by the dataset.
        self._planned = list(map(copy.copy, storages)) if session.sources_by_inode else []
        # If one of these is damaged, the trainer has the batch made again.
        planned = {recipe.source for recipe in recipes}
        session.unverified = [source for source in session.unverified if source not in planned]
        session.findings.given += len(recipes)
        is_for_gpu = self._settings.is_for_gpu
        patches = [_patches_of(storage, array, is_for_gpu) for storage, array in arrays.items()]
        programs = plan.programs(session.fixed_operations)
        attachment = attach_contents(programs)
        outline = [(recipe.source.size, recipe.operations) for recipe in recipes[:4]]
        return arrays, Pending(
            _core.serialize_programs(programs, plan.arrays, plan.tables),
            attachment,
            [each for each in patches if each],
            zlib.crc32(ascii(outline).encode()).to_bytes(4, "little"),
        )
