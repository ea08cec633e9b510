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
from cpuaudit.planning.hosted_pods import HostedPod
from cpuaudit.planning.manifests import Manifest, Manifests
from cpuaudit.text import listing


class _Candidate(NamedTuple):
    """One host's answer to a pod."""

    host: PlannedHost
    admission: Admission


class _Rank(NamedTuple):
    """What decides between nodes, the weightiest first. The lowest wins."""

    pins_nothing: bool  # such a node admits any pod, and must not hide that the others would refuse it
    refuses: bool
    is_unknown: bool
    replicas_there: int
    minus_free_cpus: int

    @staticmethod
    def of(candidate: _Candidate, replicas_there: int) -> _Rank:
        host, admission = candidate
        pins_nothing, free = host.node.cpu_manager_policy == "none", len(host.allocator.free)
        return _Rank(pins_nothing, bool(admission.refusal), bool(admission.why_unknown), replicas_there, -free)


class _OldPod(NamedTuple):
    """A running pod that a manifest replaces."""

    host: PlannedHost
    hosted: HostedPod
    as_now: HostedPod  # before any --set


def apply(manifests: Manifests, hosts: Sequence[PlannedHost], unscanned: Mapping[str, ApiNode | None]) -> None:
    """Apply manifests to some hosts. `unscanned` has the cluster's other nodes, with their objects if known."""
    relabelled = {host: _relabel(host, manifests) for host in hosts}
    for manifest in manifests.workloads:
        others = [name for name, node in unscanned.items() if not manifest.nodes.objection(name, node)]
        _Rollout(manifest, hosts, others).run()
    for host, hosted_pods in relabelled.items():
        as_now = host.forget_arrivals(hosted_pods.__contains__)
        for hosted in hosted_pods:
            if hosted.pod and hosted in host.hosted_pods:
                host.remove(hosted)
                host.receive(HostedPod.of(hosted.pod), host.try_to_admit(hosted.pod), as_now.get(hosted, hosted))
                host.note(f"the new label of {hosted.pod.namespace} moves its other pods too, at their next restart")


def _relabel(host: PlannedHost, manifests: Manifests) -> list[HostedPod]:
    """Give the namespaces their new labels, and return the running pods that kubelet would then treat differently."""
    pods = [
        (each, each.pod) for each in host.hosted_pods if each.pod and each.pod.namespace in manifests.namespace_labels
    ]
    before = [host.demand_of(pod).claims for _, pod in pods]
    host.set_namespace_labels(manifests.namespace_labels)
    return [hosted for (hosted, pod), claims in zip(pods, before) if host.demand_of(pod).claims != claims]


