"""Device interrupts: where they are delivered, which device each is for, and how often each has fired.

/proc/irq/201/effective_affinity_list: 5
/proc/irq/201/ice-ens1f0-TxRx-3/
/proc/interrupts:    201:   0   8812   IR-PCI-MSI 42-edge   ice-ens1f0-TxRx-3
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cpuaudit.model.containers import Interrupt
from cpuaudit.model.facts import Item
from cpuaudit.parsers.topology import cpu_list

_OWN_FILES = re.compile(r"(?:smp|effective)_affinity(?:_list)?|affinity_hint|node|spurious")
# The kernel spreads these queues over all CPUs, and each fires only for the I/O that its own CPU submits.
_MANAGED = re.compile(r"nvme\d+q[1-9]\d*|virtio\d+-req(?:uest|\.\d+)|mpt3sas\d+-msix\d+|megasas.*|mpi3mr\d+-msix\d+")


class InterruptCount(NamedTuple):
    """How often an interrupt has fired on each CPU."""

    device: str
    by_cpu: dict[int, int]


def parse(lists: list[Item], names: list[Item]) -> list[Interrupt]:
    """The interrupts in use, each with its effective list if the kernel has one, or else its allowed list."""
    devices: dict[str, list[str]] = {}
    for item in names:
        folder, _, name = item.path.rpartition("/")
        if not _OWN_FILES.fullmatch(name):
            devices.setdefault(folder, []).append(name)
    by_folder = {item.path.rpartition("/")[0]: item for item in sorted(lists, reverse=True)}
    found = [
        Interrupt(int(folder.rpartition("/")[2]), ", ".join(devices.get(folder, ())) or None, cpu_list(item))
        for folder, item in by_folder.items()
        if folder.rpartition("/")[2].isdecimal() and (folder in devices or not devices)  # one with no handler is unused
    ]
    return sorted(found, key=lambda interrupt: interrupt.number)


def is_managed(interrupt: Interrupt) -> bool:
    """Whether the kernel places an interrupt itself, and nobody can move it. Only the device's name shows that."""
    return bool(_MANAGED.fullmatch(interrupt.device or ""))


def redact_counts(text: str) -> str:
    """Reduce /proc/interrupts to lines of `NUMBER CPU=COUNT,... DEVICE`, without the zeros."""
    heading, *rows = text.strip("\n").split("\n")
    cpus = re.findall(r"CPU(\d+)", heading)
    kept = []
    for row in rows if cpus else ():
        key, *cells = row.split(None, len(cpus) + 1) or [""]
        counts = ",".join(f"{cpu}={count}" for cpu, count in zip(cpus, cells) if count.isdecimal() and count != "0")
        if len(cells) > len(cpus) and counts:
            # After the controller and the trigger come two spaces and the devices. The kernel's own have only a name.
            kept.append(f"{key.rstrip(':')} {counts} {re.split(r' {2,}', cells[-1].strip())[-1]}")
    return "\n".join(kept)


def counts(items: list[Item]) -> dict[str, InterruptCount]:
    """By the interrupt's number, or for the kernel's own, a name such as LOC."""
    found = {}
    for item in items:
        for key, pairs, device in re.findall(r"(?m)^(\w+) ([\d=,]+) (.*)", item.text):
            found[key] = InterruptCount(
                device, {int(cpu): int(count) for cpu, count in re.findall(r"(\d+)=(\d+)", pairs)}
            )
    return found
