"""The tables of `crictl ps -a` and `docker ps -a`.

CONTAINER      IMAGE  CREATED     STATE    NAME  ATTEMPT  POD ID         POD    NAMESPACE
5beb15941179a  3f1c   2 days ago  Running  dpdk  0        9d2e4f0a11b2c  upf-0  telco
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.containers import ContainerIdentity, State
from cpuaudit.model.facts import Item

_CRICTL = re.compile(
    r"([0-9a-f]{12,64})\s.*\s(Running|Exited|Created|Unknown)\s+(\S+)\s+\d+\s+([0-9a-f]{12,64})"
    r"(?:\s+(\S+))?(?:\s+(\S+))?\s*$"
)
_DOCKER = re.compile(
    r"([0-9a-f]{12,64})\s.*\s(Up|Exited|Created)\s.*?(k8s_([^_\s]+)_([^_\s]+)_([^_\s]+)_([^_\s]+)_\d+)\s*$"
)
_STATES: dict[str, State] = {"Running": "running", "Up": "running", "Exited": "exited"}


def redact(text: str) -> str:
    """Drop the images, and docker's commands, which may hold secrets. Other lines are left blank."""
    kept = []
    for line in map(str.strip, text.split("\n")):
        if row := _DOCKER.match(line):
            kept.append(f"{row[1]} - {row[2]} {row[3]}")
        elif row := _CRICTL.match(line):
            kept.append(f"{row[1]} - {row[2]} {row[3]} 0 {row[4]} {row[5] or ''} {row[6] or ''}")
        else:
            kept.append("CONTAINER" if re.match(r"CONTAINER(?: ID)? +IMAGE", line) else "")
    return "\n".join(kept).rstrip()


def parse(item: Item) -> Iterator[tuple[ContainerIdentity, str | None]]:
    """Each container, with the ID of its pod's sandbox if the table has it."""
    for _, line in item.lines():
        if row := _DOCKER.match(line):
            container_id, status, _, name, pod, namespace, uid = row.groups()
            state = _STATES.get(status, "unknown")
            yield ContainerIdentity(container_id, uid, namespace, pod, name, state, sandbox=name == "POD"), None
        elif row := _CRICTL.match(line):
            container_id, status, name, sandbox_id, pod, namespace = row.groups()
            pod, namespace = (None if cell == "unknown" else cell for cell in (pod, namespace))
            yield (
                ContainerIdentity(container_id, None, namespace, pod, name, _STATES.get(status, "unknown")),
                sandbox_id,
            )
