"""StarlingX: its namespaces by release, its hosts' roles, and its patched kubelet."""

from __future__ import annotations

import re
from functools import cached_property

from cpuaudit.distributions import starlingx_commands
from cpuaudit.distributions.interface import (
    Entitlement,
    Paths,
    PlatformMark,
    PlatformPods,
    ReservedCpus,
    Traces,
    Version,
    version_in,
)
from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.containers import ISOLATED_RESOURCE, PLATFORM_LABEL, Container, Role
from cpuaudit.model.faults import Step

SETTINGS_FILES = "/etc/platform/{platform,worker_reserved}.conf /etc/build.info"
HIERADATA = "/opt/platform/puppet/*/hieradata/system.yaml"
# From 25.09, the pods that have the platform label are under a cgroup root of their own.
_PLATFORM_ROOT = re.compile(r"k8s-?infra[-_]stx")
# The newest Kubernetes of each release that has StarlingX's own kubelet.
KUBERNETES_OF_RELEASE = {
    "21.05": (1, 18),
    "21.12": (1, 21),
    "22.06": (1, 23),
    "22.12": (1, 24),
    "24.03": (1, 28),
    "24.09": (1, 29),
    "25.09": (1, 33),
    "26.03": (1, 34),
    "26.10": (1, 35),
}
_PATCHED_SINCE: Version = (21, 5)
_LABELS_SINCE: Version = (24, 9)
_ALWAYS_STATIC_SINCE: Version = (24, 9)
_ALIGNS_ISOLATED_SINCE: Version = (26, 3)
_ISOLATES_BY_QOS_SINCE = (1, 26)  # of Kubernetes

_NOT_PORTED_TO_1_27 = ("node-feature-discovery", "intel-power", "power-metrics", "sriov-fec-system")
# The namespaces that StarlingX's kubelet treated as platform, by the release that added them.
_LISTED_SINCE: dict[Version, tuple[str, ...]] = {
    (0,): ("kube-system",),
    (21, 5): ("armada", "cert-manager", "platform-deployment-manager", "portieris", "vault", "notification"),
    (21, 12): ("flux-helm",),
    (22, 6): ("metrics-server",),
    (24, 3): _NOT_PORTED_TO_1_27,
}
# Once labels took over from the list: the namespaces that bootstrap labels, which are always platform.
_LABELLED_BY_BOOTSTRAP: dict[Version, tuple[str, ...]] = {
    _LABELS_SINCE: ("kube-system", "flux-helm"),
    (26, 10): ("calico-system", "tigera-operator"),
}
# The namespaces of the applications whose charts or hooks set the platform label by default.
_LABELLED_BY_CHART: dict[Version, tuple[str, ...]] = {
    _LABELS_SINCE: (
        *("cert-manager", "vault", "portieris", "notification", "metrics-server", "node-feature-discovery"),
        *("openstack", "istio-system", "rook-ceph", "kubevirt", "cdi", "harbor", "dell-storage", "sts-silicom"),
        *("sriov-fec-system", "intel-power", "power-metrics", "security-profiles-operator"),
    ),
    (25, 9): ("openbao",),
}
# StarlingX's other applications. They may carry the label, but are not known to by default.
_MAY_BE_LABELLED = (
    *("trident", "oran-o2", "node-interface-metrics-exporter", "intel-device-plugins-operator"),
    *("intel-ethernet-operator", "kernel-module-management", "ipsec-policy-operator", "distributed-cloud"),
)
_ALWAYS_PLATFORM = {
    name for table in (_LISTED_SINCE, _LABELLED_BY_BOOTSTRAP) for names in table.values() for name in names
}
_APPLICATION = {"monitor", "openstack"}


