"""Lists a host's containers: all that run, and all that hold an entry, each with what every source says."""

from __future__ import annotations

from dataclasses import dataclass

from cpuaudit.model.containers import (
    Container,
    ContainerIdentity,
    ContainerSpec,
    Moment,
    Pod,
    Process,
    State,
    ThreadMask,
    Workload,
)
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact
from cpuaudit.node import moments
from cpuaudit.node.container_index import ContainerIndex
from cpuaudit.node.history import Record
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.node.process_tree import without_idle_wrappers
from cpuaudit.parsers import log_record, workload
from cpuaudit.parsers.kubelet_log import EventKind
from cpuaudit.parsers.state import Entry
from cpuaudit.sources.evidence import Kind

_LIVELINESS = {"running": 0, "unknown": 1, "exited": 2}


def build_containers(
    parsed: ParsedEvidence, index: ContainerIndex, pods: list[Pod], host: str | None, platform: CpuSet | None
) -> list[Container]:
    """The containers that run or hold an entry, sorted by name."""
    containers = [Container(**vars(draft)) for draft in _Builder(parsed, index, pods, host).build(platform)]
    return sorted(containers, key=lambda each: (each.namespace is None, str(each), each.id or ""))


@dataclass
class _Draft:
    """A Container while the sources are still adding to it."""

    namespace: str | None
    pod: str | None
    name: str | None
    id: str | None
    pod_uid: str | None
    state: State
    qos: str | None
    shares: int | None
    workload: Workload | None
    managed: bool
    api_pod: Pod | None
    assigned: Fact[CpuSet] | None = None
    cgroup: Fact[CpuSet] | None = None
    runtime: Fact[CpuSet] | None = None
    affinity: Fact[CpuSet] | None = None
    masks: tuple[ThreadMask, ...] = ()
    pod_masks: tuple[ThreadMask, ...] = ()
    crio_requests: frozenset[str] = frozenset()
    crio_shared: CpuSet = NO_CPUS
    moment: Moment = Moment.SAME
    logged: Fact[str | None] | None = None

    @property
    def spec(self) -> ContainerSpec | None:
        return self.api_pod.container(self.name) if self.api_pod else None


