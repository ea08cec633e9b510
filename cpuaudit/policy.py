"""Intent: who belongs on the platform CPUs. It is ours, and never copied from what kubelet did."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from fnmatch import fnmatchcase

from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Fact, Role, Severity

Release = tuple[int, ...]
LABELS_SINCE: Release = (24, 9)

# The namespaces that StarlingX's kubelet treated as platform, by the release that added them.
_LISTED_SINCE: dict[Release, tuple[str, ...]] = {
    (0,): ("kube-system",),
    (21, 5): ("armada", "cert-manager", "platform-deployment-manager", "portieris", "vault", "notification"),
    (21, 12): ("flux-helm",),
    (22, 6): ("metrics-server",),
    (24, 3): ("node-feature-discovery", "intel-power", "power-metrics", "sriov-fec-system"),
}
# Once labels took over from the list, the ones that bootstrap labels.
_LABELLED_SINCE: dict[Release, tuple[str, ...]] = {
    LABELS_SINCE: ("kube-system", "flux-helm"),
    (26, 10): ("calico-system", "tigera-operator"),
}
PLATFORM_NAMESPACES = {name for table in (_LISTED_SINCE, _LABELLED_SINCE) for names in table.values() for name in names}
APPLICATION_NAMESPACES = {"monitor", "openstack"}


def namespaces_of_release(release: Release | None, kubernetes: Release | None) -> set[str]:
    """The namespaces that this release itself puts on platform CPUs."""
    release = release or (0,)
    table = _LABELLED_SINCE if release >= LABELS_SINCE and kubernetes != (1, 24) else _LISTED_SINCE
    return {name for since, names in table.items() if since <= release for name in names}


@dataclass(frozen=True)
class Waiver:
    patterns: dict[str, str]  # for rule, host, namespace, workload and container
    reason: str
    expires: date | None
    expired: bool
    where: str

    def matches(self, **subject: str | None) -> bool:
        return all(fnmatchcase(subject[key] or "", pattern) for key, pattern in self.patterns.items())


@dataclass(frozen=True)
class Policy:
    platform_cpus_option: CpuSet | None = None
    platform_namespaces: tuple[str, ...] = ()
    application_namespaces: tuple[str, ...] = ()
    platform_cpus: dict[str, Fact[CpuSet]] = field(default_factory=dict)  # by host pattern
    severity: dict[str, Severity] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()

    def own_role_of(self, namespace: str) -> Role | None:
        """What the user's file says."""
        if any(fnmatchcase(namespace, pattern) for pattern in self.application_namespaces):
            return "application"
        return "platform" if any(fnmatchcase(namespace, pattern) for pattern in self.platform_namespaces) else None

    def role_of(self, namespace: str) -> Role | None:
        """None if neither the user's file nor the built-in lists name it."""
        built_in: Role | None = "platform" if namespace in PLATFORM_NAMESPACES else None
        return self.own_role_of(namespace) or ("application" if namespace in APPLICATION_NAMESPACES else built_in)

    def platform_cpus_of(self, host: str | None) -> Fact[CpuSet] | None:
        """A host's own name beats a pattern; otherwise the first pattern that matches counts."""
        matching = (cpus for pattern, cpus in self.platform_cpus.items() if fnmatchcase(host or "", pattern))
        return self.platform_cpus.get(host or "") or next(matching, None)
