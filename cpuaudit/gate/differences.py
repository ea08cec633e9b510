"""Lists what has changed since the baseline, whether or not it is a fault."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.gate.pairing import Pair
from cpuaudit.model.comparison import Difference
from cpuaudit.model.report import Host
from cpuaudit.rules import host_settings
from cpuaudit.text import in_natural_order, natural

_Pools = dict[str, dict[str, list[str]]]


def of_hosts(pairs: list[Pair]) -> Iterator[Difference]:
    """Yield each setting that both readings of a host show, and that is not the same in both."""
    for old, new in pairs:
        now = host_settings.of(new) if new else {}
        for what, was in host_settings.of(old).items():
            if now.get(what, was) != was:
                yield Difference(old.label, what, was, now[what])


def of_pools(before: list[Host], after: list[Host]) -> list[tuple[Difference, list[str]]]:
    """Return each container whose pools have changed, with the hosts on which it is in a new one."""
    by_system = len({host.system for host in after}) > 1
    systems: dict[str | None, tuple[list[Host], list[Host]]] = {}  # compared one by one, to save memory
    for side, hosts in enumerate((before, after)):
        for host in hosts:
            systems.setdefault(host.system if by_system else None, ([], []))[side].append(host)
    moves = (move for old, new in systems.values() for move in _moves(_pools(old, by_system), _pools(new, by_system)))
    return sorted(moves, key=lambda move: natural(move[0].subject))


def _moves(old_pools: _Pools, new_pools: _Pools) -> Iterator[tuple[Difference, list[str]]]:
    for subject, was_in in old_pools.items():
        is_in = new_pools.get(subject, was_in)
        if was_in.keys() != is_in.keys():
            hosts = (label for pool, labels in is_in.items() if pool not in was_in for label in labels)
            yield (
                Difference(subject, "pool", ", ".join(sorted(was_in)), ", ".join(sorted(is_in))),
                in_natural_order(set(hosts)),
            )


def _pools(hosts: list[Host], by_system: bool) -> _Pools:
    """Map each workload's container to the pools that it is in, and each pool to the hosts where it is."""
    found: _Pools = {}
    for host in hosts:
        label = host.label
        for each in host.containers:
            if each.namespace and each.state != "exited" and each.pool != "unknown":
                names = (host.system if by_system else None, each.namespace, each.workload, each.container)
                found.setdefault("/".join(filter(None, names)), {}).setdefault(each.pool, []).append(label)
    return found
