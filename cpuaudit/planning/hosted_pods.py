"""The pods on a planned host, each with its containers and what they hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cpuaudit.allocator import Demand
from cpuaudit.allocator.demand import Claim
from cpuaudit.model.containers import Container, ContainerKind, Pod, Pool
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.node import Node


@dataclass(frozen=True, eq=False)
class HostedPod:
    """One pod on a host. Without the API, all that is known of it is its containers."""

    pod: Pod | None
    containers: tuple[Container, ...]
    isolated: Mapping[str | None, CpuSet] = field(default_factory=dict)  # what each container was granted, by name

    @staticmethod
    def of(pod: Pod) -> HostedPod:
        """Describe a pod as it will be once it has started, before anything is known of its CPUs."""
        containers = (
            Container.of(pod, spec.name, state="exited" if spec.kind == "init" else "running")
            for spec in pod.containers
        )
        return HostedPod(pod, tuple(containers))

    @property
    def holders(self) -> list[Container]:
        """The containers that were granted isolated CPUs."""
        return [each for each in self.containers if each.name in self.isolated]

    @property
    def subject(self) -> Container:
        """A container that stands for the pod in a finding: the one that asks for the most."""
        if self.pod is None:
            return max(self.containers, key=lambda each: len(value_of(each.assigned) or NO_CPUS))
        lasting = [spec for spec in self.pod.containers if spec.kind != "init"]
        largest = max(lasting, key=lambda spec: (spec.isolated, spec.millicores), default=None)
        return Container.of(self.pod, largest.name if largest else None)

    @property
    def exclusive(self) -> CpuSet:
        return CpuSet.union(value_of(each.assigned) for each in self.containers if each.pool == "exclusive")

    def container(self, name: str | None) -> Container | None:
        return next((each for each in self.containers if each.name == name), None)

    def demand_in(self, pools: Sequence[Pool]) -> Demand:
        """Work out what the pod asks for from what it holds, given the pool of each of its containers."""
        claims = []
        for each, pool in zip(self.containers, pools):
            exclusive = len(value_of(each.assigned) or NO_CPUS) if pool == "exclusive" else 0
            isolated = len(self.isolated.get(each.name, NO_CPUS))
            claims.append(Claim(each.name, kind_of(each), pool, exclusive, isolated))
        return Demand(tuple(claims), is_guaranteed=any(claim.exclusive for claim in claims))


def kind_of(container: Container) -> ContainerKind:
    """Return a container's kind. Without the API, one that has exited is taken for an init container."""
    if container.spec:
        return container.spec.kind
    return "init" if container.state == "exited" else "app"


def pods_on(node: Node) -> list[HostedPod]:
    """Return a host's pods, in the order in which kubelet admits them at a start: static pods, then the oldest."""
    by_pod: dict[object, list[Container]] = {}
    for each in sorted(node.containers, key=lambda each: each.state != "exited"):  # init containers came first
        key = (each.namespace, each.pod) if each.api_pod else each.pod_key or each.id
        by_pod.setdefault(key, []).append(each)

    def hosted(pod: Pod | None, containers: list[Container]) -> HostedPod:
        isolated = {each.name: cpus for each in containers if (cpus := _isolated_cpus_of(node, each))}
        return HostedPod(pod, tuple(containers), isolated)

    pods = sorted(node.api.pods, key=lambda pod: (pod.workload.kind != "StaticPod", pod.created or ""))
    listed = [hosted(pod, by_pod.pop((pod.namespace, pod.name), [])) for pod in pods]
    return [*listed, *(hosted(None, containers) for containers in by_pod.values())]


def _isolated_cpus_of(node: Node, container: Container) -> CpuSet | None:
    return node.granted_isolated(container) or (value_of(container.assigned) if container.pool == "isolated" else None)
