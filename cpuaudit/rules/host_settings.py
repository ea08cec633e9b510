"""The settings by which a host is compared: with the hosts that are like it, and with itself on an earlier day."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import Host


class Setting(NamedTuple):
    """One setting of a host, and how to put its value in words."""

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


ALIKE_IN_A_FLEET = (
    Setting("platform CPUs", lambda host: _listed(host.cpus.platform), names_cpus=True),
    Setting("isolated CPUs", lambda host: _listed(host.cpus.isolated), names_cpus=True),
    Setting("other reserved CPUs", _other_reserved, names_cpus=True),
    Setting("CPU manager policy", lambda host: host.cpu_manager_policy),
    Setting("CPU manager options", _options),
    Setting("kubelet", lambda host: host.kubelet_version),
    Setting("release", lambda host: host.release.get("sw_version")),
)
_ALL = (
    *ALIKE_IN_A_FLEET,
    Setting("build", lambda host: host.release.get("build_id")),
    Setting("online CPUs", lambda host: _listed(host.cpus.online)),
)


def of(host: Host) -> dict[str, str]:
    """Return the settings that a host's evidence shows, by name."""
    return {setting.name: value for setting in _ALL if (value := setting.value_of(host))}
