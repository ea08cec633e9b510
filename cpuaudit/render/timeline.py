"""When the containers that should not be on platform CPUs landed there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from cpuaudit.model.report import ContainerResult, Finding, Host
from cpuaudit.render.view.hosts import Verdicts


class Landing(NamedTuple):
    """The moment at which kubelet put a container on the platform CPUs."""

    when: datetime
    time: str  # as the log has it
    host: Host
    container: ContainerResult
    finding: Finding


def landings(hosts: list[Host]) -> list[tuple[Landing, float]]:
    """Return the times at which pods landed on the platform CPUs, each with its position on the axis, in percent."""
    found = sorted((landing for host in hosts for landing in _landings(host)), key=lambda landing: landing.when)
    span = (found[-1].when - found[0].when).total_seconds() if found else 0
    return [(each, round(100 * (each.when - found[0].when).total_seconds() / (span or 1), 1)) for each in found]


def _landings(host: Host) -> Iterator[Landing]:
    verdicts = Verdicts(host)
    for container in host.on_platform:
        # The log dates only what kubelet did, not a cgroup or a mask that something else changed later.
        by_kubelet = container.assigned and host.cpus.platform and container.assigned & host.cpus.platform
        if by_kubelet and container.placed_at and verdicts.findings(container):
            # klog's own stamps have no year. Any leap year serves for spacing them.
            stamp = container.placed_at if "T" in container.placed_at else f"2000-{container.placed_at}"
            time = container.placed_at.replace("T", " ").partition(".")[0]
            with suppress(ValueError):
                yield Landing(
                    datetime.fromisoformat(stamp[:19]), time, host, container, verdicts.findings(container)[0]
                )
