"""The causes that are in the affinity masks of threads and interrupts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.containers import Container, Process
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.model.faults import Step
from cpuaudit.node import Node
from cpuaudit.parsers.processes import RUNTIMES, SHIMS
from cpuaudit.remedies import kubelet, pods
from cpuaudit.remedies.cause import Cause, Scene, cause
from cpuaudit.remedies.cgroups import folder_of
from cpuaudit.text import count, listing, shell_word

# Virtual switches and virtual machines keep their CPUs busy, so they would starve the platform's.
MEANT_FOR_OTHER_CPUS = re.compile(r"ovs-vswitchd|ovsdb-server|vswitch|avs|vpp|qemu|kvm|cloud-hyperviso|firecracker")
_POLLS = re.compile(r"dpdk|pmd|lcore")
BOOT_HELPER = "affine-tasks.sh"  # it lends every CPU to an all-in-one host's services, and ends when that has booted
_MOST_NAMES = 3
_MOST_PROCESSES = 10  # that one remedy moves


@cause("pins-itself", "{} pins its own threads to platform CPUs")
def pins_itself(scene: Scene) -> Iterator[Step]:
    platform = value_of(scene.node.platform) or NO_CPUS
    yield from _reset_masks(scene.containers, platform)
    yield pods.show(
        f"Where it sets its mask is not known. Find {scene.cpus.in_words} in its command, environment or "
        "configuration, and change that, or it pins itself again at its next start.",
        scene.containers[0],
    )


@cause("inherited-mask", "Containers seem to inherit the runtime's affinity mask")
def inherited_mask(scene: Scene) -> Iterator[Step]:
    node = scene.node
    is_unpinned = node.cpu_manager_policy == "none"
    if is_unpinned and (steps := kubelet.reconfigure(node, "static")):
        yield from steps
        return
    yield from _reset_masks(scene.containers, NO_CPUS)
    text = "For good, use a runtime that resets the mask: runc 1.3.1 or later."
    if is_unpinned:
        text += " So does the static policy, if it keeps pods off the runtime's CPUs."
    yield Step(text, "sudo runc --version")


@cause("confined-threads", "Something has confined the threads of {} to the platform CPUs")
def confined_threads(scene: Scene) -> Iterator[Step]:
    yield Step(
        "The cause is not known: the evidence has no cgroups, and a rewritten cpuset looks like an inherited mask. "
        "This shows the cpusets. A scan of the host itself reads them, and gives the steps.",
        "sudo find /sys/fs/cgroup -path '*kubepods*' -name cpuset.cpus -exec grep -H . {} +",
    )


def _reset_masks(containers: list[Container], avoided: CpuSet) -> Iterator[Step]:
    """Yield the steps that let containers' threads use their cpusets. The cgroups give the PIDs, which change."""
    by_cpus: dict[CpuSet, dict[str, Container]] = {}
    for each in containers:
        # A pinned application has placed each thread with care, and one mask for all would undo that.
        if each.cgroup and (folder := folder_of(each.cgroup)) and not each.assigned and each.cgroup.value - avoided:
            by_cpus.setdefault(each.cgroup.value - avoided, {})[folder] = each
    for cpus, by_folder in by_cpus.items():
        files = " ".join(shell_word(f"{folder}/cgroup.procs") for folder in by_folder)
        yield Step(
            f"Move the threads of {listing(map(str, by_folder.values()))} to {cpus.in_words}. This holds "
            "until they restart.",
            f"sudo cat {files} | xargs -rn1 sudo taskset -apc {cpus}",
        )


def why_off_the_platform(processes: list[Process]) -> Cause:
    """Return the cause for host processes that were pinned to other CPUs. Each rule that sees them gets the same."""
    return intruder.about(listing(sorted(set(map(name_of, processes))), _MOST_NAMES))


def name_of(process: Process) -> str:
    if process.is_kernel_thread:
        return f"kernel thread {process.name}"
    return f"{process.name} ({process.unit})" if process.unit and process.unit.endswith(".service") else process.name


@cause("intruder", "Something has pinned {} to CPUs that are meant for pods")
def intruder(scene: Scene) -> Iterator[Step]:
    yield from _move_processes(scene.node, scene.processes)
    yield from _move_interrupts(scene)


@cause("stray-interrupts", "Interrupts are routed to CPUs that containers have to themselves")
def stray_interrupts(scene: Scene) -> Iterator[Step]:
    yield from _move_interrupts(scene)


@cause("memory-threads", "The kernel's memory threads are not confined to the platform CPUs")
def memory_threads(scene: Scene) -> Iterator[Step]:
    if scene.node.platform:
        yield from (_move(scene.node, each, scene.node.platform.value) for each in scene.processes)
    yield Step(
        "The kernel gives them their NUMA node's CPUs at boot, and may again when a CPU comes online. StarlingX's "
        "affine-platform.sh moves kswapd at boot, and none of the others. This shows what it logged.",
        "sudo grep -s affine-platform /var/log/*.log | tail",
    )


@cause("stray-services", "The host's services have left the platform CPUs")
def stray_services(scene: Scene) -> Iterator[Step]:
    if len(scene.processes) <= _MOST_PROCESSES:
        yield from _move_processes(scene.node, scene.processes)
    yield Step(
        "Check systemd's own CPUAffinity=, which takes effect at a reboot. Under cgroup v2, turning on the cpuset "
        "controller can reset every mask; AllowedCPUs= on system.slice prevents that.",
        "grep -rs ^CPUAffinity /etc/systemd; grep Cpus_allowed_list /proc/1/status",
    )


