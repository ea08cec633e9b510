"""The sources behind paths: folders, archives and text."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cpuaudit.errors import AuditError
from cpuaudit.model.method import Method
from cpuaudit.sources import evidence, paste, sampling
from cpuaudit.sources.archive import hosts, reader, streams, tree
from cpuaudit.sources.archive.hosts import Location
from cpuaudit.sources.archive.members import Budget, Slice
from cpuaudit.sources.archive.tree import Tree
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.host.local import LocalReader
from cpuaudit.sources.source import HostEvidence

_DEEPEST_FOLDER = 16
_Read = Callable[[], list[HostEvidence]]


@dataclass
class FileSource:
    """One host whose evidence is in files, or the hosts of one bundle, which share their pod listings."""

    target: str
    reads: list[_Read]
    is_on_disk: bool = False  # so any process can read it

    @contextmanager
    def open(self) -> Iterator[list[HostEvidence]]:
        if len(self.reads) == 1:
            read_hosts = self.reads[0]()
        else:
            # Threads are enough here: the time goes into decompression, which runs outside the interpreter's lock.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                read_hosts = [host for found in pool.map(lambda read: read(), self.reads) for host in found]
        _share_listings([host.capture for host in read_hosts])
        yield read_hosts


class FolderHost(HostEvidence):
    """A folder of one host's files."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        specs = (*evidence.SAMPLE, evidence.LOGS, *evidence.COLLECTED)
        super().__init__(sampling.sample(LocalReader(folder), Capture(folder, Method.FOLDER), specs))

    def add_totals(self) -> None:
        LocalReader(self._folder).collect(evidence.TOTALS).fill(self.capture)

    def add_rotated_logs(self) -> bool:
        LocalReader(self._folder).collect([evidence.ROTATED_LOGS]).fill(self.capture)
        return bool(self.capture.of(Kind.ROTATED_LOG))


def demo_source() -> FileSource:
    def read() -> list[HostEvidence]:
        with (Path(__file__).parents[2] / "data/demo.tar.gz").open("rb") as file:
            return _read_archive("the demo capture", streams.uncompressed(file))

    return FileSource("the demo capture", [read])


def file_sources(paths: list[str], cleanup: ExitStack) -> Iterator[FileSource]:
    """The sources behind some paths. Text files that are given together are one host."""
    texts: list[tuple[str, Any, str | None]] = []
    for path in paths:
        name = "standard input" if path == "-" else path
        if path != "-" and os.path.isdir(path):
            yield from _sources_in(_folder_tree(path), path)
            continue
        try:
            # It is opened only once, as it may be a pipe.
            file = sys.stdin.buffer if path == "-" else cleanup.enter_context(open(path, "rb"))  # noqa: SIM115
            stream = streams.uncompressed(file)
        except streams.DAMAGE as error:
            yield FileSource(name, [partial(_fail, streams.cannot_read(name, error))])
            continue
        is_on_disk = path != "-" and os.path.isfile(path)
        if not stream.is_archive:
            texts.append((name, stream, path if is_on_disk and not stream.was_compressed else None))
        elif not is_on_disk:
            yield FileSource(name, [partial(_read_archive, name, stream)])
        else:
            file.close()  # a thousand targets must not hold a thousand files open
            yield from _archive_sources(path, stream)
    if texts:
        yield FileSource(", ".join(name for name, _, _ in texts), [partial(_read_texts, texts)])


def _archive_sources(path: str, stream: Any) -> Iterator[FileSource]:
    part, budget = Slice(path, 0, os.path.getsize(path)), Budget(path)
    if indexed := reader.index(path, part, stream, budget):
        yield from _sources_in(indexed, path)
    else:
        yield FileSource(
            path,
            [partial(hosts.read_all, partial(reader.read_slice, path, part, budget), Location(path))],
            is_on_disk=True,
        )


def _sources_in(found: Tree, target: str) -> Iterator[FileSource]:
    bundles: dict[tuple[str, ...], list[_Read]] = {}
    for part in hosts.readers(found, Location(target)):
        bundles.setdefault(part.place.bundle, []).append(part.read)
    return (FileSource(target, reads, is_on_disk=True) for reads in bundles.values())


def _folder_tree(folder: str, depth: int = 0) -> Tree:
    """Sort a folder on disk. No link is followed."""
    found = Tree()
    try:
        if depth > _DEEPEST_FOLDER:
            raise OSError(0, f"it is more than {_DEEPEST_FOLDER} folders deep")
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not tree.is_passed_over(entry.name)]
    except OSError as error:
        return Tree(damage=str(streams.cannot_read(folder, error)))
    has_root_folder = any(entry.name in tree.ROOT_FOLDERS and entry.is_dir(follow_symlinks=False) for entry in entries)
    if has_root_folder and os.path.basename(folder) != tree.NAMESPACES:
        found.host = partial(FolderHost, folder)
        entries = [entry for entry in entries if entry.name not in tree.SYSTEM_FOLDERS]
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            found.folders[entry.name] = _folder_tree(entry.path, depth + 1)
        elif entry.is_file(follow_symlinks=False):
            part = Slice(entry.path, 0, entry.stat().st_size)
            reader.add_file(found, entry.name, entry.path, part, Budget(entry.path))
        elif entry.is_symlink():
            found.add_unreadable(entry.name, f"{entry.path} is a link, which is not followed; scan what it points to")
        else:
            found.add_unreadable(entry.name, f"{entry.path} is not a regular file")
    return found


def _fail(error: AuditError) -> list[HostEvidence]:
    raise error


def _read_archive(name: str, stream: Any) -> list[HostEvidence]:
    return hosts.read_all(partial(reader.ArchiveReader(name, Budget(name)).read, stream), Location(name))


def _read_texts(texts: list[tuple[str, Any, str | None]]) -> list[HostEvidence]:
    read, unusable = [], []
    for name, stream, path in texts:
        try:
            read += streams.read_text(name, stream, path)
        except streams.DAMAGE as error:
            raise streams.cannot_read(name, error) from None
        except paste.NoEvidence as error:
            unusable.append(error)
    if not read:
        raise unusable[0]
    captures = paste.captures_of(read)
    for capture in captures:
        capture.missing += (Missing(None, str(error)) for error in unusable)
    return [HostEvidence(capture) for capture in captures]


def _share_listings(captures: list[Capture]) -> None:
    """Give each host of a bundle the pod listings, which only the system's active controller has."""
    listings = {
        each.system: each.of(Kind.API) for each in captures if each.method is Method.BUNDLE and each.of(Kind.API)
    }
    for capture in captures:
        if capture.system in listings and not capture.of(Kind.API):
            capture.items[Kind.API] = listings[capture.system]
