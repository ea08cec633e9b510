"""Merges what every source says about a container ID into one identity."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from cpuaudit.model.containers import ContainerIdentity, Pod, Process, State
from cpuaudit.model.facts import value_of
from cpuaudit.node.history import merged
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.parsers.cgroups import Place, place_of

_SHORT_ID = 12
_KATA_PROCESS = re.compile("qemu|cloud-hyperviso|firecracker|stratovirt|containerd-shim")


class ContainerIndex:
    """Every container ID that any source mentions, with its names, cgroup and processes."""

    def __init__(self, parsed: ParsedEvidence, pods: list[Pod]) -> None:
        self._parsed = parsed
        leaves, table, is_excerpt = parsed.cgroups.leaves, parsed.table, parsed.capture.is_excerpt
        self.has_cgroups = bool(leaves) and not is_excerpt  # of all the containers
        self.complete = self.has_cgroups or bool(parsed.listed and not is_excerpt) or bool(table and table.whole)
        self.places = _places(parsed)

        identities = _identities(parsed, pods, self.places.values())
        self._full_ids = _full_ids(identity.id for identity in identities if identity.id)
        self.pod_names = _pod_names(identities)
        self._namespace_of = _unambiguous_namespaces(identities)
        self._pod_uids = self._uids_by_name(pods)
        self.by_id = self._merged_by_id(identities)
        self.listed_as_running = {self.full_id(each.id) for each, _ in parsed.listed if each.state == "running"}

        self._served_by = self._containers_by_shim()
        self.processes: dict[str, list[Process]] = {}  # by container ID
        self._behind_pods_shim: dict[str, list[Process]] = {}  # the same, where the shim serves several
        self._virtual_machines: dict[str, list[Process]] = {}  # Kata's, by pod UID
        for process in parsed.processes:
            self._add_process(process, place_of(process.cgroup))
        self.leftover_tasks = self._leftover_tasks(pods)

    def _merged_by_id(self, identities: list[ContainerIdentity]) -> dict[str, ContainerIdentity]:
        found: dict[str, ContainerIdentity] = {}
        for identity in identities:
            if identity.id:
                full_id = self._full_ids[identity.id]
                known = found.get(full_id)
                found[full_id] = merged(known, identity) if known else identity._replace(id=full_id)
        return {container_id: self.with_pod(identity) for container_id, identity in found.items()}

    def _containers_by_shim(self) -> dict[str, list[str]]:
        """Map the ID on each shim's command line to its containers. An old shim serves one, and a newer one a pod."""
        found: dict[str, list[str]] = {}
        for identity, sandbox in self._parsed.listed:
            if identity.state == "running":
                for served in filter(None, (sandbox, identity.id)):
                    found.setdefault(served[:_SHORT_ID], []).append(self.full_id(identity.id))
        return found

    def _leftover_tasks(self, pods: list[Pod]) -> set[str]:
        """Find the task folders that containerd left behind: their pod has no cgroup, or a successor has one."""
        if not self.has_cgroups:
            return set()
        by_api = {spec.id for pod in pods for spec in pod.containers if spec.state == "running"}
        placed = {(place.pod_uid, self.by_id[each].name) for each, place in self.places.items()}
        live_pods = {uid for uid, _ in placed}
        tasks = (self.by_id[self.full_id(each.id)] for each in self._parsed.records if each.state == "running")
        return {
            task.id
            for task in tasks
            if task.id and task.id not in self.places and task.id not in by_api
            if task.pod_uid not in live_pods or (task.name and (task.pod_uid, task.name) in placed)
        }

    def _add_process(self, process: Process, place: Place | None) -> None:
        if place:
            self.processes.setdefault(place.container_id, []).append(process)
            if _KATA_PROCESS.match(process.name):
                self._virtual_machines.setdefault(place.pod_uid, []).append(process)
        elif process.shim_id and process.name != "pause":
            served = self._served_by.get(process.shim_id[:_SHORT_ID], [])
            for container_id in served:
                owners = self.processes if len(served) == 1 else self._behind_pods_shim
                owners.setdefault(container_id, []).append(process)

    def pod_processes(self, container_id: str) -> list[Process]:
        """The processes that can be tied to a container's pod, but to none of its containers."""
        pod_uid = self.by_id[container_id].pod_uid or ""
        return self._behind_pods_shim.get(container_id) or self._virtual_machines.get(pod_uid, [])

    def full_id(self, container_id: str | None) -> str:
        return self._full_ids.get(container_id or "", container_id or "")

    def with_pod(self, identity: ContainerIdentity) -> ContainerIdentity:
        """Fill in a pod's name from its UID, its namespace from its name, and its UID from both."""
        if identity.pod_uid and not identity.namespace and identity.pod_uid in self.pod_names:
            namespace, pod = self.pod_names[identity.pod_uid]
            identity = identity._replace(namespace=namespace, pod=pod)
        uid = identity.pod_uid or self._pod_uids.get((identity.namespace, identity.pod))
        if identity.pod in self._namespace_of and not identity.namespace:
            identity = identity._replace(namespace=self._namespace_of[identity.pod])
            uid = uid or self._pod_uids.get((identity.namespace, identity.pod))
        return identity if uid == identity.pod_uid else identity._replace(pod_uid=uid)

    def state_of(self, container_id: str) -> State:
        said = self.by_id[container_id].state
        leaf = self._parsed.cgroups.leaves.get(container_id)
        if container_id in self.processes:
            return "running"
        if leaf:
            return "exited" if leaf.populated is False else "running"
        if self.has_cgroups:
            # A Kata container has no cgroup of its own.
            is_in_a_vm = self.by_id[container_id].pod_uid in self._virtual_machines and said != "exited"
            return "unknown" if said == "running" or is_in_a_vm else "exited"
        return "exited" if self.complete and said == "unknown" else said

    def sandboxes(self) -> set[str]:
        """Find the pause containers: by the runtime's records, by their process, or else by elimination."""
        found = {container_id for container_id, identity in self.by_id.items() if identity.sandbox}
        unnamed: dict[str | None, list[str]] = {}  # by pod UID
        for container_id in self.places:
            identity = self.by_id[container_id]
            if not identity.name and not identity.sandbox:
                if {process.name for process in self.processes.get(container_id, ())} in ({"pause"}, {"pod"}):
                    found.add(container_id)
                unnamed.setdefault(identity.pod_uid, []).append(container_id)
        if self._parsed.capture.pasted:
            found.update(filter(None, map(self._on_every_cpu, unnamed.values())))
        lacking_one = self._pods_with_every_name_placed() - {self.by_id[each].pod_uid for each in found}
        return found | {ids[0] for uid, ids in unnamed.items() if len(ids) == 1 and uid in lacking_one}

    def _pods_with_every_name_placed(self) -> set[str | None]:
        """Return the known pods in which each container name has its ID. An unnamed one there is the pause."""
        with_id = {(identity.pod_uid, identity.name) for identity in self.by_id.values()}
        logs = self._parsed.log_names
        known = {uid for uid, name in with_id if name} | {each.pod_uid for each in logs}
        return known - {
            log.pod_uid for log in logs if log.pod_uid and log.name and (log.pod_uid, log.name) not in with_id
        }

    def _on_every_cpu(self, container_ids: list[str]) -> str | None:
        """Find a container that may use exclusive CPUs as well as the shared pool, as only a pause container may."""
        state, leaves = self._parsed.state, self._parsed.cgroups.leaves
        if state is None or not state.entries:
            return None
        everything = state.pool_and_entries
        cpusets = ((each, value_of(leaves[each].cpus)) for each in container_ids if each in leaves)
        return next((each for each, cpus in cpusets if cpus and everything <= cpus), None)

    def _uids_by_name(self, pods: list[Pod]) -> dict[tuple[str | None, str | None], str]:
        """Each pod's UID by its name. A StatefulSet reuses its pods' names, so prefer the UID that is still in use."""
        state = self._parsed.state
        held = {entry.pod_uid for entry in state.entries} if state else set()
        current = {pod.uid for pod in pods}
        ranked = sorted(self.pod_names, key=lambda uid: (uid in current, uid in held))
        return {self.pod_names[uid]: uid for uid in ranked}


