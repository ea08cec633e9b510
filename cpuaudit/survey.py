"""Reads a host in passes: the costly evidence only when a first judgement shows that it is wanted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timezone

from cpuaudit import audit
from cpuaudit.audit import Judgement
from cpuaudit.capture import Capture, Kind, Missing
from cpuaudit.errors import AuditError
from cpuaudit.parsers import kubelet_config
from cpuaudit.parsers.kube import Cluster
from cpuaudit.policy import Policy
from cpuaudit.sources import kube, remote, sampling, wanted
from cpuaudit.sources.deadline import Deadline
from cpuaudit.sources.shell import Shell

_RECONCILE_MARGIN_SECONDS = 2


@dataclass(frozen=True)
class Live:
    """What a running host offers beyond its files."""

    shell: Shell
    root: str
    deadline: Deadline


@dataclass(frozen=True)
class Surveyor:
    policy: Policy
    cluster: Cluster | None  # given for the whole run
    uses_api: bool
    takes_everything: bool

    def judge(self, capture: Capture) -> Judgement:
        return audit.judge(capture, self.policy, self.cluster_of(capture))

    def cluster_of(self, capture: Capture) -> Cluster | None:
        return (self.cluster or kube.in_capture(capture)) if self.uses_api else None

    def wants_rotated_logs(self, capture: Capture) -> bool:
        return self.takes_everything or self.judge(capture).wants_rotated_logs

    def survey(self, reader: sampling.Reader, blank: Capture, live: Live | None = None) -> Judgement:
        capture = self._sample(reader, blank, live)
        judgement = self.judge(capture)
        try:
            if live and judgement.wants_second_sample:
                pause = judgement.node.kubelet.reconcile_seconds + _RECONCILE_MARGIN_SECONDS
                if live.deadline.remaining < pause + _RECONCILE_MARGIN_SECONDS:
                    capture.notes.append("--timeout left no time to confirm a disagreement with a second sample")
                else:
                    live.deadline.sleep(pause)
                    capture = replace(self._sample(reader, blank, live), earlier=capture)
                judgement = self.judge(capture)
            if self.takes_everything or judgement.wants_rotated_logs:
                reader.collect([wanted.ROTATED_LOGS]).fill(capture)
                judgement = self.judge(capture)
        except AuditError as error:
            capture.missing.append(Missing(None, str(error)))
            judgement = self.judge(capture)
        return judgement

    def _sample(self, reader: sampling.Reader, blank: Capture, live: Live | None) -> Capture:
        if live is None:
            return sampling.sample(reader, blank, (*wanted.SAMPLE, wanted.LOGS, *wanted.COLLECTED))
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        capture = sampling.sample(reader, replace(blank, taken_at=now), (*wanted.SAMPLE, wanted.LOGS))
        if not any(log.text or log.path.endswith(("daemon.log", "kubelet.log")) for log in capture.of(Kind.LOG)):
            capture.add(Kind.LOG, remote.journal(live.shell, live.root))
        if self.uses_api and self.cluster is None:
            _ask_host_kubectl(capture, live)
        return capture


def _ask_host_kubectl(capture: Capture, live: Live) -> None:
    flags = {key: flag.value for key, flag in kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS)).items()}
    name = flags.get("hostname-override") or next((item.text for item in capture.of(Kind.HOSTNAME)), None)
    cluster = name and kube.from_host(live.shell, live.root, name, flags.get("kubeconfig"), live.deadline.remaining)
    if cluster:
        capture.add(Kind.API, kube.as_item(cluster, name and name.lower()))
