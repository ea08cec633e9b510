"""Sorts a stream of members into a Tree. A folder and an archive go the same way, so packing changes nothing."""

from __future__ import annotations

import io
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

from cpuaudit.errors import AuditError
from cpuaudit.model import file_names, limits
from cpuaudit.sources.archive import folders, saved, streams
from cpuaudit.sources.archive.host_files import BEFORE_SYSTEM_FOLDER, OWN_FOLDERS, SYSTEM_FOLDERS, HostFiles
from cpuaudit.sources.archive.members import TAR, ArchiveMember, Budget, NoArchive, Slice, members_of, tar_index
from cpuaudit.sources.archive.tree import Tree, is_never_evidence, is_too_deep

_MOST_INDEXED = 20_000  # members of a tar that is treated as a folder
_MOST_UNDECIDED_BYTES = 16 * limits.MIB


def sort_folder(path: str) -> Tree:
    """Sort a folder on disk. The archives in it are left unread, so that several can be read at once."""
    top = path.rstrip("/") or "/."
    return Sorter(path, None, depth=0, shown_in=f"{top}/").sort(folders.members_in(top), "folder")


def sort_archive(name: str, stream: Any, budget: Budget, depth: int = 1, on_disk: Slice | None = None) -> Tree:
    """Read an archive from start to end, with those inside it."""
    return Sorter(name, budget, depth, on_disk).sort(members_of(stream, budget), stream.archive_form)


def open_archive(name: str, stream: Any, on_disk: Slice, budget: Budget, depth: int = 1) -> Tree | partial[Tree]:
    """Sort an archive on disk now, if it is only a plain tar of other files, as a bundle is. Or return its reader."""
    if stream.archive_form == TAR and not stream.was_compressed and (members := _index(on_disk)):
        return Sorter(name, budget, depth).sort(members, TAR)
    return partial(_sort_slice, name, on_disk, budget, depth)


def _index(archive: Slice) -> list[ArchiveMember] | None:
    members = []
    try:
        for member in islice(tar_index(archive), _MOST_INDEXED):
            is_a_hosts_file = BEFORE_SYSTEM_FOLDER.search(member.name + "/") or f"/{saved.MEMBER}" in member.name
            if is_a_hosts_file or (member.kind == "file" and not member.on_disk):
                return None
            members.append(member)
    except (AuditError, *streams.DAMAGE):
        return None  # reading it as a stream saves what can be saved
    return members if len(members) < _MOST_INDEXED else None


def _sort_slice(name: str, on_disk: Slice, budget: Budget, depth: int) -> Tree:
    with on_disk.open() as file:
        return sort_archive(name, streams.uncompressed(file), budget, depth, on_disk)