class _Rollout:
    """Brings up one workload's pods."""

    def __init__(self, manifest: Manifest, hosts: Sequence[PlannedHost], other_nodes: list[str]) -> None:
        self.manifest, self.hosts = manifest, hosts
        self.other_nodes = other_nodes  # those that it may go to, and that were not scanned
        self._demands = {host: host.demand_of(manifest.template) for host in hosts}
        self._objections = {host: manifest.nodes.objection(host.name, host.api_node) for host in hosts}

    def run(self) -> None:
        manifest = self.manifest
        old = [each for host in self.hosts for each in self._predecessors_on(host)]
        pods = map(manifest.pod, count())
        if manifest.workload.kind != "DaemonSet":
            replicas = max(len(old), 1) if manifest.replicas is None else manifest.replicas
            self._roll(old, [next(pods) for _ in range(replicas)], self.hosts)
            return
        allowed = [host for host in self.hosts if not self._objections[host]]
        for host in self.hosts:
            self._roll([each for each in old if each.host is host], [next(pods)] if host in allowed else [], [host])
        if not allowed:
            self.hosts[0].note(f"{manifest} would run on no node that was scanned: {self._objections[self.hosts[0]]}")
        if self.other_nodes:
            self.hosts[0].note(f"{manifest} may also run on nodes that were not scanned: {listing(self.other_nodes)}")

    def _predecessors_on(self, host: PlannedHost) -> list[_OldPod]:
        """Return the workload's present pods. What --set would do to them no longer matters, so that is dropped."""
        as_now = host.forget_arrivals(self._replaces)
        return [_OldPod(host, each, as_now.get(each, each)) for each in host.hosted_pods if self._replaces(each)]

    def _replaces(self, hosted: HostedPod) -> bool:
        running, new = hosted.pod or hosted.containers[0], self.manifest.workload
        if running.namespace != self.manifest.template.namespace or running.workload is None:
            return False
        if new.kind == "Pod":
            return (hosted.pod.name if hosted.pod else hosted.containers[0].pod) == new.name
        return running.workload.name == new.name and (running.workload.is_guess or running.workload.kind == new.kind)

    def _roll(self, old: list[_OldPod], new: list[Pod], hosts: Sequence[PlannedHost]) -> None:
        """Start some pods and stop some others, in the order that the workload's update strategy gives."""
        running = list(old)
        _stop_all_but(running, len(new) if self.manifest.overlaps_old_pods else 0)
        placed: Counter[PlannedHost] = Counter()
        for index, pod in enumerate(new):
            (host, admission), stalls = self._make_room(pod, running, hosts, placed, replicas=len(new))
            before = old[min(index, len(old) - 1)].as_now if old else None
            host.receive(HostedPod.of(pod), admission, before, self.manifest, stalls)
            placed[host] += 1
            _stop_all_but(running, len(new) - index - 1)

    def _make_room(
        self,
        pod: Pod,
        running: list[_OldPod],
        hosts: Sequence[PlannedHost],
        placed: Counter[PlannedHost],
        replicas: int,
    ) -> tuple[_Candidate, str | None]:
        """Stop old pods until a new one fits. If the update would not stop them, also return why it would stall."""
        candidate = self._best_candidate(pod, hosts, placed)
        beside_old = candidate.admission.refusal
        while candidate.admission.refusal and running:
            _stop_all_but(running, len(running) - 1)
            candidate = self._best_candidate(pod, hosts, placed)
        if beside_old is None or candidate.admission.refusal:
            return candidate, None
        if not self.manifest.may_stop_a_pod_first(replicas):
            return candidate, beside_old.why
        if beside_old.reason != UNSCHEDULABLE:
            candidate.host.note(
                f"until an old pod of {self.manifest} has stopped, kubelet would refuse each new one "
                f"({beside_old.reason}); the strategy Recreate avoids those failed pods"
            )
        return candidate, None

    def _best_candidate(self, pod: Pod, hosts: Sequence[PlannedHost], placed: Counter[PlannedHost]) -> _Candidate:
        """Choose a node for a pod. The scheduler goes by requests alone, so kubelet may still refuse it there."""
        obstacles = {host: self._objections[host] or self._shortage(host) for host in hosts}
        candidates = [
            _Candidate(host, host.try_to_admit(pod, self._demands[host])) for host in hosts if not obstacles[host]
        ]
        if not candidates:
            return self._without_a_node(obstacles)

        best = min(candidates, key=lambda candidate: _Rank.of(candidate, placed[candidate.host]))
        doubts = (*best.admission.doubts, *self._doubts_about_the_node(best, candidates))
        return _Candidate(best.host, best.admission._replace(doubts=doubts))

    def _shortage(self, host: PlannedHost) -> str | None:
        if self.manifest.nodes.node_name:
            return None  # no scheduler sees it, so it is kubelet that refuses it
        shortage = host.allocator.shortage(self._demands[host])
        return shortage.why if shortage else None

    def _without_a_node(self, obstacles: dict[PlannedHost, str | None]) -> _Candidate:
        """Make the answer for a pod that no scanned node can take. It is listed on the one that comes closest."""
        host = min(obstacles, key=lambda each: bool(self._objections[each]))
        grants = tuple(Grant(claim.name, claim.pool) for claim in self._demands[host].claims)
        names_by_reason: dict[str | None, list[str]] = {obstacles[host]: []}
        for each, reason in obstacles.items():
            names_by_reason.setdefault(reason, []).append(each.name or "the host")
        why = listing((f"on {listing(names, 3)}, {reason}" for reason, names in names_by_reason.items()), 3, "; ")
        if self.other_nodes and self.manifest.workload.kind != "DaemonSet":
            why = f"it can go only to a node that was not scanned, such as {self.other_nodes[0]} ({why}); use --cluster"
            return _Candidate(host, Admission(grants, host.allocator, why_unknown=why))
        return _Candidate(host, Admission(grants, host.allocator, Refusal(UNSCHEDULABLE, why)))

    def _doubts_about_the_node(self, best: _Candidate, candidates: list[_Candidate]) -> Iterator[Gap]:
        names_by_answer: dict[str, list[str]] = {}
        for host, admission in candidates:
            if (answer := _in_words(admission)) != _in_words(best.admission):
                names_by_answer.setdefault(answer, []).append(host.name or "another host")
        for answer, names in names_by_answer.items():
            yield Gap(f"the scheduler may instead choose {listing(names, 3)}, where {answer}", vital=False)
        if self.other_nodes and self.manifest.workload.kind != "DaemonSet":
            yield Gap(
                f"the scheduler may instead choose {listing(self.other_nodes, 3)}, which was not scanned", vital=False
            )
        if best.host.api_node is None and self.manifest.nodes.goes_by_labels:
            yield Gap("the node's labels are unknown, so its selector and affinity are assumed to be met", vital=False)


def _stop_all_but(running: list[_OldPod], how_many: int) -> None:
    while len(running) > how_many:
        old = running.pop(0)
        old.host.remove(old.hosted)


def _in_words(admission: Admission) -> str:
    if admission.refusal:
        return f"kubelet would refuse it ({admission.refusal.reason})"
    if admission.why_unknown:
        return "the answer is unknown"
    return f"it would be on {' and '.join(dict.fromkeys(grant.pool for grant in admission.grants))} CPUs"
