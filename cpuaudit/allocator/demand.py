"""What a pod asks of kubelet. The distribution says which pool each container is entitled to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import Container, ContainerKind, Pod, Pool, device_resources, peak


class Claim(NamedTuple):
    """What one container asks for."""

    name: str | None
    kind: ContainerKind
    pool: Pool
    exclusive: int = 0
    isolated: int = 0  # it is granted these even if kubelet then puts it in another pool


@dataclass(frozen=True)
class Demand:
    """What one pod asks for."""

    claims: tuple[Claim, ...]  # init containers and sidecars first
    requests: Mapping[str, int] = field(default_factory=dict)  # of each resource, in thousandths
    is_guaranteed: bool = False
    has_pod_level_resources: bool = False

    @staticmethod
    def of(pod: Pod, distribution: Distribution, namespace_labels: dict[str, str] | None) -> Demand:
        claims = []
        for spec in pod.containers:
            owed = distribution.entitlement(Container.of(pod, spec.name, namespace_labels))
            exclusive = owed.cpus if owed.pool == "exclusive" else 0
            claims.append(Claim(spec.name, spec.kind, owed.pool, exclusive, spec.isolated))
        return Demand(tuple(claims), pod.requests, pod.qos == "Guaranteed", pod.has_pod_level_resources)

    @staticmethod
    def of_sizes(*sizes: int) -> Demand:
        """Describe a pod whose containers ask for this many exclusive CPUs each, and for nothing else."""
        return Demand(tuple(Claim(None, "app", "exclusive", size) for size in sizes if size))

    @property
    def exclusive(self) -> int:
        return peak((claim.kind, claim.exclusive) for claim in self.claims)

    @property
    def isolated(self) -> int:
        return peak((claim.kind, claim.isolated) for claim in self.claims)

    @property
    def pinned_claims(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.exclusive or claim.isolated]

    @property
    def devices(self) -> list[str]:
        """The extended resources that it asks for, such as SR-IOV functions, other than isolated CPUs."""
        return device_resources(self.requests)
