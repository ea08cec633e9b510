"""Says what would become of each pod that was put to a host."""

from __future__ import annotations

from cpuaudit.allocator.admission import Grant
from cpuaudit.model.containers import PINNED_POOLS, Container, ContainerKind, Pool
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.model.plan import PlannedContainer, PlannedPod, PodOutcome
from cpuaudit.model.report import Cpus
from cpuaudit.planning.host import Arrival, PlannedHost
from cpuaudit.planning.hosted_pods import kind_of


def planned_pod(host: PlannedHost, arrival: Arrival) -> PlannedPod:
    admission, hosted = arrival.admission, arrival.hosted
    containers = tuple(
        _container(host, arrival, kind_of(each), grant) for each, grant in zip(hosted.containers, admission.grants)
    )
    subject = hosted.containers[0] if hosted.containers else hosted.subject
    return PlannedPod(
        namespace=subject.namespace,
        name=subject.pod or subject.pod_uid or subject.id,
        workload=subject.workload.name if subject.workload else None,
        refusal=admission.refusal.reason if admission.refusal else None,
        containers=containers,
        outcome=_outcome(arrival, containers),
        why=admission.refusal.why if admission.refusal else admission.why_unknown,
        uncertain=tuple(doubt.text for doubt in admission.doubts),
    )


def _container(host: PlannedHost, arrival: Arrival, kind: ContainerKind, grant: Grant) -> PlannedContainer:
    cpus = None
    if arrival.admission.is_admitted:
        cpus = host.platform_pods_cpus if grant.pool == "platform" else grant.cpus or _shared_pool(host)
    old = arrival.before.container(grant.name) if arrival.before else None
    pool_before, old_cpus = _place_of(old, host.cpus_before) if old else (None, None)
    return PlannedContainer(grant.name, grant.pool, cpus, kind, pool_before, old_cpus)


def _shared_pool(host: PlannedHost) -> CpuSet | None:
    """Return the shared pool once every pod has arrived. It is unknown if what one of them takes is."""
    if host.node.cpu_manager_policy == "none":
        return host.node.online
    return None if host.has_unknown_pool else host.allocator.pool


def _place_of(container: Container, cpus: Cpus) -> tuple[Pool, CpuSet | None]:
    without_entry = {"shared": cpus.shared or cpus.online, "platform": cpus.platform}
    return container.pool, value_of(container.assigned) or without_entry.get(container.pool)


def _outcome(arrival: Arrival, containers: tuple[PlannedContainer, ...]) -> PodOutcome:
    if arrival.admission.refusal:
        return "refused"
    if arrival.admission.why_unknown:
        return "unknown"
    lasting = [each for each in containers if each.kind != "init"]
    old = [each for each in arrival.before.containers if each.state != "exited"] if arrival.before else []
    # A new version may have renamed its containers.
    has_lost_all = any(each.pool in PINNED_POOLS for each in old) and all(
        each.pool not in PINNED_POOLS for each in lasting
    )
    if has_lost_all or any(map(is_unpinned, containers)):
        return "unpinned"
    if arrival.manifest:
        return "new"
    return "moved" if any(map(_has_moved, lasting)) else "unchanged"


def is_unpinned(container: PlannedContainer) -> bool:
    return container.kind != "init" and container.pool_before in PINNED_POOLS and container.pool not in PINNED_POOLS


def _has_moved(container: PlannedContainer) -> bool:
    """Return whether a container changes pool, or gets other CPUs of its own. The other pools move as a whole."""
    if container.pool_before in (None, "unknown"):
        return container.pool in PINNED_POOLS  # it had no entry
    if container.pool != container.pool_before:
        return True
    return container.pool in PINNED_POOLS and container.cpus != container.cpus_before
