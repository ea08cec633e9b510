"""`cpuaudit capacity`: what is held, what is left, and which pods wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.accounting.supply import Supply, is_supply_known, why_closed
from cpuaudit.allocator import Allocator, Demand
from cpuaudit.distributions.interface import Traces
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.capacity import CapacityResult, NamespaceCpus, PinnedCpus, PoolSizes, SiteRoom, WaitingPod
from cpuaudit.model.containers import PINNED_POOLS, Pod
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host
from cpuaudit.parsers import kube
from cpuaudit.parsers.kube import Cluster
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.sources.api.listers import RESOURCES
from cpuaudit.text import count

_OFFERS_NOTHING = ("gone", "not-applicable", "offline")  # so its free CPUs need not be known


class _Scanned(NamedTuple):
    """A host, with the API data that it was judged by, and its distribution and allocator if it was read."""

    host: Host
    cluster: Cluster | None
    distribution: Distribution | None
    allocator: Allocator | None


def measure(scanner: Scanner) -> CapacityResult:
    """Scan every target, and count its CPUs."""
    systems = _by_system(_scan(scanner))
    everyone = [supply for system in systems for supply in system.supplies]
    waiting = [pod for system in systems for pod in _waiting(system)]
    namespaces = [each for system in systems for each in _namespaces(system)]
    return CapacityResult(
        answer=_headline(everyone, unknown=sum(len(system.unknown) for system in systems)),
        free_exclusive=_free_exclusive(everyone) if everyone else None,
        largest_pinned_pod=_largest_pod(everyone),
        sites=list(_sites(systems, waiting)) if len(systems) > 1 else [],
        nodes=list(_pools(everyone)),
        pinned=list(_holdings(everyone)),
        namespaces=namespaces,
        waiting=waiting,
        gaps=[gap for system in systems for gap in system.gaps()],
        notes=[
            *dict.fromkeys(note for system in systems for note in system.notes()),
            *_about_finished_pods(namespaces),
            *scanner.notes,
        ],
    )


def _scan(scanner: Scanner) -> list[_Scanned]:
    resources = (*RESOURCES, "resourcequotas")
    cluster = scanner.fetch_cluster(resources)
    outcomes = scanner.audit(cluster, keep_api=True, resources=resources)
    scanned = []
    for host, outcome in zip(scanner.conclude(outcomes).hosts, outcomes):
        may_be_in_it = host.node_name or not host.was_read
        api = outcome.cluster or (cluster if may_be_in_it else None)
        scanned.append(_Scanned(host, api, outcome.distribution, outcome.allocator))
    return scanned


class _System:
    """One cluster's hosts. Pods, quotas and waiting pods never count across systems."""

    def __init__(self, name: str | None, scanned: list[_Scanned], cluster: Cluster) -> None:
        self.name, self.hosts, self.cluster = name, [each.host for each in scanned], cluster
        self.supplies: list[Supply] = []
        self.unknown: list[Host] = []
        for host, _, distribution, allocator in scanned:
            if distribution and allocator and is_supply_known(host):
                self.supplies.append(Supply(host, distribution, allocator, why_closed(host, cluster)))
            elif host.status not in _OFFERS_NOTHING:
                self.unknown.append(host)

    def nodes_that_fit(self, pod: Pod) -> list[str] | None:
        """Return the nodes that would admit a pod. None if none is known to, but some may."""
        answers = {supply.host.label: supply.fits(pod, self.cluster) for supply in self.supplies}
        labels = [label for label, fits in answers.items() if fits]
        return None if not labels and (self.unknown or None in answers.values()) else labels

    def gaps(self) -> Iterator[str]:
        for host in self.hosts:
            if host.status not in _OFFERS_NOTHING and (host.evidence_lost or not is_supply_known(host)):
                yield (
                    f"{host.label}: {host.gaps[0] if host.gaps else 'its free CPUs are unknown without the state file'}"
                )
        for supply in self.supplies:
            if supply.why_unknown:
                yield f"{supply.host.label}: what fits is unknown, since {supply.why_unknown}"
        if self.cluster.problem:
            yield self.cluster.problem

    def notes(self) -> Iterator[str]:
        for host in self.hosts:
            if host.status == "offline":
                yield f"{host.label}: {host.gaps[0]}"
        for supply in self.supplies:
            for doubt in supply.allocator.behaviour.assumptions:
                if doubt.vital and not supply.closed_because:
                    yield f"{supply.host.label}: {doubt.text}"
        if not self.cluster.pods and any(host.status != "offline" for host in self.hosts):
            yield "without the API, requests, quotas and waiting pods are unknown"
        if unscanned := self.cluster.nodes.keys() - {
            name for host in self.hosts for name in (host.node_name, host.name)
        }:
            yield f"{count(len(unscanned), 'other node')} of {self.name or 'the cluster'} may have room; use --cluster"


