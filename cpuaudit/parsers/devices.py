"""Who holds isolated CPUs, from kubelet's device checkpoint. A device's ID is its CPU's number.

{"Data": {"PodDeviceEntries": [{"PodUID": "U", "ContainerName": "C",
    "ResourceName": "windriver.com/isolcpus", "DeviceIDs": {"0": ["8", "10"]}}], "RegisteredDevices": {...}}}
"""

from __future__ import annotations

import json
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import ISOLATED_RESOURCE
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Item

SECRET = ',? *"AllocResp": *"[^"]*"'  # an allocation's response holds environment values


class IsolatedDevices(NamedTuple):
    """Whether isolated CPUs are on offer, and who was granted which."""

    offered: bool
    held: dict[tuple[str | None, str | None], CpuSet]  # by pod UID and container


def redact(text: str) -> str:
    """Drop the other devices, and the allocation responses, which hold environment values."""
    try:
        data = json.loads(text)["Data"]
        held = []
        for entry in data.get("PodDeviceEntries") or ():
            if entry["ResourceName"] == ISOLATED_RESOURCE:
                ids = entry["DeviceIDs"]
                cpus = [cpu for by_node in ids.values() for cpu in by_node] if isinstance(ids, dict) else ids
                held.append([str(entry["PodUID"]), str(entry["ContainerName"]), ",".join(cpus)])
        offered = ISOLATED_RESOURCE in (data.get("RegisteredDevices") or ())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ParseError("it is not a device checkpoint") from None
    return json.dumps({"offered": offered or bool(held), "held": held})


def parse(item: Item) -> IsolatedDevices:
    kept = json.loads(item.text)
    held: dict[tuple[str | None, str | None], CpuSet] = {}
    for uid, name, cpus in kept["held"]:
        held[uid, name] = CpuSet.union((held.get((uid, name)), CpuSet.parse(cpus)))
    return IsolatedDevices(kept["offered"], held)
