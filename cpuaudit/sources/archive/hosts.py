"""Accounts for everything in a Tree: each part gives hosts, or is reported as unread or as unused."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.model import file_names, identity
from cpuaudit.model.facts import Item
from cpuaudit.model.method import Method
from cpuaudit.sources import paste
from cpuaudit.sources.archive import must_gather
from cpuaudit.sources.archive.tree import NO_EVIDENCE, Tree
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import FilePlace, HostEvidence

_NO_HOST = "holds no host's files (such as var/lib/kubelet), no bundle and no CPU manager evidence; check the path"
_NO_KUBELET = "not judged, because no state file, kube-cpusets table or kubelet log is beside them"


class Location(NamedTuple):
    """Where a Tree is."""

    target: str
    names: tuple[str, ...] = ()  # the folders and archives from the target down
    wrappers: frozenset[int] = frozenset()  # the indexes of those that are only an archive's top folder
    inside_host: bool = False  # under a host's root

    def child(self, name: str) -> Location:
        return self._replace(names=(*self.names, name))

    @property
    def path(self) -> str:
        return "/".join(self.names) or self.target

    @property
    def bundle(self) -> str:
        """The folder of the hosts that one run of `collect` put side by side, the same whether packed or not."""
        names = list(dict.fromkeys(map(file_names.unpacked_name, self._without_renamed_top())))
        return "/".join(names[:-1] if names and file_names.collected(names[-1]) else names)

    def _without_renamed_top(self) -> tuple[str, ...]:
        is_in_hosts_archive = len(self.names) > 1 and file_names.collected(self.names[-2])
        return self.names[:-1] if is_in_hosts_archive and len(self.names) - 1 in self.wrappers else self.names

    @property
    def place(self) -> FilePlace:
        return FilePlace((*os.path.abspath(self.target).split("/"), *self.names), self.bundle)


class HostReader(NamedTuple):
    """Reads the hosts at one place."""

    location: Location
    read: Callable[[], list[HostEvidence]]


def readers(tree: Tree, location: Location) -> Iterator[HostReader]:
    """Yield a reader for each host, each archive that is still unread, each gap, and for all that is left."""
    walk = _Walk()
    yield from walk.readers(tree, location)
    listings = [text for text in walk.other_texts if text.of(Kind.API)]
    if nodes := paste.captures_of_nodes(listings):
        yield HostReader(location, lambda: [_listed_node(capture, location) for capture in nodes])
    walk.unused.update((text.name, _NO_KUBELET) for text in walk.other_texts if not (nodes and text.of(Kind.API)))
    if walk.unused:
        yield HostReader(location, lambda: [unused(location, f"{location.path} {_NO_HOST}", walk.unused)])


def read_all(read_tree: Callable[[], Tree], location: Location) -> list[HostEvidence]:
    """Read a tree and every host in it."""
    return [host for reader in readers(read_tree(), location) for host in reader.read()]


class _Walk:
    """Goes through a tree, and gathers what belongs to no host."""

    def __init__(self) -> None:
        self.unused: dict[str, str] = {}
        self.other_texts: list[paste.Text] = []

    def readers(self, tree: Tree, location: Location) -> Iterator[HostReader]:
        if tree.is_must_gather:
            yield HostReader(location, partial(_read_must_gather, tree, location))
            tree = replace(tree, folders={n: each for n, each in tree.folders.items() if n not in must_gather.FOLDERS})
        elif tree.is_bare:
            yield from self._bare(tree, location)
            return
        if tree.saved:
            yield HostReader(location, lambda: [_saved_host(each, location) for each in tree.saved])
        if tree.host:
            yield HostReader(location, partial(_read_host, tree.host, location, tree.damage))
        elif tree.damage:
            yield _gap(location, tree.damage)
        for name, reason in sorted(tree.unreadable.items()):
            yield _gap(location.child(name), reason)
        self.unused.update((location.child(name).path, NO_EVIDENCE) for name in tree.unused)
        texts = tree.texts
        if location.inside_host and "kubelet" in location.names[-1]:
            # The host has read this state file already, by following kubelet's --root-dir.
            texts = [each for each in texts if not each.name.endswith("/cpu_manager_state")]
        if any(text.is_about_a_host for text in texts):
            yield HostReader(location, lambda: [_located_text(each, location) for each in paste.captures_of(texts)])
        else:
            self.other_texts += texts
        yield from self._below(tree, location._replace(inside_host=location.inside_host or tree.host is not None))

    def _below(self, tree: Tree, location: Location) -> Iterator[HostReader]:
        if tree.is_archive and len(tree.folders) == 1 and not tree.archives:
            location = location._replace(wrappers=location.wrappers | {len(location.names)})
        for name, part in sorted((*tree.folders.items(), *tree.archives), key=lambda pair: pair[0]):
            if isinstance(part, Tree):
                yield from self.readers(part, location.child(name))
            else:
                yield HostReader(location.child(name), partial(read_all, part, location.child(name)))

    def _bare(self, tree: Tree, location: Location) -> Iterator[HostReader]:
        """Account for a folder or an archive without evidence. It is a gap if a name in it promises a host."""
        name = location.names[-1] if location.names else os.path.basename(os.path.abspath(location.target))
        is_empty = not (tree.unused or tree.folders or tree.archives)
        # A folder of screenshots may well be named worker-1, but an archive or an empty folder is a copy that failed.
        is_a_failed_copy = file_names.is_named_like_a_host(name) and (is_empty or tree.is_archive)
        if is_a_failed_copy or file_names.collected(name) or (is_empty and not location.names and not tree.is_archive):
            yield _gap(location, f"{location.path} {_NO_HOST}")
        else:
            yield from _Walk()._below(tree, location)  # only for its gaps, since one remark covers all of it
            self.unused[location.path] = NO_EVIDENCE


def pasted(capture: Capture) -> HostEvidence:
    """Make the host for a Capture of text. It is told from its namesakes by the line at which its evidence starts."""
    host = HostEvidence(capture)
    name, line = _start_of(capture)
    host.place = FilePlace((), f"{name}:{line}")
    return host


def _located_text(capture: Capture, location: Location) -> HostEvidence:
    """Make the host for text that was found in a folder. Its own file is a part of its path."""
    name, line = _start_of(capture)
    host = _located(HostEvidence(capture), location)
    host.place = FilePlace(location.child(name).place.path, f"{name}:{line}")
    return host


def _start_of(capture: Capture) -> tuple[str, int]:
    """Return the name of the file, and the line, at which a text's evidence starts."""
    items = (item for kind in (Kind.STATE, Kind.KUBE_CPUSETS, Kind.LOG) for item in capture.of(kind))
    first = next(items, Item(capture.source, ""))
    return os.path.basename(first.path), first.line


