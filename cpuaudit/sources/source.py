"""The interface of a source: it gives the hosts behind one target, and each host gives Captures."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from cpuaudit.sources.capture import Capture


class CounterSamples(NamedTuple):
    """Two readings of a host's counters."""

    first: Capture
    second: Capture
    seconds: float  # the pause between them
    script_seconds: float  # the CPU time of the script that took the first, if one did
    skew_seconds: float  # by how much the time between the two can differ from one counter to another


class FilePlace(NamedTuple):
    """Where among the files of a run a host was found."""

    path: tuple[str, ...]  # the folders and archives that lead to it, from the root of the file system
    within: str = ""  # its bundle, folder or line in its target, which tells it from a namesake there
    is_listing: bool = False  # it is only a node that a listing of the API names
    unused: tuple[tuple[str, str], ...] = ()  # if it is no host, but files without evidence: each with a remark


class HostEvidence:
    """One host of a source. This base class is evidence that was read once and has no more to give."""

    place: FilePlace | None = None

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