class Sorter:
    """Sorts the members of one folder or archive."""

    def __init__(
        self, name: str, budget: Budget | None, depth: int, on_disk: Slice | None = None, shown_in: str = ""
    ) -> None:
        self._name, self._depth, self._shown_in = name, depth, shown_in
        self._budget = budget  # None in a folder, where each file has its own
        self._hosts = HostFiles(name, budget or Budget(name), on_disk)
        self._tree = Tree(is_archive=depth > 0)
        self._roots: list[str] = []
        self._files: set[str] = set()
        self._links: list[ArchiveMember] = []
        # Files under a folder such as etc, before anything shows whether that is a host's. Nearly always it is.
        self._undecided: list[ArchiveMember] = []
        self._undecided_bytes = 0

    def sort(self, members: Iterable[ArchiveMember], form: str) -> Tree:
        """Read all that can be read. What stops it early is recorded on the hosts that it may have cost evidence."""
        damage = None
        try:
            if self._depth > limits.ARCHIVE_DEPTH:
                raise AuditError(f"{self._name} is over the limit of {limits.ARCHIVE_DEPTH} nested archives; unpack it")
            for member in members:
                self._add(member)
            for member in self._undecided:
                if not self._hosts.own_folder_of(member.name):
                    self._add_loose(member)
        except NoArchive:
            return self._tree
        except streams.DAMAGE:
            damage = f"{self._name} is a {form} that is damaged or cut short; copy it again"
        except AuditError as error:
            damage = str(error)
        readers = self._hosts.readers()
        for root, read in readers.items():
            folder = self._tree.at(root)
            folder.host, folder.damage = read, damage or folder.damage
            self._roots.append(root)
        if not readers:
            self._tree.damage = damage or self._tree.damage
        for link in self._links:
            self._add_link(link)
        for root in self._roots:
            self._leave_to_host(root)
        return self._tree

    def _shown(self, name: str) -> str:
        return self._shown_in + name[1:]

    def _add(self, member: ArchiveMember) -> None:
        name = member.name
        if any(map(is_never_evidence, name.split("/"))):
            return
        if is_too_deep(name):
            folder = "/".join(name.split("/")[: limits.FOLDER_DEPTH + 1])
            reason = f"{self._shown(folder)} is over the limit of {limits.FOLDER_DEPTH} folders deep; scan it by itself"
            member = ArchiveMember(folder, "unreadable", detail=reason)
        if member.kind == "host's root":
            self._tree.at(name).host = partial(folders.FolderHost, member.detail)
            self._roots.append(name)
            return
        with ExitStack() as stack:
            try:
                if member.on_disk:
                    member = member._replace(content=stack.enter_context(member.on_disk.open()))
            except OSError as error:
                member = ArchiveMember(name, "unreadable", detail=str(streams.cannot_read(self._shown(name), error)))
            if other := self._hosts.take(member):
                self._add_other(other)

    def _add_other(self, member: ArchiveMember) -> None:
        """Add a member that is not on the evidence list."""
        name, content = member.name, member.content
        has_room = self._undecided_bytes + member.size < _MOST_UNDECIDED_BYTES
        if own_folder := self._hosts.own_folder_of(name):
            self._tree.at(own_folder)
        elif content and has_room and BEFORE_SYSTEM_FOLDER.search(name):
            self._undecided.append(member._replace(content=io.BytesIO(content.read())))
            self._undecided_bytes += member.size
        else:
            self._add_loose(member)

    def _add_loose(self, member: ArchiveMember) -> None:
        """Add a member that is no host's own."""
        path, _, name = member.name.rpartition("/")
        folder = self._tree.at(path)
        if member.kind == "folder":
            self._tree.at(member.name)
        elif member.kind == "unreadable":
            self._tree.at(member.name).damage = member.detail
        elif member.kind in ("symlink", "hard link"):
            self._links.append(member)
        elif member.content is None:
            folder.unused.append(name)
        else:
            self._files.add(member.name)
            try:
                self._add_file(folder, name, member)
            except streams.DAMAGE as error:
                folder.unreadable[name] = str(streams.cannot_read(self._shown(member.name), error))

    def _add_file(self, folder: Tree, name: str, member: ArchiveMember) -> None:
        shown_as, on_disk, content = self._shown(member.name), member.on_disk, member.content
        budget = self._budget or Budget(shown_as)
        if content and name.startswith(saved.MEMBER):
            try:
                folder.saved += saved.load(self._name, content)
            except AuditError as error:
                folder.damage = str(error)
            return
        stream = streams.uncompressed(content)
        if stream.archive_form and on_disk:
            folder.archives.append((name, open_archive(shown_as, stream, on_disk, budget, self._depth + 1)))
        elif stream.archive_form:
            folder.archives.append((name, sort_archive(shown_as, stream, budget, self._depth + 1)))
        else:
            was_a_host = folder.has_loose_host
            is_whole_file = on_disk and on_disk.offset == 0 and not stream.was_compressed
            folder.add_text(name, shown_as, stream, on_disk.path if on_disk and is_whole_file else None)
            if folder.has_loose_host and not was_a_host:
                try:
                    budget.add_host()
                except AuditError:
                    folder.texts.clear()
                    raise

    def _add_link(self, link: ArchiveMember) -> None:
        """Report a link, unless what it points to is read anyway, or it is one of a host's own."""
        path, _, name = link.name.rpartition("/")
        is_read = link.detail and (link.detail in self._files or self._tree.has_folder(link.detail))
        promises_a_host = file_names.is_named_like_a_host(name) or file_names.is_named_like_an_archive(name)
        if not is_read and (promises_a_host or path not in self._roots):
            reason = f"{self._shown(link.name)} is a link, which is not followed; scan what it points to"
            self._tree.at(path).unreadable[name] = reason

    def _leave_to_host(self, root: str) -> None:
        """Drop what was found in a host's own folders, some of it before the host was known."""
        folder = self._tree.at(root)
        for name in sorted(folder.folders.keys() & OWN_FOLDERS):
            del folder.folders[name]
            if name not in SYSTEM_FOLDERS:
                folder.unused.append(name)
