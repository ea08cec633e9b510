"""Runs the parsers over a Capture. What cannot be parsed becomes a gap, never an exception."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from cpuaudit.distributions.stock import Distribution
from cpuaudit.errors import ParseError
from cpuaudit.model.containers import ContainerIdentity, Interrupt, Process
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact, Gap, Item, value_of
from cpuaudit.model.method import Method
from cpuaudit.node.history import History
from cpuaudit.node.process_tree import without_runtime_helpers
from cpuaudit.parsers import (
    cgroups,
    container_table,
    counters,
    cpu_stats,
    devices,
    gather_ppc,
    host_cpu_list,
    interrupts,
    kube_cpusets,
    names,
    platform,
    pod_table,
    processes,
    state,
    topology,
)
from cpuaudit.parsers.cpu_stats import CpuStats
from cpuaudit.parsers.state import CpuManagerState, Entry
from cpuaudit.sources.capture import Capture, Missing, Status
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import listing

T = TypeVar("T")


@dataclass(frozen=True)
class ParsedEvidence:
    """What each piece of a Capture says, before any two are joined."""

    capture: Capture
    state: CpuManagerState | None
    later_state: CpuManagerState | None  # a bundle's second copy
    state_time: str | None
    unreadable_state: Fact[str] | None  # why kubelet could not parse its state file either
    platform_settings: dict[str, Fact[str]]
    management_cpus: Fact[CpuSet] | None  # OpenShift's workload partitioning
    table: kube_cpusets.CpusetTable | None
    pod_resources: gather_ppc.PodResources
    devices: devices.DeviceCheckpoint | None
    pci_nodes: dict[str, Fact[CpuSet]]  # by PCI address
    cgroups: cgroups.Cgroups
    cpu_stats: dict[str, CpuStats]  # by container ID or pod UID
    cpu_times: dict[int, counters.CpuTimes]  # by CPU, since boot
    uptime: Fact[int] | None  # in seconds
    quotas: dict[str, Fact[bool]]  # by container ID or pod UID
    memory_nodes: dict[str, Fact[CpuSet]]  # by container ID
    service_affinity: Fact[CpuSet] | None
    interrupts: list[Interrupt]
    processes: list[Process]
    records: list[ContainerIdentity]  # the runtime's own
    log_names: list[ContainerIdentity]
    listed: list[tuple[ContainerIdentity, str | None]]  # by crictl or docker, each with its sandbox's ID
    listed_pods: list[ContainerIdentity]
    host_cpus: host_cpu_list.HostCpus | None
    topology: topology.Topology
    history: History
    unparsable: tuple[Missing, ...]
    gaps: tuple[Gap, ...]

    def status(self, kind: Kind) -> Status:
        """Say whether a kind of evidence was read, is absent, or was lost. What did not parse is lost too."""
        return self.capture.status(kind, self.unparsable)

    @property
    def entries(self) -> tuple[Entry, ...]:
        """The state file's entries; none if it was not read."""
        return self.state.entries if self.state else ()

    @cached_property
    def repeated_entries(self) -> list[CpuSet]:
        """The CPU sets that several pods hold alike, as only platform pods should."""
        held = {(entry.cpus.value, entry.pod_uid or entry.container_id) for entry in self.entries}
        return [cpus for cpus, pods in Counter(cpus for cpus, _ in held).items() if pods > 1]

    @cached_property
    def settings(self) -> dict[str, str]:
        """The distribution's settings, from the host's own files or else from the header of a kube-cpusets table."""
        header = self.table.header if self.table else {}
        return {key: fact.value for key, fact in {**header, **self.platform_settings}.items()}


