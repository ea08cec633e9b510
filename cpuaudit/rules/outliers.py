"""Finds the hosts whose settings differ from those of the hosts that are like them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.outliers import Outlier
from cpuaudit.model.report import Host
from cpuaudit.text import grouped, in_natural_order

_LEAST_RATIO = 3  # a value is unusual if the usual one is on this many times as many hosts


class _Setting(NamedTuple):
    name: str
    value_of: Callable[[Host], str | None]  # None is unknown, which differs from nothing
    names_cpus: bool = False  # so it compares only among hosts that have the same CPUs


def _listed(cpus: CpuSet | None) -> str | None:
    return None if cpus is None else str(cpus) or "none"


def _other_reserved(host: Host) -> str | None:
    """Return the CPUs that kubelet reserves besides the platform and isolated ones, which have their own lines."""
    cpus = host.cpus
    if cpus.reserved is None or cpus.platform is None:
        return None
    return _listed(cpus.reserved - cpus.platform - (cpus.isolated or NO_CPUS))


def _options(host: Host) -> str | None:
    """Return the static policy's options. Only a host's own files can show that there are none."""
    is_known = host.status == "audited" and host.has_kernel_evidence and host.cpu_manager_policy == "static"
    return ", ".join(host.policy_options) or ("none" if is_known else None)


_SETTINGS = (
    _Setting("platform CPUs", lambda host: _listed(host.cpus.platform), names_cpus=True),
    _Setting("isolated CPUs", lambda host: _listed(host.cpus.isolated), names_cpus=True),
    _Setting("other reserved CPUs", _other_reserved, names_cpus=True),
    _Setting("CPU manager policy", lambda host: host.cpu_manager_policy),
    _Setting("CPU manager options", _options),
    _Setting("kubelet", lambda host: host.kubelet_version),
    _Setting("release", lambda host: host.release.get("sw_version")),
)


def of(hosts: list[Host]) -> tuple[Outlier, ...]:
    """Compare each setting among the hosts that have one role, and for a list of CPUs, the same online CPUs too."""
    found: list[Outlier] = []
    for same_role in grouped((host for host in hosts if host.status in ("audited", "partial")), _role_of):
        role = _role_of(same_role[0])
        by_cpus = grouped((host for host in same_role if host.cpus.online), lambda host: host.cpus.online)
        for setting in _SETTINGS:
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


def _among(hosts: list[Host], kind: str, setting: _Setting) -> Iterator[Outlier]:
    known = [(value, host.label) for host in hosts if (value := setting.value_of(host)) is not None]
    by_value = sorted(grouped(known, lambda each: each[0]), key=len)
    if not by_value or 2 * len(by_value[-1]) < len(known):
        return  # no value is the usual one
    usual = by_value.pop()
    for unusual in by_value:
        if len(usual) >= _LEAST_RATIO * len(unusual):
            labels = in_natural_order(label for _, label in unusual)
            yield Outlier(kind, setting.name, usual[0][0], len(usual), unusual[0][0], tuple(labels))