def _by_system(hosts: list[_Scanned]) -> list[_System]:
    members: dict[str | None, list[_Scanned]] = {}
    apis: dict[str | None, dict[int, Cluster]] = {}
    for each in hosts:
        members.setdefault(each.host.system, []).append(each)
        if each.cluster:
            apis.setdefault(each.host.system, {})[id(each.cluster)] = each.cluster
    return [_System(name, each, _joined(list(apis.get(name, {}).values()))) for name, each in members.items()]


def _joined(clusters: list[Cluster]) -> Cluster:
    """Merge what several hosts learnt from the API into one view of their cluster."""
    return clusters[0] if len(clusters) == 1 else kube.parse(found for each in clusters for found in each.objects)


def _headline(supplies: list[Supply], unknown: int) -> str:
    if not supplies:
        return "The free CPUs are unknown: no node with a split between platform and application CPUs could be read"
    largest = _largest_pod(supplies)
    fits = "what fits is unknown" if largest is None else f"the largest pinned pod that fits has {largest}"
    others = f"; {count(unknown, 'more host')} could not be read" if unknown else ""
    return f"{count(_free_exclusive(supplies), 'exclusive CPU')} free on {count(len(supplies), 'node')}; {fits}{others}"


def _free_exclusive(supplies: list[Supply]) -> int:
    return sum(len(supply.free_exclusive) for supply in supplies if not supply.closed_because)


def _largest_pod(supplies: list[Supply]) -> int | None:
    """Return the size of the largest pod that is known to fit. None if none does, but some node's answer is unknown."""
    sizes = [supply.largest_pod() for supply in supplies]
    return max(filter(None, sizes), default=0 if sizes and None not in sizes else None)


def _sites(systems: list[_System], waiting: list[WaitingPod]) -> Iterator[SiteRoom]:
    waiting_in = Counter(pod.system for pod in waiting)
    largest = {system: _largest_pod(system.supplies) for system in systems}
    for system in sorted(systems, key=lambda each: largest[each] or 0):
        supplies = system.supplies
        free_isolated = sum(len(each.allocator.free_isolated) for each in supplies if not each.closed_because)
        yield SiteRoom(
            system=system.name,
            nodes=len(system.hosts),
            free_exclusive=_free_exclusive(supplies) if supplies else None,
            free_isolated=free_isolated if supplies else None,
            largest_pinned_pod=largest[system],
            waiting=waiting_in[system.name] if system.cluster.pods else None,
            note=f"{count(len(system.unknown), 'host')} not seen" if system.unknown else None,
        )


def _about_finished_pods(namespaces: list[NamespaceCpus]) -> Iterator[str]:
    for each in namespaces:
        if each.finished:
            yield (
                f"a kube-state-metrics dashboard shows {each.kube_state_metrics:g} CPUs requested in {each.namespace}, "
                f"because it still counts {each.finished:g} for pods that have finished; those hold nothing"
            )


