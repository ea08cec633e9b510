"""What is left. The scheduler counts millicores; pinned pods need whole free CPUs, which only kubelet knows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.distributions.interface import Traces
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import PINNED_POOLS, Container, ContainerSpec, Pod
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host
from cpuaudit.model.table import Figures, Row, Table
from cpuaudit.parsers import kube
from cpuaudit.parsers.kube import Cluster
from cpuaudit.text import count

_OFFERS_NOTHING = ("gone", "not-applicable", "offline")  # so its free CPUs need not be known
_POOL_COLUMNS = {
    "node": "NODE",
    "numa": "NUMA",
    "platform": "PLATFORM",
    "shared": "SHARED",
    "exclusive": "EXCLUSIVE",
    "isolated": "ISOLATED",
    "largest_pinned_pod": "FITS",
    "note": "NOTE",
}
_HOLDING_COLUMNS = {
    "node": "NODE",
    "numa": "NUMA",
    "pool": "POOL",
    "held": "HELD",
    "stranded": "STRANDED",
    "free": "FREE",
}
_NAMESPACE_COLUMNS = {
    "namespace": "NAMESPACE",
    "requested": "REQUESTED",
    "pending": "PENDING",
    "exclusive": "PINNED",
    "quota": "QUOTA",
    "finished": "FINISHED",
    "kube_state_metrics": "DASHBOARD",
}
_PENDING_COLUMNS = {
    "pod": "POD",
    "state": "STATE",
    "exclusive": "EXCLUSIVE",
    "isolated": "ISOLATED",
    "fits_on": "FITS ON",
}


def peak(pod: Pod, need: Callable[[ContainerSpec], int]) -> int:
    """Return the most of a resource that a pod needs at any one time.

    Kubernetes' own formula: sidecars run beside every later init container, and beside the application.
    """
    sidecars = highest = 0
    for spec in pod.containers:
        if spec.kind == "sidecar":
            sidecars += need(spec)
        elif spec.kind == "init":
            highest = max(highest, sidecars + need(spec))
    return max(highest, sidecars + sum(need(spec) for spec in pod.containers if spec.kind == "app"))


def requested_millicores(pod: Pod) -> int:
    return (pod.pod_level_millicores or peak(pod, lambda spec: spec.resized_millicores)) + pod.overhead_millicores


class Scanned(NamedTuple):
    """A host, with the API data that it was judged by, and its distribution if it was read."""

    host: Host
    cluster: Cluster | None
    distribution: Distribution | None


def _exclusive_cpus(pod: Pod, cluster: Cluster, distribution: Distribution) -> Callable[[ContainerSpec], int]:
    """Return a function that says how many exclusive CPUs a kubelet would give each container of a pod."""

    def cpus_of(spec: ContainerSpec) -> int:
        owed = distribution.entitlement(Container.of(pod, spec.name, cluster.namespace_labels.get(pod.namespace)))
        return owed.cpus if owed.pool == "exclusive" else 0

    return cpus_of


@dataclass(frozen=True)
class _Supply:
    """What one node can still offer to pinned pods."""

    host: Host
    distribution: Distribution
    closed_because: str | None
    schedulable_millicores: int | None

    @property
    def free_exclusive(self) -> CpuSet:
        return self.host.cpus.free or NO_CPUS

    @property
    def isolated(self) -> CpuSet:
        """The isolated CPUs that pods can request.

        A stock kubelet does not set isolated CPUs aside: they are in its pool, or handed out as exclusive.
        """
        cpus = self.host.cpus
        return (
            (cpus.isolated or NO_CPUS) - CpuSet.union((cpus.shared, cpus.exclusive))
            if cpus.shared is not None
            else NO_CPUS
        )

    @property
    def free_isolated(self) -> CpuSet:
        return self.isolated - CpuSet.union(
            (self.host.cpus.isolated_granted, *(each.assigned for each in self.host.containers))
        )

    def largest_pod(self, within: CpuSet | None = None) -> int:
        free = self.free_exclusive & within if within else self.free_exclusive
        if "full-pcpus-only" in self.host.policy_options:
            free = CpuSet.union(core for numa in self.host.numa for core in numa.cores if core <= free)
        by_scheduler = len(free) if self.schedulable_millicores is None else max(self.schedulable_millicores, 0) // 1000
        size = 0 if self.closed_because else min(len(free), by_scheduler)
        return size - size % self._step

    @property
    def _step(self) -> int:
        threads = max((len(core) for numa in self.host.numa for core in numa.cores), default=1)
        return threads if "full-pcpus-only" in self.host.policy_options else 1

    def fits(self, pod: Pod, cluster: Cluster) -> bool:
        exclusive_cpus = _exclusive_cpus(pod, cluster, self.distribution)
        exclusive, isolated = peak(pod, exclusive_cpus), _isolated_cpus(pod)
        has_millicores = self.schedulable_millicores is None or requested_millicores(pod) <= self.schedulable_millicores
        is_aligned = all(exclusive_cpus(spec) % self._step == 0 for spec in pod.containers)
        has_cpus = exclusive <= self.largest_pod() and isolated <= len(self.free_isolated)
        return not self.closed_because and has_millicores and is_aligned and has_cpus

    def areas(self) -> Iterator[tuple[Row, CpuSet]]:
        yield {"node": self.host.label, "numa": "all"}, self.host.known_cpus
        for numa in self.host.numa:
            yield {"node": self.host.label, "numa": str(numa.id)}, numa.cpus


def _isolated_cpus(pod: Pod) -> int:
    """Return how many isolated CPUs the device plugin must have free, whether or not kubelet then uses them."""
    return peak(pod, lambda spec: spec.isolated)


def _is_supply_known(host: Host) -> bool:
    return host.cpus.free is not None or host.cpu_manager_policy == "none"


def _supply(host: Host, distribution: Distribution, cluster: Cluster) -> _Supply:
    name = host.node_name or ""
    node = cluster.nodes.get(name)
    bound = sum(requested_millicores(pod) for pod in cluster.pods_by_node.get(name, ()) if not pod.finished)
    reasons = {
        "being removed": node and node.being_removed,
        "cordoned": node and node.cordoned,
        "policy none": host.cpu_manager_policy == "none",
    }
    closed_because = next((reason for reason, holds in reasons.items() if holds), None)
    return _Supply(host, distribution, closed_because, node.millicores - bound if node and node.millicores else None)


def measure(hosts: list[Scanned]) -> Figures:
    """The tables that `cpuaudit capacity` shows, from each host and the API data that it was judged by."""
    systems = _by_system(hosts)
    everyone = [supply for system in systems for supply in system.supplies]
    columns = {"system": "SYSTEM"} if len(systems) > 1 else {}

    def rows(rows_of: Callable[[_System], Iterator[Row]]) -> list[Row]:
        return [{"system": system.name, **row} for system in systems for row in rows_of(system)]

    return Figures(
        _headline(everyone, unknown=sum(len(system.unknown) for system in systems)),
        [
            Table(
                "nodes",
                "CPUs in each pool, and the largest pinned pod that fits",
                _POOL_COLUMNS,
                list(_pools(everyone)),
            ),
            Table("pinned", "Exclusive and isolated CPUs", _HOLDING_COLUMNS, list(_holdings(everyone))),
            Table(
                "namespaces",
                "CPUs by namespace",
                {**columns, **_NAMESPACE_COLUMNS},
                namespaces := rows(lambda system: _namespaces(system.hosts, system.cluster)),
                data_only=("finished", "kube_state_metrics"),
            ),
            Table(
                "waiting",
                "Pods that wait for pinned CPUs",
                {**columns, **_PENDING_COLUMNS},
                rows(_waiting),
            ),
        ],
        gaps=[gap for system in systems for gap in system.gaps()],
        notes=[
            *dict.fromkeys(note for system in systems for note in system.notes()),
            *_about_finished_pods(namespaces),
        ],
    )


class _System:
    """One cluster's hosts. Pods, quotas and waiting pods never count across systems."""

    def __init__(self, name: str | None, scanned: list[Scanned], cluster: Cluster) -> None:
        self.name, self.hosts, self.cluster = name, [each.host for each in scanned], cluster
        self.supplies: list[_Supply] = []
        self.unknown: list[Host] = []
        for host, _, distribution in scanned:
            if distribution and _is_supply_known(host):
                self.supplies.append(_supply(host, distribution, cluster))
            elif host.status not in _OFFERS_NOTHING:
                self.unknown.append(host)

    def gaps(self) -> Iterator[str]:
        for host in self.hosts:
            if host.status not in _OFFERS_NOTHING and (host.evidence_lost or not _is_supply_known(host)):
                yield (
                    f"{host.label}: {host.gaps[0] if host.gaps else 'its free CPUs are unknown without the state file'}"
                )
        if self.cluster.problem:
            yield self.cluster.problem

    def notes(self) -> Iterator[str]:
        for host in self.hosts:
            if host.status == "offline":
                yield f"{host.label}: {host.gaps[0]}"
        if not self.cluster.pods and any(host.status != "offline" for host in self.hosts):
            yield "without the API, requests, quotas and waiting pods are unknown"
        if unscanned := self.cluster.nodes.keys() - {
            name for host in self.hosts for name in (host.node_name, host.name)
        }:
            yield f"{count(len(unscanned), 'other node')} of {self.name or 'the cluster'} may have room; use --cluster"


