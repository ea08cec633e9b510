"""Admits a pod as kubelet does: the topology manager chooses NUMA nodes, then each container takes its CPUs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from cpuaudit.allocator import hints
from cpuaudit.allocator.behaviour import Behaviour, Unknown
from cpuaudit.allocator.demand import Claim, Demand
from cpuaudit.allocator.isolated import take_isolated
from cpuaudit.allocator.machine import Machine
from cpuaudit.allocator.packing import pack
from cpuaudit.allocator.spreading import spread
from cpuaudit.model.containers import ISOLATED_RESOURCE, ContainerKind, Pool
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Gap
from cpuaudit.text import count, verb


class Grant(NamedTuple):
    """What one container is given."""

    name: str | None
    pool: Pool
    cpus: CpuSet | None = None  # its exclusive or isolated ones
    devices: CpuSet = NO_CPUS  # the isolated CPUs that it holds, whether or not it runs on them


class Refusal(NamedTuple):
    """Why a pod does not start."""

    reason: str  # as the pod's status would give it
    why: str
    container: str | None = None  # the one that it turned on, if any


class Admission(NamedTuple):
    """Kubelet's answer to one pod."""

    grants: tuple[Grant, ...]  # one for each container; without CPUs unless the pod is admitted
    after: Allocator
    refusal: Refusal | None = None
    why_unknown: str | None = None
    doubts: tuple[Gap, ...] = ()  # a vital one could turn the answer into a refusal; any other, only change the CPUs

    @property
    def is_admitted(self) -> bool:
        return not (self.refusal or self.why_unknown)

    @property
    def is_surely_admitted(self) -> bool:
        return self.is_admitted and not any(doubt.vital for doubt in self.doubts)


@dataclass(frozen=True)
class Allocator:
    """One kubelet at one moment. Admitting a pod gives a new Allocator, and leaves this one as it was."""

    machine: Machine
    behaviour: Behaviour
    pool: CpuSet  # the shared pool, which a stock kubelet's reserved CPUs are in
    reserved: CpuSet
    isolated: CpuSet = NO_CPUS  # those that the device plugin offers
    free_isolated: CpuSet = NO_CPUS
    unrequested: Mapping[str, int] | None = None  # the node's allocatable resources less its pods' requests

    @property
    def free(self) -> CpuSet:
        return self.pool - self.reserved

    def admit(self, demand: Demand) -> Admission:
        """Give a pod its CPUs, or refuse it."""
        entitled = tuple(Grant(claim.name, claim.pool) for claim in demand.claims)
        if unknown := self.behaviour.why_unknown(demand):
            return self._without_an_answer(demand, entitled, unknown)
        grants, pool, free_isolated = entitled, self.pool, self.free_isolated
        if demand.pinned_claims:
            attempt = _Attempt(self)
            try:
                grants = tuple(attempt.grant_all(demand))
            except _Refused as refused:
                return Admission(entitled, self, refused.refusal, doubts=self.behaviour.assumptions_for(demand))
            pool, free_isolated = pool - (self.free - attempt.exclusive.free), attempt.isolated.free
        if shortage := self.shortage(demand):
            return Admission(entitled, self, shortage)
        unrequested = self._unrequested_after(demand.requests, -1)
        after = Allocator(self.machine, self.behaviour, pool, self.reserved, self.isolated, free_isolated, unrequested)
        return Admission(grants, after, doubts=self.behaviour.doubts(demand))

    def _without_an_answer(self, demand: Demand, entitled: tuple[Grant, ...], unknown: Unknown) -> Admission:
        if unknown.is_unmodelled:
            entitled = tuple(Grant(grant.name, "unknown") for grant in entitled)
        # What it would take is unknown too, and with that the answer to every later pod that wants CPUs.
        behaviour = replace(self.behaviour, unknown=self.behaviour.unknown or unknown)
        after = replace(self, behaviour=behaviour, unrequested=self._unrequested_after(demand.requests, -1))
        return Admission(entitled, after, why_unknown=unknown.reason)

    def shortage(self, demand: Demand) -> Refusal | None:
        """Name a resource of which the node has too little left. The scheduler and kubelet both check this."""
        left, millicores = self.unrequested or {}, demand.requests.get("cpu", 0)
        if "cpu" not in left and self.machine.cpus and millicores > 1000 * len(self.machine.cpus):
            return Refusal(
                "OutOfcpu", f"it requests {millicores / 1000:g} CPUs, and the host has {len(self.machine.cpus)}"
            )
        for name, wanted in demand.requests.items():
            # A listing that has `pods` has every resource, so the node has none of one that it leaves out.
            is_known = name in left or "pods" in left or (name == ISOLATED_RESOURCE and bool(left))
            if is_known and wanted > left.get(name, 0):
                asked, spare = _amount(name, wanted), _amount(name, max(left.get(name, 0), 0))
                return Refusal(f"OutOf{name}", f"it requests {asked} of {name}, and the node has {spare} left")
        if demand.isolated > len(self.free_isolated) and not self.behaviour.unknown:
            return Refusal(f"OutOf{ISOLATED_RESOURCE}", _too_few("it", demand.isolated, "isolated", self.free_isolated))
        return None

    def release(
        self, exclusive: CpuSet, isolated: CpuSet = NO_CPUS, requests: Mapping[str, int] | None = None
    ) -> Allocator:
        """Take back what a pod held."""
        return replace(
            self,
            pool=self.pool | exclusive,
            free_isolated=self.free_isolated | isolated & self.isolated,
            unrequested=self._unrequested_after(requests or {}, +1),
        )

    def _unrequested_after(self, requests: Mapping[str, int], sign: int) -> Mapping[str, int] | None:
        if self.unrequested is None:
            return None
        return {name: left + sign * requests.get(name, 0) for name, left in self.unrequested.items()}

    def by_count(self) -> Allocator:
        """Return an Allocator for whether a pod fits. That can be known even where its exact CPUs cannot."""
        unknown = self.behaviour.unknown
        return (
            replace(self, behaviour=replace(self.behaviour, unknown=None)) if unknown and unknown.fit_is_known else self
        )

    def largest_pod(self, within: CpuSet | None = None) -> int | None:
        """Return the most exclusive CPUs that kubelet would admit a one-container pod with. None if unknown."""
        allocator = self.by_count()
        if allocator.behaviour.unknown:
            return None
        if within is not None:
            allocator = replace(allocator, pool=self.pool & within)
        for size in range(len(allocator.free), 0, -1):
            if allocator.admit(replace(Demand.of_sizes(size), requests={"cpu": 1000 * size})).is_admitted:
                return size
        return 0


