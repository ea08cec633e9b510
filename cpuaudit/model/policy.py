"""Intent: who belongs on the platform CPUs. It is ours, and never copied from what kubelet did."""

from __future__ import annotations

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from cpuaudit.model.containers import Container, Role
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact, Severity
from cpuaudit.model.waivers import Waiver, WaiverIndex


@dataclass(frozen=True)
class Policy:
    """What the user intends: the policy file, and --platform-cpus."""

    platform_cpus_option: CpuSet | None = None
    platform_namespaces: tuple[str, ...] = ()
    application_namespaces: tuple[str, ...] = ()
    platform_workloads: tuple[str, ...] = ()  # NAMESPACE/WORKLOAD patterns
    application_workloads: tuple[str, ...] = ()
    pinned_workloads: tuple[str, ...] = ()
    platform_cpus: dict[str, Fact[CpuSet]] = field(default_factory=dict)  # by host pattern
    severity: dict[str, Severity] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()

    @cached_property
    def waiver_index(self) -> WaiverIndex:
        return WaiverIndex(self.waivers)

    @property
    def placement_entries(self) -> list[tuple[str, str]]:
        """The entries that say who belongs where, each as its key and its pattern."""
        keys = (
            *("platform_namespaces", "application_namespaces"),
            *("platform_workloads", "application_workloads", "pinned_workloads", "platform_cpus"),
        )
        return [(key, pattern) for key in keys for pattern in getattr(self, key)]

    def role_of(self, container: Container) -> Role | None:
        """The role that the policy file gives a container, if it names its workload or its namespace."""
        lists: tuple[tuple[Role, str, tuple[str, ...]], ...] = (
            ("application", _workload_of(container), self.application_workloads),
            ("platform", _workload_of(container), self.platform_workloads),
            ("application", container.namespace or "", self.application_namespaces),
            ("platform", container.namespace or "", self.platform_namespaces),
        )
        return next((role for role, name, patterns in lists if patterns and _matches(name, patterns)), None)

    def must_be_pinned(self, container: Container) -> bool:
        return container.namespace is not None and _matches(_workload_of(container), self.pinned_workloads)

    def platform_cpus_of(self, host: str | None) -> Fact[CpuSet] | None:
        """The platform CPUs that the file gives a host.

        A host's own name beats a pattern; otherwise the first pattern that matches counts.
        """
        matching = (cpus for pattern, cpus in self.platform_cpus.items() if fnmatchcase(host or "", pattern))
        return self.platform_cpus.get(host or "") or next(matching, None)


def _workload_of(container: Container) -> str:
    return f"{container.namespace}/{container.workload.name if container.workload else ''}"


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