class _Builder:
    """Starts with a draft for each container ID, then matches entries, table rows and log lines to them."""

    def __init__(self, parsed: ParsedEvidence, index: ContainerIndex, pods: list[Pod], host: str | None) -> None:
        self._parsed, self._index, self._host = parsed, index, host
        self._pods: dict[object, Pod] = {(pod.namespace, pod.name): pod for pod in pods}
        self._pods.update((pod.uid, pod) for pod in pods if pod.uid)
        self._started = {(identity.pod_uid, identity.name) for identity in parsed.log_names if identity.pod_uid}
        sandboxes = index.sandboxes()
        self._by_id = {
            key: self._instance(key, identity) for key, identity in index.by_id.items() if key not in sandboxes
        }
        self._by_name: dict[tuple[str | None, str | None], list[_Draft]] = {}
        for container in self._by_id.values():
            self._by_name.setdefault((container.pod_uid, container.name), []).append(container)
        self._without_id: list[_Draft] = []

    def build(self, platform: CpuSet | None) -> list[_Draft]:
        parsed = self._parsed
        for entry in parsed.entries:
            self._add_entry(entry)
        self._add_table()
        if not parsed.state:
            self._add_pod_resources()
        if not (parsed.state or parsed.table or parsed.pod_resources or self._index.has_cgroups):
            for record in parsed.history.records.values():
                self._add_from_log(record, platform)
        for later in moments.later_entries(parsed, platform):
            self._add_later(later)
        listed = [each for each in (*self._by_id.values(), *self._without_id) if self._belongs(each)]
        for container in listed:
            self._add_log_line(container)
        return listed

    def _belongs(self, container: _Draft) -> bool:
        """Return whether a container is worth listing: it runs, may run, or holds an entry."""
        index = self._index
        unplaced = container.state == "unknown" and index.has_cgroups and container.id not in index.leftover_tasks
        return bool(container.assigned or container.logged) or container.state == "running" or unplaced

    def _named(self, identity: ContainerIdentity, state: State) -> _Draft:
        pod = self._pods.get(identity.pod_uid)
        same_name = self._pods.get((identity.namespace, identity.pod))
        if not pod and same_name and not (identity.pod_uid and same_name.uid):
            pod = same_name
        owner = workload.from_name(identity.pod, identity.pod_uid, self._host) if identity.pod else None
        return _Draft(
            namespace=identity.namespace,
            pod=identity.pod,
            name=identity.name,
            id=identity.id,
            pod_uid=identity.pod_uid,
            state=state,
            qos=pod.qos if pod else None,
            shares=identity.shares,
            workload=pod.workload if pod else owner,
            managed=identity.managed or bool(pod and pod.managed),
            api_pod=pod,
            crio_requests=identity.crio_requests or (pod.crio_requests if pod else frozenset()),
        )

    def _instance(self, container_id: str, identity: ContainerIdentity) -> _Draft:
        container = self._named(identity, self._index.state_of(container_id))
        spec = container.spec
        if not self._index.complete and container.state == "unknown" and spec and spec.id:
            container.state = spec.state if spec.id == container_id else "exited"
        if place := self._index.places.get(container_id):
            container.qos = container.qos or place.qos
            if not place.is_crio:
                container.crio_requests = frozenset()  # no other runtime reads those annotations
        if container.state == "running":
            leaf = self._parsed.cgroups.leaves.get(container_id)
            if leaf:
                container.cgroup, container.crio_shared = leaf.cpus, leaf.crio_shared
            if processes := self._index.processes.get(container_id):
                main = min(processes, key=lambda process: (process.pid != identity.pid, process.pid))
                container.affinity, container.masks = main.main_mask(), _masks_of(processes)
            masks = (mask.cpus.value for mask in container.masks)
            if container.cgroup and self._parsed.capture.may_be_cut(container.cgroup.evidence, masks):
                container.cgroup = None
        if container.state != "exited" and not container.masks:
            container.pod_masks = _masks_of(self._index.pod_processes(container_id))
        return container

    def _add_later(self, later: moments.LaterEntry) -> None:
        identity = self._index.with_pod(later.identity)
        seen = self._by_name.get((identity.pod_uid, identity.name), []) if identity.pod_uid else []
        running = [each for each in seen if each.state == "running" and not each.assigned]
        if not running:
            running = [self._named(identity, "unknown")]
            self._without_id += running
        for container in running:
            container.assigned, container.moment = later.cpus, later.moment

    def _add_entry(self, entry: Entry) -> None:
        if entry.container_id:
            holder = self._by_id.get(self._index.full_id(entry.container_id))
            holders = [holder] if holder else []  # up to 1.17 a pause container can have an entry
        else:
            holders = self._holders(entry.pod_uid, entry.container, entry.cpus.value)
        for container in holders:
            container.assigned = entry.cpus

    def _holders(self, uid: str | None, name: str | None, cpus: CpuSet | None) -> list[_Draft]:
        """The containers that hold an entry.

        An entry outlives restarts, so it belongs to the liveliest instance of its container.
        """
        instances = self._by_name.get((uid, name))
        if instances:
            running = [each for each in instances if each.state == "running"]
            return running or [min(instances, key=_how_current)]
        nameless = [each for each in self._by_name.get((uid, None), ()) if each.state == "running" and not each.name]
        for container in nameless:
            if container.cgroup and container.cgroup.value == cpus:
                container.name = name
                return [container]
        container = self._named(self._index.with_pod(ContainerIdentity(pod_uid=uid, name=name)), "unknown")
        if not nameless:
            container.state = self._state_without_id(container)
        self._without_id.append(container)
        return [container]

    def _state_without_id(self, container: _Draft) -> State:
        spec, uid = container.spec, container.pod_uid
        if container.api_pod and container.api_pod.finished:
            return "exited"
        if spec and (spec.state != "running" or not self._index.complete):
            return spec.state
        if not self._index.complete:
            return "unknown"
        if not self._index.has_cgroups and any(identity.pod_uid is None for identity in self._running()):
            return "unknown"  # it may be one of the running containers that could not be tied to a pod
        has_yet_to_start = (uid, None) in self._started and (uid, container.name) not in self._started
        return "unknown" if has_yet_to_start else "exited"

    def _running(self) -> list[_Draft]:
        return [each for each in self._by_id.values() if each.state == "running"]

    def _add_pod_resources(self) -> None:
        for (namespace, pod, name), cpus in self._parsed.pod_resources.items():
            identity = self._index.with_pod(ContainerIdentity(namespace=namespace, pod=pod, name=name))
            if identity.pod_uid:
                holders = self._holders(identity.pod_uid, name, None)
            else:
                holders = [self._named(identity, "unknown")]
                self._without_id += holders
            for container in holders:
                container.assigned = cpus if cpus.value else None

    def _add_table(self) -> None:
        table = self._parsed.table
        if table is None:
            return
        for row in table.rows:
            container = self._by_id.get(self._index.full_id(row.identity.id))
            if container is None:
                continue
            container.runtime, container.qos, container.shares = (row.cpus, container.qos or row.qos, row.shares)
            is_pinned = row.group in ("platform", "isolated", "guaranteed", "unknown")
            if is_pinned and self._parsed.settings.get("cpumanager_policy") != "none" and not container.assigned:
                if not (self._parsed.state and container.pod_uid):
                    container.assigned = self._claim_entry(container) or row.cpus
                elif self._has_ended(container):
                    container.assigned, container.moment = row.cpus, Moment.EARLIER
        if table.whole and self._index.processes:
            # kube-cpusets runs just after ps-sched.sh, so a container that it lacks started later than the masks.
            for container in self._running():
                if not container.runtime and not container.masks:
                    container.moment = Moment.LATER
        if table.whole:
            self._settle_unclaimed_entries()

    def _settle_unclaimed_entries(self) -> None:
        """Say whether the holders of the entries that no row of a whole table claimed have exited."""
        # The table has all that ran when it was taken. In a paste, an entry that no row claims may be newer than that.
        capture, known_pods = self._parsed.capture, {each.pod_uid for each in self._running()}
        is_table_later = not capture.pasted or capture.of(Kind.TABLE_AFTER_STATE)
        for container in self._without_id:
            if not is_table_later and container.pod_uid not in known_pods and not container.spec:
                container.state = "unknown"
            elif container.namespace is None:
                container.state = "exited"

    def _has_ended(self, container: _Draft) -> bool:
        """Whether a container of the kube-cpusets table was gone by the time the state file was taken."""
        record = self._parsed.history.record_of(container.pod_uid, container.name, container.id)
        is_unlisted = bool(self._parsed.listed) and container.id not in self._index.listed_as_running
        return is_unlisted or bool(record and record.removed)

    def _claim_entry(self, container: _Draft) -> Fact[CpuSet] | None:
        """Take over a nameless entry with the same container name and CPUs, where there is no UID to join on."""
        for index, other in enumerate(self._without_id):
            same_cpus = other.assigned and container.runtime and other.assigned.value == container.runtime.value
            if other.namespace is None and other.name == container.name and same_cpus:
                container.pod_uid = other.pod_uid
                return self._without_id.pop(index).assigned
        return None

    def _add_from_log(self, record: Record, platform: CpuSet | None) -> None:
        """Let the log's last word on a container stand in for its entry, where there is no state file."""
        cpus = record.cpus
        if record.kind == EventKind.ENTRY and cpus:
            # Kubelet logs the same line when it hands a shared container the pool.
            spans_platform = platform and platform.confined_to(cpus.value) and platform != cpus.value
            if cpus.value in self._parsed.history.pools or spans_platform:
                return
        identity = record.identity
        by_id = self._by_id.get(self._index.full_id(identity.id))
        holders = [by_id] if by_id else self._holders(identity.pod_uid, identity.name, None)
        for container in holders:
            if record.kind == EventKind.PLATFORM and not cpus:
                cpus = self._parsed.history.cpus(EventKind.PLATFORM)  # its own line was cut
            if record.removed and container.state == "unknown":
                container.state = "exited"
            container.assigned = None if record.removed else cpus
            container.logged = Fact(None, record.placed) if record.placed else None

    def _add_log_line(self, container: _Draft) -> None:
        record = self._parsed.history.record_of(container.pod_uid, container.name, container.id)
        if not record or not record.placed or not container.assigned:
            return
        if record.cpus is None or record.cpus.value == container.assigned.value:
            container.logged = Fact(log_record.time_of(record.placed.text), record.placed)


def _how_current(container: _Draft) -> tuple[int, bool]:
    return _LIVELINESS[container.state], not (container.spec and container.spec.id == container.id)


def _masks_of(processes: list[Process]) -> tuple[ThreadMask, ...]:
    """Count the working threads that have each mask."""
    threads: dict[str, ThreadMask] = {}
    for process in sorted(without_idle_wrappers(processes), key=lambda process: process.pid):
        for cpus, tids in process.masks.items():
            example, so_far = threads.get(cpus) or (process.mask(cpus, tids[0]), 0)
            threads[cpus] = ThreadMask(example, so_far + len(tids))
    return tuple(threads.values())
