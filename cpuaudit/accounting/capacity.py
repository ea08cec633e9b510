"""Makes the tables of `cpuaudit capacity`: what is held, what is left, and which pods wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cpuaudit.accounting.supply import (
    Supply,
    exclusive_cpus_of,
    is_supply_known,
    isolated_cpus,
    peak,
    requested_millicores,
    supply_of,
)
from cpuaudit.distributions.interface import Traces
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import PINNED_POOLS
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


class Scanned(NamedTuple):
    """A host, with the API data that it was judged by, and its distribution if it was read."""

    host: Host
    cluster: Cluster | None
    distribution: Distribution | None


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
        self.supplies: list[Supply] = []
        self.unknown: list[Host] = []
        for host, _, distribution in scanned:
            if distribution and is_supply_known(host):
                self.supplies.append(supply_of(host, distribution, cluster))
            elif host.status not in _OFFERS_NOTHING:
                self.unknown.append(host)

    def gaps(self) -> Iterator[str]:
        for host in self.hosts:
            if host.status not in _OFFERS_NOTHING and (host.evidence_lost or not is_supply_known(host)):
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


def _headline(supplies: list[Supply], unknown: int) -> str:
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


def _areas(host: Host) -> Iterator[tuple[Row, CpuSet]]:
    """Yield the first cells of a row and its CPUs, for the whole host and then for each NUMA node."""
    yield {"node": host.label, "numa": "all"}, host.known_cpus
    for numa in host.numa:
        yield {"node": host.label, "numa": str(numa.id)}, numa.cpus


def _pools(supplies: list[Supply]) -> Iterator[Row]:
    for supply in supplies:
        for place, area in _areas(supply.host):
            sizes: Row = {str(pool): len(cpus & area) for pool, cpus in supply.host.pools().items()}
            yield {**place, **sizes, "largest_pinned_pod": supply.largest_pod(area), "note": supply.closed_because}


def _holdings(supplies: list[Supply]) -> Iterator[Row]:
    for supply in supplies:
        stranded = CpuSet.union(finding.cpus for finding in supply.host.findings if finding.rule == "stranded-cpus")
        pools = {
            "exclusive": (supply.host.cpus.exclusive or NO_CPUS, supply.free_exclusive),
            "isolated": (supply.isolated - supply.free_isolated, supply.free_isolated),
        }
        for place, area in _areas(supply.host):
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
        exclusive = max(peak(pod, exclusive_cpus_of(pod, cluster, each)) for each in static or [Distribution(Traces())])
        isolated = isolated_cpus(pod)
        if exclusive or isolated:
            fits_on = [supply.host.label for supply in system.supplies if supply.fits(pod, cluster)]
            yield {
                "pod": f"{pod.namespace}/{pod.name}",
                "state": pod.refusal or pod.phase,
                "exclusive": exclusive,
                "isolated": isolated,
                "fits_on": None if system.unknown and not fits_on else fits_on,
            }
