"""Reads a host's files from this machine: its own, or a copy under some folder. It starts no process."""

from __future__ import annotations

import errno
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from functools import cache

from cpuaudit.parsers import cgroups
from cpuaudit.sources import limits
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.folder import Folder
from cpuaudit.sources.live_processes import LiveProcesses
from cpuaudit.sources.wanted import Want, glob_regex

# A file that is absent, or whose process or cgroup went away during the read, is no error.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ESRCH, errno.ENODEV, errno.EOPNOTSUPP)
_CGROUP_BASES = ("/sys/fs/cgroup/cpuset", "/sys/fs/cgroup")
_SETTLE_SECONDS = 2  # a second change within one tick of the clock would leave the same timestamp
_Kept = dict[tuple[str, int, int], str]  # by path, inode and time of change


class LocalReader:
    """One reader can take many samples. A file that has not changed since the last is not read again."""

    def __init__(self, root: str = "/") -> None:
        self.folder = Folder(root)
        self._live = LiveProcesses(self.folder) if LiveProcesses.can_read(self.folder) else None
        self._kept: _Kept = {}

    def collect(self, wants: Sequence[Want]) -> Collector:
        self.folder.refresh()
        sweep = _Sweep(self.folder, Collector(wants), self._kept)
        for want in wants:
            if want.how == "cgroups":
                sweep.cgroups(want)
            elif want.how == "processes" and self._live:
                self._live.collect(want, sweep.collector)
            elif want.how == "processes":
                sweep.processes(want)
            else:
                sweep.files(want)
        sweep.members()
        self._kept = sweep.kept
        return sweep.collector


class _Sweep:
    def __init__(self, folder: Folder, collector: Collector, kept_before: _Kept) -> None:
        self._folder, self.collector = folder, collector
        self._kept_before = kept_before
        self.kept: _Kept = {}
        self._cgroups: list[tuple[Want, str, bool]] = []
        self._settled_before = time.time() - _SETTLE_SECONDS
        self._listings: dict[str, list[str]] = {}

    def _note(self, want: Want, path: str, error: OSError) -> None:
        if error.errno not in _ABSENT:
            self.collector.add_missing(
                want, path, NEEDS_ROOT if isinstance(error, PermissionError) else str(error.strerror)
            )

    def _names(self, want: Want, path: str) -> list[str]:
        if path not in self._listings:
            try:
                self._listings[path] = [entry.name for entry in self._folder.entries(path)]
            except OSError as error:
                self._note(want, path, error)
                self._listings[path] = []
        return self._listings[path]

    def _expand(self, want: Want, glob: str) -> list[str]:
        paths = [""]
        for part in glob.split("/")[1:]:
            if "*" in part:
                matches = _matcher(part).fullmatch
                paths = [f"{path}/{name}" for path in paths for name in self._names(want, path) if matches(name)]
            else:
                paths = [f"{path}/{part}" for path in paths]
        return paths

    def files(self, want: Want) -> None:
        paths = [path for glob in want.globs for path in self._expand(want, glob)]
        if want.how == "listing":
            self.collector.files[want] = dict.fromkeys(paths, "")
            return
        for path in paths:
            if path.startswith(("/proc/", "/sys/")):
                self._small(want, path)
            else:
                try:
                    self._file(want, path)
                except OSError as error:
                    self._note(want, path, error)

    def _file(self, want: Want, path: str) -> None:
        status = self._folder.stat(path)
        key = (path, status.st_ino, status.st_ctime_ns)
        if key in self._kept_before:
            self.kept[key] = self._kept_before[key]
            self.collector.add_kept(want, path, self.kept[key])
            return
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        with open(self._folder.open(path), "rb") as stream:
            if want.how != "file" or status.st_size > limits.FILE_BYTES:
                self.collector.add_stream(want, path, stream)
                return
            self.collector.add_bytes(want, path, stream.read())
        if status.st_ctime < self._settled_before and path in self.collector.files[want]:
            self.kept[key] = self.collector.files[want][path]

    def _small(self, want: Want, path: str) -> str:
        try:
            text = self._folder.read_small(path)
        except OSError as error:
            self._note(want, path, error)
            return ""
        self.collector.add_text(want, path, text)
        return text.strip()

    def cgroups(self, want: Want) -> None:
        base = next((base for base in _CGROUP_BASES if os.path.isdir(self._folder.root + base)), None)
        names = cgroups.CPUSET_FILES[1:] if base == _CGROUP_BASES[0] else cgroups.CPUSET_FILES
        for folder in self._cgroup_folders(want, base, 0) if base else ():
            has_cpuset = any(self._small(want, f"{folder}/{name}") for name in names)
            self._cgroups.append((want, folder, has_cpuset))

    def members(self) -> None:
        """Only a cgroup in which no process was seen has to be asked whether it has any."""
        running = self.collector.processes.container_ids()
        for want, folder, has_cpuset in self._cgroups:
            if (place := cgroups.place_of(folder)) and not (has_cpuset and place.container_id in running):
                self._small(want, f"{folder}/{cgroups.MEMBERS_FILE}")

    def _cgroup_folders(self, want: Want, folder: str, depth: int) -> Iterator[str]:
        """The pods' roots and the containers. Listing a cgroup is costly, so a container's is not listed."""
        try:
            children = [f"{folder}/{e.name}" for e in self._folder.entries(folder) if e.is_dir(follow_symlinks=False)]
        except OSError as error:
            self._note(want, folder, error)
            return
        for child in children:
            if cgroups.place_of(child):
                yield from (child, f"{child}/container") if "/crio-" in child else (child,)
            elif "kubepods" in child or depth < 2:
                yield from (child,) if cgroups.is_root(child) else ()
                yield from self._cgroup_folders(want, child, depth + 1)

    def processes(self, want: Want) -> None:
        table = self.collector.processes
        for pid in filter(str.isdecimal, self._names(want, "/proc")):
            self._small(want, f"/proc/{pid}/cgroup")
            self._small(want, f"/proc/{pid}/status")
            if table.is_kubelet(int(pid)):
                self._small(want, f"/proc/{pid}/cmdline")
            for tid in self._names(want, f"/proc/{pid}/task") if table.in_container(int(pid)) else ():
                self._small(want, f"/proc/{pid}/task/{tid}/status")


@cache
def _matcher(part: str) -> re.Pattern[str]:
    return re.compile(glob_regex(part))
