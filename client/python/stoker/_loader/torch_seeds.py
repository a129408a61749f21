"""seed="torch": each pass draws from the generators what torch's loader would, and when."""

import base64
import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stoker import _core
from stoker._errors import ConfigError
from stoker._settings.arguments import LoaderArguments
from stoker._settings.samplers import EagerDraw, PassSeeds, SamplerReader
from stoker._torch import torch

# Several, since other passes may begin between a pass's start and the call of state_dict().
_KEPT_PASSES = 8


def _generator_of(sampler: Any) -> Any:
    """Its own, that of a sampler that it wraps, or the global one."""
    for _ in range(4):
        if isinstance(generator := getattr(sampler, "generator", None), torch.Generator):
            return generator
        sampler = getattr(sampler, "batch_sampler", getattr(sampler, "sampler", None))
    return torch.default_generator


@functools.lru_cache(_KEPT_PASSES)
def _packed(generator_state: bytes) -> str:
    """Accelerate asks for the loader's state at every batch."""
    return base64.b64encode(zlib.compress(generator_state)).decode()


@dataclass
class TorchPass:
    """What one pass has drawn."""

    seeds: PassSeeds
    # The state of the sampler's generator, before the sampler's first draw.
    generator_state: bytes = b""
    reader: SamplerReader | None = None
    draw: EagerDraw | None = None

    def read(
        self,
        sampler: Any,
        batch_size: int | None,
        arguments: LoaderArguments,
        make_reader: Callable[[Any], SamplerReader],
    ) -> SamplerReader:
        """Draws the sampler, at the first call. A resumed pass draws what it drew before."""
        if self.reader is not None:
            return self.reader
        generator = _generator_of(sampler)
        before = generator.get_state()
        if is_resumed := bool(self.generator_state):
            generator.set_state(
                torch.frombuffer(bytearray(self.generator_state), dtype=torch.uint8)
            )
        else:
            self.generator_state = before.numpy().tobytes()
        try:
            if batch_size and EagerDraw.suits(sampler):
                ahead = arguments.num_workers * (arguments.prefetch_factor or 2)
                self.draw = EagerDraw(sampler, batch_size, ahead)
                if is_resumed:
                    self.draw.note_batches(len(sampler) + 1)
                sampler = self.draw.indices
            self.reader = make_reader(sampler)
            self.reader.draw_now()
        finally:
            # The script restores that one itself, to a moment after this draw.
            if is_resumed and generator is torch.default_generator:
                generator.set_state(before)
        return self.reader

    def take(self, take: Callable[[], Any]) -> Any:
        if self.draw is not None:
            self.draw.note_batches(1)
        return take()


class TorchSeeds:
    """Draws the seeds of one loader's passes, and saves them in its resume state."""

    def __init__(self) -> None:
        self._base_seed: int | None = None
        # By epoch, the sampler's generator and the base seed.
        self._drawn: dict[int, tuple[bytes, int]] = {}
        self._resumed_epoch: int | None = None

    def begin_pass(self, arguments: LoaderArguments, engine: _core.Engine) -> TorchPass:
        epoch, state = engine.next_epoch(), b""
        keeps_workers = arguments.persistent_workers and arguments.num_workers > 0
        if epoch == self._resumed_epoch and engine.next_position() > 0:
            state, self._base_seed = self._drawn[epoch]
        elif self._base_seed is None or not keeps_workers:
            drawn = torch.empty((), dtype=torch.int64, device="cpu")
            self._base_seed = int(drawn.random_(generator=arguments.generator))
        base = self._base_seed
        return TorchPass(
            PassSeeds(base, hash((base, epoch)) % 2**63 if keeps_workers else base), state
        )

    def note_outer_pass(self, epoch: int, drawn: TorchPass) -> None:
        """Keeps the draws of a pass that is not nested, since a state may be saved in it."""
        self._drawn.pop(epoch, None)
        self._drawn[epoch] = drawn.generator_state, drawn.seeds.base
        if len(self._drawn) > _KEPT_PASSES:
            del self._drawn[next(iter(self._drawn))]

    def add_to(self, state: dict[str, Any]) -> None:
        if (drawn := self._drawn.get(state["epoch"])) is not None:
            state["torch_pass"] = {"base_seed": str(drawn[1]), "generator_state": _packed(drawn[0])}

    def load(self, state: dict[str, Any], engine: _core.Engine) -> None:
        """Restores a pass's draws from a state that the engine has already accepted."""
        self._resumed_epoch = None
        if (saved := state.get("torch_pass")) is None:
            return
        try:
            generator_state = zlib.decompress(base64.b64decode(saved["generator_state"]))
            self._base_seed = int(saved["base_seed"])
        except (KeyError, ValueError, zlib.error) as error:
            raise ConfigError("the resume state is damaged; pass what state_dict() gave") from error
        # Another rank's sampler may have drawn other indices.
        is_own = state.get("sampled_rank") in (None, engine.augment_keys()[1])
        self._resumed_epoch = int(state["epoch"])
        self._drawn[self._resumed_epoch] = generator_state if is_own else b"", self._base_seed
