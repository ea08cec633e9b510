"""A running host, reached through any transport."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from time import monotonic

from cpuaudit.model import identity
from cpuaudit.model.method import Method
from cpuaudit.parsers import kubelet_config
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.api import kubectl, listings
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.host import remote
from cpuaudit.sources.host.local import LocalReader
from cpuaudit.sources.source import CounterSamples, HostEvidence
from cpuaudit.transports.deadline import Deadline
from cpuaudit.transports.shell import Session, Transport

_SECONDS_FOR_A_SAMPLE = 2
_PACE_VARIES_BY = 0.1


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


@dataclass
class LiveSource:
    """One running host."""

    target: str
    transport: Transport
    root: str
    timeout: float
    interrupted: threading.Event
    asks_own_kubectl: bool  # no API was given for the whole run
    system: str | None = None
    address: str | None = None  # as the user named it, which tells one system's controller-0 from another's
    asks_a_subclouds_kubectl: bool = False  # if it turns out to be in a subcloud of `system`

    @contextmanager
    def open(self) -> Iterator[list[LiveHost]]:
        with Deadline(self.timeout, self.interrupted) as deadline, self.transport.open(deadline) as session:
            yield [LiveHost(self, session, deadline)]


class LiveHost(HostEvidence):
    """A host with an open session, which can be read again."""

    def __init__(self, source: LiveSource, session: Session, deadline: Deadline) -> None:
        self._source, self._shell, self._deadline = source, session.shell, deadline
        self._blank = Capture(
            source.target, source.transport.method, system=source.system, own_pod_uid=session.own_pod_uid
        )
        if session.why_not_root and session.password_was_rejected:
            self._blank.missing.append(Missing(None, session.why_not_root))
        elif session.why_not_root:
            self._blank.notes.append(f"read without root: {session.why_not_root}")
        # This machine's files can be read without starting a process.
        is_local = source.transport.method is Method.LOCAL
        self._reader = LocalReader(source.root) if is_local else remote.RemoteReader(session.shell, source.root)
        super().__init__(self._sample())

    def sample_again(self, after_seconds: float) -> bool:
        if self._deadline.remaining < after_seconds + _SECONDS_FOR_A_SAMPLE:
            self.capture.notes.append("--timeout left no time to confirm a disagreement with a second sample")
        else:
            self._deadline.sleep(after_seconds)
            self.capture = replace(self._sample(), earlier=self.capture)
        return True

    def add_totals(self) -> None:
        self._reader.collect(evidence.TOTALS).fill(self.capture)

    def sample_counters(self, seconds: float) -> CounterSamples:
        first, script_seconds, first_took = self._read_counters()
        with self._deadline.paused():
            self._deadline.sleep(seconds)
        second, _, second_took = self._read_counters()
        # The files are read in the same order each time, so only a change of pace puts them out of step.
        skew = abs(second_took - first_took) + _PACE_VARIES_BY * min(first_took, second_took)
        return CounterSamples(first, replace(second, taken_at=first.taken_at), seconds, script_seconds, skew)

    def _read_counters(self) -> tuple[Capture, float, float]:
        """Read the counters once. Also return the CPU time of the script that did so, and how long it took."""
        started, capture = monotonic(), Capture(self._source.target, self.capture.method, _now())
        collector = self._reader.collect(evidence.RATES)
        return collector.fill(capture), collector.own_seconds, monotonic() - started

    def add_rotated_logs(self) -> bool:
        self._reader.collect([evidence.ROTATED_LOGS]).fill(self.capture)
        return bool(self.capture.of(Kind.ROTATED_LOG))

    def _sample(self) -> Capture:
        capture = sampling.sample(
            self._reader, replace(self._blank, taken_at=_now()), (*evidence.SAMPLE, evidence.LOGS)
        )
        if self._source.address:
            capture.system = identity.system_at(self._source.address, capture.hostname, self._source.system)
        has_log = any(log.text or log.path.endswith(("daemon.log", "kubelet.log")) for log in capture.of(Kind.LOG))
        if not has_log and capture.method is not Method.DEBUG_POD:  # whose image has no journalctl
            capture.add(Kind.LOG, remote.journal(self._shell, self._source.root))
        is_a_subcloud = self._source.system not in (None, capture.system)  # which the controller's API does not know
        if self._source.asks_own_kubectl or (is_a_subcloud and self._source.asks_a_subclouds_kubectl):
            self._ask_kubectl(capture)
        return capture

    def _ask_kubectl(self, capture: Capture) -> None:
        flags = {key: flag.value for key, flag in kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS)).items()}
        name = flags.get("hostname-override") or next((item.text for item in capture.of(Kind.HOSTNAME)), None)
        if not name:
            return
        cluster = kubectl.from_host(
            self._shell, self._source.root, name, flags.get("kubeconfig"), self._deadline.remaining
        )
        if cluster:
            capture.add(Kind.API, listings.as_item(cluster, name.lower()))
