"""Accounts for everything in a Tree: each part gives hosts, or is reported as unread."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model import file_names, identity
from cpuaudit.model.facts import Item
from cpuaudit.model.method import Method
from cpuaudit.sources import paste
from cpuaudit.sources.archive import must_gather
from cpuaudit.sources.archive.tree import Tree
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import HostEvidence

NO_HOST = "holds no host's files (such as var/lib/kubelet), no bundle and no CPU manager evidence"


class Location(NamedTuple):
    """Where a Tree is."""

    target: str
    names: tuple[str, ...] = ()  # the folders and archives from the target down
    wrappers: frozenset[int] = frozenset()  # the indexes of those that are only an archive's top folder
    inside_host: bool = False  # under a host's root, where most things are not hosts
    notes: tuple[str, ...] = ()

    def child(self, name: str) -> Location:
        return self._replace(names=(*self.names, name))

    @property
    def path(self) -> str:
        return "/".join(self.names) or self.target

    @property
    def bundle(self) -> tuple[str, ...]:
        """A key by which to group the hosts that one run of `collect` put side by side."""
        names = self.names[:-1] if len(self.names) - 1 in self.wrappers else self.names
        return names[:-1] if names and file_names.collected(names[-1]) else self.names


class HostReader(NamedTuple):
    """Reads the hosts at one place."""

    place: Location
    read: Callable[[], list[HostEvidence]]


def readers(tree: Tree, place: Location) -> Iterator[HostReader]:
    """A reader for each host, for each archive that has not been read, and for each part that cannot be."""
    if not tree.may_hold_a_host:
        if not place.inside_host:
            yield _unread(place, f"{place.path} {NO_HOST}; check it")
        return
    if tree.is_must_gather:
        yield HostReader(place, partial(_read_must_gather, tree, place))
        others = {name: each for name, each in tree.folders.items() if name not in must_gather.FOLDERS}
        tree = replace(tree, folders={name: each for name, each in others.items() if each.may_hold_a_host})
    if tree.saved:
        yield HostReader(place, lambda: [_saved_host(each, place) for each in tree.saved])
    if tree.host:
        yield HostReader(place, partial(_read_host, tree.host, place, tree.damage))
    elif tree.damage and (tree.is_archive or not place.inside_host):
        yield _unread(place, tree.damage)
    # Deeper inside a host, a loose state file is that host's own, under kubelet's --root-dir.
    if tree.has_loose_host and not place.inside_host:
        yield HostReader(place, partial(_read_loose, tree.texts, place))
    yield from _readers_below(tree, place._replace(inside_host=place.inside_host or tree.host is not None))


def _readers_below(tree: Tree, place: Location) -> Iterator[HostReader]:
    archives = sorted((*tree.archives, *tree.opened))
    if tree.is_archive and len(tree.folders) == 1 and not archives:
        place = place._replace(wrappers=place.wrappers | {len(place.names)})
    packed = {file_names.unpacked_name(name): name for name in archives}
    unpacked = {name for name in packed if name in tree.folders and tree.folders[name].may_hold_a_host}
    for name, folder in sorted(tree.folders.items()):
        if name in unpacked:
            note = f"{packed[name]} was not read, since its unpacked folder is beside it"
            yield from readers(folder, place.child(name)._replace(notes=(*place.notes, note)))
        elif name not in packed:
            yield from readers(folder, place.child(name))
    for name in archives:
        if file_names.unpacked_name(name) in unpacked:
            continue
        if name in tree.opened:
            yield from readers(tree.opened[name], place.child(name))
        else:
            yield HostReader(place.child(name), partial(read_all, tree.archives[name], place.child(name)))
    for name, reason in sorted(tree.unreadable.items()):
        if name in tree.unreadable_archives or not place.inside_host:
            yield _unread(place.child(name), reason)


def read_all(read_tree: Callable[[], Tree], place: Location) -> list[HostEvidence]:
    """Read a tree and every host in it."""
    return [host for reader in readers(read_tree(), place) for host in reader.read()]


def _saved_host(capture: Capture, place: Location) -> HostEvidence:
    """A host of a saved capture, which keeps its own system if it has one."""
    system = capture.system or identity.system_in_path(place.names, capture.hostname)
    return HostEvidence(replace(capture, source=place.target, system=system))


def _read_host(read: Callable[[], HostEvidence], place: Location, damage: str | None) -> list[HostEvidence]:
    try:
        host = read()
    except AuditError as error:
        return _unread(place, str(error)).read()
    if damage:
        host.capture.missing.append(Missing(None, damage))
    return [_located(host, place)]


def _read_must_gather(tree: Tree, place: Location) -> list[HostEvidence]:
    """Read a must-gather's nodes. Its own folders have random names, so they name no system."""
    captures = must_gather.captures_in(tree, place.target)
    if not captures:
        return _unread(place, f"{place.path} is a must-gather with no node in it; check it").read()
    for capture in captures:
        capture.system = identity.system_in_path([n for n in place.names[:-1] if "must-gather" not in n], None)
        if tree.damage:
            capture.missing.append(Missing(None, tree.damage))
    return list(map(HostEvidence, captures))


def _read_loose(texts: list[paste.Text], place: Location) -> list[HostEvidence]:
    """Read a folder's loose files as one host, or as one each if they contradict each other."""
    try:
        captures = paste.captures_of(texts)
    except UsageError:
        captures = [capture for text in texts if text.is_about_a_host for capture in paste.captures_of([text])]
    return [_located(HostEvidence(capture), place) for capture in captures]


def _unread(place: Location, reason: str) -> HostReader:
    """Report something that could not be read as a host with a gap, so that it does not vanish."""

    def read() -> list[HostEvidence]:
        capture = Capture(place.target, Method.FOLDER, missing=[Missing(None, reason)])
        if place.names and not file_names.collected(place.names[-1]):
            capture.add(Kind.HOSTNAME, Item(place.path, file_names.unpacked_name(place.names[-1])))
        return [_located(HostEvidence(capture), place)]

    return HostReader(place, read)


def _located(host: HostEvidence, place: Location) -> HostEvidence:
    """Add what the path to a host says: its system, and in a bundle its name and the time."""
    capture = host.capture
    own_name = os.path.basename(os.path.abspath(place.target))
    collected = next(filter(None, map(file_names.collected, reversed((own_name, *place.names)))), None)
    if collected and (capture.method is not Method.PASTE):
        capture.taken_at = collected[1]
        if place.names or not capture.of(Kind.HOSTNAME):
            capture.add(Kind.HOSTNAME, Item(place.path, collected[0]))
    # A subcloud's bundle is named after it, whether that is the target, its top folder or a folder further down.
    names = [
        name
        for index, name in enumerate((own_name, *place.names), -1)
        if file_names.collected(name) or (index >= 0 and index not in place.wrappers)
    ]
    if names and file_names.collected(names[-1]):
        host_folder = file_names.unpacked_name(names[-1])
        names = [name for name in names if file_names.unpacked_name(name) != host_folder]
    capture.source = place.target
    capture.system = identity.system_in_path(names, capture.hostname)
    capture.notes += place.notes
    return host
