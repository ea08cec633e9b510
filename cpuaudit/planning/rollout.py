"""Applies manifests to one cluster's hosts: chooses a node for each pod, and replaces the workloads that run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from cpuaudit.allocator import Admission
from cpuaudit.allocator.admission import Grant, Refusal
from cpuaudit.model.containers import Pod
from cpuaudit.model.facts import Gap
from cpuaudit.model.plan import UNSCHEDULABLE
from cpuaudit.parsers.kube import ApiNode
from cpuaudit.planning.host import PlannedHost
from cpuaudit.planning.manifests import Manifest, Manifests
from cpuaudit.planning.tenants import Tenant
from cpuaudit.text import listing


class _Offer(NamedTuple):
    """One host's answer to a pod."""

    host: PlannedHost
    admission: Admission


class _OldPod(NamedTuple):
    host: PlannedHost
    tenant: Tenant


def apply(manifests: Manifests, hosts: Sequence[PlannedHost], unscanned: Mapping[str, ApiNode | None]) -> None:
    """Apply manifests to some hosts. `unscanned` has the cluster's other nodes, with their objects if known."""
    relabelled = {host: _relabel(host, manifests) for host in hosts}
    for manifest in manifests.workloads:
        others = [name for name, node in unscanned.items() if not manifest.nodes.objection(name, node)]
        _Rollout(manifest, hosts, others).run()
    for host, tenants in relabelled.items():
        for tenant in tenants:
            if tenant.pod and tenant in host.tenants:
                host.remove(tenant)
                host.receive(Tenant.of(tenant.pod), host.try_to_admit(tenant.pod), tenant)
                host.note(f"the new label of {tenant.pod.namespace} moves its other pods too, at their next restart")


def _relabel(host: PlannedHost, manifests: Manifests) -> list[Tenant]:
    """Give the namespaces their new labels, and return the running pods that kubelet would then treat differently."""
    pods = [(each, each.pod) for each in host.tenants if each.pod and each.pod.namespace in manifests.namespace_labels]
    before = [host.demand_of(pod).claims for _, pod in pods]
    host.set_namespace_labels(manifests.namespace_labels)
    return [tenant for (tenant, pod), claims in zip(pods, before) if host.demand_of(pod).claims != claims]


