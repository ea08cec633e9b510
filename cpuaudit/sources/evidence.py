"""The evidence list: what each kind of evidence means, and where it is on a host. Every reader obeys it."""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, Flag, auto
from functools import cache, cached_property
from typing import NamedTuple

from cpuaudit.distributions import every_distribution, openshift, starlingx
from cpuaudit.parsers import (
    cgroups,
    container_table,
    counters,
    devices,
    interrupts,
    kubelet_config,
    names,
    platform,
    shown_settings,
    tuning,
)
from cpuaudit.sources import cgroup_tree
from cpuaudit.sources.cgroup_tree import Level
from cpuaudit.sources.globs import expand_braces, glob_regex


class Trait(Flag):
    """What the rest of cpuaudit has to know about a kind of evidence."""

    NONE = 0
    VITAL = auto()  # if it is lost, a container on the platform CPUs could be missed, so the host cannot pass
    VALID_IF_CUT = auto()  # a cut copy still parses, so a last line without a newline is recorded
    FROM_KUBELET = auto()  # in a paste, it makes a host; other kinds only add to one
    SNAPSHOT = auto()  # it shows the whole host at one moment, so each of several in a paste is a reading
    PASTED_BY_PATH = auto()  # in a paste, it is known by its path in a plain `cat`
    ONE_LINE = auto()  # each file has one line, so a second in a paste is a later look at it
    DETAIL = auto()  # no new fault shows in it alone, so the monitor reads it only when it is about to judge
    EVER_CHANGING = auto()  # it differs in nearly every sample, so the monitor does not compare its text


_SETTINGS = Trait.VITAL | Trait.VALID_IF_CUT
_SYSFS = Trait.VITAL | Trait.VALID_IF_CUT | Trait.PASTED_BY_PATH | Trait.ONE_LINE
_ASSIGNMENTS = Trait.VITAL | Trait.FROM_KUBELET | Trait.SNAPSHOT


