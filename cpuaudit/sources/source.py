"""The interface of a source: it gives the hosts behind one target, and each host gives Captures."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from cpuaudit.sources.capture import Capture


class CounterSamples(NamedTuple):
    """Two readings of a host's counters, and what the first cost."""

    first: Capture
    second: Capture
    own_seconds: float
    own_pid: int | None  # of cpuaudit, if it runs on that host


class HostEvidence:
    """One host of a source. This base class is evidence that was read once and has no more to give."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture

    def sample_again(self, after_seconds: float) -> bool:
        """Wait, and replace `capture` with a new sample that remembers it. False if the host is not running."""
        return False

    def add_totals(self) -> None:
        """Add to `capture` the counters of CPU time and interrupts since the start, if they have yet to be read."""

    def sample_counters(self, seconds: float) -> CounterSamples | None:
        """Read the counters twice, some seconds apart. None if the host is not running."""
        return None

    def add_rotated_logs(self) -> bool:
        """Add the rotated logs to `capture`. False if there are no more to read."""
        return False


class Source(Protocol):
    """One target: a live host, a folder, an archive or a paste."""

    target: str  # as the user wrote it

    def open(self) -> AbstractContextManager[Iterable[HostEvidence]]:
        """Read its hosts, or raise an AuditError that says why not."""
