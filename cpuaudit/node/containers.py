"""Lists a host's containers: all that run, and all that hold an entry, each with what every witness says."""

from __future__ import annotations

from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Container, Fact, Pod, Process, Sighting, State
from cpuaudit.node.census import Census
from cpuaudit.node.history import Record
from cpuaudit.node.witnesses import Witnesses
from cpuaudit.parsers import kubelet_log, workload
from cpuaudit.parsers.state import Entry

_LIVELINESS = {"running": 0, "unknown": 1, "exited": 2}


class Roster:
    def __init__(self, witnesses: Witnesses, census: Census, pods: list[Pod], host: str | None) -> None:
        self._witnesses, self._census, self._host = witnesses, census, host
        self._pods: dict[object, Pod] = {(pod.namespace, pod.name): pod for pod in pods}
        self._pods.update((pod.uid, pod) for pod in pods if pod.uid)
        self._started = {(who.pod_uid, who.name) for who in witnesses.log_names if who.pod_uid}
        sandboxes = census.sandboxes()
        self._by_id = {key: self._instance(key, who) for key, who in census.by_id.items() if key not in sandboxes}
        self._by_name: dict[tuple[str | None, str | None], list[Container]] = {}
        for container in self._by_id.values():
            self._by_name.setdefault((container.pod_uid, container.name), []).append(container)
        self._without_id: list[Container] = []

    def containers(self, platform: CpuSet | None) -> list[Container]:
        witnesses = self._witnesses
        for entry in witnesses.state.entries if witnesses.state else ():
            self._give(entry)
        self._add_table()
        books_are_known = bool(witnesses.state or witnesses.table or self._census.saw_kernel)
        if not books_are_known:
            for record in witnesses.history.records.values():
                self._add_from_log(record, platform)
        listed = [each for each in (*self._by_id.values(), *self._without_id) if self._belongs(each)]
        for container in listed:
            self._add_log_line(container)
        return sorted(listed, key=lambda each: (each.namespace is None, str(each), each.id or ""))

    def _belongs(self, container: Container) -> bool:
        unplaced = container.state == "unknown" and self._census.saw_kernel
        return bool(container.assigned or container.logged) or container.state == "running" or unplaced

    def _named(self, who: Sighting, state: State) -> Container:
        pod = self._pods.get(who.pod_uid)
        same_name = self._pods.get((who.namespace, who.pod))
        if not pod and same_name and not (who.pod_uid and same_name.uid):
            pod = same_name
        owner = workload.from_name(who.pod, who.pod_uid, self._host) if who.pod else None
        return Container(
            namespace=who.namespace,
            pod=who.pod,
            name=who.name,
            id=who.id,
            pod_uid=who.pod_uid,
            state=state,
            qos=pod.qos if pod else None,
            shares=who.shares,
            workload=pod.workload if pod else owner,
            managed=who.managed or bool(pod and pod.managed),
            api_pod=pod,
        )

    def _instance(self, container_id: str, who: Sighting) -> Container:
        container = self._named(who, self._census.state_of(container_id))
        spec = container.spec
        if not self._census.complete and container.state == "unknown" and spec and spec.id:
            container.state = spec.state if spec.id == container_id else "exited"
        if place := self._census.places.get(container_id):
            container.qos = container.qos or place.qos
        if container.state == "running":
            leaf = self._witnesses.cgroups.leaves.get(container_id)
            container.cgroup = leaf.cpus if leaf else None
            _add_masks(container, self._census.processes.get(container_id, []), who.pid)
        return container

    def _give(self, entry: Entry) -> None:
        if entry.container_id:
            holder = self._by_id.get(self._census.full_id(entry.container_id))
            holders = [holder] if holder else []  # up to 1.17 a pause container can have an entry
        else:
            holders = self._holders(entry.pod_uid, entry.container, entry.cpus.value)
        for container in holders:
            container.assigned = entry.cpus

    def _holders(self, uid: str | None, name: str | None, cpus: CpuSet | None) -> list[Container]:
        """An entry outlives restarts, so it belongs to the liveliest instance of its container."""
        instances = self._by_name.get((uid, name))
        if instances:
            running = [each for each in instances if each.state == "running"]
            return running or [min(instances, key=_how_current)]
        nameless = [each for each in self._by_name.get((uid, None), ()) if each.state == "running" and not each.name]
        for container in nameless:
            if container.cgroup and container.cgroup.value == cpus:
                container.name = name
                return [container]
        container = self._named(self._census.with_pod(Sighting(pod_uid=uid, name=name)), "unknown")
        if not nameless:
            container.state = self._state_without_id(container)
        self._without_id.append(container)
        return [container]

    def _state_without_id(self, container: Container) -> State:
        spec, uid = container.spec, container.pod_uid
        if container.api_pod and container.api_pod.finished:
            return "exited"
        if spec and (spec.state != "running" or not self._census.complete):
            return spec.state
        if not self._census.complete:
            return "unknown"
        if not self._census.saw_kernel and any(who.pod_uid is None for who in self._running()):
            return "unknown"  # it may be one of the running containers that could not be tied to a pod
        has_yet_to_start = (uid, None) in self._started and (uid, container.name) not in self._started
        return "unknown" if has_yet_to_start else "exited"

    def _running(self) -> list[Container]:
        return [each for each in self._by_id.values() if each.state == "running"]

    def _add_table(self) -> None:
        table = self._witnesses.table
        for row in table.rows if table else ():
            container = self._by_id.get(self._census.full_id(row.who.id))
            if container is None:
                continue
            container.runtime, container.qos, container.shares = (row.cpus, container.qos or row.qos, row.shares)
            is_pinned = row.group in ("platform", "isolated", "guaranteed", "unknown")
            if is_pinned and self._witnesses.setting("cpumanager_policy") != "none" and not container.assigned:
                state_covers_it = self._witnesses.state and container.pod_uid
                container.assigned = None if state_covers_it else self._claim_entry(container) or row.cpus
        for container in self._without_id if table and table.whole else ():
            if container.namespace is None:
                container.state = "exited"  # the table has all that run, and none of them claimed this entry

    def _claim_entry(self, container: Container) -> Fact[CpuSet] | None:
        """With no UID to join on, take the place of a nameless entry with the same name and CPUs."""
        for index, other in enumerate(self._without_id):
            same_cpus = other.assigned and container.runtime and other.assigned.value == container.runtime.value
            if other.namespace is None and other.name == container.name and same_cpus:
                container.pod_uid = other.pod_uid
                return self._without_id.pop(index).assigned
        return None

    def _add_from_log(self, record: Record, platform: CpuSet | None) -> None:
        """With no state file, the log's last word on each container stands in for its entry."""
        cpus = record.cpus
        if record.kind == "entry" and cpus:
            # Kubelet logs the same line when it hands a shared container the pool.
            spans_platform = platform and platform.confined_to(cpus.value) and platform != cpus.value
            if cpus.value in self._witnesses.history.pools or spans_platform:
                return
        who = record.who
        by_id = self._by_id.get(self._census.full_id(who.id))
        for container in [by_id] if by_id else self._holders(who.pod_uid, who.name, None):
            if record.kind == "platform" and not cpus:
                cpus = self._witnesses.history.cpus("platform")  # its own line was cut
            if record.removed and container.state == "unknown":
                container.state = "exited"
            container.assigned = None if record.removed else cpus
            container.logged = Fact(None, record.placed) if record.placed else None

    def _add_log_line(self, container: Container) -> None:
        records = self._witnesses.history.records
        record = records.get((container.pod_uid, container.name)) or records.get((container.id,))
        if not record or not record.placed or not container.assigned:
            return
        if record.cpus is None or record.cpus.value == container.assigned.value:
            container.logged = Fact(kubelet_log.time_of(record.placed.text), record.placed)


def _how_current(container: Container) -> tuple[int, bool]:
    return _LIVELINESS[container.state], not (container.spec and container.spec.id == container.id)


def _add_masks(container: Container, processes: list[Process], main_pid: int | None) -> None:
    if not processes:
        return
    main = min(processes, key=lambda process: (process.pid != main_pid, process.pid))
    container.affinity = main.main_mask()
    threads: dict[str, tuple[Fact[CpuSet], int]] = {}
    for process in sorted(processes, key=lambda process: process.pid):
        for cpus, tids in process.masks.items():
            example, so_far = threads.get(cpus) or (process.mask(cpus, tids[0]), 0)
            threads[cpus] = (example, so_far + len(tids))
    container.threads = list(threads.values())
