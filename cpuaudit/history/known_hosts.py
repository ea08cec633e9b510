"""Which host of the history is which host of a run."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cpuaudit.history import last_good
from cpuaudit.model import identity
from cpuaudit.model.identity import Reading, Sameness
from cpuaudit.model.report import Host
from cpuaudit.text import printable


@dataclass(eq=False)
class KnownHost:
    """A row of the table `hosts`. Until it has been read, it may stand for an address or for a whole system."""

    id: int
    label: str
    system: str | None
    name: str | None
    node_name: str | None
    source: str
    via: str | None
    found_by: str | None = None
    last_read: str | None = None
    is_alias: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(self.name, self.system, frozenset(), self.source, self.via, self.last_read is not None)

    @property
    def system_by_its_target(self) -> str | None:
        return identity.system_in_path((identity.system_in_target(self.source) or "").split("/"), self.name)

    @staticmethod
    def of(host: Host) -> KnownHost:
        """Describe a host that has no row yet. SQLite takes only valid text, which a file's name need not be."""
        system, name, node, via = (
            each and printable(each) for each in (host.system, host.name, host.node_name, host.via)
        )
        return KnownHost(0, printable(host.label), system, name, node, printable(host.source), via)


class KnownHosts:
    """The hosts of one open history."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.by_id = {row["id"]: KnownHost(**row) for row in db.execute("SELECT * FROM hosts")}

    def match(self, hosts: list[Host]) -> list[KnownHost | None]:
        """Return the known host for each host of a run, or None for one that is new.

        The gate takes a baseline to be of the same hosts, so it may pair two by their name alone. A history is given
        any part of a fleet, where that would mark one subcloud's faults as fixed by another's reading.
        """
        wanted = list(map(KnownHost.of, hosts))
        by_label = {_label_and_origin(known): known for known in self.by_id.values()}
        found = [by_label.pop(_label_and_origin(each), None) for each in wanted]
        for clue in (self._has_its_site, self._has_its_pods):
            for index in (index for index, known in enumerate(found) if known is None):
                if len(alike := _namesakes(by_label.values(), wanted[index], hosts[index], clue)) == 1:
                    found[index] = by_label.pop(_label_and_origin(alike[0]))
        return found

    def _has_its_site(self, known: KnownHost, new: KnownHost, host: Host) -> bool:
        """Return whether both name one site, where one has it only in its path, such as `fleet/north`."""
        return not (known.system and new.system) and _site_of(known) == _site_of(new)

    def _has_its_pods(self, known: KnownHost, new: KnownHost, host: Host) -> bool:
        if not host.was_read or (known.system and new.system and _site_of(known) != _site_of(new)):
            return False
        row = self._db.execute("SELECT result FROM last_good_readings WHERE host = ?", (known.id,)).fetchone()
        if row is None:
            return False
        earlier, now = (each.reading._replace(system=None) for each in (last_good.unpacked(row["result"]), host))
        return identity.compare(earlier, now) is Sameness.SAME

    def hosts_behind(self, target: KnownHost) -> list[KnownHost]:
        """Return the hosts that an attempt was aimed at: its own, or those of an address or system that was tried."""
        if target.last_read:
            return [target]
        return [known for known in self.by_id.values() if known.last_read and _is_aimed_at(target, known)]

    def failed_targets_of(self, host: KnownHost) -> list[KnownHost]:
        """Return the addresses and systems that were tried in vain, and that would have led to a host."""
        return [each for each in self.by_id.values() if not each.last_read and _is_aimed_at(each, host)]


def _is_aimed_at(attempt: KnownHost, host: KnownHost) -> bool:
    # Nearly all of a fleet is ruled out by the first test, which is far quicker.
    may_be_its_system = attempt.system == host.system or (host.system or "") in f"{attempt.source} {attempt.name}"
    return may_be_its_system and identity.compare(attempt.reading, host.reading) is Sameness.SAME


def _label_and_origin(known: KnownHost) -> tuple[str | None, ...]:
    """Return what alone shows a host to be the same: its system and name, or with no system, its name and target."""
    return known.system, known.name, None if known.system else known.source


def _site_of(known: KnownHost) -> str | None:
    return identity.site_of(known.system or known.system_by_its_target)


def _namesakes(
    free: Iterable[KnownHost], new: KnownHost, host: Host, clue: Callable[[KnownHost, KnownHost, Host], bool]
) -> list[KnownHost]:
    has_its_name = (each for each in free if bool(each.name) == bool(new.name))
    return [
        each for each in has_its_name if not identity.are_different_names(each.name, new.name) and clue(each, new, host)
    ]
