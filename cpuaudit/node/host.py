"""The Node: one host, joined. This module holds the rules of precedence between witnesses."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

from cpuaudit.capture import Capture, Kind
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import PLATFORM_LABEL, Container, Evidence, Fact, Pool, Witness, value_of
from cpuaudit.node import api_view, kubelet
from cpuaudit.node.census import Census
from cpuaudit.node.containers import Roster
from cpuaudit.node.witnesses import Witnesses
from cpuaudit.parsers.kube import Cluster
from cpuaudit.policy import LABELS_SINCE, Policy, Release

_PATCHED_LINES = {"platform", "isolated", "guaranteed"}  # only StarlingX's kubelet logs these
_PLATFORM_ROOT = re.compile(r"k8s-?infra[-_]stx")


class Node:
    def __init__(self, capture: Capture, policy: Policy, cluster: Cluster | None, *, with_rotated_logs: bool) -> None:
        self.capture, self.policy = capture, policy
        self.witnesses = seen = Witnesses(capture, with_rotated_logs=with_rotated_logs)
        self.state, self.history, self.topology = seen.state, seen.history, seen.topology
        self.notes = list(capture.notes)
        self.earlier: Node | None = None
        self.kubelet = kubelet.read(seen)
        self.name = self._name()
        self.api = api_view.of(cluster, seen, self.kubelet.node_name or self.name)
        self.online = value_of(self.topology.online)
        self.isolated = value_of(self.topology.isolated or self.history.isolated()) or NO_CPUS
        self.platform, self.platform_source = self._platform_cpus()
        self.census = Census(seen, self.api.pods)
        self.containers = Roster(seen, self.census, self.api.pods, self.api.node_name or self.name).containers(
            value_of(self.platform)
        )
        for container in self.containers:
            container.pool = self._pool_of(container)
            self._assign_role(container)

    def _name(self) -> str | None:
        names = (item.text.strip().split("\n")[0] for item in self.witnesses.capture.of(Kind.HOSTNAME))
        return next(filter(None, names), None) or self.witnesses.setting("host") or self.history.host

    @cached_property
    def is_starlingx(self) -> bool:
        return any(self.witnesses.setting(key) for key in ("nodetype", "sw_version", "platform_cpu_list"))

    @cached_property
    def release(self) -> Release | None:
        return _version(self.witnesses.setting("sw_version"))

    @cached_property
    def kubelet_version(self) -> str | None:
        logged = value_of(self.history.detail("version"))
        return (self.api.node.version if self.api.node else None) or (logged and f"v{logged}")

    @cached_property
    def kubernetes(self) -> Release | None:
        return _version(self.kubelet_version)

    @cached_property
    def cpu_manager_policy(self) -> str | None:
        """The policy that placed the containers, which a changed configuration does not alter."""
        if self.state:
            return self.state.policy.value
        allocates = self.history.latest.keys() & {*_PATCHED_LINES, "entry", "reserved"}
        return (
            self.witnesses.setting("cpumanager_policy")
            or value_of(self.kubelet.policy)
            or value_of(self.history.detail("started"))
            or ("static" if allocates else None)
        )

    @cached_property
    def pool(self) -> Fact[CpuSet] | None:
        """The shared pool. Policy none has none."""
        if self.cpu_manager_policy == "none":
            return None
        table = self.witnesses.table
        return self.state.pool if self.state else table.pools.get("Default") if table else None

    def _platform_cpus(self) -> tuple[Fact[CpuSet] | None, str | None]:
        option, table, reserved = (self.policy.platform_cpus_option, self.witnesses.table, self.kubelet.reserved)
        unisolated = Fact(reserved.value - self.isolated, reserved.evidence) if reserved else None
        is_logged = reserved is not None and reserved == self.history.cpus("reserved")
        candidates = {
            "--platform-cpus": Fact(option, Evidence("--platform-cpus", None, str(option))) if option else None,
            "worker_reserved.conf": self._listed_platform_cpus(),
            "OpenShift's workload pinning": self.witnesses.management_cpus,
            "kube-cpusets": table.pools.get("Platform") or self._platform_row() if table else None,
            "the policy file": self.policy.platform_cpus_of(self.name),
            "kubelet's reservation": None if is_logged else unisolated,
            "kubelet's log": self._logged_share() or (unisolated if is_logged else None),
        }
        known = [(source, fact) for source, fact in candidates.items() if fact and fact.value]
        if not known:
            return None, None
        source, chosen = known[0]
        for other_source, other in known[1:]:
            # StarlingX reserves its vswitch CPUs too, so a wider reservation is no disagreement.
            is_wider = other_source.startswith("kubelet") and self.is_starlingx and chosen.value <= other.value
            if other.value != chosen.value and not is_wider:
                self.notes.append(
                    f"the platform CPUs are {chosen.value} by {source}, but {other.value} by {other_source}"
                )
        return chosen, source

    def _listed_platform_cpus(self) -> Fact[CpuSet] | None:
        listed = self.witnesses.platform.get("platform_cpu_list")
        if listed is None:
            return None
        return self.witnesses.attempt(
            Kind.PLATFORM, listed.evidence.file, lambda: Fact(CpuSet.parse(listed.value), listed.evidence)
        )

    def _platform_row(self) -> Fact[CpuSet] | None:
        rows = self.witnesses.table.rows if self.witnesses.table else []
        return next((row.cpus for row in rows if row.group == "platform"), None)

    def _logged_share(self) -> Fact[CpuSet] | None:
        """What the log says that platform pods get. A line can be cut; the entry that it made cannot."""
        line = self.history.latest.get("platform")
        if line is None:
            return None
        who = line.event.who
        for entry in self.state.entries if self.state else ():
            same_name = who.pod_uid and (entry.pod_uid, entry.container) == (who.pod_uid, who.name)
            if same_name or (who.id and entry.container_id == who.id):
                return Fact(entry.cpus.value, line.evidence)
        return self.history.cpus("platform")

    @cached_property
    def _set_aside(self) -> CpuSet:
        return CpuSet.union(map(value_of, (self.platform, self.kubelet.reserved)))

    @cached_property
    def _repeated_entries(self) -> list[CpuSet]:
        """Entries that several pods have alike, as only a platform share should be."""
        entries = self.state.entries if self.state else ()
        holders = Counter(cpus for cpus, _ in {(e.cpus.value, e.pod_uid or e.container_id) for e in entries})
        return [cpus for cpus, number in holders.items() if number > 1]

    @cached_property
    def _has_platform_root(self) -> bool:
        return any(_PLATFORM_ROOT.search(item.path) for item in self.capture.of(Kind.CGROUPS))

    @cached_property
    def pins_platform_pods(self) -> bool | None:
        """Whether kubelet, or the distribution, puts platform pods on the platform CPUs. None if unknown."""
        if self.witnesses.management_cpus:
            return True
        if self.cpu_manager_policy == "none":
            return False
        if self.history.latest.keys() & _PATCHED_LINES or self._has_platform_root or self._platform_row():
            return True
        if not self.pool or not self.platform:
            return None
        if self.kubelet.has("strict-cpu-reservation") and not self.is_starlingx:
            return False
        if self.platform.value & self.pool.value:
            repeated_outside_pool = (cpus for cpus in self._repeated_entries if not cpus & self.pool.value)
            return self.is_starlingx and any(cpus & self._set_aside for cpus in repeated_outside_pool)
        if self.is_starlingx or any(cpus & self._set_aside for cpus in self._repeated_entries):
            return True
        return False if self.kubelet.fully_known else None

    @cached_property
    def platform_share(self) -> CpuSet:
        """The CPUs that platform pods are given. They can include StarlingX's vswitch CPUs."""
        repeated = (cpus for cpus in self._repeated_entries if cpus & self._set_aside)
        return CpuSet.union((self._set_aside, value_of(self._logged_share()), *repeated)) - self.isolated

    @cached_property
    def can_tell_exclusive(self) -> bool:
        return self.platform is not None or not self._repeated_entries

    def _pool_of(self, container: Container) -> Pool:
        if container.assigned is None:
            if self.witnesses.management_cpus and self._is_placed_by_openshift(container):
                return "platform"
            has_books = self.cpu_manager_policy == "none" or self.state or self.witnesses.table
            # An entry under a pod's UID and a name cannot be matched to a container that lacks either.
            may_hold_one = (
                self.state
                and not (container.name and container.pod_uid)
                and any(entry.pod_uid and container.pod_uid in (None, entry.pod_uid) for entry in self.state.entries)
            )
            return "shared" if has_books and (container.runtime or not may_hold_one) else "unknown"
        cpus = container.assigned.value
        if self.pins_platform_pods and not self.witnesses.management_cpus:
            is_share = cpus & self.platform_share and cpus <= self.platform_share | self.isolated
            if is_share:
                return "platform"
        if cpus.confined_to(self.isolated) and (self.hands_out_isolated or self.pins_platform_pods):
            return "isolated"
        return "exclusive" if self.can_tell_exclusive else "unknown"

    def _is_placed_by_openshift(self, container: Container) -> bool:
        on_platform = container.cgroup and self.platform and container.cgroup.value.confined_to(self.platform.value)
        return container.managed or bool(on_platform and _is_openshift(container.namespace))

    def _assign_role(self, container: Container) -> None:
        if container.namespace is None:
            return
        listed = self.policy.role_of(container.namespace)
        if not listed and self.witnesses.management_cpus and (container.managed or _is_openshift(container.namespace)):
            listed = "platform"
        on_platform = container.assigned and self.platform and container.assigned.value & self.platform.value
        is_placed = bool(on_platform) and container.pool == "platform"
        container.by_label = not listed and is_placed and self._is_labelled(container)
        container.role = listed or ("unknown" if container.by_label else "application")

    def _is_labelled(self, container: Container) -> bool:
        has_label = self.has_platform_label(container)
        knows_labels = self._has_platform_root or (self.release is not None and self.release >= LABELS_SINCE)
        if self.release is not None and not knows_labels:
            return False
        # With no labels to look at, kubelet's own placing of the pod shows that it has one.
        return knows_labels if has_label is None else has_label

    def has_platform_label(self, container: Container) -> bool | None:
        on_pod = container.api_pod.labels.get(PLATFORM_LABEL) == "platform" if container.api_pod else None
        on_namespace = self.api.namespace_is_platform.get(container.namespace or "")
        return True if on_pod or on_namespace else None if None in (on_pod, on_namespace) else False

    @cached_property
    def hands_out_isolated(self) -> bool:
        return bool(
            (self.witnesses.devices and self.witnesses.devices.offered)
            or (self.api.node and self.api.node.offers_isolated)
            or "isolated" in self.history.latest
            or any(spec.isolated for pod in self.api.pods for spec in pod.containers)
        )

    def cpus_of(self, container: Container) -> Fact[CpuSet] | None:
        """The CPUs that a container is allowed, by the witness nearest to the kernel."""
        pool = self.pool if container.pool == "shared" else None
        return container.cgroup or container.assigned or container.runtime or pool

    def runs_on(self, container: Container) -> CpuSet | None:
        """Its threads' masks, or where there are none, what it is allowed."""
        return CpuSet.union(mask.value for mask, _ in container.threads) or value_of(self.cpus_of(container))

    @cached_property
    def running(self) -> list[Container]:
        return [container for container in self.containers if container.state == "running"]

    @cached_property
    def pinned(self) -> list[Container]:
        """The containers that hold CPUs for themselves alone."""
        return [container for container in self.containers if container.pool in ("exclusive", "isolated")]

    def witnesses_heard(self) -> list[Witness]:
        heard: dict[Witness, object] = {
            "state": self.state,
            "log": self.history.lines,
            "cgroups": self.census.saw_kernel,
            "masks": self.census.processes,
            "kube-cpusets": self.witnesses.table,
            "api": self.api.pods,
        }
        return [witness for witness, evidence in heard.items() if evidence]


def _is_openshift(namespace: str | None) -> bool:
    return (namespace or "").partition("-")[0] == "openshift"


def _version(text: str | None) -> Release | None:
    match = re.search(r"(\d{1,4})\.(\d{1,4})", text or "")
    return (int(match[1]), int(match[2])) if match else None
