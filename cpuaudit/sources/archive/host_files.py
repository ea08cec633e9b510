"""Gathers the evidence of the hosts in one archive, as its members go by. Only the wanted ones are ever held."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from cpuaudit.errors import AuditError
from cpuaudit.model import limits
from cpuaudit.model.method import Method
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.archive import streams
from cpuaudit.sources.archive.members import ArchiveMember, Budget, Slice, members_of
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import EvidenceSpec, How, Kind, SpecList
from cpuaudit.sources.source import HostEvidence

SPECS = SpecList((*evidence.SAMPLE, evidence.LOGS, *evidence.COLLECTED, *evidence.TOTALS, evidence.ROTATED_LOGS))
# The evidence is under these. A folder is a host's root if it has any.
SYSTEM_FOLDERS = ("etc", "var", "proc", "sys", "run", "opt", "usr", "lib", "sos_commands")
# All that is in these folders of a root belongs to that host, even an old bundle or a copy of its /etc.
OWN_FOLDERS = (
    *SYSTEM_FOLDERS,
    *("bin", "boot", "dev", "home", "lib64", "media", "mnt", "root", "sbin", "snap", "srv", "tmp"),
    *("data", "ostree", "pxeboot", "scratch", "sysroot", "www", "sos_logs", "sos_reports", "sos_strings"),
)
BEFORE_SYSTEM_FOLDER = re.compile(f"(?=/(?:{'|'.join(SYSTEM_FOLDERS)})/)")
_BEFORE_OWN_FOLDER = re.compile(f"(?=/(?:{'|'.join(OWN_FOLDERS)})/)")
# Kubelet's flags can put these anywhere, and the flags may come later in the archive.
_MOVABLE = re.compile(r"/cpu_manager_state$|(?:kube|rancher/).*\.(?:ya?ml|conf|json)$|\.env$|/etc/.*kubelet[\w-]*$")
_CONTAINERS_LOG_FOLDER = re.compile(r".*/var/log/pods/[^/]+/[^/]+(?=/)")
_MOST_MOVABLE_BYTES = 4 * limits.MIB
_MOST_HELD_LOG_BYTES = 48 * limits.MIB

Logs = Callable[[], Iterator[tuple[str, IO[bytes]]]]  # gives each rotated log's path and content


@dataclass
class _Host:
    """What has been read of one host so far."""

    collector: Collector = field(default_factory=lambda: Collector(SPECS))
    rotated: dict[str, bytes] = field(default_factory=dict)
    lost: str | None = None  # why the rest of its evidence was not taken


class _ArchivedHost(HostEvidence):
    """A host whose rotated logs are searched only if they turn out to be wanted."""

    def __init__(self, capture: Capture, rotated_logs: Logs | None) -> None:
        super().__init__(capture)
        self._rotated_logs = rotated_logs

    def add_rotated_logs(self) -> bool:
        if self._rotated_logs is None:
            return False
        collector = Collector([evidence.ROTATED_LOGS])
        with suppress(*streams.DAMAGE):  # the first pass reported it
            for path, content in self._rotated_logs():
                collector.add_stream(evidence.ROTATED_LOGS, path, content)
        collector.fill(self.capture)
        return True


class HostFiles:
    """The hosts of one archive, by the paths of their roots."""

    def __init__(self, name: str, budget: Budget, on_disk: Slice | None) -> None:
        self._name, self._budget, self._on_disk = name, budget, on_disk
        self._hosts: dict[str, _Host] = {}
        self._movable: dict[str, bytes] = {}
        self._movable_bytes = 0

    def own_folder_of(self, name: str) -> str | None:
        """Return the folder that a member is in, if that is one of the own folders of a host seen so far."""
        tops = (top.start() for top in _BEFORE_OWN_FOLDER.finditer(name))
        return next((name[: name.index("/", top + 1)] for top in tops if name[:top] in self._hosts), None)

    def readers(self) -> dict[str, Callable[[], HostEvidence]]:
        """Return a reader for each root. A container's own /etc, somewhere in a host's /var, is not another host."""
        roots = (root for root in self._hosts if not self.own_folder_of(root + "/"))
        return {root: partial(_ArchivedHost, self._capture_of(root), self._rotated_logs_of(root)) for root in roots}

    def take(self, member: ArchiveMember) -> ArchiveMember | None:
        """Keep a member if it is on the evidence list. Otherwise return it, still to be read."""
        if located := _locate(member.name):
            self._add_evidence(member, *located)
            return None
        has_room = self._movable_bytes + member.size <= _MOST_MOVABLE_BYTES
        if member.content and has_room and _MOVABLE.search(member.name):
            data = self._movable[member.name] = member.content.read()
            self._movable_bytes += len(data)
            return member._replace(content=io.BytesIO(data))
        return member

    def _add_evidence(self, member: ArchiveMember, prefix: str, path: str, spec: EvidenceSpec) -> None:
        if prefix not in self._hosts:
            self._budget.add_host()
            self._hosts[prefix] = _Host()
        host = self._hosts[prefix]
        if host.lost:
            return
        collector, before = host.collector, host.collector.files[spec].get(path)
        try:
            if spec.how is How.LISTING:
                # An archive need not have entries for folders, so a pod's is known from its containers'.
                for listed in (path, path.rpartition("/")[0]):
                    if spec.matches(listed):
                        collector.add_kept(spec, listed, "")
            elif member.content and spec is evidence.ROTATED_LOGS:
                self._set_aside(host, path, member)
            elif member.content:
                collector.add_stream(spec, path, member.content)
            elif member.kind == "hard link" or spec.kind is Kind.STATE:
                collector.add_missing(spec, path, "the archive has a link in its place")
        except AuditError as error:
            host.lost = str(error)
        if spec.kind in (Kind.STATE, Kind.HOSTNAME) and before not in (None, collector.files[spec].get(path)):
            raise AuditError(f"{self._name} holds two different {path}, as if of two hosts; pack each in a folder")

    def _set_aside(self, host: _Host, path: str, member: ArchiveMember) -> None:
        """Put off searching a rotated log: it is read again from disk, or else held, if there is room."""
        content: Any = member.content
        if self._on_disk:
            host.rotated[path] = b""
        elif self._budget.held_log_bytes + member.size <= _MOST_HELD_LOG_BYTES:
            host.rotated[path] = content.read()
            self._budget.held_log_bytes += member.size
        else:
            host.collector.add_stream(evidence.ROTATED_LOGS, path, content)

    def _rotated_logs_of(self, prefix: str) -> Logs | None:
        held = self._hosts[prefix].rotated
        if not held:
            return None
        if self._on_disk:
            return partial(_read_rotated_logs, self._on_disk, prefix)
        return partial(_held_logs, held)

    def _capture_of(self, prefix: str) -> Capture:
        host = self._hosts[prefix]
        collector = host.collector
        method = Method.BUNDLE if collector.is_from_collect else Method.ARCHIVE
        capture = collector.fill(Capture(self._name, method))
        followed: list[EvidenceSpec] = []
        # An environment file can name the configuration file, so following one flag can bring up another.
        while moved := [spec for spec in sampling.following_flags(SPECS, capture) if spec not in (*SPECS, *followed)]:
            followed += moved
            self._add_moved(collector, prefix, SpecList(moved))
            capture = collector.fill(Capture(self._name, method))
        if host.lost:
            capture.missing.append(Missing(None, host.lost))
        return capture

    def _add_moved(self, collector: Collector, prefix: str, moved: SpecList) -> None:
        for spec in moved:
            collector.files[spec] = {}
            if spec.kind is Kind.STATE:
                usual, collector.files[evidence.STATE] = collector.files[evidence.STATE], {}
                collector.files[spec] = {path: text for path, text in usual.items() if path == spec.patterns}
        for name, data in self._movable.items():
            path = name.removeprefix(prefix)
            if name.startswith(prefix) and (found := moved.spec_for(path)):
                collector.add_bytes(found, path, data)


def _locate(name: str) -> tuple[str, str, EvidenceSpec] | None:
    """Split a member's name into a host's root and a path on the evidence list."""
    if container_folder := _CONTAINERS_LOG_FOLDER.match(name):
        name = container_folder[0]  # only the folders of pods' logs matter
    for top in BEFORE_SYSTEM_FOLDER.finditer(name):
        prefix, path = name[: top.start()], name[top.start() :]
        if spec := SPECS.spec_for(path):
            return prefix, path, spec
    return None


def _held_logs(held: dict[str, bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    return ((path, io.BytesIO(data)) for path, data in held.items())


def _read_rotated_logs(archive: Slice, root: str) -> Iterator[tuple[str, IO[bytes]]]:
    with archive.open() as file:
        for member in members_of(streams.uncompressed(file), Budget(archive.path)):
            path = member.name.removeprefix(root)
            if member.content and member.name.startswith(root) and evidence.ROTATED_LOGS.matches(path):
                yield path, member.content
