"""The question of `cpuaudit who`, and how it is put to one host."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.accounting import look
from cpuaudit.accounting.look import Look
from cpuaudit.accounting.readings import Readings
from cpuaudit.accounting.ticket.subject import cpus_of, judged_containers
from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model.containers import Container, Pod
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node import Node, coverage
from cpuaudit.rules.engine import Judgement
from cpuaudit.sources.source import HostEvidence
from cpuaudit.text import distinct, grouped


class Reply(NamedTuple):
    """What one host showed."""

    looks: list[Look]
    gaps: list[str]
    other_names: list[str]  # of the pods that it has in the namespace that was asked about
    lacks_kubelet: bool = False


@dataclass(frozen=True)
class Question:
    """Which CPUs to look at: some by number, those of a pod or a workload, or by default the platform's."""

    cpus: CpuSet | None
    pod: str | None  # NAMESPACE/NAME
    seconds: float

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 3600:
            raise UsageError(f"--sample takes up to 3600 seconds, not {self.seconds}")
        if self.cpus is not None and self.pod is not None:
            raise UsageError("--cpus and --pod each choose the CPUs; give one")
        if self.pod is not None and not (self.pod.count("/") == 1 and all(self.pod.split("/"))):
            raise UsageError(f"--pod takes NAMESPACE/NAME, of a pod or of a workload, not {self.pod!r}")

    def put_to(self, evidence: HostEvidence, judgement: Judgement) -> Reply | None:
        """Look at one host. None if it has nothing to show."""
        node = judgement.node
        if self.pod:
            return self._about_pods(evidence, judgement, *self.pod.split("/"))
        has_kubelet = coverage.has_kubelet(node)
        if not (has_kubelet or node.parsed.processes or node.parsed.interrupts):
            return None
        cpus, name = self._cpus_on(node)
        readings, gaps = self._read(evidence)
        if not has_kubelet:  # the scan gave up on this host, so nothing else reports what it lost
            gaps += (gap.text for gap in node.parsed.gaps if gap.vital)
        return Reply([look.at_cpus(judgement, cpus, name, readings)], gaps, [], lacks_kubelet=not has_kubelet)

    def _cpus_on(self, node: Node) -> tuple[CpuSet, str]:
        """Return the CPUs, and what to call them."""
        if self.cpus:
            if node.online and not self.cpus <= node.online:
                raise AuditError(f"it has no online {(self.cpus - node.online).in_words}; its CPUs are {node.online}")
            return self.cpus, self.cpus.in_words
        if node.platform is None:
            raise AuditError("the platform CPUs are unknown; give --cpus or --platform-cpus")
        return node.platform.value, f"Platform {node.platform.value.in_words}"

    def is_about(self, pod: Pod) -> bool:
        """Return whether a pod of the API is the one that was asked about, or a live one of that workload."""
        names = (f"{pod.namespace}/{pod.name}", f"{pod.namespace}/{pod.workload.name}")
        return self.pod in names and not (pod.finished or pod.deleted)

    def _about_pods(self, evidence: HostEvidence, judgement: Judgement, namespace: str, name: str) -> Reply:
        node = judgement.node
        live = [each for each in node.containers if each.namespace == namespace and each.state != "exited"]
        pods = _pods_called(name, live)
        placed = {pod: containers for pod, containers in pods.items() if cpus_of(node, judged_containers(containers))}
        wanted = distinct((*pods, *(pod.name for pod in node.api.pods if self.is_about(pod))))
        gaps = [f"nothing shows where {namespace}/{pod} runs, or that it does" for pod in wanted if pod not in placed]
        if not placed:
            return Reply([], gaps, [each.pod for each in live if each.pod])
        readings, lost = self._read(evidence)
        return Reply(look.at_pods(judgement, list(placed.values()), readings), [*gaps, *lost], [])

    def _read(self, evidence: HostEvidence) -> tuple[Readings, list[str]]:
        """Read the counters. Also say which of them could not be read."""
        samples = evidence.sample_counters(self.seconds)
        if samples is None:
            evidence.add_totals()
        lost = [missing.reason for missing in samples.second.missing] if samples else []
        return Readings(evidence.capture, samples), lost


def _pods_called(name: str, containers: list[Container]) -> dict[str | None, list[Container]]:
    """Return the containers of the pod with this name, or else of each pod of the workload, by the pod's name."""
    chosen = [each for each in containers if each.pod == name]
    chosen = chosen or [each for each in containers if each.workload and each.workload.name == name]
    return {pod[0].pod: pod for pod in grouped(chosen, lambda each: each.pod)}
