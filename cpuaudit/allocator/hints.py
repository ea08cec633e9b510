"""The topology manager: on which NUMA nodes a request is to be met."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

from cpuaudit.allocator.machine import Machine
from cpuaudit.model.cpuset import CpuSet

POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
REFUSING_POLICIES = ("restricted", "single-numa-node")
SCOPES = ("container", "pod")


class Hint(NamedTuple):
    """Some NUMA nodes that could meet a request."""

    nodes: frozenset[int]  # their positions in the Machine
    is_preferred: bool  # fewer could not meet it even if the host were empty


def hints_for(machine: Machine, count: int, *, existing: CpuSet, free: CpuSet, reusable: CpuSet) -> list[Hint]:
    """List the sets of NUMA nodes that have enough of one resource: exclusive CPUs, or isolated ones.

    What the pod's init containers have left behind is reusable, and a set must include all of it.
    """
    hints, fewest = [], None
    positions = range(len(machine.numa_nodes))
    for width in range(1, len(positions) + 1):
        for nodes in combinations(positions, width):
            cpus = CpuSet.union(machine.numa_nodes[each] for each in nodes)
            if fewest is None and len(existing & cpus) >= count:
                fewest = width
            if reusable <= cpus and len((free | reusable) & cpus) >= count:
                hints.append(Hint(frozenset(nodes), width == fewest))
    return hints


def choose(machine: Machine, policy: str, hints_by_resource: Sequence[list[Hint]]) -> CpuSet | None:
    """Return the CPUs of the NUMA nodes that suit all of a request's resources best. None if the policy refuses it."""
    if policy == "single-numa-node":
        hints_by_resource = [[hint for hint in hints if len(hint.nodes) == 1] for hints in hints_by_resource]
    possible = [hints for hints in hints_by_resource if hints]
    merged = [hint for hint in map(_merge, product(*possible)) if hint.nodes] if possible else []
    preferred = [hint for hint in merged if hint.is_preferred] if all(hints_by_resource) else []
    if policy in REFUSING_POLICIES and not preferred:
        return None
    if not merged:
        return machine.cpus
    needed = max(min(len(hint.nodes) for hint in hints) for hints in possible)

    def rank(hint: Hint) -> tuple[bool, int, int]:
        """Prefer a hint of `needed` NUMA nodes, then one of fewer, then one of more. The lowest nodes win a tie."""
        width = len(hint.nodes)
        return width > needed, abs(width - needed), sum(1 << node for node in hint.nodes)

    return CpuSet.union(machine.numa_nodes[node] for node in min(preferred or merged, key=rank).nodes)


def _merge(hints: Sequence[Hint]) -> Hint:
    common = frozenset.intersection(*(hint.nodes for hint in hints))
    return Hint(common, all(hint.is_preferred and hint.nodes == common for hint in hints))