def _by_system(hosts: list[Scanned]) -> list[_System]:
    members: dict[str | None, list[Scanned]] = {}
    apis: dict[str | None, dict[int, Cluster]] = {}
    for each in hosts:
        members.setdefault(each.host.system, []).append(each)
        if each.cluster:
            apis.setdefault(each.host.system, {})[id(each.cluster)] = each.cluster
    return [_System(name, each, _joined(list(apis.get(name, {}).values()))) for name, each in members.items()]


def _joined(clusters: list[Cluster]) -> Cluster:
    """Merge what several hosts learnt from the API into one view of their cluster."""
    return clusters[0] if len(clusters) == 1 else kube.parse(found for each in clusters for found in each.objects)


def _headline(supplies: list[_Supply], unknown: int) -> str:
    if not supplies:
        return "The free CPUs are unknown: no node with a split between platform and application CPUs could be read"
    free = sum(len(supply.free_exclusive) for supply in supplies if not supply.closed_because)
    largest = max(supply.largest_pod() for supply in supplies)
    others = f"; {count(unknown, 'more host')} could not be read" if unknown else ""
    return (
        f"{count(free, 'exclusive CPU')} free on {count(len(supplies), 'node')}; the largest pinned pod that "
        f"fits has {largest}{others}"
    )


