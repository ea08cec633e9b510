"""Which cgroups are read. Every reader finds them by these definitions."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache

from cpuaudit.model.facts import Item
from cpuaudit.parsers import REMEMBERED, cgroups

MOUNT = "/sys/fs/cgroup"
VERSION_1_CPUSET = f"{MOUNT}/cpuset"  # a host that has this folder uses cgroup v1
POD_TREES = ("*kubepods*", "*k8s*infra*")  # patterns for the paths of the pods' cgroups
# Looking for these under the other version would only cost time.
ONLY_IN_VERSION_1 = (
    "cpuset.effective_cpus",
    "cpuset.effective_mems",
    "cpuacct.usage",
    "cpuacct.usage_percpu",
    "cpu.cfs_quota_us",
)
ONLY_IN_VERSION_2 = ("cpuset.cpus.effective", "cpuset.mems.effective", "cpu.max")
DEEPEST_ROOT = 3  # levels below a hierarchy, as in kind's kubelet.slice/kubelet-kubepods.slice


class Level(Enum):
    """The kinds of cgroup that are read."""

    ROOT = auto()  # above all the pods
    QOS_CLASS = auto()
    POD = auto()
    CONTAINER = auto()  # a container's, or one below it

    __hash__ = object.__hash__  # Enum's own is written in Python, and every file is filed under its spec's levels


@lru_cache(maxsize=REMEMBERED)
def is_in_pod_tree(folder: str) -> bool:
    return any(fnmatchcase(folder, pattern) for pattern in POD_TREES)


@lru_cache(maxsize=4 * REMEMBERED)
def level_of(folder: str) -> Level | None:
    """The kind of a cgroup. None if no file of it is read."""
    if cgroups.place_of(folder):
        return Level.CONTAINER
    if cgroups.pod_of(folder):
        return Level.POD
    if cgroups.is_qos_class(folder):
        return Level.QOS_CLASS
    return Level.ROOT if cgroups.is_root(folder) else None


def has_controller(hierarchy: str, controller: str) -> bool:
    """Whether a cgroup v1 hierarchy, such as `cpu,cpuacct`, has a controller."""
    return controller in hierarchy.split(",")


def select(
    files: dict[str, str], names: list[str], levels: tuple[Level, ...], controller: str | None
) -> Iterator[Item]:
    """From each wanted cgroup, the first of `names` that has content. `controller` is None under cgroup v2."""
    for folder in sorted({path.rpartition("/")[0] for path in files}):
        hierarchy = folder.removeprefix(f"{MOUNT}/").partition("/")[0]
        if level_of(folder) not in levels or (controller and not has_controller(hierarchy, controller)):
            continue
        for name in names:
            text = files.get(f"{folder}/{name}")
            if text or (text is not None and name == cgroups.MEMBERS_FILE):  # for that file, empty is an answer
                yield Item(f"{folder}/{name}", text or "")
                break
