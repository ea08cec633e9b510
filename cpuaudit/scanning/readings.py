"""Leaves one reading of each host in a result, and gives namesakes names of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cpuaudit.model import identity
from cpuaudit.model.faults import stable_id
from cpuaudit.model.identity import Sameness
from cpuaudit.model.report import Host
from cpuaudit.text import listing

_SAMPLED_CONTAINERS = 8  # of each host, which is enough for a note, and keeps a large fleet small in memory


class Sourced(NamedTuple):
    """A reading of a host, and where it came from."""

    host: Host
    origin: str  # its target, or the file of its saved result
    place: str = ""  # its bundle, folder or line in there
    is_current: bool = False  # it was read live in this run, so no other reading is newer


def reconcile(readings: Sequence[Sourced]) -> tuple[dict[int, Host], list[str]]:
    """Return the hosts that count, by their positions in `readings`, and notes on the others."""
    successors = _successors(readings)
    kept = {index: each for index, each in enumerate(readings) if index not in successors}
    notes = list(_about_replaced([(readings[old].host, readings[new].host) for old, new in successors.items()]))
    notes += _about_doubts([each.host for each in kept.values() if each.host.was_read])
    return dict(zip(kept, _told_apart(list(kept.values())))), notes


def _successors(readings: Sequence[Sourced]) -> dict[int, int]:
    """Map the position of each reading that another one replaces to that of the other."""
    hosts = [each.host for each in readings]
    labels = [(identity.site_of(host.system), identity.short_name(host.name or "")) for host in hosts]
    counts = Counter(labels)
    repeated = [index for index, (site, name) in enumerate(labels) if counts[site, name] > 1 or counts[site, ""]]
    holders: dict[tuple[str | None, str], list[int]] = {}  # of each pod, so that a fleet is not compared pair by pair
    successors = {}
    for index in sorted(repeated, key=lambda index: hosts[index].taken_at or "", reverse=True):
        host = hosts[index]
        keys = [(labels[index][0], pod) for pod in host.reading.pods]
        others = sorted({other for key in keys for other in holders.get(key, ())})
        successor = next((other for other in others if _replaces(hosts[other], host)), None)
        if successor is not None and not readings[index].is_current:
            successors[index] = successor
            continue
        for key in keys:
            holders.setdefault(key, []).append(index)
    return successors


def _replaces(host: Host, other: Host) -> bool:
    """Return whether a reading makes another needless: it is a copy, or is newer and would show the other's faults."""
    if identity.compare(host.reading, other.reading) is not Sameness.SAME:
        return False
    if identity.is_newer(host.taken_at, other.taken_at):
        return all(host.would_show(each) for each in other.findings if each.present and each.severity != "info")
    return host == replace(other, method=host.method)  # one copy may be packed, and the other not


def _about_replaced(pairs: list[tuple[Host, Host]]) -> Iterator[str]:
    by_times: dict[tuple[str | None, str | None], list[str]] = {}
    for old, new in pairs:
        if old.taken_at != new.taken_at:
            by_times.setdefault((old.taken_at, new.taken_at), []).append(new.label)
    for (old_time, new_time), labels in by_times.items():
        yield f"the newest reading of {listing(labels, 3)} counts, from {new_time}, and not the one from {old_time}"


def _about_doubts(hosts: list[Host]) -> Iterator[str]:
    """Yield a note on the readings that may be of one host: they have its label, or its name and a container."""
    names = Counter(host.name for host in hosts)
    first_with: dict[tuple[str | None, str], Host] = {}
    doubted = []
    for host in (each for each in hosts if names[each.name] > 1):
        clues = (host.label, *sorted(filter(None, (each.id for each in host.containers)))[:_SAMPLED_CONTAINERS])
        if any(first_with.setdefault((host.name, clue), host) is not host for clue in clues):
            doubted.append(host.name or host.label)
    if doubted:
        yield (
            f"there are several readings of {listing(doubted, 3)}, and nothing shows that one replaces another, "
            "so each of them counts"
        )


def _told_apart(readings: Sequence[Sourced]) -> list[Host]:
    """Give hosts of one label different systems, which are named after their origins, or else their places."""
    hosts = [each.host for each in readings]
    for sources in ([each.origin for each in readings], [each.place for each in readings]):
        names = _system_names(_colliding(hosts, sources))
        hosts = [_in_system(host, names.get(source)) for host, source in zip(hosts, sources)]
    labels, seen = Counter(host.label for host in hosts if host.name), Counter[str]()
    for index, host in enumerate(hosts):
        seen[host.label] += 1
        if labels[host.label] > 1:
            hosts[index] = _in_system(host, f"reading {seen[host.label]}")
    return hosts


def _colliding(hosts: list[Host], sources: list[str]) -> set[str]:
    """Return the sources that have a host whose label another source has too."""
    by_label: dict[str, set[str]] = {}
    for host, source in zip(hosts, sources):
        by_label.setdefault(host.label, set()).add(source)
    return {source for alike in by_label.values() if len(alike) > 1 for source in alike}


def _system_names(sources: set[str]) -> dict[str, str | None]:
    """Name a system after each source: as briefly as still tells them apart, and as it is spelt if nothing does."""
    for shortened in ({each: _file_name(each) for each in sources}, {each: each for each in sources}):
        names = {source: identity.system_in_target(short) for source, short in shortened.items()}
        if len(set(names.values())) == len(names):
            return names
    return {source: source.removesuffix(".json") for source in sources}


def _file_name(source: str) -> str:
    return source.rpartition("/")[2] if source.endswith(".json") else source


def _in_system(host: Host, system: str | None) -> Host:
    if not system or not (host.name or host.was_read):
        return host
    system = "/".join(dict.fromkeys(filter(None, (system, host.system))))
    findings = [
        each if each.pod else replace(each, id=stable_id(each.rule, system, host.name, each.container))
        for each in host.findings
    ]
    return replace(host, system=system, findings=findings)