def parse_evidence(capture: Capture, *, with_rotated_logs: bool) -> ParsedEvidence:
    """Run each parser over its kind of item."""
    parser = GapRecorder(capture)
    # A bundle from 25.09 on has the state twice. The section was taken beside the masks, the file minutes later.
    # Unless a flag says otherwise, kubelet's usual path beats another distribution's.
    usual = Distribution.paths.state
    state_items = sorted(capture.of(Kind.STATE), key=lambda item: (not item.path.endswith(".info"), item.path != usual))
    has_two = capture.method is Method.BUNDLE and len(state_items) > 1
    cpu_manager_state, unreadable_state = _parse_state(parser, capture, state_items[0]) if state_items else (None, None)
    later_state = _parse_state(parser, capture, state_items[-1])[0] if has_two else None
    table = parser.one(Kind.KUBE_CPUSETS, kube_cpusets.parse)
    host_cpus = parser.one(Kind.HOST_CPU_LIST, host_cpu_list.parse)
    pod_resources = parser.one(Kind.POD_RESOURCES, gather_ppc.pod_resources) or {}
    rotated = capture.of(Kind.ROTATED_LOG) if with_rotated_logs else []
    return ParsedEvidence(
        capture=capture,
        state=cpu_manager_state or later_state,
        later_state=later_state if cpu_manager_state else None,
        state_time=next((item.text for item in capture.of(Kind.STATE_TIME)), None),
        unreadable_state=unreadable_state,
        platform_settings=platform.settings(capture.of(Kind.PLATFORM)),
        management_cpus=parser.one(Kind.PINNING, platform.management_cpus),
        table=table,
        pod_resources=pod_resources,
        devices=parser.one(Kind.DEVICES, devices.parse),
        pci_nodes=parser.all(Kind.PCI_NODES, devices.pci_nodes) or {},
        cgroups=parser.all(Kind.CGROUPS, cgroups.parse) or cgroups.Cgroups(),
        cpu_stats=cpu_stats.parse(capture.of(Kind.CPU_STATS)),
        cpu_times=counters.cpu_times(capture.of(Kind.CPU_TIMES)),
        uptime=parser.one(Kind.UPTIME, counters.uptime),
        quotas=cpu_stats.quotas(capture.of(Kind.CPU_QUOTA)),
        memory_nodes=parser.all(Kind.MEMORY_NODES, cpu_stats.memory_nodes) or {},
        service_affinity=parser.all(Kind.SERVICE_AFFINITY, platform.service_affinity),
        interrupts=parser.all(Kind.INTERRUPTS, lambda lists: interrupts.parse(lists, capture.of(Kind.INTERRUPT_NAMES)))
        or [],
        processes=without_runtime_helpers(_parse_processes(parser, capture, pod_resources)),
        records=list(filter(None, map(names.from_record, capture.of(Kind.RUNTIME)))),
        log_names=list(filter(None, map(names.from_log_path, capture.of(Kind.LOG_NAMES)))),
        listed=[row for item in capture.of(Kind.CONTAINER_TABLE) for row in container_table.parse(item)],
        listed_pods=[pod for item in capture.of(Kind.POD_TABLE) for pod in pod_table.parse(item)],
        host_cpus=host_cpus,
        topology=_parse_topology(parser, capture, table, cpu_manager_state, host_cpus),
        history=History(rotated + capture.of(Kind.LOG), pasted=capture.pasted),
        unparsable=tuple(parser.unparsable),
        gaps=(*(Gap(missing.reason, missing.is_vital) for missing in capture.missing), *parser.gaps),
    )