def _places(parsed: ParsedEvidence) -> dict[str, Place]:
    """Return the containers that have a cgroup or a process, by ID."""
    of_processes = filter(None, (place_of(process.cgroup) for process in parsed.processes))
    of_cgroups = (leaf.place for leaf in parsed.cgroups.leaves.values())
    return {place.container_id: place for place in (*of_processes, *of_cgroups)}


def _identities(parsed: ParsedEvidence, pods: list[Pod], places: Iterable[Place]) -> list[ContainerIdentity]:
    """List what each source says of each container, the most trusted source first."""
    return [
        *(ContainerIdentity(place.container_id, place.pod_uid) for place in places),
        *parsed.records,
        *(identity for identity, _ in parsed.listed),
        *_named_by_sandbox(parsed),
        *(row.identity for row in (parsed.table.rows if parsed.table else ())),
        *parsed.log_names,
        *(ContainerIdentity(c.id, pod.uid, pod.namespace, pod.name, c.name) for pod in pods for c in pod.containers),
        *parsed.listed_pods,
        *(record.identity for record in parsed.history.records.values()),
        *(ContainerIdentity(entry.container_id) for entry in parsed.entries),
    ]


def _pod_names(identities: list[ContainerIdentity]) -> dict[str, tuple[str | None, str]]:
    """Return each pod's namespace and name, by its UID."""
    return {each.pod_uid: (each.namespace, each.pod) for each in reversed(identities) if each.pod_uid and each.pod}


def _unambiguous_namespaces(identities: list[ContainerIdentity]) -> dict[str, str]:
    """Return the namespace of each pod name that only one namespace has."""
    namespaces: dict[str, set[str]] = {}
    for identity in identities:
        if identity.pod and identity.namespace:
            namespaces.setdefault(identity.pod, set()).add(identity.namespace)
    return {pod: min(names) for pod, names in namespaces.items() if len(names) == 1}


def _named_by_sandbox(parsed: ParsedEvidence) -> Iterator[ContainerIdentity]:
    """Name the pods of an old `crictl ps`, which has only their IDs, from `crictl pods`."""
    pods = {pod.id[:_SHORT_ID]: pod for pod in parsed.listed_pods if pod.id}
    for identity, sandbox in parsed.listed:
        if pod := pods.get((sandbox or "")[:_SHORT_ID]):
            yield ContainerIdentity(identity.id, namespace=pod.namespace, pod=pod.pod)


def _full_ids(ids: Iterable[str]) -> dict[str, str]:
    """Map each ID to the longest that it is the start of, since tables and long link names shorten them."""
    found: dict[str, str] = {}
    longest = ""
    for container_id in sorted(set(ids), reverse=True):
        longest = longest if longest.startswith(container_id) else container_id
        found[container_id] = longest
    return found
