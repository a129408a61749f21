"""The trainer's side of recording: it sums up the workers' findings, and directs them."""

from collections.abc import Callable

from stoker._errors import warn
from stoker._recording.findings import Findings, Mode

# For so many batches after one with a damaged file, checking each file beforehand is taken to be
# cheaper than making batches twice.
_CAREFUL_BATCHES = 16
# This many failures in a row cannot be blamed on damaged files.
_MAX_FAILURES = 4


class RecordingControl:
    """Chooses the mode of each of a loader's batches, and decides when to stop recording."""

    def __init__(self, on_no_images: Callable[[], None]) -> None:
        self.findings = Findings()
        self.has_findings = False
        # Why recording has been given up.
        self.stop_reason: str | None = None
        self._on_no_images = on_no_images
        self._careful_batches = 0
        self._failures = 0

    @property
    def is_recording(self) -> bool:
        return self.findings.opened > 0 and not self.stop_reason

    def next_mode(self) -> Mode:
        if self.stop_reason:
            return Mode.UNRECORDED
        self._careful_batches = max(self._careful_batches - 1, 0)
        return Mode.CAREFUL if self._careful_batches else Mode.RECORDED

    def note(self, findings: Findings | None) -> None:
        if findings is None:
            return
        self.findings.add(findings)
        self.has_findings = True
        if findings.has_met_damage:
            self._careful_batches = _CAREFUL_BATCHES
        if findings.stop_reason:
            self.stop(findings.stop_reason)
        if not self.findings.opened:
            self._on_no_images()

    def note_success(self, daemon_seconds: float) -> None:
        self.findings.daemon_seconds += daemon_seconds
        self._failures = 0

    def note_failure(self, error: Exception, mode: Mode) -> None:
        """The daemon has failed on a batch that was recorded in that mode."""
        self._careful_batches = _CAREFUL_BATCHES
        self._failures += mode == Mode.CAREFUL
        if self._failures == _MAX_FAILURES:
            self.stop(f"the daemon fails on its batches: {error}")

    def stop(self, reason: str) -> None:
        if self.stop_reason is None:
            self.stop_reason = reason
            warn(f"this loader now runs in Python, at torch's speed, because {reason}")