class StarlingX(Distribution):
    """From 21.05 its kubelet gives platform pods the platform CPUs, and hands out isolated ones."""

    paths = Paths()  # kubelet's are the stock ones
    restart_kubelet = "sudo /usr/local/sbin/pmon-restart kubelet"
    show_kubelet_log = "sudo grep kubelet /var/log/daemon.log | tail -n 50"
    find_owning_package = (starlingx_commands.FIND_APPLICATION,)
    defines_platform_cpus = True
    knows_isolated_cpus = True

    def __init__(self, traces: Traces) -> None:
        super().__init__(traces)
        self._release = release = version_in(traces.settings.get("sw_version"))
        self.sets_cpus_by_flags = release is not None
        self.confines_services = _has_own_files(traces)
        self.is_low_latency = "lowlatency" in traces.settings.get("subfunction", "")
        self.reserves_more_than_platform = _has_own_files(traces)  # the vswitch CPUs too
        self.relabelling_restarts_pods = _has_platform_root(traces)
        self.aligns_isolated_cpus = (release or (0,)) >= _ALIGNS_ISOLATED_SINCE
        self._reads_label = _reads_platform_label(release, traces)
        self._listed = _kubelets_list(release or (0,), traces.kubernetes)
        self._always_labelled = _up_to(release or (0,), _LABELLED_BY_BOOTSTRAP)
        self._labelled_by_default = _up_to(release or (0,), _LABELLED_BY_CHART)

    @classmethod
    def recognises(cls, traces: Traces) -> bool:
        """Go by its own files. A paste may have none, so what only its kubelet does counts too."""
        if _has_own_files(traces) or _has_platform_root(traces) or traces.has_patched_output:
            return True
        if traces.pool is None or traces.platform is None or traces.is_strict:
            return False
        return bool(traces.platform_entries) and not traces.pool.overlaps(traces.platform)

    def in_release(self, release: str) -> Distribution:
        traces, wanted = self.traces, version_in(release) or (0,)
        if wanted == self._release:
            return self
        becomes_static = wanted >= _ALWAYS_STATIC_SINCE and not self.why_no_split
        return self.with_traces(
            settings={**traces.settings, "sw_version": release},
            kubernetes=KUBERNETES_OF_RELEASE[release],
            policy="static" if becomes_static else traces.policy,
            has_patched_output=True,
            paths=frozenset(),
            platform_namespaces=frozenset(),
        )

    @property
    def runs_kubelet(self) -> bool:
        return self.traces.settings.get("nodetype") != "storage"

    @property
    def why_no_split(self) -> str | None:
        setting = self.traces.settings.get
        if not self.runs_kubelet:
            return "a storage node runs no applications"
        if setting("nodetype") == "controller" and "worker" not in (setting("subfunction") or "worker"):
            return "all the CPUs of a standard controller are platform CPUs"
        if setting("distributed_cloud_role") == "systemcontroller" and setting("nodetype") != "worker":
            return "all the CPUs of a system controller are platform CPUs"
        if setting("virtual_system", "").lower() == "true" and self.traces.policy != "static":
            return "a virtual system does not pin pods"
        if self.confines_every_pod:
            return "an OpenStack compute keeps every pod on the platform CPUs by design"
        return None

    @property
    def confines_every_pod(self) -> bool | None:
        labels, policy = self.traces.node_labels, self.traces.policy
        if labels is None:
            return None if policy == "none" else False
        return policy != "static" and labels.get("openstack-compute-node") == "enabled"

    @cached_property
    def platform_pods(self) -> PlatformPods:
        traces = self.traces
        if traces.policy == "none":
            return PlatformPods.NOT_PINNED
        if traces.has_patched_output or _has_platform_root(traces):
            return PlatformPods.BY_ENTRY
        if traces.pool is None or traces.platform is None:
            return PlatformPods.UNKNOWN
        # Releases before 21.05 ran a stock kubelet, which keeps the platform CPUs in the pool.
        has_entries_apart = any(not cpus.overlaps(traces.pool) for cpus in traces.platform_entries)
        is_patched = has_entries_apart or not traces.pool.overlaps(traces.platform)
        return PlatformPods.BY_ENTRY if is_patched else PlatformPods.NOT_PINNED

    @property
    def reserved_cpus(self) -> ReservedCpus:
        return ReservedCpus.ANYWHERE

    @property
    def keeps_reserved_cpus_out_of_pool(self) -> bool:
        if self.traces.policy == "none":  # nothing that it does shows whether it is patched
            return self.traces.has_patched_output or (self._release or (0,)) >= _PATCHED_SINCE
        return self.pins_platform_pods

    def entitlement(self, container: Container) -> Entitlement:
        stock, spec = super().entitlement(container), container.spec
        if not self.pins_platform_pods:
            return stock
        # Whatever it requests.
        if container.namespace in self._listed or self._has_label(container) or self._was_seen_as_platform(container):
            return Entitlement("platform", 0, self.why_on_platform(container))
        if spec and spec.isolated and stock.pool == "shared":
            qualifies = container.qos != "Guaranteed" and spec.millicores % 1000 == 0
            if qualifies or self._is_before(_ISOLATES_BY_QOS_SINCE):
                return Entitlement("isolated", spec.isolated, f"it requests {ISOLATED_RESOURCE}")
        return stock

    def withholds_isolated_cpus(self, container: Container) -> bool:
        goes_by_qos = (self.traces.kubernetes or (0,)) >= _ISOLATES_BY_QOS_SINCE
        return (goes_by_qos and container.qos == "Guaranteed") or super().withholds_isolated_cpus(container)

    def role_of(self, container: Container) -> Role | None:
        namespace = container.namespace
        may_be_labelled = self._labelled_by_default and namespace in _MAY_BE_LABELLED
        if namespace in _ALWAYS_PLATFORM or namespace in self._labelled_by_default or may_be_labelled:
            return "platform"
        return "application" if namespace in _APPLICATION else None

    def is_pinned_by_label(self, container: Container) -> bool:
        has_label = self._has_label(container)
        # With no labels to look at, kubelet's own placing of the pod shows that it has one.
        return bool(self._reads_label) if has_label is None else has_label

    def should_pin(self, container: Container, *, is_in_policy: bool) -> bool | None:
        namespace = container.namespace
        if namespace in self._listed or self._has_label(container):
            return True
        if self._reads_label is False:
            return False  # nothing would make this kubelet pin it
        if is_in_policy or namespace in self._always_labelled:
            return True
        if namespace not in self._labelled_by_default or "application" in _component_labels(container):
            return False
        return True if container.api_pod else None

    def why_on_platform(self, container: Container) -> str:
        if container.by_label or self._has_label(container):
            return f"the pod or its namespace has the label {PLATFORM_LABEL}=platform"
        return super().why_on_platform(container)

    def platform_mark(self, container: Container) -> PlatformMark:
        if self._reads_label is False or container.namespace in self._listed:
            return PlatformMark.FIXED_LIST
        on_pod, on_namespace = _component_labels(container)
        if on_namespace == "platform":
            return PlatformMark.NAMESPACE_LABEL
        if on_pod == "platform":
            return PlatformMark.POD_LABEL
        if not self._reads_label or not container.api_pod:
            return PlatformMark.UNKNOWN
        if container.namespace_labels is not None:
            return PlatformMark.NO_LABEL
        # A bundle lists pods but no namespaces. Kubelet's own placing of the pod shows what its namespace had.
        return PlatformMark.NAMESPACE_LABEL if container.pool == "platform" else PlatformMark.UNKNOWN

    @property
    def is_one_node(self) -> bool | None:
        mode = self.traces.settings.get("system_mode")
        return mode == "simplex" if mode else None

    def reconfigure(self, host: str | None, cpu_manager_policy: str | None = None) -> list[Step]:
        is_worker = self.traces.settings.get("nodetype") == "worker"
        is_alone = self.is_one_node
        return starlingx_commands.lock_and_unlock(
            host, cpu_manager_policy, may_need_swact=not (is_worker or is_alone), may_be_alone=is_alone is not False
        )

    def override_platform_label(self, namespace: str, value: str) -> list[Step]:
        return starlingx_commands.override_platform_label(namespace, value)

    def _was_seen_as_platform(self, container: Container) -> bool:
        is_relabelled = self._reads_label is not False and PLATFORM_LABEL in (container.namespace_labels or {})
        return container.namespace in self.traces.platform_namespaces and not is_relabelled

    def _has_label(self, container: Container) -> bool | None:
        """Return whether a pod or its namespace has the platform label, and this kubelet reads it. None if unknown."""
        if self._reads_label is False:
            return False
        if "platform" in _component_labels(container):
            return True
        return False if container.api_pod and container.namespace_labels is not None else None


