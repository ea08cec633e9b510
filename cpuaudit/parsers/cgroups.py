"""The pods' cgroups, in version 1 or 2, under either driver and any root.

/sys/fs/cgroup/cpuset/k8s-infra/kubepods/burstable/pod<UID>/<ID>/cpuset.effective_cpus
/sys/fs/cgroup/kubepods.slice/kubepods-pod<U_I_D>.slice/cri-containerd-<ID>.scope/cpuset.cpus.effective
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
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


@dataclass
class Leaf:
    """A container's cgroup."""

    place: Place
    cpus: Fact[CpuSet] | None = None
    populated: bool | None = None
    crio_shared: CpuSet = NO_CPUS


@dataclass
class Cgroups:
    """The cpusets of the containers and of the pods' roots."""

    leaves: dict[str, Leaf] = field(default_factory=dict)  # by container ID
    roots: list[Fact[CpuSet]] = field(default_factory=list)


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
    return Place(match[3], match[1].replace("_", "-"), qos)


def redact_members(text: str) -> str:
    """Of cgroup.procs, only whether it has any is kept."""
    return "populated" if text.strip() else ""


def pod_of(folder: str) -> str | None:
    """The UID of the pod whose own cgroup this is."""
    match = _POD.search(folder)
    return match[1].replace("_", "-") if match else None


def is_root(folder: str) -> bool:
    return bool(_ROOT.search(folder))


def allowed_by(roots: list[Fact[CpuSet]]) -> CpuSet:
    """Where some pod may run. StarlingX's roots hold kubelet's, and so narrow it."""
    by_tree: dict[str, CpuSet] = {}
    for root in roots:
        tree = re.sub(r"^/sys/fs/cgroup/(?:cpuset/)?", "", root.evidence.file).partition("/")[0]
        by_tree[tree] = root.value & by_tree.get(tree, root.value)
    return CpuSet.union(by_tree.values())


def parse(items: list[Item]) -> Cgroups:
    """Takes the best cpuset file of each folder, and the members file of some."""
    found = Cgroups()
    for item in sorted(items, key=lambda item: item.path.count("/")):  # a cgroup before its children
        place, cpus = _read(item)
        if place is None:
            if cpus:
                found.roots.append(cpus)
            continue
        leaf = found.leaves.get(place.container_id) or found.leaves.setdefault(place.container_id, Leaf(place))
        if cpus is None:
            leaf.populated = leaf.populated or bool(item.text)
        elif item.path.rpartition("/")[0].endswith(_CRIO_EXCLUSIVE_CHILD):
            leaf.crio_shared = leaf.cpus.value - cpus.value if leaf.cpus else NO_CPUS
            leaf.cpus = cpus
        elif leaf.cpus is None or item.path.rpartition("/")[0].endswith(_CRUN_CHILD):
            leaf.cpus = cpus
    return found


@lru_cache(maxsize=REMEMBERED)
def _read(item: Item) -> tuple[Place | None, Fact[CpuSet] | None]:
    folder, _, name = item.path.rpartition("/")
    cpus = None if name == MEMBERS_FILE else Fact(CpuSet.parse(item.text), Evidence(item.path, 1, item.text))
    return place_of(folder), cpus
