"""Each rule's check, and the evidence without which it is skipped."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cpuaudit.checks import books, isolation, placement, startup
from cpuaudit.checks.fault import Fault
from cpuaudit.node import Node, coverage

Need = Callable[[Node], "str | None"]  # says what is lacking


def _need(is_met: Callable[[Node], object], reason: str) -> Need:
    return lambda node: None if is_met(node) else reason


def _pods(node: Node) -> str | None:
    return node.api.why_no_pods


_PLATFORM = _need(lambda node: node.platform, "the platform CPUs are unknown")
_NOT_COMPUTE = _need(lambda node: not coverage.may_be_openstack_compute(node), "the node's labels are unknown")
_STATIC = _need(lambda node: node.cpu_manager_policy in (None, "static"), "the CPU manager's policy is not static")
_STATE = _need(lambda node: node.state, "it needs the state file")
_ENTRIES = _need(lambda node: node.state or node.witnesses.table, "it needs the state file")
_POOL = _need(lambda node: node.pool or node.cpu_manager_policy == "none", "it needs the state file")
_CGROUPS = _need(lambda node: node.census.saw_kernel, "it needs the cgroups")
_PINNING = _need(lambda node: node.pins_platform_pods is not None, "nothing says whether kubelet pins platform pods")
_EXCLUSIVE = _need(lambda node: node.can_tell_exclusive, "exclusive entries cannot be told from platform ones")
_LIVENESS = _need(lambda node: node.census.complete or node.api.pods, "nothing says which containers run")
_CORES = _need(lambda node: node.topology.cores, "it needs the CPU topology")
_NUMA = _need(lambda node: node.topology.numa, "it needs the CPU topology")
_ISOLATED = _need(lambda node: node.topology.isolated, "the isolated CPUs are unknown")
_PROCESSES = _need(lambda node: node.witnesses.processes or node.witnesses.interrupts, "it needs the host's processes")
_START = _need(
    lambda node: node.state or node.history.lines or node.witnesses.unreadable_state,
    "it needs the state file or the log",
)
_SETTINGS = _need(
    lambda node: node.kubelet.reserved or node.witnesses.cgroups.roots, "it needs kubelet's reservation or the cgroups"
)
_HOLDERS = (_STATIC, _ENTRIES, _EXCLUSIVE)


class Check(NamedTuple):
    run: Callable[[Node], Iterator[Fault]]
    needs: tuple[Need, ...]

    def lacks(self, node: Node) -> str | None:
        return next(filter(None, (need(node) for need in self.needs)), None)


CHECKS = {
    "workload-on-platform": Check(placement.workload_on_platform, (_PLATFORM, _NOT_COMPUTE)),
    "platform-by-label": Check(placement.platform_by_label, (_PLATFORM,)),
    "platform-off-platform": Check(placement.platform_off_platform, (_PLATFORM, _PINNING, _LIVENESS)),
    "shared-pool-on-platform": Check(placement.shared_pool_on_platform, (_PLATFORM, _POOL)),
    "cpuset-drift": Check(books.cpuset_drift, (_STATIC, _STATE, _CGROUPS)),
    "exclusive-overlap": Check(books.exclusive_overlap, _HOLDERS),
    "not-pinned": Check(books.not_pinned, (_STATIC, _ENTRIES, _pods)),
    "stranded-cpus": Check(books.stranded_cpus, (*_HOLDERS, _LIVENESS)),
    "kubelet-will-not-restart": Check(startup.kubelet_will_not_restart, (_START,)),
    "state-checksum": Check(startup.state_checksum, (_STATE,)),
    "platform-config-mismatch": Check(startup.platform_config_mismatch, (_SETTINGS,)),
    "isolated-cpu-misuse": Check(isolation.isolated_cpu_misuse, (_ISOLATED,)),
    "split-core": Check(isolation.split_core, (*_HOLDERS, _CORES)),
    "split-numa": Check(isolation.split_numa, (*_HOLDERS, _NUMA)),
    "host-work-on-exclusive": Check(isolation.host_work_on_exclusive, (*_HOLDERS, _PROCESSES)),
}
