"""Lists a folder on disk as members, like those of an archive. No link is followed."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

from cpuaudit.model.method import Method
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.archive import host_files
from cpuaudit.sources.archive.members import ArchiveMember, Slice, symlink
from cpuaudit.sources.archive.tree import is_never_evidence, is_too_deep
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.host.local import LocalReader
from cpuaudit.sources.source import HostEvidence


class FolderHost(HostEvidence):
    """A host whose root is a folder on disk."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        specs = (*evidence.SAMPLE, evidence.LOGS, *evidence.COLLECTED)
        super().__init__(sampling.sample(LocalReader(folder), Capture(folder, Method.FOLDER), specs))

    def add_totals(self) -> None:
        LocalReader(self._folder).collect(evidence.TOTALS).fill(self.capture)

    def add_rotated_logs(self) -> bool:
        LocalReader(self._folder).collect([evidence.ROTATED_LOGS]).fill(self.capture)
        return bool(self.capture.of(Kind.ROTATED_LOG))


def members_in(top: str, name: str = "") -> Iterator[ArchiveMember]:
    """Yield all that is in a folder. A host's root is one member: its evidence is read by path, which is faster."""
    path = top + name
    try:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        yield ArchiveMember(name, "unreadable", detail=f"cannot read {path}: {error.strerror}; check the folder")
        return
    is_a_hosts_root = any(entry.name in host_files.SYSTEM_FOLDERS for entry in entries) and _has_evidence(path)
    yield ArchiveMember(name, "host's root" if is_a_hosts_root else "folder", detail=path)
    own_folders = host_files.OWN_FOLDERS if is_a_hosts_root else ()
    for entry in entries:
        inner = f"{name}/{entry.name}"
        if entry.is_symlink():
            yield symlink(inner, os.path.relpath(os.path.realpath(entry.path), os.path.realpath(path)))
        elif entry.is_file():
            size = entry.stat().st_size
            yield ArchiveMember(inner, "file", size, on_disk=Slice(entry.path, 0, size))
        elif not entry.is_dir():
            yield ArchiveMember(inner, "special")
        elif entry.name in own_folders or is_never_evidence(entry.name) or is_too_deep(inner):
            yield ArchiveMember(inner, "folder")
        else:
            yield from members_in(top, inner)


def _has_evidence(root: str) -> bool:
    patterns = (glob.escape(root) + pattern for spec in host_files.SPECS for pattern in spec.globs)
    return any(next(glob.iglob(pattern), None) for pattern in patterns)
