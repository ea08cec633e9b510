"""Takes the monitor's samples, and leaves out every second one while nothing is seen to change."""

from __future__ import annotations

from cpuaudit.model.identity import LOCAL_TARGET
from cpuaudit.model.method import Method
from cpuaudit.monitor.changes import have_same_cpu_lists
from cpuaudit.monitor.log_follower import LogFollower
from cpuaudit.node.history import oldest_first
from cpuaudit.parsers import cpu_stats
from cpuaudit.parsers.cpu_stats import CpuStats
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.cgroup_tree import Level
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.host.local import LocalReader

_CPU_TIME = tuple(spec._replace(levels=(Level.CONTAINER,)) for spec in evidence.CPU_STATS)
_WATCHED = [spec for spec in evidence.SAMPLE if not spec.kind.has(Trait.DETAIL)]
_DETAILS = [spec for spec in evidence.SAMPLE if spec.kind.has(Trait.DETAIL)]


class Sampler:
    """Reads one host again and again."""

    def __init__(self, root: str, own_pod_uid: str | None) -> None:
        self._reader = LocalReader(root)
        self._detail_reader = LocalReader(root)  # a reader remembers only the files of its last sample
        self.log = LogFollower(self._reader.folder)
        self._own_pod_uid = own_pod_uid
        self._last: Capture | None = None

    def sample(self) -> Capture:
        """Read only the evidence in which a new fault would show. Call `add_details` before judging it."""
        self._last = None
        blank = Capture(LOCAL_TARGET, Method.LOCAL, own_pod_uid=self._own_pod_uid)
        capture = sampling.sample(self._reader, blank, _WATCHED)
        capture.items[Kind.LOG] = [self.log.read()]
        self._last = capture
        return capture

    def add_details(self, capture: Capture) -> None:
        self._detail_reader.collect(_DETAILS).fill(capture)

    def cpu_time_if_unchanged(self) -> dict[str, CpuStats] | None:
        """Take a cheap look between two samples. Return the containers' CPU time, or None if a sample is needed.

        The masks, interrupts and configuration are most of a sample's cost, and so wait for at most one read.
        """
        last, self._last = self._last, None
        if last is None or [self.log.read()] != last.of(Kind.LOG):
            return None
        state = sampling.following_flags(evidence.SAMPLE, last)[0]
        now = self._reader.collect([state, evidence.CPUSETS, *_CPU_TIME], glance=True).fill(
            Capture(LOCAL_TARGET, Method.LOCAL)
        )
        if now.missing or not have_same_cpu_lists(now, last):
            return None
        return cpu_stats.parse(now.of(Kind.CPU_STATS))

    def add_rotated_logs(self, capture: Capture) -> None:
        rotated = self._reader.collect([evidence.ROTATED_LOGS], glance=True).fill(Capture(LOCAL_TARGET, Method.LOCAL))
        self.log.add_history(oldest_first(rotated.of(Kind.ROTATED_LOG)))
        capture.items[Kind.LOG] = [self.log.read()]
