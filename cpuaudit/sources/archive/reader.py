"""Sorts the members of an archive into hosts, in one pass: `collect` bundles, sosreports and saved captures.

Only the wanted members are ever held.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from cpuaudit.errors import AuditError
from cpuaudit.model import file_names, limits
from cpuaudit.model.method import Method
from cpuaudit.sources import evidence, sampling
from cpuaudit.sources.archive import saved, streams
from cpuaudit.sources.archive.members import ArchiveMember, Budget, Slice, members_of, tar_index
from cpuaudit.sources.archive.tree import NAMESPACES, SYSTEM_FOLDERS, Tree, is_passed_over, is_unwanted
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import EvidenceSpec, How, Kind
from cpuaudit.sources.source import HostEvidence

_SPECS = (*evidence.SAMPLE, evidence.LOGS, *evidence.COLLECTED, *evidence.TOTALS, evidence.ROTATED_LOGS)
_SYSTEM_FOLDER = re.compile(f"(?<!/{NAMESPACES})(?=/(?:{'|'.join(SYSTEM_FOLDERS)})/)")
# Kubelet's flags can put these anywhere, and the flags may come later in the archive.
_MOVABLE = re.compile(r"/cpu_manager_state$|(?:kube|rancher/).*\.(?:ya?ml|conf|json)$|\.env$|/etc/.*kubelet[\w-]*$")
_MOST_MOVABLE_BYTES = 4 * limits.MIB
_MOST_HELD_LOG_BYTES = 48 * limits.MIB
_MOST_INDEXED = 20_000  # members of a tar that is treated as a folder

Logs = Callable[[], Iterator[tuple[str, IO[bytes]]]]  # gives each rotated log's path and content


def add_file(tree: Tree, name: str, shown_as: str, part: Slice, budget: Budget, depth: int = 1) -> None:
    """Add a file on disk to a folder. An archive is left unread, so that several can be read at once."""
    try:
        with part.open() as file:
            stream = streams.uncompressed(file)
            if not stream.is_archive:
                is_whole_file = part.offset == 0 and not stream.was_compressed
                tree.add_text(name, shown_as, stream, part.path if is_whole_file else None)
            elif indexed := index(shown_as, part, stream, budget, depth):
                tree.opened[name] = indexed
            else:
                tree.archives[name] = partial(read_slice, shown_as, part, budget, depth)
    except streams.DAMAGE as error:
        tree.add_unreadable(name, str(streams.cannot_read(shown_as, error)))


def index(shown_as: str, part: Slice, stream: Any, budget: Budget, depth: int = 1) -> Tree | None:
    """Treat an uncompressed tar of other archives, as a bundle is, like a folder. None for any other archive."""
    if stream.was_compressed or not stream.is_tar or depth > limits.ARCHIVE_DEPTH:
        return None
    members: list[tuple[ArchiveMember, Slice | None]] = []
    try:
        for member, where in tar_index(part):
            is_a_hosts_file = _SYSTEM_FOLDER.search(member.name + "/") or f"/{saved.MEMBER}" in member.name
            if is_a_hosts_file or not (where or member.is_folder) or len(members) > _MOST_INDEXED:
                return None
            members.append((member, where))
    except (AuditError, *streams.DAMAGE):
        return None  # reading it as a stream saves what can be saved
    tree = Tree(is_archive=True)
    for member, where in members:
        folder, _, name = member.name.rpartition("/")
        if any(map(is_passed_over, member.name.split("/"))):
            continue
        if where is None:
            tree.at(member.name)
        else:
            add_file(tree.at(folder), name, member.name[1:], where, budget, depth + 1)
    return tree


def read_slice(shown_as: str, part: Slice, budget: Budget, depth: int = 1) -> Tree:
    """Read an archive on disk. Its rotated logs are not held, since it can be read again."""

    def rotated_logs(prefix: str) -> Iterator[tuple[str, IO[bytes]]]:
        with part.open() as file:
            for member in members_of(streams.uncompressed(file), Budget(shown_as)):
                path = member.name.removeprefix(prefix)
                if (
                    member.content
                    and member.name.startswith(prefix)
                    and evidence.spec_for((evidence.ROTATED_LOGS,), path)
                ):
                    yield path, member.content

    with part.open() as file:
        return ArchiveReader(shown_as, budget, depth, read_again=rotated_logs).read(streams.uncompressed(file))


@dataclass
class _Host:
    """What has been read of one host so far."""

    collector: Collector = field(default_factory=lambda: Collector(_SPECS))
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


class ArchiveReader:
    """Reads one archive, and those inside it."""

    def __init__(
        self,
        name: str,
        budget: Budget,
        depth: int = 1,
        read_again: Callable[[str], Iterator[tuple[str, IO[bytes]]]] | None = None,
    ) -> None:
        self._name, self._budget, self._depth = name, budget, depth
        self._read_again = read_again  # gives a host's rotated logs, if the archive is on disk
        self._tree = Tree(is_archive=True)
        self._hosts: dict[str, _Host] = {}  # by the path of the host's root
        self._movable: dict[str, bytes] = {}
        self._movable_bytes = 0
        self._skipped: dict[str, str] = {}  # for each folder under a system folder, the root that it was taken to have

    def read(self, stream: Any) -> Tree:
        """Read all that can be read. What stops it early is recorded on the hosts that it may have cost evidence."""
        damage = None
        try:
            if self._depth > limits.ARCHIVE_DEPTH:
                raise AuditError(f"{self._name} nests archives more than {limits.ARCHIVE_DEPTH} deep; unpack it first")
            for member in members_of(stream, self._budget):
                self._add(member)
        except streams.DAMAGE:
            damage = (
                f"{self._name} is a {'zip' if stream.is_zip else 'tar'} file that is damaged or cut short; "
                f"copy it again"
            )
        except AuditError as error:
            damage = str(error)
        roots = _outermost(self._hosts)
        for prefix in roots:
            folder = self._tree.at(prefix)
            folder.host = partial(_ArchivedHost, self._capture_of(prefix), self._rotated_logs_of(prefix))
            folder.damage = damage
        self._report_skipped_outside(roots)
        if not roots:
            self._tree.damage = damage
        return self._tree

    def _report_skipped_outside(self, roots: list[str]) -> None:
        """Report files that were skipped as a host's own, but are no host's: someone named a folder dev or opt."""
        in_hosts = tuple(f"{root}/" for root in roots)
        for path, supposed_root in self._skipped.items():
            if f"{path}/".startswith(in_hosts):
                continue
            folder = self._tree.at(supposed_root)
            if folder.may_hold_a_host:  # otherwise the whole folder is reported
                name = path.removeprefix(supposed_root).split("/")[1]
                shown_as = f"{supposed_root}/{name}"[1:]
                folder.add_unreadable(name, f"{shown_as} is named like a system folder; unpack the archive first")

    def _add(self, member: ArchiveMember) -> None:
        name = member.name
        if any(map(is_passed_over, name.split("/"))):
            return
        located = _locate(name)
        if located:
            self._add_evidence(member, *located)
            return
        if member.content and _MOVABLE.search(name) and self._movable_bytes + member.size <= _MOST_MOVABLE_BYTES:
            data = self._movable[name] = member.content.read()
            self._movable_bytes += len(data)
            member = member._replace(content=io.BytesIO(data))
        if system_folder := _SYSTEM_FOLDER.search(name + "/" if member.is_folder else name):
            root = name[: system_folder.start()]
            folder = self._tree.at(root)
            if file_names.is_named_like_an_archive(name):
                # Not add_unreadable(): this is reported only if `folder` turns out to be no host's root.
                folder.unreadable[name.rpartition("/")[2]] = f"{name[1:]} is under a system folder; unpack it first"
            elif member.content and root not in self._hosts and not is_unwanted(name):
                self._skipped[name.rpartition("/")[0]] = root
        elif member.is_folder:
            self._tree.at(name)
        else:
            self._add_loose(member)

    def _add_loose(self, member: ArchiveMember) -> None:
        """Add a member that is not under a host's system folders."""
        path, _, name = member.name.rpartition("/")
        folder, shown_as = self._tree.at(path), member.name[1:]
        if member.content is None:
            folder.add_unreadable(name, f"{shown_as} is a link, which is not followed; pack what it points to")
            return
        try:
            if name.startswith(saved.MEMBER):
                folder.saved += saved.load(self._name, member.content)
                return
            stream = streams.uncompressed(member.content)
            if stream.is_archive:
                folder.opened[name] = ArchiveReader(shown_as, self._budget, self._depth + 1).read(stream)
            else:
                was_a_host = folder.has_loose_host
                folder.add_text(name, shown_as, stream)
                if folder.has_loose_host and not was_a_host:
                    self._count_loose_host(folder)
        except streams.DAMAGE as error:
            folder.add_unreadable(name, str(streams.cannot_read(shown_as, error)))

    def _count_loose_host(self, folder: Tree) -> None:
        try:
            self._budget.add_host()
        except AuditError:
            folder.texts.clear()
            raise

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
                    if evidence.spec_for((spec,), listed):
                        collector.add_kept(spec, listed, "")
            elif member.content and spec is evidence.ROTATED_LOGS:
                self._set_aside(host, path, member)
            elif member.content:
                collector.add_stream(spec, path, member.content)
            elif member.is_hard_link or spec.kind is Kind.STATE:
                collector.add_missing(spec, path, "the archive has a link in its place")
        except AuditError as error:
            host.lost = str(error)
        if spec.kind in (Kind.STATE, Kind.HOSTNAME) and before not in (None, collector.files[spec].get(path)):
            raise AuditError(f"{self._name} holds two different {path}, as if of two hosts; pack each in a folder")

    def _set_aside(self, host: _Host, path: str, member: ArchiveMember) -> None:
        """Put off searching a rotated log: it is read again from disk, or else held, if there is room."""
        content: Any = member.content
        if self._read_again:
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
        if self._read_again:
            return partial(self._read_again, prefix)
        return lambda: ((path, io.BytesIO(data)) for path, data in held.items())

    def _capture_of(self, prefix: str) -> Capture:
        host = self._hosts[prefix]
        collector = host.collector
        method = Method.BUNDLE if collector.is_from_collect else Method.ARCHIVE
        capture = collector.fill(Capture(self._name, method))
        followed: list[EvidenceSpec] = []
        # An environment file can name the configuration file, so following one flag can bring up another.
        while moved := [spec for spec in sampling.following_flags(_SPECS, capture) if spec not in (*_SPECS, *followed)]:
            followed += moved
            self._add_moved(collector, prefix, moved)
            capture = collector.fill(Capture(self._name, method))
        if host.lost:
            capture.missing.append(Missing(None, host.lost))
        return capture

    def _add_moved(self, collector: Collector, prefix: str, moved: list[EvidenceSpec]) -> None:
        for spec in moved:
            collector.files[spec] = {}
            if spec.kind is Kind.STATE:
                usual, collector.files[evidence.STATE] = collector.files[evidence.STATE], {}
                collector.files[spec] = {path: text for path, text in usual.items() if path == spec.patterns}
        for name, data in self._movable.items():
            path = name.removeprefix(prefix)
            if name.startswith(prefix) and (found := evidence.spec_for(tuple(moved), path)):
                collector.add_bytes(found, path, data)


def _locate(name: str) -> tuple[str, str, EvidenceSpec] | None:
    """Split a member's name into a host's root and a path on the evidence list."""
    if container_folder := re.match(r".*/var/log/pods/[^/]+/[^/]+(?=/)", name):
        name = container_folder[0]  # only the folders of pods' logs matter
    for top in _SYSTEM_FOLDER.finditer(name):
        prefix, path = name[: top.start()], name[top.start() :]
        if spec := evidence.spec_for(_SPECS, path):
            return prefix, path, spec
    return None


def _outermost(hosts: dict[str, _Host]) -> list[str]:
    """The roots of the hosts. A container's own /etc, somewhere under a host's /var, is not another host."""
    return [
        prefix
        for prefix in hosts
        if not any(prefix[: top.start()] in hosts for top in _SYSTEM_FOLDER.finditer(prefix + "/"))
    ]
