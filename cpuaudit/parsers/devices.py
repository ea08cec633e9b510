"""Who holds which devices, from kubelet's device checkpoint; and the NUMA node of each PCI device, from sysfs.

{"Data": {"PodDeviceEntries": [{"PodUID": "U", "ContainerName": "C",
    "ResourceName": "intel.com/sriov", "DeviceIDs": {"1": ["0000:af:02.1"]}}], "RegisteredDevices": {...}}}

The keys of DeviceIDs are NUMA nodes, and -1 is none. Before Kubernetes 1.20 it is a plain list. StarlingX's isolated
CPUs are devices too, each with its CPU's number as its ID.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Optional

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import ISOLATED_RESOURCE, Device
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item

SECRET = ',? *"AllocResp": *"[^"]*"'  # an allocation's response holds environment values
_NO_NODE = "-1"
Holder = tuple[Optional[str], Optional[str]]  # a pod's UID, and a container's name


class DeviceCheckpoint(NamedTuple):
    """Whether isolated CPUs are on offer, who was granted which, and who was granted other devices."""

    offers_isolated: bool
    isolated: dict[Holder, CpuSet]
    others: Mapping[Holder, list[Device]] | None = None  # None: the release that made the capture left them out


def redact(text: str) -> str:
    """Keep only who holds which device. The rest of an entry is what a plugin told the container, and can be secret."""
    try:
        data = json.loads(text)["Data"]
        isolated: list[list[str]] = []
        others: list[list[str]] = []
        for entry in data.get("PodDeviceEntries") or ():
            holder, nodes = [str(entry["PodUID"]), str(entry["ContainerName"])], _nodes_by_id(entry["DeviceIDs"])
            if entry["ResourceName"] == ISOLATED_RESOURCE:
                isolated.append([*holder, ",".join(nodes)])
            else:
                others += ([*holder, str(entry["ResourceName"]), *each] for each in sorted(nodes.items()))
        offered = ISOLATED_RESOURCE in (data.get("RegisteredDevices") or ())
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ParseError("it is not a device checkpoint") from None
    return json.dumps({"offered": offered or bool(isolated), "held": isolated, "devices": others})


def _nodes_by_id(device_ids: Any) -> dict[str, str]:
    """Return each device's NUMA nodes, as a list such as `0,1`. A device that has several is listed under each."""
    by_node = device_ids if isinstance(device_ids, dict) else {_NO_NODE: device_ids}
    nodes: dict[str, list[str]] = {}
    for node, ids in by_node.items():
        for device_id in ids or ():
            nodes.setdefault(str(device_id), []).extend([node] if int(node) >= 0 else [])
    return {device_id: ",".join(numbers) for device_id, numbers in nodes.items()}


def parse(item: Item) -> DeviceCheckpoint:
    kept = json.loads(item.text)
    isolated: dict[Holder, CpuSet] = {}
    for uid, name, cpus in kept["held"]:
        isolated[uid, name] = CpuSet.union((isolated.get((uid, name)), CpuSet.parse(cpus)))
    others: dict[Holder, list[Device]] = {}
    for uid, name, resource, device_id, nodes in kept.get("devices", ()):
        quote = Evidence(item.path, None, f"{name} holds {resource} {device_id}, under NUMA node {nodes or _NO_NODE}")
        others.setdefault((uid, name), []).append(Device(resource, device_id, Fact(CpuSet.parse(nodes), quote)))
    return DeviceCheckpoint(kept["offered"], isolated, others if "devices" in kept else None)


def pci_nodes(items: list[Item]) -> dict[str, Fact[CpuSet]]:
    """Read the NUMA node of each PCI device, by its address. The set is empty if the firmware gives none."""
    return {
        item.path.split("/")[-2]: Fact(
            CpuSet.parse("" if item.text == _NO_NODE else item.text), Evidence(item.path, item.line, item.text)
        )
        for item in items
        if item.text
    }
