"""How each distribution's kubelet behaves. The rules ask a KubeletBehaviour, never which distribution it is."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.node import starlingx
from cpuaudit.node.kubelet import KubeletSettings
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.parsers.kubelet_log import ALLOCATIONS
from cpuaudit.sources.evidence import Kind

# From 25.09, StarlingX keeps the pods that have the platform label under a cgroup root of their own.
_PLATFORM_ROOT = re.compile(r"k8s-?infra[-_]stx")


class PlatformPods(Enum):
    """How platform pods get onto the platform CPUs."""

    NOT_PINNED = auto()
    BY_ENTRY = auto()  # kubelet gives each container an entry in its state file
    BY_RUNTIME = auto()  # the runtime pins annotated pods, and kubelet leaves them alone
    UNKNOWN = auto()


@dataclass(frozen=True)
class KubeletBehaviour:
    """What is right for one host's kubelet. The defaults describe a stock one."""

    platform_pods: PlatformPods = PlatformPods.NOT_PINNED
    keeps_reserved_in_pool: bool = True  # unless strict-cpu-reservation is on
    pinned_namespaces: frozenset[str] = frozenset()  # the distribution itself puts these on the platform CPUs
    labelled_namespaces: frozenset[str] = frozenset()  # and these, unless they are labelled `application`
    own_applications: frozenset[str] = frozenset()  # these may be there by label
    has_strict_reservation: bool | None = None  # whether it offers the option strict-cpu-reservation
    platform_prefix: str | None = None  # namespaces that start with it are the distribution's own
    add_on_namespaces: tuple[str, ...] = ()  # prefixes of those among them that are not part of the platform
    reads_platform_label: bool | None = None
    isolates_any_qos: bool | None = None  # whether Guaranteed pods and fractional requests get isolated CPUs
    confines_services: bool = False  # the distribution keeps the host's own services on the platform CPUs
    is_starlingx: bool = False

    @property
    def pins_platform_pods(self) -> bool:
        return self.platform_pods in (PlatformPods.BY_ENTRY, PlatformPods.BY_RUNTIME)

    def owns(self, namespace: str | None) -> bool:
        """Whether a namespace has the distribution's prefix."""
        return self.platform_prefix is not None and (namespace or "").partition("-")[0] == self.platform_prefix


_OPENSHIFT = KubeletBehaviour(
    PlatformPods.BY_RUNTIME,
    keeps_reserved_in_pool=False,
    confines_services=True,
    platform_prefix="openshift",
    add_on_namespaces=tuple(
        f"openshift-{name}"
        for name in (
            "storage",
            "logging",
            "cnv",
            "gitops",
            "pipelines",
            "operators",
            "adp",
            "user-workload",
            "debug",
            "must-gather",
        )
    ),
)


def is_starlingx(parsed: ParsedEvidence) -> bool:
    """Whether the host's own files say that it is StarlingX."""
    return bool(parsed.host_cpus) or any(parsed.setting(key) for key in ("nodetype", "sw_version", "platform_cpu_list"))


def identify(
    parsed: ParsedEvidence,
    kubelet: KubeletSettings,
    *,
    cpu_manager_policy: str | None,
    kubelet_version: str | None,
    pool: CpuSet | None,
    platform: CpuSet | None,
) -> KubeletBehaviour:
    """Describe this host's kubelet. A paste may not name StarlingX, so what kubelet did counts as evidence too."""
    if parsed.management_cpus:
        return _OPENSHIFT
    release, kubernetes = _version(parsed.setting("sw_version")), _version(kubelet_version)
    platform_pods = PlatformPods.NOT_PINNED
    if cpu_manager_policy != "none":
        platform_pods = _how_platform_pods_are_placed(parsed, kubelet, pool, platform)
    reads_label = None if release is None else release >= starlingx.LABELS_SINCE
    on_starlingx = is_starlingx(parsed)
    return KubeletBehaviour(
        platform_pods=platform_pods,
        keeps_reserved_in_pool=platform_pods is PlatformPods.NOT_PINNED and not on_starlingx,
        pinned_namespaces=starlingx.pinned_namespaces(release, kubernetes),
        labelled_namespaces=starlingx.labelled_namespaces(release),
        own_applications=starlingx.own_applications(release),
        has_strict_reservation=None if kubernetes is None else kubernetes >= (1, 32),
        reads_platform_label=_has_platform_root(parsed) or reads_label,
        isolates_any_qos=None if kubernetes is None else kubernetes < (1, 26),
        confines_services=on_starlingx,
        is_starlingx=on_starlingx,
    )


def _how_platform_pods_are_placed(
    parsed: ParsedEvidence, kubelet: KubeletSettings, pool: CpuSet | None, platform: CpuSet | None
) -> PlatformPods:
    """Tell StarlingX's patched kubelet from a stock one: by its own traces, or else by the shape of its state."""
    has_patched_log = any(kind in parsed.history.latest for kind in ALLOCATIONS)
    if has_patched_log or _has_platform_root(parsed) or (parsed.table and parsed.table.platform_row):
        return PlatformPods.BY_ENTRY
    if pool is None or platform is None:
        return PlatformPods.UNKNOWN
    on_starlingx = is_starlingx(parsed)
    if kubelet.has("strict-cpu-reservation") and not on_starlingx:
        return PlatformPods.NOT_PINNED
    set_aside = CpuSet.union((platform, value_of(kubelet.reserved)))
    platform_entries = [cpus for cpus in parsed.repeated_entries if cpus & set_aside]
    if platform & pool:
        # Releases before 21.05 ran a stock kubelet.
        is_patched = on_starlingx and any(not cpus & pool for cpus in platform_entries)
        return PlatformPods.BY_ENTRY if is_patched else PlatformPods.NOT_PINNED
    if on_starlingx or platform_entries:
        return PlatformPods.BY_ENTRY
    return PlatformPods.NOT_PINNED if kubelet.fully_known else PlatformPods.UNKNOWN


def _has_platform_root(parsed: ParsedEvidence) -> bool:
    return any(_PLATFORM_ROOT.search(item.path) for item in parsed.capture.of(Kind.CGROUPS))


def _version(text: str | None) -> starlingx.Version | None:
    match = re.search(r"(\d{1,4})\.(\d{1,4})", text or "")
    return (int(match[1]), int(match[2])) if match else None
