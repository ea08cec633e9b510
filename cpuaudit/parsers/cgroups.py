"""The pods' cgroups, in version 1 or 2, under either driver and any root.

/sys/fs/cgroup/cpuset/k8s-infra/kubepods/burstable/pod<UID>/<ID>/cpuset.effective_cpus
/sys/fs/cgroup/kubepods.slice/kubepods-pod<U_I_D>.slice/cri-containerd-<ID>.scope/cpuset.cpus.effective
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers import REMEMBERED

MEMBERS_FILE = "cgroup.procs"
_CRUN_CHILD = "/container"  # where crun keeps the processes
_CRIO_EXCLUSIVE_CHILD = "/cgroup-child"  # has the exclusive CPUs, where CRI-O lends shared ones too
_LEAF = re.compile(r"[/-]pod([\w-]+)(?:\.slice)?[/:]([a-z:_-]*)([0-9a-f]{64})(?:\.scope)?(?:/|$)")
_POD = re.compile(r"[/-]pod([0-9a-f_-]{32,36})(?:\.slice)?$")
_ROOT = re.compile(r"/(?:[\w-]*kubepods|k8s-?infra(?:[-_]stx)?)(?:\.slice)?$")


class Place(NamedTuple):
    """The container that a cgroup's path names."""

    container_id: str
    pod_uid: str
    qos: str
    is_crio: bool


@dataclass
class Leaf:
    """A container's cgroup."""

    place: Place
    folder: str
    cpus: Fact[CpuSet] | None = None
    populated: bool | None = None
    crio_shared: CpuSet = NO_CPUS


@dataclass
class Cgroups:
    """The cpusets of the containers, and of the cgroups above them."""

    leaves: dict[str, Leaf] = field(default_factory=dict)  # by container ID
    parents: dict[str, Fact[CpuSet]] = field(default_factory=dict)  # by folder, the highest first
    is_version_1: bool = False

    @cached_property
    def roots(self) -> list[Fact[CpuSet]]:
        """The cpusets of the cgroups that are above all the pods."""
        return [cpus for folder, cpus in self.parents.items() if is_root(folder)]

    def parents_of(self, leaf: Leaf) -> list[tuple[str, Fact[CpuSet]]]:
        """Return the cgroups above a container that have a cpuset, the highest first."""
        above = (leaf.folder[: slash.start()] for slash in re.finditer("/", leaf.folder))
        return [(folder, self.parents[folder]) for folder in above if folder in self.parents]


@lru_cache(maxsize=REMEMBERED)
def place_of(path: str) -> Place | None:
    match = _LEAF.search(path)
    if not match or "conmon" in match[2]:
        return None
    qos = "Guaranteed"  # which has no level of its own
    if "burstable" in path:
        qos = "Burstable"
    elif "besteffort" in path:
        qos = "BestEffort"
    return Place(match[3], match[1].replace("_", "-"), qos, "crio" in match[2])


def redact_members(text: str) -> str:
    """Reduce cgroup.procs to whether the cgroup has any process."""
    return "populated" if text.strip() else ""


def pod_of(folder: str) -> str | None:
    """The UID of the pod whose own cgroup this is."""
    match = _POD.search(folder)
    return match[1].replace("_", "-") if match else None


def is_root(folder: str) -> bool:
    return bool(_ROOT.search(folder))


def is_qos_class(folder: str) -> bool:
    return bool(re.search(r"kubepods[/-](?:burstable|besteffort)(?:\.slice)?$", folder))


def allowed_by(roots: list[Fact[CpuSet]]) -> CpuSet:
    """Return the CPUs on which some pod may run. Where one root is inside another, a CPU must be in both."""
    by_tree: dict[str, CpuSet] = {}
    for root in roots:
        tree = re.sub(r"^/sys/fs/cgroup/(?:cpuset/)?", "", root.evidence.file).partition("/")[0]
        by_tree[tree] = root.value & by_tree.get(tree, root.value)
    return CpuSet.union(by_tree.values())


def parse(items: list[Item]) -> Cgroups:
    """Read the cgroups' files: one cpuset file for each folder, and cgroup.procs for some."""
    found = Cgroups(is_version_1=any("/cpuset/" in item.path for item in items))
    for item in sorted(items, key=lambda item: item.path.count("/")):  # a cgroup before its children
        place, cpus = _read(item)
        folder = item.path.rpartition("/")[0]
        if place is None:
            if cpus:
                found.parents[folder] = cpus
            continue
        leaf = found.leaves.get(place.container_id) or found.leaves.setdefault(place.container_id, Leaf(place, folder))
        if cpus is None:
            leaf.populated = leaf.populated or bool(item.text)
        elif folder.endswith(_CRIO_EXCLUSIVE_CHILD):
            leaf.crio_shared = leaf.cpus.value - cpus.value if leaf.cpus else NO_CPUS
            leaf.cpus = cpus
        elif leaf.cpus is None or folder.endswith(_CRUN_CHILD):
            leaf.cpus = cpus
    return found


@lru_cache(maxsize=REMEMBERED)
def _read(item: Item) -> tuple[Place | None, Fact[CpuSet] | None]:
    folder, _, name = item.path.rpartition("/")
    cpus = None if name == MEMBERS_FILE else Fact(CpuSet.parse(item.text), Evidence(item.path, 1, item.text))
    return place_of(folder), cpus