class _Rollout:
    """Brings up one workload's pods."""

    def __init__(self, manifest: Manifest, hosts: Sequence[PlannedHost], other_nodes: list[str]) -> None:
        self.manifest, self.hosts = manifest, hosts
        self.other_nodes = other_nodes  # those that it may go to, and that were not scanned
        self._demands = {host: host.demand_of(manifest.template) for host in hosts}
        self._objections = {host: manifest.nodes.objection(host.name, host.api_node) for host in hosts}

    def run(self) -> None:
        manifest = self.manifest
        old = [_OldPod(host, tenant) for host in self.hosts for tenant in self._predecessors_on(host)]
        pods = map(manifest.pod, count())
        if manifest.workload.kind != "DaemonSet":
            replicas = max(len(old), 1) if manifest.replicas is None else manifest.replicas
            self._replace(old, [next(pods) for _ in range(replicas)], self.hosts)
            return
        allowed = [host for host in self.hosts if not self._objections[host]]
        for host in self.hosts:
            self._replace([each for each in old if each.host is host], [next(pods)] if host in allowed else [], [host])
        if not allowed:
            self.hosts[0].note(f"{manifest} would run on no node that was scanned: {self._objections[self.hosts[0]]}")
        if self.other_nodes:
            self.hosts[0].note(f"{manifest} may also run on nodes that were not scanned: {listing(self.other_nodes)}")

    def _predecessors_on(self, host: PlannedHost) -> Iterator[Tenant]:
        namespace, new = self.manifest.template.namespace, self.manifest.workload
        for tenant in host.tenants:
            running = tenant.pod or tenant.containers[0]
            if running.namespace != namespace or running.workload is None:
                continue
            if new.kind == "Pod":
                is_replaced = (tenant.pod.name if tenant.pod else tenant.containers[0].pod) == new.name
            else:
                is_of_that_kind = running.workload.is_guess or running.workload.kind == new.kind
                is_replaced = running.workload.name == new.name and is_of_that_kind
            if is_replaced:
                yield tenant

    def _replace(self, old: list[_OldPod], new: list[Pod], hosts: Sequence[PlannedHost]) -> None:
        """Start some pods and stop some others, in the order that the workload's update strategy gives."""
        predecessors, running = [each.tenant for each in old], list(old)
        if not self.manifest.starts_new_pods_first(len(new)):
            _stop(running, len(running))
        placed: Counter[PlannedHost] = Counter()
        for index, pod in enumerate(new):
            offer = self._best_offer(pod, hosts, placed)
            no_room_beside_old = offer.admission.refusal if running else None
            while offer.admission.refusal and running:
                _stop(running, 1)
                offer = self._best_offer(pod, hosts, placed)
            stalls = None
            if no_room_beside_old and not offer.admission.refusal and not self.manifest.may_stop_a_pod_first(len(new)):
                stalls = no_room_beside_old.why
            before = predecessors[min(index, len(predecessors) - 1)] if predecessors else None
            offer.host.receive(Tenant.of(pod), offer.admission, before, self.manifest, stalls)
            placed[offer.host] += 1
            if not no_room_beside_old:
                _stop(running, 1)
        _stop(running, len(running))

    def _best_offer(self, pod: Pod, hosts: Sequence[PlannedHost], placed: Counter[PlannedHost]) -> _Offer:
        """Choose a node for a pod. The scheduler goes by requests alone, so kubelet may still refuse it there."""
        obstacles = {host: self._objections[host] or self._shortage(host) for host in hosts}
        offers = [_Offer(host, host.try_to_admit(pod, self._demands[host])) for host in hosts if not obstacles[host]]
        if not offers:
            return self._without_a_node(obstacles)

        def rank(offer: _Offer) -> tuple[bool, bool, bool, int, int]:
            # A node that pins nothing admits any pod, and must not hide that the others would refuse it.
            host, admission = offer
            pins_nothing, free = host.node.cpu_manager_policy == "none", len(host.allocator.free)
            return pins_nothing, bool(admission.refusal), bool(admission.why_unknown), placed[host], -free

        best = min(offers, key=rank)
        doubts = (*best.admission.doubts, *self._doubts_about_the_node(best, offers))
        return _Offer(best.host, best.admission._replace(doubts=doubts))

    def _shortage(self, host: PlannedHost) -> str | None:
        if self.manifest.nodes.node_name:
            return None  # no scheduler sees it, so it is kubelet that refuses it
        shortage = host.allocator.shortage(self._demands[host])
        return shortage.why if shortage else None

    def _without_a_node(self, obstacles: dict[PlannedHost, str | None]) -> _Offer:
        """Make the answer for a pod that no scanned node can take. It is listed on the one that comes closest."""
        host = min(obstacles, key=lambda each: bool(self._objections[each]))
        grants = tuple(Grant(claim.name, claim.pool) for claim in self._demands[host].claims)
        names_by_reason: dict[str | None, list[str]] = {obstacles[host]: []}
        for each, reason in obstacles.items():
            names_by_reason.setdefault(reason, []).append(each.name or "the host")
        why = listing((f"on {listing(names, 3)}, {reason}" for reason, names in names_by_reason.items()), 3, "; ")
        if self.other_nodes and self.manifest.workload.kind != "DaemonSet":
            why = f"it can go only to a node that was not scanned, such as {self.other_nodes[0]} ({why}); use --cluster"
            return _Offer(host, Admission(grants, host.allocator, why_unknown=why))
        return _Offer(host, Admission(grants, host.allocator, Refusal(UNSCHEDULABLE, why)))

    def _doubts_about_the_node(self, best: _Offer, offers: list[_Offer]) -> Iterator[Gap]:
        names_by_answer: dict[str, list[str]] = {}
        for offer in offers:
            if _in_words(offer.admission) != _in_words(best.admission):
                names_by_answer.setdefault(_in_words(offer.admission), []).append(offer.host.name or "another host")
        for answer, names in names_by_answer.items():
            yield Gap(f"the scheduler may instead choose {listing(names, 3)}, where {answer}", vital=False)
        if self.other_nodes and self.manifest.workload.kind != "DaemonSet":
            yield Gap(f"the scheduler may instead choose {listing(self.other_nodes, 3)}, not scanned", vital=False)
        if best.host.api_node is None and self.manifest.nodes.goes_by_labels:
            yield Gap("the node's labels are unknown, so its selector and affinity were taken to be met", vital=False)


def _stop(running: list[_OldPod], how_many: int) -> None:
    for host, tenant in running[:how_many]:
        host.remove(tenant)
    del running[:how_many]


def _in_words(admission: Admission) -> str:
    if admission.refusal:
        return f"kubelet would refuse it ({admission.refusal.reason})"
    if admission.why_unknown:
        return "the answer is unknown"
    return f"it would be on {' and '.join(dict.fromkeys(grant.pool for grant in admission.grants))} CPUs"
