"""Lists what has changed since the baseline, whether or not it is a fault."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.gate.pairing import Pair
from cpuaudit.model.comparison import Difference
from cpuaudit.model.report import Host
from cpuaudit.rules import host_settings
from cpuaudit.text import in_natural_order


def of_hosts(pairs: list[Pair]) -> Iterator[Difference]:
    """Yield each setting that both readings of a host show, and that is not the same in both."""
    for old, new in pairs:
        now = host_settings.of(new) if new else {}
        for what, was in host_settings.of(old).items():
            if now.get(what, was) != was:
                yield Difference(old.label, what, was, now[what])


def of_pools(before: list[Host], after: list[Host]) -> Iterator[tuple[Difference, list[str]]]:
    """Yield each container whose pools have changed, with the hosts on which it is in a new one."""
    by_system = len({host.system for host in after}) > 1
    old_pools, new_pools = _pools(before, by_system), _pools(after, by_system)
    for subject in in_natural_order(old_pools.keys() & new_pools.keys()):
        was_in, is_in = old_pools[subject], new_pools[subject]
        if was_in.keys() != is_in.keys():
            hosts = (label for pool, labels in is_in.items() if pool not in was_in for label in labels)
            yield (
                Difference(subject, "pool", ", ".join(sorted(was_in)), ", ".join(sorted(is_in))),
                in_natural_order(set(hosts)),
            )


def _pools(hosts: list[Host], by_system: bool) -> dict[str, dict[str, list[str]]]:
    """Map each workload's container to the pools that it is in, and each pool to the hosts where it is."""
    found: dict[str, dict[str, list[str]]] = {}
    for host in hosts:
        label = host.label
        for each in host.containers:
            if each.namespace and each.state != "exited" and each.pool != "unknown":
                names = (host.system if by_system else None, each.namespace, each.workload, each.container)
                found.setdefault("/".join(filter(None, names)), {}).setdefault(each.pool, []).append(label)
    return found
