"""When a container that should not be on platform CPUs landed there."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import NamedTuple

from cpuaudit.model.report import ContainerResult, Host


class Landing(NamedTuple):
    """The moment at which kubelet put a container on the platform CPUs."""

    seconds: float  # for its place on the axis
    time: str  # as the log has it


def landing_of(host: Host, container: ContainerResult) -> Landing | None:
    # The log dates only what kubelet did, not a cgroup or a mask that something else changed later.
    by_kubelet = container.assigned and host.cpus.platform and container.assigned & host.cpus.platform
    if not by_kubelet or not container.placed_at or container.state == "exited":
        return None
    # klog's own stamps have no year. Any leap year serves for spacing them.
    stamp = container.placed_at if "T" in container.placed_at else f"2000-{container.placed_at}"
    try:
        when = datetime.fromisoformat(stamp[:19]).replace(tzinfo=timezone.utc)
    except ValueError:
        return None
    return Landing(when.timestamp(), container.placed_at.replace("T", " ").partition(".")[0])
