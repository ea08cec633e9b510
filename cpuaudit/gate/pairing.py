"""Which host of the baseline is which host now."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from cpuaudit.model import identity
from cpuaudit.model.report import Host, Report

Pair = tuple[Host, "Host | None"]


def pair_hosts(before: Report, after: Report) -> list[Pair]:
    """Each host that the baseline read, under its system's present name, with the same host now if there is one."""
    old = [host for host in before.hosts if host.was_read]
    successors: dict[int, Host] = {}

    def pair_by(old_key: Callable[[Host], Hashable], new_key: Callable[[Host], Hashable]) -> None:
        """Pair the hosts that are left, where a key names exactly one on each side."""
        taken = {id(host) for host in successors.values()}
        waiting = _unique([host for host in old if id(host) not in successors], old_key)
        free = _unique([host for host in after.hosts if id(host) not in taken], new_key)
        successors.update((id(host), free[key]) for key, host in waiting.items() if key in free)

    pair_by(_identity, _identity)
    # Release 1.0 named a system after the target as it was spelt, and only where two hosts' names collided.
    is_release_1 = before.rules is None
    if is_release_1:
        pair_by(lambda host: (identity.system_in_target(host.source), host.name), _identity)
        pair_by(lambda host: (host.source, host.name), lambda host: (host.source, host.name))
    _pair_by_pods(old, after.hosts, successors)
    # One system may be reached under another name tonight.
    if is_release_1 or max(len({host.system for host in hosts if host.was_read}) for hosts in (old, after.hosts)) <= 1:
        pair_by(lambda host: host.name, lambda host: host.name)
    # A host that did not answer is known only by its target.
    pair_by(lambda host: host.source, lambda host: None if host.was_read else host.source)
    if len(old) == len(after.hosts) == 1 and not (old[0].name and after.hosts[0].name):
        successors[id(old[0])] = after.hosts[0]
    return _under_present_names(old, successors)


def _identity(host: Host) -> Hashable:
    return host.system, host.name or host.source


def _unique(hosts: list[Host], key: Callable[[Host], Hashable]) -> dict[Hashable, Host]:
    by_key: dict[Hashable, list[Host]] = {}
    for host in hosts:
        by_key.setdefault(key(host), []).append(host)
    return {key: alike[0] for key, alike in by_key.items() if key is not None and len(alike) == 1}


def _pair_by_pods(old: list[Host], new: list[Host], successors: dict[int, Host]) -> None:
    """Pair the hosts that are left and have one name and a pod in common, whatever their systems are called."""
    taken = {id(host) for host in successors.values()}
    holders: dict[tuple[str | None, str], list[Host]] = {}
    for host in new:
        if id(host) in taken:
            continue
        for uid in host.reading.pods:
            holders.setdefault((host.name, uid), []).append(host)
    for host in old:
        if id(host) not in successors:
            alike = (each for uid in sorted(host.reading.pods) for each in holders.get((host.name, uid), ()))
            if successor := next((each for each in alike if id(each) not in taken), None):
                successors[id(host)] = successor
                taken.add(id(successor))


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
