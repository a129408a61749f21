"""What loader.explain() gives."""

from dataclasses import dataclass

from stoker._recording.findings import Findings

_HEADLINES = {
    "native": "The daemon makes the samples. No Python code runs for them.",
    "recorded": "Your code runs in Python and is recorded, and the daemon makes the pixels.",
    "python": "Your code makes the samples in Python, at torch's speed.",
}
_MAX_DEMANDS = 20


@dataclass(frozen=True)
class Explanation:
    """How a loader runs, and why. Print it to read both.

    Attributes:
        execution: "native", "recorded" or "python".
        reasons: What keeps the loader from running faster.
    """

    execution: str
    reasons: list[str]

    def __str__(self) -> str:
        lines = [f"{self.execution}: {_HEADLINES[self.execution]}"]
        return "\n".join(lines + [f"  - {reason}" for reason in self.reasons])

    __repr__ = __str__


def reasons_in(findings: Findings) -> list[str]:
    """What recording has left to Python."""
    total = findings.python_seconds + findings.daemon_seconds
    share = findings.python_seconds / total if total else 1
    return [
        f"pixels on demand for {call}; {share:.0%} of the time stays in Python"
        for call, _ in findings.demands.most_common(_MAX_DEMANDS)
    ] + [f"Pillow decodes {kind}" for kind in findings.undeferred_files]
