"""The Node: one host's evidence, joined."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import ISOLATED_RESOURCE, PINNED_POOLS, Container, Moment, Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, Gap, value_of
from cpuaudit.model.policy import Policy
from cpuaudit.node.api_view import ApiView
from cpuaudit.node.container_index import ContainerIndex
from cpuaudit.node.history import History
from cpuaudit.node.kubelet import KubeletSettings
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.node.platform_cpus import PlatformSource, logged_platform_entry
from cpuaudit.parsers import cgroups
from cpuaudit.parsers.kubelet_log import EventKind
from cpuaudit.parsers.state import CpuManagerState
from cpuaudit.parsers.topology import Topology
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind


@dataclass(frozen=True)
class Node:
    """All that the rules know about one host."""

    name: str | None
    parsed: ParsedEvidence
    policy: Policy
    api: ApiView
    kubelet: KubeletSettings
    kubelet_version: str | None
    distribution: Distribution
    cpu_manager_policy: str | None  # the one that placed the containers, whatever is configured now
    platform: Fact[CpuSet] | None
    platform_source: PlatformSource | None
    pool: Fact[CpuSet] | None  # the shared pool; policy none has none
    isolated: CpuSet
    index: ContainerIndex
    gaps: tuple[Gap, ...]  # evidence that could not be read or used
    notes: tuple[str, ...]
    containers: tuple[Container, ...] = ()
    earlier: Node | None = None  # the same host, at least a reconcile period before
    is_planned: bool = False  # it shows kubelet's state as it would be, so the kernel has nothing to add

    @property
    def capture(self) -> Capture:
        return self.parsed.capture

    @property
    def state(self) -> CpuManagerState | None:
        return self.parsed.state

    @property
    def history(self) -> History:
        return self.parsed.history

    @property
    def topology(self) -> Topology:
        return self.parsed.topology

    @property
    def online(self) -> CpuSet | None:
        return value_of(self.topology.online)

    def online_of(self, cpus: CpuSet) -> CpuSet:
        """Return those of some CPUs that are not known to be offline."""
        return cpus & self.online if self.online else cpus

    @cached_property
    def platform_share(self) -> CpuSet:
        """The CPUs that platform pods are given. They can include StarlingX's vswitch CPUs."""
        set_aside = CpuSet.union(map(value_of, (self.platform, self.kubelet.reserved)))
        repeated = (cpus for cpus in self.parsed.repeated_entries if cpus & set_aside)
        return CpuSet.union((set_aside, value_of(logged_platform_entry(self.parsed)), *repeated)) - self.isolated

    @property
    def free(self) -> CpuSet | None:
        """The CPUs that kubelet can still hand out exclusively."""
        set_aside = value_of(self.kubelet.reserved) or value_of(self.platform)
        return self.pool.value - set_aside if self.pool and set_aside else None

    @property
    def has_unknown_policy(self) -> bool:
        """Whether the CPU manager has a policy, such as a vendor's, whose entries cpuaudit cannot interpret."""
        return self.cpu_manager_policy not in (None, "none", "static")

    @property
    def shows_assignments(self) -> bool:
        """Whether the evidence has kubelet's assignments, or kubelet makes none."""
        return bool(self.state or self.parsed.table or self.parsed.pod_resources) or self.cpu_manager_policy == "none"

    @cached_property
    def shows_masks(self) -> bool:
        """Whether the evidence has containers' thread masks, or would have if any container ran."""
        has_some = self.index.processes or any(each.pod_masks for each in self.containers)
        return bool(has_some or (self.host_processes and self.index.complete and not self.running))

    @property
    def can_tell_exclusive(self) -> bool:
        """Whether exclusive entries can be told from those of platform pods."""
        return self.platform is not None or not self.parsed.repeated_entries

    @cached_property
    def hands_out_isolated(self) -> bool:
        """Whether pods can request isolated CPUs here, through StarlingX's device plugin."""
        return bool(
            (self.parsed.devices and self.parsed.devices.offers_isolated)
            or (self.api.node and ISOLATED_RESOURCE in self.api.node.allocatable)
            or EventKind.ISOLATED in self.history.latest
            or any(spec.isolated for pod in self.api.pods for spec in pod.containers)
        )

    def cpus_of(self, container: Container) -> Fact[CpuSet] | None:
        """The CPUs that a container is allowed, by the source nearest to the kernel."""
        pool = self.pool if container.pool == "shared" else None
        return container.cgroup or container.assigned or container.runtime or pool

    def runs_on(self, container: Container) -> CpuSet | None:
        """The CPUs in its threads' masks, or where those are unknown, the CPUs that it is allowed."""
        return CpuSet.union(mask.cpus.value for mask in container.masks) or value_of(self.cpus_of(container))

    @cached_property
    def running(self) -> list[Container]:
        return [container for container in self.containers if container.state == "running"]

    @cached_property
    def pinned(self) -> list[Container]:
        """The containers that hold exclusive or isolated CPUs in the state file."""
        return [each for each in self.containers if each.pool in PINNED_POOLS and each.moment is Moment.SAME]

    @cached_property
    def expects_kernel_evidence(self) -> bool:
        """Whether this source should have cgroups and masks, so that a container without them is a gap."""
        capture = self.capture
        has_tasks = any(record.state == "running" for record in self.parsed.records)
        return (
            bool(capture.is_live or capture.of(Kind.PS_SCHED) or self.index.places or has_tasks)
            and not capture.is_excerpt
        )

    @cached_property
    def others_set_cpusets(self) -> bool:
        """Whether something other than kubelet, such as a DRA driver or an NRI plugin, narrows containers' cpusets."""
        everywhere = cgroups.allowed_by(self.parsed.cgroups.roots) or self.online
        narrowed = (each.cgroup and everywhere and not everywhere <= each.cgroup.value for each in self.running)
        return (
            self.cpu_manager_policy == "none"
            and self.distribution.platform_pods is not PlatformPods.BY_RUNTIME
            and any(narrowed)
        )

    @cached_property
    def host_processes(self) -> list[Process]:
        """The processes and kernel threads that are known to be in no pod."""
        # In /proc a process without a cgroup may be anyone's. The other sources' parsers have sorted that out.
        is_from_proc = bool(self.capture.of(Kind.PROCESSES))
        return [
            each
            for each in self.parsed.processes
            if not each.in_pod and (each.cgroup or each.is_kernel_thread or not is_from_proc)
        ]

    def seconds_used(self, container: Container) -> float | None:
        """The CPU time that a container has used since it started."""
        stats = self.parsed.cpu_stats.get(container.id or "")
        return stats.seconds if stats else None

    def granted_isolated(self, container: Container) -> CpuSet | None:
        """The isolated CPUs that the device plugin granted to a container. None if that is unknown."""
        if self.parsed.devices is None or container.pod_uid is None:
            return None
        return self.parsed.devices.isolated.get((container.pod_uid, container.name), NO_CPUS)
