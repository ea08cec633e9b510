"""Who is on the host: merges every witness's sightings into one identity for each container ID."""

from __future__ import annotations

from collections.abc import Iterable

from cpuaudit.model import Pod, Process, Sighting, State
from cpuaudit.node.history import merged
from cpuaudit.node.witnesses import Witnesses
from cpuaudit.parsers.cgroups import place_of

_SHORT_ID = 12


class Census:
    def __init__(self, witnesses: Witnesses, pods: list[Pod]) -> None:
        self._witnesses = witnesses
        leaves, table = witnesses.cgroups.leaves, witnesses.table
        places = [(process, place_of(process.cgroup)) for process in witnesses.processes]
        self.places = {place.container_id: place for _, place in places if place}
        self.places.update((container_id, leaf.place) for container_id, leaf in leaves.items())
        self.saw_kernel = bool(leaves)
        self.complete = self.saw_kernel or bool(witnesses.listed) or bool(table and table.whole)

        from_api = [Sighting(c.id, pod.uid, pod.namespace, pod.name, c.name) for pod in pods for c in pod.containers]
        sightings = [  # the most trusted first
            *(Sighting(place.container_id, place.pod_uid) for place in self.places.values()),
            *witnesses.records,
            *(who for who, _ in witnesses.listed),
            *(row.who for row in (table.rows if table else ())),
            *witnesses.log_names,
            *from_api,
            *(record.who for record in witnesses.history.records.values()),
            *(Sighting(entry.container_id) for entry in (witnesses.state.entries if witnesses.state else ())),
        ]
        self._full_ids = _full_ids(who.id for who in sightings if who.id)
        self.by_id: dict[str, Sighting] = {}
        for who in sightings:
            if who.id:
                full_id = self._full_ids[who.id]
                known = self.by_id.get(full_id)
                self.by_id[full_id] = merged(known, who) if known else who._replace(id=full_id)

        self.pod_names = {w.pod_uid: (w.namespace, w.pod) for w in reversed(sightings) if w.pod_uid and w.pod}
        self._pod_uids = self._uids_by_name(pods)
        self.by_id = {container_id: self.with_pod(who) for container_id, who in self.by_id.items()}

        self.processes: dict[str, list[Process]] = {}
        for process, place in places:
            owner = place.container_id if place else self._behind_shim(process)
            # For a moment, runc is inside the container with the runtime's own mask, at each start and exec probe.
            if owner and not process.name.startswith("runc:["):
                self.processes.setdefault(owner, []).append(process)

    def full_id(self, container_id: str | None) -> str:
        return self._full_ids.get(container_id or "", container_id or "")

    def with_pod(self, who: Sighting) -> Sighting:
        """Fill in a pod's name from its UID, or its UID from its name."""
        if who.pod_uid and not who.namespace and who.pod_uid in self.pod_names:
            namespace, pod = self.pod_names[who.pod_uid]
            return who._replace(namespace=namespace, pod=pod)
        return who if who.pod_uid else who._replace(pod_uid=self._pod_uids.get((who.namespace, who.pod)))

    def state_of(self, container_id: str) -> State:
        said = self.by_id[container_id].state
        leaf = self._witnesses.cgroups.leaves.get(container_id)
        if container_id in self.processes:
            return "running"
        if leaf:
            return "exited" if leaf.populated is False else "running"
        if self.saw_kernel:
            return "unknown" if said == "running" else "exited"  # a Kata container has no cgroup of its own
        return "exited" if self.complete and said == "unknown" else said

    def sandboxes(self) -> set[str]:
        """Pause containers. Without the runtime's word, one is the only nameless member of a well-known pod."""
        found = {container_id for container_id, who in self.by_id.items() if who.sandbox}
        nameless: dict[str | None, list[str]] = {}
        accounted = {(who.pod_uid, who.name) for who in self.by_id.values()}
        for container_id in self.places:
            who = self.by_id[container_id]
            if not who.name and not who.sandbox:
                if {process.name for process in self.processes.get(container_id, ())} in ({"pause"}, {"pod"}):
                    found.add(container_id)
                nameless.setdefault(who.pod_uid, []).append(container_id)
        settled = {self.by_id[container_id].pod_uid for container_id in found}
        folders = self._witnesses.log_names
        settled.update(w.pod_uid for w in folders if w.pod_uid and w.name and (w.pod_uid, w.name) not in accounted)
        named = {uid for uid, name in accounted if name} | {who.pod_uid for who in folders}
        return found | {ids[0] for uid, ids in nameless.items() if len(ids) == 1 and uid in named - settled}

    def _uids_by_name(self, pods: list[Pod]) -> dict[tuple[str | None, str | None], str]:
        """A StatefulSet reuses its pods' names, so prefer the UID that is still in use."""
        state = self._witnesses.state
        held = {entry.pod_uid for entry in state.entries} if state else set()
        current = {pod.uid for pod in pods}
        ranked = sorted(self.pod_names, key=lambda uid: (uid in current, uid in held))
        return {self.pod_names[uid]: uid for uid in ranked}

    def _behind_shim(self, process: Process) -> str | None:
        """An old shim serves one container. A newer one serves a pod, which helps if the pod has just one."""
        if not process.cgroup.startswith("shim:") or process.name == "pause":
            return None
        served = process.cgroup[5:]
        members = [
            who.id
            for who, sandbox in self._witnesses.listed
            if who.state == "running"
            and served[:_SHORT_ID] in ((sandbox or "")[:_SHORT_ID], (who.id or "")[:_SHORT_ID])
        ]
        return self.full_id(members[0]) if len(members) == 1 else None


def _full_ids(ids: Iterable[str]) -> dict[str, str]:
    """Tables and long link names shorten IDs. Map each to the longest that it is the start of."""
    found: dict[str, str] = {}
    longest = ""
    for container_id in sorted(set(ids), reverse=True):
        longest = longest if longest.startswith(container_id) else container_id
        found[container_id] = longest
    return found