def unused(location: Location, complaint: str, remarks: dict[str, str]) -> HostEvidence:
    """Stand for files that hold no evidence. They become a note, or this complaint if the run has nothing else."""
    host = unread(location, complaint)
    host.place = location.place._replace(unused=tuple(remarks.items()))
    return host


def unread(location: Location, reason: str) -> HostEvidence:
    """Report something that could not be read as a host with a gap, so that it does not vanish."""
    capture = Capture(location.target, Method.FOLDER, missing=[Missing(None, reason)])
    if location.names and not file_names.collected(location.names[-1]):
        capture.add(Kind.HOSTNAME, Item(location.path, file_names.unpacked_name(location.names[-1])))
    return _located(HostEvidence(capture), location)


def _gap(location: Location, reason: str) -> HostReader:
    return HostReader(location, lambda: [unread(location, reason)])


def _listed_node(capture: Capture, location: Location) -> HostEvidence:
    host = HostEvidence(replace(capture, source=location.target))
    host.place = location.place._replace(is_listing=True)
    return host


def _saved_host(capture: Capture, location: Location) -> HostEvidence:
    """Make the host for a saved capture, which keeps its own system if it has one."""
    system = capture.system or identity.system_in_path(location.names, capture.hostname)
    host = HostEvidence(replace(capture, source=location.target, system=system))
    host.place = FilePlace((), location.bundle)
    return host


def _read_host(read: Callable[[], HostEvidence], location: Location, damage: str | None) -> list[HostEvidence]:
    try:
        host = read()
    except AuditError as error:
        return [unread(location, str(error))]
    if damage:
        host.capture.missing.append(Missing(None, damage))
    return [_located(host, location)]


def _read_must_gather(tree: Tree, location: Location) -> list[HostEvidence]:
    """Read a must-gather's nodes. Its own folders have random names, so they name no system."""
    hosts = list(map(HostEvidence, must_gather.captures_in(tree, location.target)))
    if not hosts:
        return [unread(location, f"{location.path} is a must-gather with no node in it; gather it again")]
    system = identity.system_in_path((name for name in location.names[:-1] if "must-gather" not in name), None)
    for host in hosts:
        host.capture.system, host.place = system, location.place
        if tree.damage:
            host.capture.missing.append(Missing(None, tree.damage))
    return hosts


def _located(host: HostEvidence, location: Location) -> HostEvidence:
    """Add what the path to a host says: its system, and in a bundle its name and the time."""
    capture = host.capture
    path = (os.path.basename(os.path.abspath(location.target)), *location.names)
    collected = next(filter(None, map(file_names.collected, reversed(path))), None)
    if collected and not capture.pasted:
        capture.taken_at = collected[1]
        if location.names or not capture.of(Kind.HOSTNAME):
            capture.add(Kind.HOSTNAME, Item(location.path, collected[0]))
    elif not capture.pasted:
        capture.taken_at = file_names.day_of_sosreport(path[-1])
    # A subcloud's bundle is named after it, whether that is the target, its top folder or a folder further down.
    names = [
        name
        for index, name in enumerate(path, -1)
        if file_names.collected(name) or (index >= 0 and index not in location.wrappers)
    ]
    if names and file_names.collected(names[-1]):
        host_folder = file_names.unpacked_name(names[-1])
        names = [name for name in names if file_names.unpacked_name(name) != host_folder]
    capture.source = location.target
    capture.system = identity.system_in_path(names, capture.hostname)
    host.place = location.place
    return host
