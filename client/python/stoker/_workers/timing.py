"""Where the time of making a batch goes, for the diagnosis that `stoker status` gives."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from stoker._recording.findings import Findings

# Asking the kernel would be a noticeable part of a quicker batch.
_SLOW_BATCH_SECONDS = 2e-3


class BatchTimes(NamedTuple):
    """In seconds. PythonUsage in proto/protocol.proto explains them."""

    busy: float = 0
    collate: float = 0
    queued: float = 0
    render_wait: float = 0
    asleep: float = 0
    render: float = 0


def _cpu_and_queued_seconds() -> tuple[float, float] | None:
    """None on a kernel that keeps no account of waiting for a CPU."""
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as figures:
            return time.process_time(), int(figures.read().split()[1]) / 1e9
    except OSError:
        return None


class BatchTimer:
    def __init__(self) -> None:
        self._was_slow = True
        self.start()

    def start(self) -> None:
        self._before = _cpu_and_queued_seconds() if self._was_slow else None
        self._began, self._collate_seconds = time.perf_counter(), 0.0

    def collate(self, collate: Callable[[Any], Any], samples: Any) -> Any:
        began = time.perf_counter()
        batch = collate(samples)
        self._collate_seconds += time.perf_counter() - began
        return batch

    def stop(self, findings: Findings | None) -> BatchTimes:
        busy = time.perf_counter() - self._began
        self._was_slow = busy > _SLOW_BATCH_SECONDS
        wait, render = (
            (findings.render_wait_seconds, findings.daemon_seconds) if findings else (0, 0)
        )
        queued = asleep = 0.0
        if self._before and (after := _cpu_and_queued_seconds()):
            queued = after[1] - self._before[1]
            asleep = max(busy - (after[0] - self._before[0]) - queued - wait, 0)
        return BatchTimes(busy, self._collate_seconds, queued, wait, asleep, render)