def _about_finished_pods(namespaces: list[Row]) -> Iterator[str]:
    for row in namespaces:
        if row["finished"]:
            yield (
                f"a kube-state-metrics dashboard shows {row['kube_state_metrics']:g} CPUs requested in "
                f"{row['namespace']}, "
                f"because it still counts {row['finished']:g} for pods that have finished; those hold nothing"
            )


def _pools(supplies: list[_Supply]) -> Iterator[Row]:
    for supply in supplies:
        for place, area in supply.areas():
            sizes: Row = {str(pool): len(cpus & area) for pool, cpus in supply.host.pools().items()}
            yield {**place, **sizes, "largest_pinned_pod": supply.largest_pod(area), "note": supply.closed_because}


def _holdings(supplies: list[_Supply]) -> Iterator[Row]:
    for supply in supplies:
        stranded = CpuSet.union(finding.cpus for finding in supply.host.findings if finding.rule == "stranded-cpus")
        pools = {
            "exclusive": (supply.host.cpus.exclusive or NO_CPUS, supply.free_exclusive),
            "isolated": (supply.isolated - supply.free_isolated, supply.free_isolated),
        }
        for place, area in supply.areas():
            for pool, (taken, free) in pools.items():
                if taken or free:
                    sizes = {
                        "held": len(taken - stranded & area),
                        "stranded": len(taken & stranded & area),
                        "free": len(free & area),
                    }
                    yield {**place, "pool": pool, **sizes}


def _namespaces(hosts: list[Host], cluster: Cluster) -> Iterator[Row]:
    pinned: Counter[str] = Counter()
    for host in hosts:
        held: dict[str, CpuSet] = {}
        for each in host.containers:
            if each.namespace and each.pool in PINNED_POOLS:
                held[each.namespace] = CpuSet.union((held.get(each.namespace), each.assigned))
        pinned.update({namespace: len(cpus) for namespace, cpus in held.items()})
    totals: dict[str, Counter[str]] = {name: Counter() for name in (*pinned, *cluster.quota_millicores)}
    for pod in cluster.pods:
        total = totals.setdefault(pod.namespace, Counter())
        # kube-state-metrics sums application containers alone, whatever the pod's phase.
        shown = sum(spec.millicores for spec in pod.containers if spec.kind == "app")
        total["kube_state_metrics"] += shown
        total["finished" if pod.finished else "requested"] += shown if pod.finished else requested_millicores(pod)
        total["pending"] += requested_millicores(pod) if pod.phase == "Pending" else 0
    for namespace, total in sorted(totals.items()):
        quota = cluster.quota_millicores.get(namespace)
        cpus: Row = {
            key: total[key] / 1000 if cluster.pods else None
            for key in ("requested", "pending", "finished", "kube_state_metrics")
        }
        yield {
            "namespace": namespace,
            **cpus,
            "exclusive": pinned[namespace] if any(host.was_read for host in hosts) else None,
            "quota": None if quota is None else quota / 1000,
        }


def _waiting(system: _System) -> Iterator[Row]:
    # A Pending pod that kubelet has admitted already holds its CPUs.
    admitted = {each.pod_uid for supply in system.supplies for each in supply.host.containers if each.assigned}
    cluster = system.cluster
    static = [supply.distribution for supply in system.supplies if supply.host.cpu_manager_policy == "static"]
    for pod in cluster.pods:
        if not pod.refusal and (pod.phase != "Pending" or pod.uid in admitted):
            continue
        exclusive = max(peak(pod, _exclusive_cpus(pod, cluster, each)) for each in static or [Distribution(Traces())])
        isolated = _isolated_cpus(pod)
        if exclusive or isolated:
            fits_on = [supply.host.label for supply in system.supplies if supply.fits(pod, cluster)]
            yield {
                "pod": f"{pod.namespace}/{pod.name}",
                "state": pod.refusal or pod.phase,
                "exclusive": exclusive,
                "isolated": isolated,
                "fits_on": None if system.unknown and not fits_on else fits_on,
            }