class Kind(Enum):
    """A kind of evidence: its name in saved captures, what messages call it, and its traits."""

    STATE = "state", "the state file", _ASSIGNMENTS
    HOSTNAME = "hostname", "the host's name", Trait.PASTED_BY_PATH
    PLATFORM = "platform", "StarlingX's settings", _SETTINGS
    PINNING = "pinning", "OpenShift's workload pinning", Trait.VITAL | Trait.PASTED_BY_PATH
    KUBELET_FLAGS = "kubelet-flags", "kubelet's flags", _SETTINGS
    KUBELET_CONFIG = "kubelet-config", "kubelet's configuration", _SETTINGS
    TOPOLOGY = "topology", "the CPU topology", _SYSFS
    CGROUPS = "cgroups", "the cgroups", _SYSFS
    PROCESSES = "processes", "the processes", Trait.VITAL | Trait.PASTED_BY_PATH | Trait.EVER_CHANGING
    INTERRUPTS = "interrupts", "the interrupts' CPU lists", Trait.NONE
    INTERRUPT_NAMES = "interrupt-names", "the interrupts' names", Trait.NONE
    LOG_NAMES = "log-names", "the names of the containers' logs", Trait.DETAIL
    RUNTIME = "runtime", "the runtime's records", Trait.DETAIL
    DEVICES = "devices", "kubelet's device checkpoint", Trait.VITAL
    PCI_NODES = "pci-nodes", "the PCI devices' NUMA nodes", Trait.DETAIL
    L3_CACHES = "l3-caches", "the CPUs' L3 caches", Trait.DETAIL
    LOG = "log", "kubelet's log", Trait.FROM_KUBELET
    ROTATED_LOG = "rotated-log", "kubelet's rotated logs", Trait.NONE
    CPU_STATS = "cpu-stats", "the cgroups' cpu.stat", Trait.EVER_CHANGING
    CPU_QUOTA = "cpu-quota", "the cgroups' CFS quotas", Trait.DETAIL
    MEMORY_NODES = "memory-nodes", "the cgroups' cpuset.mems", Trait.NONE
    SERVICE_AFFINITY = "service-affinity", "systemd's CPUAffinity", Trait.NONE
    CPU_TIMES = "cpu-times", "/proc/stat", Trait.EVER_CHANGING
    UPTIME = "uptime", "/proc/uptime", Trait.EVER_CHANGING
    TASK_TIMES = "task-times", "the threads' CPU time", Trait.EVER_CHANGING
    TASK_SWITCHES = "task-switches", "the threads' context switches", Trait.EVER_CHANGING
    TASK_SCHEDULES = "task-schedules", "the threads' time on run queues", Trait.EVER_CHANGING
    READER = "reader", "/proc/self/stat", Trait.EVER_CHANGING
    BOOT_OPTIONS = "boot-options", "the kernel's command line", Trait.NONE
    TICKLESS = "tickless", "the nohz_full CPUs", Trait.NONE
    GOVERNORS = "governors", "the CPUs' frequency governors", Trait.NONE
    INTERRUPT_COUNTS = "interrupt-counts", "/proc/interrupts", Trait.EVER_CHANGING
    API = "api", "the Kubernetes API", Trait.NONE

    # The output of commands, in a bundle or a paste.
    KUBE_CPUSETS = "kube-cpusets", "the kube-cpusets table", _ASSIGNMENTS
    CONTAINER_TABLE = "container-table", "the runtime's list of containers", Trait.NONE
    POD_TABLE = "pod-table", "the list of pods", Trait.NONE
    PS_SCHED = "ps-sched", "the output of ps-sched.sh", Trait.VITAL
    PS_TIMES = "ps-times", "the output of ps", Trait.NONE
    CGROUP_TREE = "cgroup-tree", "the output of systemd-cgls", Trait.NONE
    LSCPU = "lscpu", "the output of lscpu", Trait.NONE
    HOST_CPU_LIST = "host-cpu-list", "the output of system host-cpu-list", Trait.VITAL
    THREAD_MASKS = "thread-masks", "a must-gather's cpu_affinities.json", Trait.NONE
    POD_RESOURCES = "pod-resources", "a must-gather's podresources.json", Trait.NONE
    LOOSE_MASK = "loose-mask", "a pasted CPU list that no cgroup ties to a container", Trait.NONE  # `CPUS PID POD`

    # Facts about the other evidence.
    WHOLE_PASTE = "whole-paste", "the line that ends a whole paste", Trait.NONE
    TABLE_AFTER_STATE = "table-after-state", "the sign that a pasted table is later than the state file", Trait.NONE
    STATE_TIME = "state-time", "the time at which a bundle's state file was taken", Trait.NONE
    UNTERMINATED = "unterminated", "a file whose last line has no newline", Trait.NONE
    # Captures of formats 1 and 2 left out the topology manager's scope, most node labels, and devices.
    OLD_FORMAT = "old-format", "the sign that a capture lacks what a plan reads", Trait.NONE

    _value_: str

    def __init__(self, saved_name: str, title: str, traits: Trait) -> None:
        self.title, self._traits = title, traits

    def __new__(cls, saved_name: str, *_: object) -> Kind:
        kind = object.__new__(cls)
        kind._value_ = saved_name
        return kind

    __hash__ = object.__hash__  # Enum's own is written in Python, and every item is filed under its kind

    def has(self, trait: Trait) -> bool:
        # This is `trait in self._traits`, which is slow, and every file asks.
        return trait._value_ & self._traits._value_ == trait._value_


TOP_CGROUP = "top"  # in place of the PID of a loose mask that was read at the top of the cgroups


class How(Enum):
    """How a piece of evidence is read."""

    FILE = auto()
    LISTING = auto()  # only the names of the files
    LOG = auto()  # only the CPU manager's lines
    CGROUP = auto()  # a file in each of the pods' cgroups
    PROCESS = auto()  # files of each process, which become one item
    SECTIONS = auto()  # a bundle's file of command outputs

    __hash__ = object.__hash__  # as for Kind: every file is filed under its spec


class EvidenceSpec(NamedTuple):
    """One piece of evidence: where it is on a host, and what may be kept of it."""

    kind: Kind
    # Shell globs, separated by spaces; {a,b} is allowed. For a cgroup, file names: the first that has content counts.
    patterns: str
    redact: Callable[[str], str] = str.rstrip  # cuts out whatever may be secret
    how: How = How.FILE
    grep: str = ""  # for grep -oE: only what matches leaves the host
    shown: str = ""  # the same for the commands that complete a paste, if the file can hold a secret
    hidden: str = ""  # or else what those commands cut out of it
    controller: str = "cpuset"  # the cgroup v1 hierarchy that has the file
    levels: tuple[Level, ...] = (Level.CONTAINER,)  # the cgroups in which it is read
    is_long: bool = False  # a file of the kernel's that one read does not give whole
    reread: bool = False  # only to see whether it changed during the scan

    @property
    def globs(self) -> list[str]:
        if self.how is How.CGROUP:
            trees = (tree.replace("*", "**") for tree in cgroup_tree.POD_TREES)
            return [f"{cgroup_tree.MOUNT}/{tree}/{name}" for tree in trees for name in self.patterns.split()]
        return [glob for pattern in self.patterns.split() for glob in expand_braces(pattern)]

    @property
    def regex(self) -> str:
        return "|".join(map(glob_regex, self.globs))

    def matches(self, path: str) -> bool:
        return bool(_compiled(self).fullmatch(path))


