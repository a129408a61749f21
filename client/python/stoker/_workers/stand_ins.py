"""Skips damaged samples in the worker, where the dataset has its open files."""

import traceback
from typing import Any

from stoker import _core
from stoker._errors import SampleError

# These have exceptions of their own for a damaged file, or raise general ones from within.
_DECODERS = ("PIL.", "soundfile.", "av.", "torchcodec.", "torchvision.io.", "torchaudio.")


def is_damage(error: BaseException) -> bool:
    if isinstance(error, OSError | SampleError):
        return True
    homes = [kind.__module__ for kind in type(error).__mro__]
    if isinstance(error, SyntaxError | EOFError | RuntimeError):
        frames = traceback.walk_tb(error.__traceback__)
        homes += [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    return any(f"{home}.".startswith(_DECODERS) for home in homes)


class NeedsMoreStandIns(Exception):
    """All the replacement samples that the trainer sent for a row are damaged too."""


class StandIns:
    """Replaces damaged samples with readable ones, during one attempt at a batch."""

    def __init__(self, samples: list[Any], candidates: list[int]) -> None:
        """Each row has equally many candidates, or none if the samples are no numbers."""
        self.samples = list(samples)
        # By row, what is wrong with its own sample.
        self.skipped: dict[int, str] = {}
        self._candidates = candidates
        self._each = len(candidates) // len(samples)
        self._steps = [0] * len(samples)

    def replace(self, row: int, error: Exception) -> None:
        message = f"cannot read sample {self.samples[row]}: {error}"
        if self._steps[row] == self._each:
            if 0 < self._each < _core.MAX_STAND_IN_SEARCH:
                raise NeedsMoreStandIns
            raise SampleError(message + "; and nothing can stand in") from error
        self.skipped.setdefault(row, message.encode(errors="replace").decode())
        self.samples[row] = self._candidates[row * self._each + self._steps[row]]
        self._steps[row] += 1
