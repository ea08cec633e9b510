"""Tells whether a new sample could be judged differently from an earlier one."""

from __future__ import annotations

from cpuaudit.model.facts import Item
from cpuaudit.node import Node
from cpuaudit.parsers import processes
from cpuaudit.parsers.cpu_stats import CpuStats
from cpuaudit.sources import evidence
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind, Trait


def have_same_cpu_lists(one: Capture, other: Capture) -> bool:
    """Whether two samples have the same state file and cpusets."""
    return all(_cpu_lists(one, kind) == _cpu_lists(other, kind) for kind in (Kind.STATE, Kind.CGROUPS))


def is_as_judged(capture: Capture, stats: dict[str, CpuStats], node: Node) -> bool:
    """Return whether a new sample would be judged as the last was. PIDs and most counters may differ."""
    judged = node.parsed.capture
    kinds = (kind for kind in Kind if not kind.has(Trait.EVER_CHANGING) and not kind.has(Trait.DETAIL))
    return (
        (capture.missing, capture.notes) == (judged.missing, judged.notes)
        and all(capture.of(kind) == judged.of(kind) for kind in kinds)
        and _placements(capture) == _placements(judged)
        and _throttling(node, stats) == _throttling(node, node.parsed.cpu_stats)
    )


def _cpu_lists(capture: Capture, kind: Kind) -> list[Item]:
    return [item for item in capture.of(kind) if not item.path.endswith(evidence.CGROUP_MEMBERS.patterns)]


def _placements(capture: Capture) -> set[tuple[str | None, ...]]:
    """Which programs are in which cgroups, with which masks."""
    return {(each.name, each.cgroup, each.unit, *each.masks) for each in processes.parse(capture.of(Kind.PROCESSES))}


def _throttling(node: Node, stats: dict[str, CpuStats]) -> dict[str, int]:
    """In how many periods each pinned container, and its pod, was throttled."""
    owners = (owner for container in node.pinned for owner in (container.id, container.pod_uid) if owner)
    counts = ((owner, stats[owner].throttled) for owner in owners if owner in stats)
    return {owner: count.value for owner, count in counts if count}
