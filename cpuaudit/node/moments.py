"""Evidence has a time: `collect` takes minutes, and a paste may be put together over hours.

The state file, and whatever was taken beside it, is the moment that is judged. This finds what other moments add.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from cpuaudit.model.containers import Container, ContainerIdentity, Moment
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact
from cpuaudit.node.history import Record
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.parsers import log_record
from cpuaudit.parsers.cgroups import place_of
from cpuaudit.parsers.kubelet_log import ALLOCATIONS, EventKind
from cpuaudit.parsers.state import Entry
from cpuaudit.text import listing

_EntryKey = tuple[Optional[str], Optional[str], Optional[str]]  # pod UID, container name, container ID


class LaterEntry(NamedTuple):
    """An entry that the state file does not have yet."""

    identity: ContainerIdentity
    cpus: Fact[CpuSet]
    moment: Moment


def later_entries(parsed: ParsedEvidence, platform: CpuSet | None) -> Iterator[LaterEntry]:
    """Yield the entries in a bundle's second state file, or in a log that goes on after the state file was taken."""
    known = {_key_of(entry) for entry in parsed.entries}
    if parsed.later_state:
        for entry in parsed.later_state.entries:
            if _key_of(entry) not in known:
                known.add(_key_of(entry))
                identity = ContainerIdentity(entry.container_id, entry.pod_uid, name=entry.container)
                yield LaterEntry(identity, entry.cpus, Moment.LATER)
    # A running host's state file is read again after its log, and cgroups show which containers are left.
    if parsed.state and platform and not parsed.capture.is_live and not parsed.cgroups.leaves:
        yield from _later_in_log(parsed, platform, known)


def _key_of(entry: Entry) -> _EntryKey:
    return entry.pod_uid, entry.container, entry.container_id


def _later_in_log(parsed: ParsedEvidence, platform: CpuSet, known: set[_EntryKey]) -> Iterator[LaterEntry]:
    records = (parsed.history.record_of(*key) for key in known)
    newest_in_state = max((record.position for record in records if record and record.placed), default=-1)
    for record in parsed.history.records.values():
        who = record.identity
        is_known = (who.pod_uid, who.name, None) in known or (None, None, who.id) in known
        if is_known or record.removed or not record.cpus or not _is_on_platform(record, platform):
            continue
        logged_at = log_record.time_of(record.cpus.evidence.text)
        if parsed.state_time and logged_at and "T" in logged_at:
            if logged_at > parsed.state_time:
                yield LaterEntry(who, record.cpus, Moment.LATER)
        elif record.position > newest_in_state:
            yield LaterEntry(who, record.cpus, Moment.MAYBE_LATER)


def _is_on_platform(record: Record, platform: CpuSet) -> bool:
    if record.cpus is None or not record.cpus.value & platform:
        return False
    # Kubelet logs an entry's line when it hands a shared container the pool, too.
    return record.kind in ALLOCATIONS or (record.kind is EventKind.ENTRY and record.cpus.value <= platform)


def changes(parsed: ParsedEvidence, containers: Sequence[Container]) -> Iterator[str]:
    """Notes on the containers that came, went or moved while the evidence was being taken."""
    ended = [each for each in containers if each.moment is Moment.EARLIER]
    if parsed.later_state:
        kept = {(entry.pod_uid, entry.container) for entry in parsed.later_state.entries}
        ended += [
            each for each in containers if each.assigned and each.pod_uid and (each.pod_uid, each.name) not in kept
        ]
    if ended:
        yield f"these ended while the evidence was being taken, and are judged as they were: {listing(map(str, ended))}"
    if started := [each for each in containers if each.moment is Moment.LATER]:
        yield f"these started while the evidence was being taken: {listing(map(str, started))}"
    if moved := listing(_with_two_masks(parsed, containers)):
        yield f"these showed two different CPU masks while the evidence was being taken, so scan again: {moved}"


def _with_two_masks(parsed: ParsedEvidence, containers: Sequence[Container]) -> Iterator[str]:
    """Each process whose main thread's mask differed between its two status files, with both masks."""
    by_id = {each.id: each for each in containers}
    for process in parsed.processes:
        if process.other_main_mask and (judged := process.main_mask()):
            place = place_of(process.cgroup)
            container = by_id.get(place.container_id) if place else None
            who = container or f"{process.name}[{process.pid}]"
            yield f"{who} ({judged.value} is judged, not {process.other_main_mask})"