def _areas(host: Host) -> dict[str, CpuSet]:
    """Return the CPUs of the whole host, and then those of each NUMA node."""
    return {"all": host.known_cpus, **{str(numa.id): numa.cpus for numa in host.numa}}


def _pools(supplies: list[Supply]) -> Iterator[PoolSizes]:
    for supply in supplies:
        host = supply.host
        for numa, area in _areas(host).items():
            sizes = {str(pool): len(cpus & area) for pool, cpus in host.pools().items()}
            fits = supply.largest_pod(area)
            yield PoolSizes(host.label, numa, **sizes, largest_pinned_pod=fits, note=supply.closed_because)


def _holdings(supplies: list[Supply]) -> Iterator[PinnedCpus]:
    for supply in supplies:
        host, allocator = supply.host, supply.allocator
        stranded = CpuSet.union(finding.cpus for finding in host.findings if finding.rule == "stranded-cpus")
        pools = {
            "exclusive": (host.cpus.exclusive or NO_CPUS, supply.free_exclusive),
            "isolated": (allocator.isolated - allocator.free_isolated, allocator.free_isolated),
        }
        for numa, area in _areas(host).items():
            for pool, (taken, free) in pools.items():
                if taken or free:
                    held = len(taken - stranded & area)
                    yield PinnedCpus(host.label, numa, pool, held, len(taken & stranded & area), len(free & area))


def _namespaces(system: _System) -> Iterator[NamespaceCpus]:
    cluster, pinned = system.cluster, _pinned_by_namespace(system.hosts)
    totals: dict[str, Counter[str]] = {name: Counter() for name in (*pinned, *cluster.quota_millicores)}
    for pod in cluster.pods:
        total = totals.setdefault(pod.namespace, Counter())
        # kube-state-metrics sums application containers alone, whatever the pod's phase.
        shown = sum(spec.millicores for spec in pod.containers if spec.kind == "app")
        total["kube_state_metrics"] += shown
        requested = pod.requests.get("cpu", 0)
        total["finished" if pod.finished else "requested"] += shown if pod.finished else requested
        total["pending"] += requested if pod.phase == "Pending" else 0
    for namespace, total in sorted(totals.items()):
        quota = cluster.quota_millicores.get(namespace)
        cpus = {
            key: total[key] / 1000 if cluster.pods else None
            for key in ("requested", "pending", "finished", "kube_state_metrics")
        }
        yield NamespaceCpus(
            system.name,
            namespace,
            exclusive=pinned[namespace] if any(host.was_read for host in system.hosts) else None,
            quota=None if quota is None else quota / 1000,
            **cpus,
        )


def _pinned_by_namespace(hosts: list[Host]) -> Counter[str]:
    pinned: Counter[str] = Counter()
    for host in hosts:
        held: dict[str, CpuSet] = {}
        for each in host.containers:
            if each.namespace and each.pool in PINNED_POOLS:
                held[each.namespace] = CpuSet.union((held.get(each.namespace), each.assigned))
        pinned.update({namespace: len(cpus) for namespace, cpus in held.items()})
    return pinned


def _waiting(system: _System) -> Iterator[WaitingPod]:
    # A Pending pod that kubelet has admitted already holds its CPUs.
    admitted = {each.pod_uid for supply in system.supplies for each in supply.host.containers if each.assigned}
    cluster = system.cluster
    static = [supply.distribution for supply in system.supplies if supply.host.cpu_manager_policy == "static"]
    for pod in cluster.pods:
        if not pod.refusal and (pod.phase != "Pending" or pod.uid in admitted):
            continue
        labels = cluster.namespace_labels.get(pod.namespace)
        demands = [Demand.of(pod, each, labels) for each in static or [Distribution(Traces())]]
        exclusive, isolated = max(each.exclusive for each in demands), demands[0].isolated
        if exclusive or isolated:
            name, state = f"{pod.namespace}/{pod.name}", pod.refusal or pod.phase
            yield WaitingPod(system.name, name, state, exclusive, isolated, system.nodes_that_fit(pod))
