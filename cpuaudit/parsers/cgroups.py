"""The pods' cgroups, in version 1 or 2, under either driver and any root.

/sys/fs/cgroup/cpuset/k8s-infra/kubepods/burstable/pod<UID>/<ID>/cpuset.effective_cpus
/sys/fs/cgroup/kubepods.slice/kubepods-pod<U_I_D>.slice/cri-containerd-<ID>.scope/cpuset.cpus.effective
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.capture import Item
from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Evidence, Fact
from cpuaudit.parsers import REMEMBERED

CPUSET_FILES = ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus")  # the best first
MEMBERS_FILE = "cgroup.procs"
_LEAF = re.compile(r"[/-]pod([\w-]+)(?:\.slice)?[/:]([a-z:_-]*)([0-9a-f]{64})(?:\.scope)?(?:/|$)")
_ROOT = re.compile(r"/(?:[\w-]*kubepods|k8s-?infra(?:[-_]stx)?)(?:\.slice)?$")


class Place(NamedTuple):
    container_id: str
    pod_uid: str
    qos: str


@dataclass
class Leaf:
    place: Place
    cpus: Fact[CpuSet] | None = None
    populated: bool | None = None


@dataclass
class Cgroups:
    leaves: dict[str, Leaf] = field(default_factory=dict)  # by container ID
    roots: list[Fact[CpuSet]] = field(default_factory=list)


@lru_cache(maxsize=REMEMBERED)
def place_of(path: str) -> Place | None:
    match = _LEAF.search(path)
    if not match or "conmon" in match[2]:
        return None
    qos = "Burstable" if "burstable" in path else "BestEffort" if "besteffort" in path else "Guaranteed"
    return Place(match[3], match[1].replace("_", "-"), qos)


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
    for item in items:
        place, cpus = _read(item)
        if place is None:
            found.roots += [cpus] if cpus else []
            continue
        leaf = found.leaves.get(place.container_id) or found.leaves.setdefault(place.container_id, Leaf(place))
        if cpus is None:
            leaf.populated = leaf.populated or bool(item.text)
        elif leaf.cpus is None or "/container/cpuset" in item.path:  # where crun keeps the processes
            leaf.cpus = cpus
    return found


@lru_cache(maxsize=REMEMBERED)
def _read(item: Item) -> tuple[Place | None, Fact[CpuSet] | None]:
    folder, _, name = item.path.rpartition("/")
    cpus = None if name == MEMBERS_FILE else Fact(CpuSet.parse(item.text), Evidence(item.path, 1, item.text))
    return place_of(folder), cpus