def _component_labels(container: Container) -> list[str | None]:
    """Return the value of StarlingX's component label on a pod, and on its namespace. None if absent or unknown."""
    both = (container.api_pod.labels if container.api_pod else None, container.namespace_labels)
    return [(labels or {}).get(PLATFORM_LABEL) for labels in both]


def _has_own_files(traces: Traces) -> bool:
    has_settings = any(traces.settings.get(key) for key in ("nodetype", "sw_version", "platform_cpu_list"))
    return has_settings or not traces.kinds.isdisjoint(("host-cpu-list", "kube-cpusets"))


def _has_platform_root(traces: Traces) -> bool:
    return any(map(_PLATFORM_ROOT.search, traces.paths))


def _reads_platform_label(release: Version | None, traces: Traces) -> bool | None:
    """Return whether this kubelet goes by the platform label. None if the release is unknown."""
    if _has_platform_root(traces):
        return True
    return None if release is None else release >= _LABELS_SINCE


def _kubelets_list(release: Version, kubernetes: Version | None) -> frozenset[str]:
    """Return the namespaces that a release's kubelet treats as platform, whatever their labels say."""
    if release >= _LABELS_SINCE and kubernetes != (1, 24):
        return frozenset({"kube-system"})
    listed = _up_to(release, _LISTED_SINCE)
    return listed.difference(_NOT_PORTED_TO_1_27) if kubernetes and kubernetes >= (1, 27) else listed


def _up_to(release: Version, table: dict[Version, tuple[str, ...]]) -> frozenset[str]:
    return frozenset(name for since, names in table.items() if since <= release for name in names)