@cause("boot-helper-stuck", f"{BOOT_HELPER} has not moved the host's services back to the platform CPUs")
def boot_helper_stuck(scene: Scene) -> Iterator[Step]:
    text = "It does that once the host has come up. What it is waiting for is not known; its log says."
    yield Step(text, "sudo grep -r affine-tasks /var/log/*.log | tail")


@cause("host-unconfined", "Nothing keeps the host's own work off the exclusive CPUs")
def host_unconfined(scene: Scene) -> Iterator[Step]:
    platform = value_of(scene.node.platform)
    if scene.node.distribution.confines_services:
        text = "The distribution sets the host's masks itself, so edit none by hand. This shows what has other ones."
        yield Step(text, "grep Cpus_allowed_list /proc/[0-9]*/status; grep . /proc/irq/*/effective_affinity_list")
        return
    yield Step(
        f"To keep it on {platform.in_words if platform else 'the platform CPUs'}, set CPUAffinity= in systemd's "
        "system.conf and irqaffinity= on the kernel command line, and reboot in a maintenance window. From Linux 6.2 "
        "that needs runc 1.3.1 or later, or containers inherit the mask. This shows what the host has.",
        "grep -rs ^CPUAffinity /etc/systemd; cat /proc/cmdline; uname -r",
    )


def _move_processes(node: Node, processes: list[Process]) -> Iterator[Step]:
    """Yield the steps that move some threads of the host's processes to the platform CPUs, and look for the cause."""
    platform = value_of(node.platform) or NO_CPUS
    by_pid: dict[int, Process] = {}
    for each in processes:  # one process can have threads on the CPUs of several containers
        by_pid[each.pid] = each._replace(masks={**by_pid.get(each.pid, each).masks, **each.masks})
    distinct = list(by_pid.values())
    if movable := [each for each in distinct[:_MOST_PROCESSES] if not _harm_of_moving(node, each)]:
        yield Step(
            "See how busy they are. One that keeps a CPU busy would starve the platform: leave out its step below, and "
            "give it other CPUs in its own settings.",
            f"ps -o pid,pcpu,rtprio,args -p {','.join(str(each.pid) for each in movable)}",
        )
    for process in distinct[:_MOST_PROCESSES]:
        if harm := _harm_of_moving(node, process):
            who = f"{process.name} (PID {process.pid})"
            yield Step(f"Give {who} other CPUs in its own settings. {harm}.", f"taskset -apc {process.pid}")
        else:
            yield _move(node, process, platform)
    units = sorted({each.unit for each in distinct if each.unit and each.unit.endswith(".service")})
    if units:
        yield Step(
            "What set the mask is not known. Look in the unit for CPUAffinity=, or for a command that sets it.",
            f"systemctl cat {' '.join(map(shell_word, units))}",
        )
    else:
        yield Step(
            "What set the mask is not known. Find what started it.",
            f"ps -o pid,ppid,lstart,args -p {','.join(str(each.pid) for each in distinct)}",
        )


def _move(node: Node, process: Process, platform: CpuSet) -> Step:
    moves = [f"sudo taskset -pc {platform} {thread}" for threads in process.masks.values() for thread in threads]
    if process in node.host_processes:  # all its threads are misplaced
        moves = [f"sudo taskset -apc {platform} {process.pid}"]
    return Step(
        f"Move {process.name} (PID {process.pid}) to platform {platform.in_words}, if that PID is still its own. This "
        "holds until it restarts.",
        " && ".join((f"grep -qxF -e {shell_word(process.name)} /proc/{process.pid}/comm", *moves)),
    )


def _harm_of_moving(node: Node, process: Process) -> str | None:
    """Say why a process must not simply be moved to the platform CPUs."""
    if node.platform is None:
        return "The platform CPUs are unknown"
    # A process that was given isolated CPUs to itself may well poll on them.
    spare = node.isolated - CpuSet.union(value_of(each.assigned) for each in node.pinned)
    has_own_cpus = not process.is_kernel_thread and process.cpus & spare and process.cpus.confined_to(node.isolated)
    if has_own_cpus or MEANT_FOR_OTHER_CPUS.match(process.name) or _POLLS.search(process.name):
        return "Do not move it to the platform CPUs, which it could starve"
    is_pool_apart = node.pool is not None and not node.pool.value & node.platform.value
    if process.name.startswith((*RUNTIMES, *SHIMS)) and not is_pool_apart:
        return "Before runc 1.3.1, new containers would follow it onto the platform CPUs"
    return None


def _move_interrupts(scene: Scene) -> Iterator[Step]:
    node, platform = scene.node, value_of(scene.node.platform)
    numbers = sorted({each.number for each in scene.interrupts})
    if not numbers:
        return
    if platform:
        yield Step(
            f"Route {count(len(numbers), 'interrupt')} to platform {platform.in_words}. This holds until a reboot, or "
            "until a driver is reloaded.",
            f"echo {platform} | sudo tee {' '.join(f'/proc/irq/{number}/smp_affinity_list' for number in numbers)}",
        )
    if any(each.name == "irqbalance" for each in node.host_processes):
        yield Step(
            f"irqbalance runs here, and moves them back unless its ban covers {scene.cpus.in_words}, which is the "
            f"hex mask {scene.cpus.as_mask}. Add that to its settings, and restart it.",
            "sudo grep -sH BANNED /etc/default/irqbalance /etc/sysconfig/irqbalance; systemctl cat irqbalance",
        )
    else:
        should_be = f", which should be {platform.as_mask} in hex" if platform else ""
        yield Step(
            f"What routed them there is not known. New interrupts get the default mask{should_be}; irqaffinity= on the "
            "kernel command line sets it.",
            "cat /proc/irq/default_smp_affinity /proc/cmdline",
        )
