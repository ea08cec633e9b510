"""Finds the host's threads and interrupts that something has put on CPUs which are meant for pods."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.containers import Interrupt, Process
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node import Node
from cpuaudit.parsers import interrupts

# An interrupt's thread follows its interrupt, which is judged itself, and vhost and kvm serve a pod's virtual machine.
# The rest are the rescuers of work queues, which sleep with the mask of the CPU that they last helped.
_FOLLOWS_ANOTHER = re.compile(
    r"irq/\d+-|vhost-\d+|kvm-|.*_wq$|rcu_(?:par_)?gp|slub_flushwq|kblockd|kintegrityd|kthrotld|cryptd|ata_sff|ml?d$"
    r"|ipv6_addrconf|xfs-|ext4-rsv|kdmflush|blkcg_punt|writeback|netns"
)


class HostWork:
    """One host's threads that can run nowhere but on the pods' CPUs, and its interrupts that can be moved."""

    def __init__(self, node: Node, for_pods: CpuSet) -> None:
        self._pinned = list(_pinned_processes(node, for_pods))
        managed = interrupts.managed(node.parsed.interrupts, node.online)
        self._movable = [each for each in node.parsed.interrupts if each.number not in managed]

    def processes_on(self, cpus: CpuSet) -> list[Process]:
        """Return the pinned processes that may run on some CPUs, each with only those of its threads that may."""
        found = []
        for process in self._pinned:
            if masks := {listed: ids for listed, ids in process.masks.items() if CpuSet.parse(listed) & cpus}:
                found.append(process._replace(masks=masks))
        return found

    def interrupts_on(self, cpus: CpuSet, *, among: CpuSet) -> list[Interrupt]:
        """Return the interrupts that are delivered to some CPUs.

        Where the kernel gives no effective list, an allowed list shows that only if it has no CPU outside `among`.
        """
        return [
            each for each in self._movable if each.cpus.value & cpus and (each.is_effective or each.cpus.value <= among)
        ]


def _pinned_processes(node: Node, for_pods: CpuSet) -> Iterator[Process]:
    """Yield the host's processes that have threads which can run nowhere but on some CPUs, with only those threads."""
    for process in node.host_processes:
        if process.cpus & for_pods and not (process.is_kernel_thread and _FOLLOWS_ANOTHER.match(process.name)):
            masks = {cpus: ids for cpus, ids in process.masks.items() if CpuSet.parse(cpus).confined_to(for_pods)}
            yield process._replace(masks=masks)
