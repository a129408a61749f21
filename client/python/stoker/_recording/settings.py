"""What a worker needs to record for its loader. Importing this needs no Pillow."""

import importlib
import importlib.util
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RecordingSettings:
    # As Engine.daemon() gives it.
    daemon: tuple[bytes, int, bool]
    cache: int
    caches_pixels: bool
    size: int
    timeout: float | None
    dtype: Any
    channels_last: bool
    is_for_gpu: bool
    # The most batches of one worker that the trainer may not have taken yet.
    batches_in_flight: int
    # The trainer adds to these, so that the next pass's workers need not check them again.
    checked: set[Any] = field(default_factory=set)


def recorder_class() -> Any:
    """This imports Pillow."""
    return importlib.import_module("stoker._recording.recorder").Recorder


def why_not_recordable() -> str | None:
    """As far as the installed libraries decide it."""
    if importlib.util.find_spec("PIL") is None:
        return "Pillow is not installed"
    reason: str | None = importlib.import_module("stoker._recording.private").missing_part()
    return reason