@cache
def _compiled(spec: EvidenceSpec) -> re.Pattern[str]:
    return re.compile(spec.regex)


class SpecList(tuple[EvidenceSpec, ...]):
    """Some specs, among which a path can be looked up."""

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(f"({spec.regex})" for spec in self))

    def spec_for(self, path: str) -> EvidenceSpec | None:
        """Return the first spec whose globs match a path."""
        match = self._pattern.fullmatch(path)
        return self[match.lastindex - 1] if match and match.lastindex else None


def _in_order(spec: EvidenceSpec, field: str) -> list[EvidenceSpec]:
    """Make a spec for each glob of a field, so that its files keep their order of precedence."""
    return [
        spec._replace(patterns=glob)
        for patterns in every_distribution(field).split()
        for glob in expand_braces(patterns)
    ]


_TASKS = " ".join(
    f"{folder}/io.containerd.runtime.{{v2.task,v1.linux}}/k8s.io/*/{{config.json,init.pid}}"
    for folder in every_distribution("containerd").split()
)

STATE = EvidenceSpec(Kind.STATE, every_distribution("state"))
CGROUP_MEMBERS = EvidenceSpec(Kind.CGROUPS, cgroups.MEMBERS_FILE, cgroups.redact_members, How.CGROUP)
_LIMITED = (Level.POD, Level.CONTAINER)  # either can have a CFS quota
CPU_STATS = (
    EvidenceSpec(Kind.CPU_STATS, "cpuacct.usage", how=How.CGROUP, controller="cpuacct"),
    EvidenceSpec(Kind.CPU_STATS, "cpu.stat", how=How.CGROUP, controller="cpu", levels=_LIMITED),
)
CPUSETS = EvidenceSpec(
    Kind.CGROUPS,
    "cpuset.cpus.effective cpuset.effective_cpus cpuset.cpus",
    how=How.CGROUP,
    levels=tuple(Level),
)
CGROUPS = (
    CPUSETS,
    CGROUP_MEMBERS,
    *CPU_STATS,
    EvidenceSpec(Kind.CPU_QUOTA, "cpu.max cpu.cfs_quota_us", how=How.CGROUP, controller="cpu", levels=_LIMITED),
    EvidenceSpec(Kind.MEMORY_NODES, "cpuset.mems.effective cpuset.effective_mems cpuset.mems", how=How.CGROUP),
)
PROCESSES = EvidenceSpec(Kind.PROCESSES, "/proc/[0-9]*/{cgroup,cpuset,status,cmdline,task/*/status}", how=How.PROCESS)
DEVICES = EvidenceSpec(
    Kind.DEVICES, "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint", devices.redact, hidden=devices.SECRET
)
CONFIG = EvidenceSpec(Kind.KUBELET_CONFIG, "", kubelet_config.redact_config, shown=shown_settings.CONFIG)
FLAGS = EvidenceSpec(Kind.KUBELET_FLAGS, "", kubelet_config.redact_unit, shown=shown_settings.FLAGS)
_CPU_TIMES = EvidenceSpec(Kind.CPU_TIMES, "/proc/stat", counters.redact_cpu_times, shown="^cpu[0-9].*", is_long=True)
LOGS = EvidenceSpec(Kind.LOG, every_distribution("logs"), how=How.LOG)
JOURNAL_UNITS = " ".join(f"-u {unit}" for unit in every_distribution("services").split())  # as journalctl takes them
ROTATED_LOGS = EvidenceSpec(Kind.ROTATED_LOG, every_distribution("rotated_logs"), how=How.LOG)

