"""Splits what was found in one text into readings: one host at one moment each."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from cpuaudit.model import identity
from cpuaudit.model.facts import Item
from cpuaudit.parsers import kube_cpusets, log_record
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.paste.recognisers import Recogniser
from cpuaudit.sources.paste.session import Block, Found

_ABOUT_THE_CLUSTER = (Kind.API, Kind.POD_TABLE)


class Match(NamedTuple):
    """What one recogniser found in one block."""

    recogniser: Recogniser
    block: Block
    found: Found

    @property
    def subject(self) -> tuple[str, Kind | None]:
        return self.recogniser.name, self.found.kind

    @property
    def is_snapshot(self) -> bool:
        return bool(self.found.kind and self.found.kind.has(Trait.SNAPSHOT))


def readings_in(matches: list[Match]) -> list[list[Match]]:
    """Split matches, which are in the order of their lines, by host and then at each new state file or table."""
    return [reading for of_host in _by_host(matches) for reading in _by_moment(of_host)]


def meaning_of(item: Item) -> str:
    """Return a state file or a table in a form that is the same however it was laid out."""
    try:
        return json.dumps(json.loads(item.text), sort_keys=True)
    except (ValueError, RecursionError):
        return item.text


def _by_host(matches: list[Match]) -> list[list[Match]]:
    """Give each host that has a state file or a table its own matches, and those that are no such host's."""
    owners, current = [], None
    for _, block, found in matches:
        in_header = kube_cpusets.host_in(found.item.text) if found.kind is Kind.KUBE_CPUSETS else None
        current = in_header or block.prompt.host or current
        logged = log_record.host_of(found.item.text) if found.kind is Kind.LOG else None
        owner = None if found.kind in _ABOUT_THE_CLUSTER else found.host or logged or current
        owners.append(owner and identity.short_name(owner))
    hosts = dict.fromkeys(owner for owner, match in zip(owners, matches) if owner and match.is_snapshot)
    if len(hosts) < 2:
        return [matches]
    parts: dict[str, list[Match]] = {host: [] for host in hosts}
    for owner, match in zip(owners, matches):
        for part in [parts[owner]] if owner and owner in parts else parts.values():
            part.append(match)
    return list(parts.values())


def _by_moment(matches: list[Match]) -> Iterator[list[Match]]:
    start = 0
    snapshots: dict[Kind | None, int] = {}  # the positions of those in this reading
    for index, (_, _, found) in enumerate(matches):
        if not matches[index].is_snapshot:
            continue
        if found.kind in snapshots and _is_another(matches[snapshots[found.kind]], matches[index]):
            # What came before the first snapshot, such as the host's settings, comes again before the next.
            opening = {each.subject for each in matches[start : min(snapshots.values())]}
            between = range(max(snapshots.values()) + 1, index)
            end = next((position for position in between if matches[position].subject in opening), index)
            yield matches[start:end]
            start, snapshots = end, {}
        snapshots[found.kind] = index
    yield matches[start:]


def _is_another(earlier: Match, later: Match) -> bool:
    return (meaning_of(earlier.found.item), earlier.found.time) != (meaning_of(later.found.item), later.found.time)
