"""Finds the hosts whose settings differ from those of the hosts that are like them."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.outliers import Outlier
from cpuaudit.model.report import Host
from cpuaudit.rules.host_settings import ALIKE_IN_A_FLEET, Setting
from cpuaudit.text import grouped, in_natural_order

_LEAST_RATIO = 3  # a value is unusual if the usual one is on this many times as many hosts


def of(hosts: list[Host]) -> tuple[Outlier, ...]:
    """Compare each setting among the hosts that have one role, and for a list of CPUs, the same online CPUs too."""
    found: list[Outlier] = []
    for same_role in grouped((host for host in hosts if host.status in ("audited", "partial")), _role_of):
        role = _role_of(same_role[0])
        by_cpus = grouped((host for host in same_role if host.cpus.online), lambda host: host.cpus.online)
        for setting in ALIKE_IN_A_FLEET:
            if not setting.names_cpus:
                found += _among(same_role, role, setting)
                continue
            for alike in by_cpus:
                kind = role if len(by_cpus) == 1 else f"{role} with {len(alike[0].known_cpus)} CPUs"
                found += _among(alike, kind, setting)
    return tuple(found)


def _role_of(host: Host) -> str:
    """Name a host's role, in the plural. Only StarlingX records one."""
    node_type = host.release.get("nodetype")
    if node_type == "controller":
        return "all-in-one controllers"  # the others have no application CPUs, and are not audited
    return "workers" if node_type == "worker" else "hosts"


def _among(hosts: list[Host], kind: str, setting: Setting) -> Iterator[Outlier]:
    known = [(value, host.label) for host in hosts if (value := setting.value_of(host)) is not None]
    by_value = sorted(grouped(known, lambda each: each[0]), key=len)
    if not by_value or 2 * len(by_value[-1]) < len(known):
        return  # no value is the usual one
    usual = by_value.pop()
    for unusual in by_value:
        if len(usual) >= _LEAST_RATIO * len(unusual):
            labels = in_natural_order(label for _, label in unusual)
            yield Outlier(kind, setting.name, usual[0][0], len(usual), unusual[0][0], tuple(labels))
