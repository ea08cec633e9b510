"""Reads a host's files from this machine: its own, or a copy under some folder. It starts no process."""

from __future__ import annotations

import errno
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from cpuaudit.model import limits
from cpuaudit.parsers import cgroups
from cpuaudit.sources import cgroup_tree, evidence
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.evidence import EvidenceSpec, How
from cpuaudit.sources.globs import glob_regex
from cpuaudit.sources.host.folder import Folder
from cpuaudit.sources.host.live_processes import LiveProcesses

# A file that is absent, or whose process or cgroup went away during the read, is no error.
# The governor of a CPU that is offline gives EBUSY.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ESRCH, errno.ENODEV, errno.EOPNOTSUPP, errno.EBUSY)
_SETTLE_SECONDS = 2  # a second change within one tick of the clock would leave the same timestamp
_Kept = dict[tuple[str, int, int], str]  # by path, inode and time of change


class _Walk(NamedTuple):
    """What a walk of the cgroup tree found."""

    folders: list[str]  # the wanted cgroups, relative to a hierarchy
    link_counts: dict[str, int]  # of the folders above the containers: two, and one for each subfolder


class LocalReader:
    """Reads evidence from a folder.

    One reader can take many samples. A file that has not changed since the last is not read again.
    """

    def __init__(self, root: str = "/") -> None:
        self.folder = Folder(root)
        self._live = LiveProcesses(self.folder) if LiveProcesses.can_read(self.folder) else None
        self._kept: _Kept = {}
        self._walk: _Walk | None = None

    def collect(self, specs: Sequence[EvidenceSpec], *, glance: bool = False) -> Collector:
        """Read some evidence.

        After a glance at a few files, the others are still remembered. A glance looks in the cgroups of the last
        sample, unless one of their parents has gained or lost a child.
        """
        self.folder.refresh()
        sweep = _Sweep(self.folder, Collector(specs), self._kept)
        if glance and self._walk:
            sweep.reuse(self._walk)
        for spec in specs:
            if spec.how is How.CGROUP:
                if spec is not evidence.CGROUP_MEMBERS:
                    sweep.cgroups(spec, sweep.cgroup_folders(spec))
            elif spec.how is How.PROCESS and self._live:
                self._live.collect(spec, sweep.collector)
            elif spec.how is How.PROCESS:
                sweep.processes(spec)
            else:
                sweep.files(spec)
        if evidence.CGROUP_MEMBERS in specs:
            sweep.members(evidence.CGROUP_MEMBERS)
        if not glance:
            self._kept, self._walk = sweep.kept, sweep.walk
        return sweep.collector