class _Refused(Exception):
    def __init__(self, reason: str, why: str, claim: Claim | None) -> None:
        self.refusal = Refusal(reason, why, claim.name if claim else None)


@dataclass
class _Resource:
    """What is left of one resource while a pod's containers take from it."""

    existing: CpuSet
    free: CpuSet
    reusable: CpuSet = NO_CPUS  # an init container's, which the pod's later containers may take over

    @property
    def available(self) -> CpuSet:
        return self.free | self.reusable

    def hints(self, machine: Machine, size: int) -> list[hints.Hint]:
        return hints.hints_for(machine, size, existing=self.existing, free=self.free, reusable=self.reusable)

    def take(self, cpus: CpuSet, kind: ContainerKind) -> CpuSet:
        self.free -= cpus
        self.reusable = self.reusable | cpus if kind == "init" else self.reusable - cpus
        return cpus


class _Attempt:
    """One pod's way through kubelet's managers. If it is refused, what it took is simply forgotten."""

    def __init__(self, allocator: Allocator) -> None:
        self._machine, self._behaviour, self._reserved = allocator.machine, allocator.behaviour, allocator.reserved
        self.exclusive = _Resource(allocator.machine.cpus, allocator.free)
        self.isolated = _Resource(allocator.isolated, allocator.free_isolated)

    def grant_all(self, demand: Demand) -> Iterator[Grant]:
        is_by_pod = self._behaviour.topology_scope == "pod"
        of_pod = self._numa_nodes_for(None, demand.exclusive, demand.isolated) if is_by_pod else None
        for claim in demand.claims:
            near = of_pod or self._numa_nodes_for(claim, claim.exclusive, claim.isolated)
            devices = self._take_isolated(claim, near) if claim.isolated else NO_CPUS
            exclusive = self._take_exclusive(claim, near) if claim.exclusive else None
            yield Grant(claim.name, claim.pool, devices if claim.pool == "isolated" else exclusive, devices)

    def _numa_nodes_for(self, claim: Claim | None, exclusive: int, isolated: int) -> CpuSet:
        """Return the CPUs of the NUMA nodes that the topology manager chooses for a container, or for the whole pod."""
        machine, policy = self._machine, self._behaviour.topology_policy
        wanted = [("exclusive", self.exclusive, exclusive)] if exclusive else []
        if isolated and self._behaviour.aligns_isolated_cpus:
            wanted.append(("isolated", self.isolated, isolated))
        if policy == "none" or not wanted:
            return machine.cpus
        if chosen := hints.choose(machine, policy, [resource.hints(machine, size) for _, resource, size in wanted]):
            return chosen
        needs = " and ".join(count(size, f"{pool} CPU") for pool, _, size in wanted)
        where = "one NUMA node" if policy == "single-numa-node" else "as few NUMA nodes as an empty host would need"
        room = "; ".join(
            " + ".join(str(len(resource.available & node)) for node in machine.numa_nodes) for _, resource, _ in wanted
        )
        why = f"{_subject(claim)} needs {needs} on {where}, and the NUMA nodes have {room} free"
        if any(resource.reusable for _, resource, _ in wanted):
            why += "; it must also stay where its init containers' CPUs are"
        raise _Refused("TopologyAffinityError", why, claim)

    def _take_isolated(self, claim: Claim, near: CpuSet) -> CpuSet:
        resource = self.isolated
        if claim.isolated > len(resource.available):
            why = _too_few(_subject(claim), claim.isolated, "isolated", resource.available)
            raise _Refused("UnexpectedAdmissionError", why, claim)
        aligned = resource.free & near if self._behaviour.aligns_isolated_cpus else NO_CPUS
        return resource.take(
            take_isolated(self._machine, claim.isolated, resource.reusable, aligned, resource.free), claim.kind
        )

    def _take_exclusive(self, claim: Claim, near: CpuSet) -> CpuSet:
        if self._behaviour.wants_whole_cores:
            self._check_whole_cores(claim)
        available = self.exclusive.available
        if claim.exclusive > len(available):
            why = _too_few(_subject(claim), claim.exclusive, "exclusive", available)
            raise _Refused("UnexpectedAdmissionError", why, claim)
        aligned = self._choose(available & near, min(claim.exclusive, len(available & near)))
        rest = self._choose(available - aligned, claim.exclusive - len(aligned))
        return self.exclusive.take(aligned | rest, claim.kind)

    def _check_whole_cores(self, claim: Claim) -> None:
        threads, asked = self._machine.threads_per_core, f"{_subject(claim)} needs {count(claim.exclusive, 'CPU')}"
        if claim.exclusive % threads:
            raise _Refused(
                "SMTAlignmentError", f"{asked}, and full-pcpus-only takes only multiples of {threads}", claim
            )
        # Kubelet leaves out the siblings of reserved CPUs alone, and does not count the pod's reusable CPUs.
        physical = len(self.exclusive.free - self._machine.with_siblings(self._reserved))
        if self._behaviour.counts_physical_cpus and claim.exclusive > physical:
            raise _Refused("SMTAlignmentError", f"{asked} on whole cores, and {physical} are free", claim)

    def _choose(self, free: CpuSet, size: int) -> CpuSet:
        if not size:
            return NO_CPUS
        if "distribute-cpus-across-numa" in self._behaviour.options:
            unit = self._machine.threads_per_core if self._behaviour.wants_whole_cores else 1
            return spread(self._machine, free, size, unit)
        return pack(self._machine, free, size)


def _subject(claim: Claim | None) -> str:
    if claim is None:
        return "the pod"
    return f"container {claim.name}" if claim.name else "a container"


def _too_few(subject: str, wanted: int, pool: str, free: CpuSet) -> str:
    return f"{subject} needs {count(wanted, f'{pool} CPU')}, and {len(free)} {verb(len(free), 'is', 'are')} free"


def _amount(resource: str, thousandths: int) -> str:
    is_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return f"{thousandths // 1000 // 2**20}Mi" if is_bytes else f"{thousandths / 1000:g}"
