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

CPUSET_FILES = ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus")  # the best first
MEMBERS_FILE = "cgroup.procs"
_LEAF = re.compile(r"[/-]pod([0-9a-f_-]{32,36})(?:\.slice)?[/:]([a-z:_-]*)([0-9a-f]{64})(?:\.scope)?(?:/|$)")
_ROOT = re.compile(r"/[\w-]*kubepods(?:\.slice)?$")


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


@lru_cache(maxsize=8192)
def place_of(path: str) -> Place | None:
    match = _LEAF.search(path)
    if not match or "conmon" in match[2]:
        return None
    qos = "Burstable" if "burstable" in path else "BestEffort" if "besteffort" in path else "Guaranteed"
    return Place(match[3], match[1].replace("_", "-"), qos)


def is_root(folder: str) -> bool:
    return bool(_ROOT.search(folder))


def parse(items: list[Item]) -> Cgroups:
    folders: dict[str, dict[str, Item]] = {}
    for item in items:
        folder, _, name = item.path.rpartition("/")
        folders.setdefault(folder, {})[name] = item
    found = Cgroups()
    # Sorted, so that the child in which crun keeps the processes has the last word over its parent.
    for folder, files in sorted(folders.items()):
        best = next((files[name] for name in CPUSET_FILES if name in files and files[name].text), None)
        cpus = Fact(CpuSet.parse(best.text), Evidence(best.path, 1, best.text)) if best else None
        if place := place_of(folder):
            leaf = found.leaves.setdefault(place.container_id, Leaf(place))
            if leaf.cpus is None or folder.endswith("/container"):
                leaf.cpus = cpus or leaf.cpus
            if MEMBERS_FILE in files:
                leaf.populated = leaf.populated or bool(files[MEMBERS_FILE].text)
        elif cpus and is_root(folder):
            found.roots.append(cpus)
    return found
