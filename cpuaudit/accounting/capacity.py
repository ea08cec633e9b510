"""Makes the tables of `cpuaudit capacity`: what is held, what is left, and which pods wait."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cpuaudit.accounting.supply import Supply, is_supply_known, why_closed
from cpuaudit.allocator import Allocator, Demand
from cpuaudit.distributions.interface import Traces
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import PINNED_POOLS, Pod
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host
from cpuaudit.model.table import Figures, Row, Table
from cpuaudit.parsers import kube
from cpuaudit.parsers.kube import Cluster
from cpuaudit.text import count

_OFFERS_NOTHING = ("gone", "not-applicable", "offline")  # so its free CPUs need not be known
_SITE_COLUMNS = {
    "system": "SYSTEM",
    "nodes": "NODES",
    "free_exclusive": "FREE EXCLUSIVE",
    "free_isolated": "FREE ISOLATED",
    "largest_pinned_pod": "FITS",
    "waiting": "WAITING PODS",
    "note": "NOTE",
}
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
    """A host, with the API data that it was judged by, and its distribution and allocator if it was read."""

    host: Host
    cluster: Cluster | None
    distribution: Distribution | None
    allocator: Allocator | None


def measure(hosts: list[Scanned]) -> Figures:
    """The tables that `cpuaudit capacity` shows, from each host and the API data that it was judged by."""
    systems = _by_system(hosts)
    everyone = [supply for system in systems for supply in system.supplies]
    columns = {"system": "SYSTEM"} if len(systems) > 1 else {}

    def rows(rows_of: Callable[[_System], Iterator[Row]]) -> list[Row]:
        return [{"system": system.name, **row} for system in systems for row in rows_of(system)]

    waiting = rows(_waiting)
    sites = _sites(systems, waiting) if len(systems) > 1 else []
    return Figures(
        _headline(everyone, unknown=sum(len(system.unknown) for system in systems)),
        [
            Table("sites", "Systems, those with the least room first", _SITE_COLUMNS, sites),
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
            Table("waiting", "Pods that wait for pinned CPUs", {**columns, **_PENDING_COLUMNS}, waiting),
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


def _sites(systems: list[_System], waiting: list[Row]) -> list[Row]:
    waiting_in = Counter(str(row["system"]) for row in waiting)
    largest = {system: _largest_pod(system.supplies) for system in systems}
    rows: list[Row] = []
    for system in sorted(systems, key=lambda each: largest[each] or 0):
        supplies = system.supplies
        free_isolated = sum(len(each.allocator.free_isolated) for each in supplies if not each.closed_because)
        rows.append(
            {
                "system": system.name,
                "nodes": len(system.hosts),
                "free_exclusive": _free_exclusive(supplies) if supplies else None,
                "free_isolated": free_isolated if supplies else None,
                "largest_pinned_pod": largest[system],
                "waiting": waiting_in[str(system.name)] if system.cluster.pods else None,
                "note": f"{count(len(system.unknown), 'host')} not seen" if system.unknown else None,
            }
        )
    return rows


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
        allocator = supply.allocator
        pools = {
            "exclusive": (supply.host.cpus.exclusive or NO_CPUS, supply.free_exclusive),
            "isolated": (allocator.isolated - allocator.free_isolated, allocator.free_isolated),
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
        requested = pod.requests.get("cpu", 0)
        total["finished" if pod.finished else "requested"] += shown if pod.finished else requested
        total["pending"] += requested if pod.phase == "Pending" else 0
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
        labels = cluster.namespace_labels.get(pod.namespace)
        demands = [Demand.of(pod, each, labels) for each in static or [Distribution(Traces())]]
        exclusive, isolated = max(each.exclusive for each in demands), demands[0].isolated
        if exclusive or isolated:
            yield {
                "pod": f"{pod.namespace}/{pod.name}",
                "state": pod.refusal or pod.phase,
                "exclusive": exclusive,
                "isolated": isolated,
                "fits_on": system.nodes_that_fit(pod),
            }