class GapRecorder:
    """Runs parsers, and records each ParseError as a gap."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self.unparsable: list[Missing] = []
        self.gaps: list[Gap] = []

    def attempt(self, kind: Kind, where: str, parse: Callable[[], T]) -> T | None:
        try:
            return parse()
        except ParseError as error:
            self.record(kind, where, error)
            return None

    def record(self, kind: Kind, where: str, error: ParseError) -> None:
        advice = "paste it again, whole" if self._capture.pasted else "look at it on the host"
        missing = Missing(kind, f"cannot use {where}: {error}; {advice}")
        self.unparsable.append(missing)
        self.gaps.append(Gap(missing.reason, missing.is_vital))

    def one(self, kind: Kind, parse: Callable[[Item], T]) -> T | None:
        """Parse the item of a kind that a host has once. A paste can have more, and has said that the last counts."""
        items = self._capture.of(kind)
        return self.attempt(kind, items[-1].path, lambda: parse(items[-1])) if items else None

    def all(self, kind: Kind, parse: Callable[[list[Item]], T]) -> T | None:
        """Parse the items of a kind together."""
        return self.attempt(kind, kind.title, lambda: parse(self._capture.of(kind)))


def _parse_state(parser: GapRecorder, capture: Capture, item: Item) -> tuple[CpuManagerState | None, Fact[str] | None]:
    """Parse the state file. If the host's own file is corrupt, and not just its copy, return the reason instead."""
    try:
        return state.parse(item, pasted=capture.pasted), None
    except ParseError as error:
        parser.record(Kind.STATE, f"the state file in {item.path}" if capture.pasted else item.path, error)
        # A bundle's copy went through other tools, a paste through a person, and any copy can be cut short.
        is_the_copy = capture.method in (Method.PASTE, Method.BUNDLE) or (
            isinstance(error, state.CutShort) and not capture.is_live
        )
        return None, None if is_the_copy else Fact(str(error), state.opening_of(item))


def _parse_processes(parser: GapRecorder, capture: Capture, pod_resources: gather_ppc.PodResources) -> list[Process]:
    """Return the processes in /proc, or else the host's in a must-gather, or else those in `ps-sched.sh`."""
    if found := parser.all(Kind.PROCESSES, processes.parse):
        return found
    if gathered := parser.one(Kind.THREAD_MASKS, gather_ppc.threads):
        parser.gaps += _cpus_without_threads(gathered, pod_resources)
        guessed = gather_ppc.straddling(gathered, pod_resources)
        if guessed:
            names = listing(sorted({each.name for each in guessed}))
            doubt = (
                f"a must-gather does not say which processes are in pods; these are assumed to be the host's: {names}"
            )
            parser.gaps.append(Gap(doubt, vital=False))
        return [*filter(gather_ppc.is_on_the_host, gathered), *guessed]
    trees = capture.of(Kind.CGROUP_TREE)
    return parser.one(Kind.PS_SCHED, lambda item: processes.parse_ps_sched(item, trees)) or []


def _cpus_without_threads(threads: list[Process], pod_resources: gather_ppc.PodResources) -> Iterator[Gap]:
    """Report each container that has exclusive CPUs to which no process is confined. Its threads are elsewhere."""
    masks = {each.cpus for each in threads if not each.is_kernel_thread}
    for container, cpus in pod_resources.items():
        if cpus.value and not any(mask <= cpus.value for mask in masks):
            yield Gap(f"no process is confined to {cpus.value.in_words} of {'/'.join(container)}; scan the host itself")


def _parse_topology(
    parser: GapRecorder,
    capture: Capture,
    table: kube_cpusets.CpusetTable | None,
    saved: CpuManagerState | None,
    host_cpus: host_cpu_list.HostCpus | None,
) -> topology.Topology:
    """Return the topology in sysfs, filled in from `lscpu`, `system host-cpu-list` and a kube-cpusets table."""
    found = parser.all(Kind.TOPOLOGY, topology.from_sysfs) or topology.Topology()
    found.l3_caches = parser.all(Kind.L3_CACHES, topology.l3_caches) or []
    if found.online and capture.may_be_cut(found.online.evidence, [CpuSet.union(found.numa.values())]):
        parser.gaps.append(Gap(f"{found.online.evidence.file} seems to be cut short; copy it again"))
        found.online = None
    from_table = table.topology if table else topology.Topology()
    if not found.cores and capture.of(Kind.LSCPU) and (lscpu := parser.all(Kind.LSCPU, topology.from_lscpu)):
        # lscpu has a row even for an offline CPU, so one that it lacks shows that rows were lost.
        if CpuSet.union((saved.pool_and_entries if saved else None, value_of(from_table.online))) <= lscpu.listed:
            found.fill_from(lscpu)
        else:
            message = "the output of `lscpu -e` lacks CPUs that other evidence has, so it was not used"
            parser.gaps.append(Gap(message, vital=from_table.online is None))
    if host_cpus:
        found.fill_from(host_cpus.topology)
    found.fill_from(from_table)
    return found
