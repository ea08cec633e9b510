"""The lines on where a pod's CPUs are. Each is what a rule says."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from cpuaudit.accounting.misplaced import CONTAINER_RULES, signs_of
from cpuaudit.accounting.ticket.line import Check, Line, Urgency
from cpuaudit.accounting.ticket.subject import Subject
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.node import Node, reasons
from cpuaudit.node.devices import devices_of
from cpuaudit.rules import alignment
from cpuaudit.rules.admission import not_pinned
from cpuaudit.rules.drift import cpuset_drift
from cpuaudit.rules.rule import HostRule
from cpuaudit.text import count

_GRANTED = Check("granted", "CPUs it asked for", "is not pinned as it asked")
_NOT_ASKED = _GRANTED._replace(title="CPUs of its own", trouble="is not pinned")
_PLACED = Check("placed", "Runs on them", "is misplaced")
_STOPPED = _PLACED._replace(trouble="is not fully running")
_CORES = Check("cores", "Whole cores", "shares a physical core")
_NUMA = Check("numa", "One NUMA node", "is spread over NUMA nodes")
_MEMORY = Check("memory", "Local memory", "is denied local memory")
_DEVICES = Check("devices", "Local devices", "has a device on another NUMA node")
_CACHE = Check("cache", "One L3 cache", "is spread over L3 caches")


def granted(subject: Subject) -> Line:
    def with_reason(container: Container, cpus: CpuSet) -> str:
        return f"{cpus.in_words} ({reasons.why(subject.node, container)})"

    value = subject.of_each(with_reason)
    if signs := [sign for sign in signs_of(subject.judgement, not_pinned) if sign.is_about(subject.all_containers)]:
        return replace(_GRANTED.not_ok(subject.in_words(signs), signs), urgency=Urgency.MISPLACED)
    if any(each.pool == "unknown" for each in subject.containers):
        return _GRANTED.not_seen(value)
    if not subject.is_pinned:
        return _NOT_ASKED.not_ok(subject.of_each(lambda each, cpus: f"it shares {with_reason(each, cpus)}"))
    if reason := subject.why_unseen(not_pinned):
        return _GRANTED.not_seen(f"{value}; to check that, {reason}")
    return _GRANTED.ok(value)


def placed(subject: Subject) -> Line:
    if signs := subject.signs_about_it(*CONTAINER_RULES):
        return replace(_PLACED.not_ok(subject.in_words(signs), signs), urgency=Urgency.MISPLACED)
    if subject.stopped:
        value = "; ".join(f"its container {each.name} holds CPUs, and has exited" for each in subject.stopped)
        return replace(_STOPPED.not_ok(value), urgency=Urgency.MISPLACED)
    if reason := subject.why_unseen(cpuset_drift):
        return _PLACED.not_seen(reason)
    return _PLACED.ok(subject.of_each(lambda each, _: _where_it_runs(subject.node, each)))


def _where_it_runs(node: Node, container: Container) -> str:
    cpus = node.runs_on(container)
    return f"its threads may run on {cpus.in_words if cpus else 'unknown CPUs'}"


def aligned(subject: Subject) -> Iterator[Line]:
    """Yield the lines on cores, NUMA nodes and caches."""
    yield _by_rule(subject, _CORES, alignment.split_core, _cores)
    numa = _NUMA if len(subject.containers) == 1 else _NUMA._replace(title=f"{_NUMA.title} each")
    yield _by_rule(subject, numa, alignment.split_numa, _numa_nodes)
    yield _by_rule(subject, _MEMORY, alignment.remote_memory, _memory)
    yield _by_rule(subject, _DEVICES, alignment.remote_device, _devices)
    yield _by_rule(subject, _CACHE, alignment.split_cache, _caches)


def _by_rule(
    subject: Subject, check: Check, rule: HostRule, describe: Callable[[Node, Container, CpuSet], str]
) -> Line:
    if signs := subject.signs_about_it(rule):
        return check.not_ok(subject.in_words(signs), signs)
    if reason := subject.why_unseen(rule):
        return check.not_seen(reason)
    if subject.has_left_its_cpus:
        return check.not_seen("it does not run on the CPUs that kubelet gave it")
    return check.ok(subject.of_each(lambda container, cpus: describe(subject.node, container, cpus)))


def _cores(node: Node, container: Container, cpus: CpuSet) -> str:
    if not (siblings := node.topology.siblings_of(cpus)):
        return count(sum(core <= cpus for core in node.topology.cores), "whole core")
    is_asked_for = node.kubelet.has("distribute-cpus-across-cores")
    why = "as kubelet's policy options ask" if is_asked_for else "but nobody else has been given them"
    return f"it lacks sibling {siblings.in_words}, {why}"


def _numa_nodes(node: Node, container: Container, cpus: CpuSet) -> str:
    nodes = node.topology.numa_nodes_of(cpus)
    return f"node {nodes}" if len(nodes) == 1 else f"nodes {nodes}, as kubelet's policy options ask"


def _memory(node: Node, container: Container, cpus: CpuSet) -> str:
    return f"its cpuset.mems is {node.parsed.memory_nodes[container.id or ''].value}"


def _devices(node: Node, container: Container, cpus: CpuSet) -> str:
    return alignment.where_devices_are(devices_of(node, container)) or "no device plugin has given it any"


def _caches(node: Node, container: Container, cpus: CpuSet) -> str:
    caches = [cache for cache in node.topology.l3_caches if cache & cpus]
    if len(caches) == 1:
        return f"that of {caches[0].in_words}"
    return f"{len(caches)} caches, since kubelet's policy options spread it over NUMA nodes"