class _Sweep:
    """One sample's reading."""

    def __init__(self, folder: Folder, collector: Collector, kept_before: _Kept) -> None:
        self._folder, self.collector = folder, collector
        self._kept_before = kept_before
        self.kept: _Kept = {}
        self.walk: _Walk | None = None
        self._is_cgroup_v1 = os.path.isdir(folder.root + cgroup_tree.VERSION_1_CPUSET)
        self._settled_before = time.time() - _SETTLE_SECONDS
        self._listings: dict[str, list[str]] = {}

    def _note(self, spec: EvidenceSpec, path: str, error: OSError) -> None:
        if error.errno not in _ABSENT:
            self.collector.add_missing(
                spec, path, NEEDS_ROOT if isinstance(error, PermissionError) else str(error.strerror)
            )

    def _names(self, spec: EvidenceSpec, path: str) -> list[str]:
        if path not in self._listings:
            try:
                self._listings[path] = [entry.name for entry in self._folder.entries(path)]
            except OSError as error:
                self._note(spec, path, error)
                self._listings[path] = []
        return self._listings[path]

    def _expand(self, spec: EvidenceSpec, glob: str) -> list[str]:
        paths = [""]
        for part in glob.split("/")[1:]:
            if "*" in part:
                matches = _matcher(part).fullmatch
                paths = [f"{path}/{name}" for path in paths for name in self._names(spec, path) if matches(name)]
            else:
                paths = [f"{path}/{part}" for path in paths]
        return paths

    def files(self, spec: EvidenceSpec) -> None:
        paths = [path for glob in spec.globs for path in self._expand(spec, glob)]
        if spec.how is How.LISTING:
            self.collector.files[spec] = dict.fromkeys(paths, "")
            return
        for path in paths:
            if path.startswith(("/proc/", "/sys/")) and not spec.is_long:
                self._small(spec, path)
            else:
                try:
                    self._file(spec, path)
                except OSError as error:
                    self._note(spec, path, error)

    def _file(self, spec: EvidenceSpec, path: str) -> None:
        status = self._folder.stat(path)
        key = (path, status.st_ino, status.st_ctime_ns)
        if key in self._kept_before:
            self.kept[key] = self._kept_before[key]
            self.collector.add_kept(spec, path, self.kept[key])
            return
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if spec.how is not How.FILE or status.st_size > limits.FILE_BYTES:
            with open(self._folder.open(path), "rb") as stream:
                self.collector.add_stream(spec, path, stream)
            return
        self.collector.add_bytes(spec, path, self._folder.read(path))
        if not spec.is_long and status.st_ctime < self._settled_before and path in self.collector.files[spec]:
            self.kept[key] = self.collector.files[spec][path]

    def _small(self, spec: EvidenceSpec, path: str) -> str:
        try:
            text = self._folder.read_small(path)
        except OSError as error:
            self._note(spec, path, error)
            return ""
        self.collector.add_text(spec, path, text)
        return text.strip()

    def cgroups(self, spec: EvidenceSpec, folders: list[str]) -> None:
        """Read a spec's file in each of these cgroups, whose paths are relative to a hierarchy."""
        names = spec.patterns.split()
        folders = [folder for folder in folders if cgroup_tree.level_of(folder) in spec.levels]
        other_version = cgroup_tree.ONLY_IN_VERSION_2 if self._is_cgroup_v1 else cgroup_tree.ONLY_IN_VERSION_1
        names = [name for name in names if name not in other_version]
        for hierarchy in self._hierarchies(spec):
            for folder in folders:
                for name in names:
                    if self._small(spec, f"{hierarchy}{folder}/{name}"):
                        break

    def members(self, spec: EvidenceSpec) -> None:
        """Read cgroup.procs. It is slow, and says nothing new where a process was seen beside a cpuset."""
        running = self.collector.processes.container_ids()
        with_cpuset = {
            place.container_id
            for path in self.collector.files[evidence.CPUSETS]
            if (place := cgroups.place_of(path.rpartition("/")[0]))
        }
        places = ((folder, cgroups.place_of(folder)) for folder in self.cgroup_folders(spec))
        known = running & with_cpuset
        self.cgroups(spec, [folder for folder, place in places if place and place.container_id not in known])

    def _hierarchies(self, spec: EvidenceSpec) -> list[str]:
        if not self._is_cgroup_v1:
            return [cgroup_tree.MOUNT]
        mounted = self._subfolders(spec, cgroup_tree.MOUNT)
        return [path for path in mounted if cgroup_tree.has_controller(path.rpartition("/")[2], spec.controller)]

    def cgroup_folders(self, spec: EvidenceSpec) -> list[str]:
        """The wanted cgroups, relative to a hierarchy. Under cgroup v1 every hierarchy has the same ones."""
        if self.walk is None:
            top = cgroup_tree.VERSION_1_CPUSET if self._is_cgroup_v1 else cgroup_tree.MOUNT
            link_counts: dict[str, int] = {}
            folders = [folder.removeprefix(top) for folder in self._walk_cgroups(spec, top, 1, link_counts)]
            self.walk = _Walk(folders, link_counts)
        return self.walk.folders

    def reuse(self, walk: _Walk) -> None:
        # Some file systems give every folder one link, which says nothing.
        if all(count > 1 and self._link_count(folder) == count for folder, count in walk.link_counts.items()):
            self.walk = walk

    def _walk_cgroups(self, spec: EvidenceSpec, folder: str, depth: int, link_counts: dict[str, int]) -> Iterator[str]:
        count = self._link_count(folder)
        if count != 2 or cgroup_tree.level_of(folder) is not cgroup_tree.Level.CONTAINER:
            link_counts[folder] = count
        if count == 2:  # it has no subfolder, and listing a cgroup is costly
            return
        for child in self._subfolders(spec, folder):
            if cgroup_tree.level_of(child):
                yield child
            if depth < cgroup_tree.DEEPEST_ROOT or cgroup_tree.is_in_pod_tree(child):
                yield from self._walk_cgroups(spec, child, depth + 1, link_counts)

    def _link_count(self, folder: str) -> int:
        with suppress(OSError):
            return self._folder.stat(folder).st_nlink
        return 0

    def _subfolders(self, spec: EvidenceSpec, folder: str) -> list[str]:
        try:
            return [
                f"{folder}/{each.name}" for each in self._folder.entries(folder) if each.is_dir(follow_symlinks=False)
            ]
        except OSError as error:
            self._note(spec, folder, error)
            return []

    def processes(self, spec: EvidenceSpec) -> None:
        table = self.collector.processes
        for pid in filter(str.isdecimal, self._names(spec, "/proc")):
            if not self._small(spec, f"/proc/{pid}/cgroup"):
                self._small(spec, f"/proc/{pid}/cpuset")
            self._small(spec, f"/proc/{pid}/status")
            if table.is_kubelet(int(pid)):
                self._small(spec, f"/proc/{pid}/cmdline")
            for tid in self._names(spec, f"/proc/{pid}/task"):
                self._small(spec, f"/proc/{pid}/task/{tid}/status")


@cache
def _matcher(part: str) -> re.Pattern[str]:
    return re.compile(glob_regex(part))
