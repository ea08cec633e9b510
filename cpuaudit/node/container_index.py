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
        leaves, table = parsed.cgroups.leaves, parsed.table
        places = [(process, place_of(process.cgroup)) for process in parsed.processes]
        self.places = {place.container_id: place for _, place in places if place}
        self.places.update((container_id, leaf.place) for container_id, leaf in leaves.items())
        is_excerpt = parsed.capture.is_excerpt
        self.has_cgroups = bool(leaves) and not is_excerpt  # of all the containers
        self.complete = self.has_cgroups or bool(parsed.listed and not is_excerpt) or bool(table and table.whole)

        from_api = [
            ContainerIdentity(c.id, pod.uid, pod.namespace, pod.name, c.name) for pod in pods for c in pod.containers
        ]
        identities = [  # the most trusted first
            *(ContainerIdentity(place.container_id, place.pod_uid) for place in self.places.values()),
            *parsed.records,
            *(identity for identity, _ in parsed.listed),
            *_named_by_sandbox(parsed),
            *(row.identity for row in (table.rows if table else ())),
            *parsed.log_names,
            *from_api,
            *parsed.listed_pods,
            *(record.identity for record in parsed.history.records.values()),
            *(ContainerIdentity(entry.container_id) for entry in parsed.entries),
        ]
        self._full_ids = _full_ids(identity.id for identity in identities if identity.id)
        self.by_id: dict[str, ContainerIdentity] = {}
        for identity in identities:
            if identity.id:
                full_id = self._full_ids[identity.id]
                known = self.by_id.get(full_id)
                self.by_id[full_id] = merged(known, identity) if known else identity._replace(id=full_id)

        self.pod_names = {w.pod_uid: (w.namespace, w.pod) for w in reversed(identities) if w.pod_uid and w.pod}
        namespaces: dict[str | None, set[str]] = {}
        for identity in identities:
            if identity.namespace:
                namespaces.setdefault(identity.pod, set()).add(identity.namespace)
        self._namespace_of = {pod: min(names) for pod, names in namespaces.items() if pod and len(names) == 1}
        self._pod_uids = self._uids_by_name(pods)
        self.by_id = {container_id: self.with_pod(identity) for container_id, identity in self.by_id.items()}

        running = [(identity, sandbox) for identity, sandbox in parsed.listed if identity.state == "running"]
        self.listed_as_running = {self.full_id(identity.id) for identity, _ in running}
        # An old shim serves one container, and a newer one a pod.
        self._served_by: dict[str, list[str]] = {}
        for identity, sandbox in running:
            for served in filter(None, (sandbox, identity.id)):
                self._served_by.setdefault(served[:_SHORT_ID], []).append(self.full_id(identity.id))

        self.processes: dict[str, list[Process]] = {}  # by container ID
        self._behind_pods_shim: dict[str, list[Process]] = {}  # the same, where the shim serves several
        self._virtual_machines: dict[str, list[Process]] = {}  # Kata's, by pod UID
        for process, place in places:
            self._add_process(process, place)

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
        """Pause containers. Without the runtime's word, one is the only nameless member of a well-known pod."""
        found = {container_id for container_id, identity in self.by_id.items() if identity.sandbox}
        nameless: dict[str | None, list[str]] = {}
        accounted = {(identity.pod_uid, identity.name) for identity in self.by_id.values()}
        for container_id in self.places:
            identity = self.by_id[container_id]
            if not identity.name and not identity.sandbox:
                if {process.name for process in self.processes.get(container_id, ())} in ({"pause"}, {"pod"}):
                    found.add(container_id)
                nameless.setdefault(identity.pod_uid, []).append(container_id)
        if self._parsed.capture.pasted:
            found.update(filter(None, map(self._on_every_cpu, nameless.values())))
        settled = {self.by_id[container_id].pod_uid for container_id in found}
        folders = self._parsed.log_names
        settled.update(w.pod_uid for w in folders if w.pod_uid and w.name and (w.pod_uid, w.name) not in accounted)
        named = {uid for uid, name in accounted if name} | {identity.pod_uid for identity in folders}
        return found | {ids[0] for uid, ids in nameless.items() if len(ids) == 1 and uid in named - settled}

    def _on_every_cpu(self, container_ids: list[str]) -> str | None:
        """The first of a pod's containers that may use every CPU that kubelet knows, as a pause container may."""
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


def _named_by_sandbox(parsed: ParsedEvidence) -> Iterator[ContainerIdentity]:
    """An old `crictl ps` has only the ID of each container's pod, which `crictl pods` names."""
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
