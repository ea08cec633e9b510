"""A stock kubelet, as kubeadm installs it. Every other distribution says only how it differs."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from cpuaudit.distributions.interface import Entitlement, Paths, PlatformMark, PlatformPods, ReservedCpus, Traces
from cpuaudit.model.containers import Container, Role
from cpuaudit.model.faults import Step
from cpuaudit.text import count


def restart_enabled_units(patterns: str) -> str:
    """Return the command that restarts whichever of some units is enabled. A plain pattern misses a stopped one."""
    return f"sudo systemctl restart $(systemctl list-unit-files --state=enabled --no-legend {patterns} | cut -d' ' -f1)"


class Distribution:
    """One host's distribution: its paths, its namespaces, what its kubelet does, and how to change that."""

    paths = Paths(
        state="/var/lib/kubelet/cpu_manager_state",
        units="/{lib,usr/lib,usr/local/lib,run,etc}/systemd/system/kubelet.service{,.d/*.conf}",
        flags="/var/lib/kubelet/kubeadm-flags.env /etc/{default,sysconfig}/kubelet",
        config="/var/lib/kubelet/config.yaml /etc/kubernetes/kubelet{.conf,.yaml,.conf.d/*.conf}",
        logs="/var/log/{daemon.log,kubelet.log,syslog,messages}",
        rotated_logs="/var/log/{daemon.log,kubelet.log}{.,-}[0-9]*",
        containerd="/run/containerd",
        kubeconfig="/etc/kubernetes/kubelet.conf /var/lib/kubelet/kubeconfig",
        kubectl="/usr/local/bin",
        services="kubelet",
        processes="kubelet hyperkube",
    )
    # A host runs this distribution if the path of one of kubelet's files starts with one of these.
    own_prefixes: tuple[str, ...] = ()
    restart_kubelet = "sudo systemctl restart kubelet"
    stop_kubelet: str | None = "sudo systemctl stop kubelet"  # None if it has no unit of its own
    show_kubelet_log = "sudo journalctl -u kubelet -n 50 --no-pager"
    # Where to change kubelet's settings, if edits to its own files do not last. The text opens a sentence.
    settings_source: Step | None = None
    how_to_mark_as_platform = "Make kubelet treat it as platform"
    relabelling_restarts_pods = False  # a change of a namespace's platform label does
    find_owning_package: tuple[Step, ...] = ()  # where the distribution's packages would undo an edit to a pod
    # At each start it copies the file that kubelet's `config=` names to the drop-in of this name.
    copied_config: str | None = None
    sets_cpus_by_flags = False  # so that kubelet's configuration file alone says nothing about CPUs
    defines_platform_cpus = False  # in a setting of its own, beside kubelet's reservation
    reserves_more_than_platform = False
    confines_services = False  # it keeps the host's own services on the platform CPUs
    is_low_latency = False  # it keeps the kernel's memory threads on the platform CPUs too
    knows_isolated_cpus = False  # its kubelet sets them aside, and hands them out on request
    aligns_isolated_cpus = False  # their device plugin tells the topology manager which NUMA node each is on

    def __init__(self, traces: Traces) -> None:
        self.traces = traces

    @classmethod
    def recognises(cls, traces: Traces) -> bool:
        return any(path.startswith(cls.own_prefixes) for path in traces.paths)

    def with_traces(self, **changes: Any) -> Distribution:
        """Return the same distribution, on a host that differs in these ways."""
        return type(self)(replace(self.traces, **changes))

    def in_release(self, release: str) -> Distribution | None:
        """Return the distribution as it would be in one of StarlingX's releases. None if it is not StarlingX."""
        return None

    # The host.

    @property
    def runs_kubelet(self) -> bool:
        return True

    @property
    def why_no_split(self) -> str | None:
        """Why this host, by its role, has no split between platform and application CPUs."""
        return None

    @property
    def confines_every_pod(self) -> bool | None:
        """Whether every pod belongs on the platform CPUs here. None if that depends on labels that are unknown."""
        return False

    # Its kubelet.

    @cached_property
    def platform_pods(self) -> PlatformPods:
        traces = self.traces
        if traces.policy == "none":
            return PlatformPods.NOT_PINNED
        if traces.pool is None or traces.platform is None:
            return PlatformPods.UNKNOWN
        # A pool without the platform CPUs may be the work of a patched kubelet that nothing else gives away.
        is_stock = traces.is_strict or traces.has_all_settings or traces.pool.overlaps(traces.platform)
        return PlatformPods.NOT_PINNED if is_stock else PlatformPods.UNKNOWN

    @property
    def pins_platform_pods(self) -> bool:
        return self.platform_pods in (PlatformPods.BY_ENTRY, PlatformPods.BY_RUNTIME)

    @property
    def reserved_cpus(self) -> ReservedCpus:
        return ReservedCpus.IN_POOL if self.platform_pods is PlatformPods.NOT_PINNED else ReservedCpus.ANYWHERE

    @property
    def keeps_reserved_cpus_out_of_pool(self) -> bool:
        """Whether its static policy leaves them out of a new shared pool, even without strict-cpu-reservation."""
        return self.pins_platform_pods

    def entitlement(self, container: Container) -> Entitlement:
        """Say which pool this kubelet would put a container in, with how many CPUs of its own, and why."""
        return self.entitlement_by_request(container)

    def entitlement_by_request(self, container: Container) -> Entitlement:
        """Say where a container's CPU request alone would put it, whatever its namespace and labels."""
        pod, spec = container.api_pod, container.spec
        if self.traces.policy == "none":
            return Entitlement("shared", 0, "the CPU manager's policy is none, so nothing is pinned")
        if self.traces.policy not in (None, "static"):
            return Entitlement("unknown", 0, "cpuaudit does not know this CPU manager policy")
        if container.qos == "BestEffort":
            return Entitlement("shared", 0, "the pod is BestEffort, since it has no requests or limits")
        if pod and pod.has_pod_level_resources:
            return Entitlement("shared", 0, "the pod sets pod-level resources, which get no exclusive CPUs")
        if container.qos == "Burstable":
            return Entitlement("shared", 0, _why_burstable(container))
        if spec is None:
            return Entitlement("unknown", 0, "the API would show its CPU request")
        cpus, fraction = divmod(spec.millicores, 1000)
        if fraction or not cpus:
            return Entitlement("shared", 0, f"it requests {spec.millicores}m, which is not a whole number of CPUs")
        return Entitlement("exclusive", cpus, why_exclusive(cpus))

    def withholds_isolated_cpus(self, container: Container) -> bool:
        """Return whether this kubelet would ignore a container's request for isolated CPUs, for its QoS class."""
        return self.entitlement(container).pool == "exclusive"

    # Its platform pods.

    def role_of(self, container: Container) -> Role | None:
        """Return the role of a container's namespace, if the distribution knows that namespace."""
        return "platform" if container.namespace == "kube-system" else None

    def is_pinned_by_runtime(self, container: Container) -> bool:
        """Return whether the runtime has put a container that has no entry on the platform CPUs."""
        return False

    def is_pinned_by_label(self, container: Container) -> bool:
        """Return whether it was a label that got a container its entry on the platform CPUs."""
        return False

    def should_pin(self, container: Container, *, is_in_policy: bool) -> bool | None:
        """Return whether a platform container is meant to be on the platform CPUs. None if only the API can say."""
        return False

    def why_on_platform(self, container: Container) -> str:
        if container.namespace is None:
            return "kubelet treats its pod as platform"
        return f"kubelet treats the pods in namespace {container.namespace} as platform"

    def platform_mark(self, container: Container) -> PlatformMark:
        """Say what decides whether this kubelet treats a container's pod as platform."""
        return PlatformMark.FIXED_LIST

    # How to change it.

    @property
    def is_one_node(self) -> bool | None:
        """Whether this host is its system's only node. None if that is unknown."""
        return None

    def reconfigure(self, host: str | None, cpu_manager_policy: str | None = None) -> list[Step]:
        """Return the steps with which the distribution writes kubelet's settings and state afresh, if it has any."""
        return []

    def override_platform_label(self, namespace: str, value: str) -> list[Step]:
        """Return the steps that set the platform label of one of the distribution's own applications, if it is one."""
        return []

    def _is_before(self, kubernetes: tuple[int, int]) -> bool:
        """Return whether this kubelet is known to be older than a version."""
        return self.traces.kubernetes is not None and self.traces.kubernetes < kubernetes


def why_exclusive(cpus: int) -> str:
    return f"the pod is Guaranteed, and it requests {count(cpus, 'whole CPU')}"


def _why_burstable(container: Container) -> str:
    specs = (container.spec, *container.api_pod.containers) if container.api_pod else ()
    for spec in specs:
        if spec and spec.not_guaranteed:
            return f"the pod is Burstable, since container `{spec.name}` {spec.not_guaranteed}"
    return "the pod is Burstable"
