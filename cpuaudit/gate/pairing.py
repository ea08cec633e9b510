"""Which host of the baseline is which host now."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from cpuaudit.model import identity
from cpuaudit.model.identity import Reading, Sameness
from cpuaudit.model.report import Host, Report
from cpuaudit.text import listing

Pair = tuple[Host, "Host | None"]

# What suggests that two hosts are one, the strongest first. A rollout may replace every pod, so the label comes first.
_CLUES: tuple[Callable[[Host], Iterable[Hashable]], ...] = (
    lambda host: [(host.system, host.name or host.source)],
    lambda host: [(host.name, pod) for pod in sorted(host.reading.pods)],
    lambda host: [(host.source, host.name)],
    lambda host: [host.name],
    lambda host: [host.source],
)


def pair_hosts(before: Report, after: Report) -> list[Pair]:
    """Return each host that the baseline read, under its system's present name, with the same host now if any.

    Two hosts are paired if they alone have some clue, and nothing shows that they are different.
    """
    old = [host for host in before.hosts if host.was_read]
    # A single system may be reached under another name tonight.
    is_one_system = all(len({host.system for host in hosts if host.was_read}) <= 1 for hosts in (old, after.hosts))

    def reading(host: Host) -> Reading:
        return host.reading._replace(system=None) if is_one_system else host.reading

    successors: dict[int, Host] = {}
    taken: set[int] = set()
    for clues_of in (*_CLUES, lambda _: ["the only host"] if len(old) == len(after.hosts) == 1 else []):
        free = _by_unique_clue([host for host in after.hosts if id(host) not in taken], clues_of)
        for clue, host in _by_unique_clue([host for host in old if id(host) not in successors], clues_of).items():
            now = free.get(clue)
            if now is None or id(now) in taken or id(host) in successors:
                continue
            if identity.compare(reading(host), reading(now)) is not Sameness.DIFFERENT:
                successors[id(host)] = now
                taken.add(id(now))
    return _under_present_names(old, successors)


def doubts(pairs: list[Pair]) -> Iterator[str]:
    """Yield a note on the hosts that are paired although they have no pod in common."""
    with_pods = ((old, now) for old, now in pairs if now and old.reading.pods and now.reading.pods)
    if labels := [now.label for old, now in with_pods if old.reading.pods.isdisjoint(now.reading.pods)]:
        yield f"the baseline has no pod in common with {listing(labels, 3)}; check that it is of the same hosts"


def _by_unique_clue(hosts: list[Host], clues_of: Callable[[Host], Iterable[Hashable]]) -> dict[Hashable, Host]:
    by_clue: dict[Hashable, list[Host]] = {}
    for host in hosts:
        for clue in clues_of(host):
            by_clue.setdefault(clue, []).append(host)
    return {clue: alike[0] for clue, alike in by_clue.items() if clue is not None and len(alike) == 1}


def _under_present_names(old: list[Host], successors: dict[int, Host]) -> list[Pair]:
    renamed: dict[str | None, set[str | None]] = {}
    for host in old:
        if (now := successors.get(id(host))) and now.was_read:
            renamed.setdefault(host.system, set()).add(now.system)
    pairs = []
    for host in old:
        now, names = successors.get(id(host)), renamed.get(host.system, set())
        system = host.system
        if now and now.was_read:
            system = now.system
        elif len(names) == 1:
            (system,) = names
        pairs.append((replace(host, system=system), now))
    return pairs
