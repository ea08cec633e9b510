"""A host while it is planned: pods leave it and arrive on it, and kubelet's state follows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from cpuaudit.allocator import Admission, Demand, allocator_of
from cpuaudit.allocator.admission import Grant
from cpuaudit.distributions.interface import PlatformMark
from cpuaudit.model.containers import Container, Pod
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap
from cpuaudit.model.plan import Restart
from cpuaudit.node import Node
from cpuaudit.node.classify import with_role
from cpuaudit.parsers.kube import ApiNode
from cpuaudit.planning.forecast import PLANNED, forecast
from cpuaudit.planning.hosted_pods import HostedPod, pods_on
from cpuaudit.planning.manifests import Manifest
from cpuaudit.planning.survey import without_kernel_evidence
from cpuaudit.rules.describe import cpus_of
from cpuaudit.sources.evidence import Kind


@dataclass(frozen=True)
class Arrival:
    """One pod that was put to a host, and the answer."""

    hosted: HostedPod  # it is on the host only if it was not refused
    admission: Admission
    before: HostedPod | None  # the same pod as it runs now, or one that it replaces
    manifest: Manifest | None
    stalls_rollout: str | None  # why it finds no room while the pod that it replaces still runs


class PlannedHost:
    """One host, as the change has left it so far."""

    def __init__(self, scanned: Node) -> None:
        self.allocator = allocator_of(scanned)
        self.node = without_kernel_evidence(scanned, self.allocator)
        self.hosted_pods = pods_on(self.node)
        self.arrivals: list[Arrival] = []
        self.restart: Restart | None = None
        self._at_first = self.node, self.allocator, list(self.hosted_pods)
        self.cpus_before, self.policy_before = cpus_of(self.as_it_was()), scanned.cpu_manager_policy
        if "cpu" not in (self.allocator.unrequested or ()):
            self.note("without the node's object from the API, the pods' requests were not checked against its room")
        # Where these namespaces' pods run shows how kubelet treats them, even if their labels are unknown.
        self.seen_namespaces = {each.namespace for each in self.node.containers if each.pool != "unknown"}

    @property
    def name(self) -> str | None:
        return self.node.api.node_name or self.node.kubelet.node_name or self.node.name

    @property
    def api_node(self) -> ApiNode | None:
        """The node's object, if it has all its labels and taints."""
        return None if self.node.capture.of(Kind.OLD_FORMAT) else self.node.api.node

    @property
    def has_unknown_pool(self) -> bool:
        """Whether a pod has arrived that takes an unknown set of CPUs from the shared pool."""
        return self.allocator.behaviour.unknown is not None and any(
            each.admission.why_unknown for each in self.arrivals
        )

    def note(self, text: str) -> None:
        self.node = replace(self.node, notes=tuple(dict.fromkeys((*self.node.notes, text))))

    def demand_of(self, pod: Pod) -> Demand:
        return Demand.of(pod, self.node.distribution, self._labels_of(pod.namespace))

    def _labels_of(self, namespace: str | None) -> dict[str, str] | None:
        """Return a namespace's labels. One that the API does not list will be created without any."""
        api = self.node.api
        return api.namespace_labels.get(namespace or "", {} if api.lists_namespaces else None)

    def set_namespace_labels(self, labels_by_namespace: dict[str, dict[str, str]]) -> None:
        """Add labels to namespaces, as `kubectl apply` does. Any other that they have stays."""
        known = self.node.api.namespace_labels
        merged = {name: known.get(name, {}) | labels for name, labels in labels_by_namespace.items()}
        self.node = replace(self.node, api=replace(self.node.api, namespace_labels=known | merged))

    def try_to_admit(self, pod: Pod, demand: Demand | None = None) -> Admission:
        """Return kubelet's answer to a pod, and change nothing. Replicas can share one `demand`."""
        admission = self.allocator.admit(demand or self.demand_of(pod))
        doubts = [] if pod.namespace in self.seen_namespaces else self._doubts_about_pool(pod)
        return admission._replace(doubts=(*doubts, *admission.doubts)) if doubts else admission

    def _doubts_about_pool(self, pod: Pod) -> list[Gap]:
        distribution, container = self.node.distribution, Container.of(pod, None, self._labels_of(pod.namespace))
        if not distribution.pins_platform_pods or distribution.platform_mark(container) is not PlatformMark.UNKNOWN:
            return []
        advice = "give --kubeconfig, or --kube-json with the namespaces, or put its Namespace among the manifests"
        if container.namespace_labels is not None:
            advice = "that depends on StarlingX's release, which --set release= can give"
        return [Gap(f"nothing shows whether kubelet treats the namespace {pod.namespace} as platform; {advice}")]

    def receive(
        self,
        newcomer: HostedPod,
        admission: Admission,
        before: HostedPod | None,
        manifest: Manifest | None = None,
        stalls_rollout: str | None = None,
    ) -> None:
        """Record the answer to a pod, and unless it is refused, give it its CPUs."""
        evidence = manifest.place if manifest else PLANNED
        grants = (
            admission.grants if admission.is_admitted else [Grant(each.name, "unknown") for each in admission.grants]
        )
        containers = tuple(self._placed(each, grant, evidence) for each, grant in zip(newcomer.containers, grants))
        hosted = HostedPod(newcomer.pod, containers, {grant.name: grant.devices for grant in grants if grant.devices})
        if not admission.refusal:
            self.allocator = admission.after
            self.hosted_pods.append(hosted)
        self.arrivals.append(Arrival(hosted, admission, before, manifest, stalls_rollout))

    def _placed(self, container: Container, grant: Grant, evidence: Evidence) -> Container:
        entry = grant.cpus
        if grant.pool == "platform" and not self.node.distribution.is_pinned_by_runtime(container):
            entry = self.platform_pods_cpus
        placed = container._replace(
            namespace_labels=self._labels_of(container.namespace),
            pool=grant.pool,
            assigned=Fact(entry, evidence) if entry else None,
        )
        return with_role(self.node, placed)

    @property
    def platform_pods_cpus(self) -> CpuSet:
        return self.allocator.reserved - self.node.isolated

    def remove(self, hosted: HostedPod) -> None:
        """Take a pod off the host, and take back what it held."""
        self.hosted_pods.remove(hosted)
        requests = hosted.pod.requests if hosted.pod else None
        self.allocator = self.allocator.release(hosted.exclusive, CpuSet.union(hosted.isolated.values()), requests)

    def forget_arrivals(self, matches: Callable[[HostedPod], bool]) -> dict[HostedPod, HostedPod]:
        """Drop the answers to some pods that were admitted again. Return each such pod as it was before that."""
        dropped = {each.hosted: each.before for each in self.arrivals if not each.manifest and matches(each.hosted)}
        self.arrivals = [each for each in self.arrivals if each.hosted not in dropped]
        return {hosted: before for hosted, before in dropped.items() if before}

    def as_it_was(self) -> Node:
        return forecast(*self._at_first)

    def as_it_would_be(self) -> Node:
        return forecast(self.node, self.allocator, self.hosted_pods)