# In the order of reading. Names come after the cgroups, so that whatever was seen running has one.
# Where several files of a kind exist, the order is also their order of precedence.
SAMPLE = (
    STATE,
    *CGROUPS,
    PROCESSES,
    EvidenceSpec(Kind.LOG_NAMES, "/var/log/containers/*.log /var/log/pods/* /var/log/pods/*/*", how=How.LISTING),
    EvidenceSpec(
        Kind.RUNTIME,
        f"{_TASKS} /var/lib/docker/containers/*/config.v2.json "
        "/run/containers/storage/overlay-containers/*/userdata/{config.json,pidfile}",
        grep=names.RECORD_KEYS,
    ),
    EvidenceSpec(
        Kind.PLATFORM,
        starlingx.HIERADATA,
        platform.redact,
        grep="platform::params::virtual_system: [A-Za-z]+",
    ),
    DEVICES,
    EvidenceSpec(Kind.PCI_NODES, "/sys/bus/pci/devices/*/numa_node"),
    EvidenceSpec(Kind.HOSTNAME, "/etc/hostname /proc/sys/kernel/hostname"),
    EvidenceSpec(Kind.PLATFORM, starlingx.SETTINGS_FILES, platform.redact, shown=platform.SHOWN),
    EvidenceSpec(Kind.PINNING, openshift.PINNING_FILE),
    *_in_order(FLAGS, "units"),
    *_in_order(FLAGS, "flags"),
    FLAGS._replace(patterns=every_distribution("kubelet_args"), redact=kubelet_config.redact_kubelet_args),
    *_in_order(CONFIG, "config"),
    EvidenceSpec(
        Kind.TOPOLOGY,
        "/sys/devices/system/cpu/{online,isolated} "
        "/sys/devices/system/cpu/cpu[0-9]*/topology/{thread_siblings_list,physical_package_id} "
        "/sys/devices/system/node/{node[0-9]*/cpulist,has_memory}",
    ),
    EvidenceSpec(Kind.L3_CACHES, "/sys/devices/system/cpu/cpu[0-9]*/cache/index3/shared_cpu_list"),
    EvidenceSpec(Kind.INTERRUPTS, "/proc/irq/[0-9]*/{effective,smp}_affinity_list"),
    EvidenceSpec(
        Kind.SERVICE_AFFINITY,
        "/etc/systemd/system.conf{,.d/*.conf}",
        platform.redact_service_affinity,
        shown="^CPUAffinity=.*",
    ),
    EvidenceSpec(Kind.INTERRUPT_NAMES, "/proc/irq/[0-9]*/*", how=How.LISTING),
    _CPU_TIMES,
    EvidenceSpec(Kind.UPTIME, "/proc/uptime"),
)

# What `who` needs, and a scan does not read.
_TUNING = (
    EvidenceSpec(Kind.BOOT_OPTIONS, "/proc/cmdline", tuning.redact_command_line),
    EvidenceSpec(Kind.TICKLESS, "/sys/devices/system/cpu/nohz_full"),
    EvidenceSpec(Kind.GOVERNORS, "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor"),
)
_TIME_BY_CPU = EvidenceSpec(Kind.CPU_STATS, "cpuacct.usage_percpu", how=How.CGROUP, controller="cpuacct")
_INTERRUPT_COUNTS = EvidenceSpec(Kind.INTERRUPT_COUNTS, "/proc/interrupts", interrupts.redact_counts, is_long=True)
# These give totals since the start.
TOTALS = (_TIME_BY_CPU, _INTERRUPT_COUNTS, EvidenceSpec(Kind.TASK_TIMES, "/proc/[0-9]*/stat"), *_TUNING)
# And these are read twice from a running host. Counters that are compared with each other are read close together.
RATES = (
    *CPU_STATS,
    _TIME_BY_CPU,
    EvidenceSpec(
        Kind.CPU_STATS,
        "/sys/fs/cgroup/*.slice/*.service/cpu.stat /sys/fs/cgroup/cpu,cpuacct/*/*.service/cpuacct.usage_percpu",
    ),
    _CPU_TIMES,
    _INTERRUPT_COUNTS,
    EvidenceSpec(Kind.TASK_SCHEDULES, "/proc/[0-9]*/task/*/schedstat"),
    EvidenceSpec(Kind.TASK_TIMES, "/proc/[0-9]*/task/*/stat"),
    *_TUNING,
    EvidenceSpec(Kind.TASK_SWITCHES, "/proc/[0-9]*/task/*/status", grep="^nonvoluntary_ctxt_switches:.*"),
    # A grep of its own reads this, so that its parent is the script, and never an xargs.
    EvidenceSpec(Kind.READER, "/proc/self/stat", grep="^[0-9]+ .*"),
)

# What `collect` and `sos report` add to a host's files.
SECTIONS = EvidenceSpec(Kind.API, "/var/extra/{containerization*,process,host,interrupt}.info", how=How.SECTIONS)
COLLECTED = (
    SECTIONS,
    EvidenceSpec(Kind.HOSTNAME, "/sos_commands/host/hostname"),
    EvidenceSpec(Kind.CONTAINER_TABLE, "/sos_commands/*/{crictl,docker}*_ps_-a", container_table.redact),
    EvidenceSpec(Kind.LSCPU, "/sos_commands/processor/lscpu_-{e,ae}"),
    EvidenceSpec(
        Kind.LOG, "/sos_commands/*/journalctl_*{kubelet,k3s}* /sos_commands/logs/journalctl_--no-pager", how=How.LOG
    ),
)
