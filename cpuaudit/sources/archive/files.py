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
from cpuaudit.model import file_names, identity
from cpuaudit.model.method import Method
from cpuaudit.sources import paste
from cpuaudit.sources.archive import hosts, sorter, streams
from cpuaudit.sources.archive.hosts import Location
from cpuaudit.sources.archive.members import Budget, Slice
from cpuaudit.sources.archive.tree import NO_EVIDENCE, Tree
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import HostEvidence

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
        _share_listings(read_hosts)
        yield read_hosts


def demo_source() -> FileSource:
    def read() -> list[HostEvidence]:
        with (Path(__file__).parents[2] / "data/demo.tar.gz").open("rb") as file:
            return _read_archive("the demo capture", streams.uncompressed(file))

    return FileSource("the demo capture", [read])


def file_sources(paths: list[str], cleanup: ExitStack) -> Iterator[FileSource]:
    """Yield the sources behind some paths. Text files that are given together are read together."""
    texts: list[tuple[str, Any, str | None]] = []
    for path in paths:
        name = identity.name_of_path(path)
        if path != "-" and os.path.isdir(path):
            yield from _sources_in(sorter.sort_folder(path), path)
            continue
        try:
            # It is opened only once, as it may be a pipe.
            file = sys.stdin.buffer if path == "-" else cleanup.enter_context(open(path, "rb"))  # noqa: SIM115
            stream = streams.uncompressed(file)
        except streams.DAMAGE as error:
            yield FileSource(name, [partial(_read_nothing, name, str(streams.cannot_read(name, error)))])
            continue
        is_on_disk = path != "-" and os.path.isfile(path)
        if not stream.archive_form:
            texts.append((name, stream, path if is_on_disk and not stream.was_compressed else None))
        elif not is_on_disk:
            yield FileSource(name, [partial(_read_archive, name, stream)])
        else:
            file.close()  # a thousand targets must not hold a thousand files open
            yield from _sources_in(
                sorter.open_archive(path, stream, Slice(path, 0, os.path.getsize(path)), Budget(path)), path
            )
    if texts:
        yield FileSource(", ".join(name for name, _, _ in texts), [partial(_read_texts, texts)])


def _sources_in(found: Tree | Callable[[], Tree], target: str) -> Iterator[FileSource]:
    if not isinstance(found, Tree):
        yield FileSource(target, [partial(hosts.read_all, found, Location(target))], is_on_disk=True)
        return
    bundles: dict[str, list[_Read]] = {}
    for part in hosts.readers(found, Location(target)):
        bundles.setdefault(part.location.bundle, []).append(part.read)
    yield from (FileSource(target, reads, is_on_disk=True) for reads in bundles.values())


def _read_nothing(name: str, reason: str) -> list[HostEvidence]:
    return [hosts.unread(Location(name), reason)]


def _read_archive(name: str, stream: Any) -> list[HostEvidence]:
    return hosts.read_all(partial(sorter.sort_archive, name, stream, Budget(name)), Location(name))


def _read_texts(files: list[tuple[str, Any, str | None]]) -> list[HostEvidence]:
    texts: list[paste.Text] = []
    others: list[HostEvidence] = []
    for name, stream, path in files:
        try:
            found = [text for text in streams.read_text(name, stream, path) if not text.is_empty]
            if not found:
                raise paste.NoEvidence(f"found no state file, kubelet log or other evidence in {name}; check the file")
            texts += found
        except streams.DAMAGE as error:
            others.append(hosts.unread(Location(name), str(streams.cannot_read(name, error))))
        except AuditError as error:
            # A file that is empty, or is no archive in spite of its name, is a copy that failed.
            is_whole = stream.head.strip() and not file_names.promises_evidence(os.path.basename(name))
            if isinstance(error, paste.NoEvidence) and is_whole:
                others.append(hosts.unused(Location(name), str(error), {name: NO_EVIDENCE}))
            else:
                others.append(hosts.unread(Location(name), str(error)))
    return [*map(hosts.pasted, paste.captures_of(texts)), *others]


def _share_listings(found: list[HostEvidence]) -> None:
    """Give each host of a bundle the pod listings, which only the system's active controller has."""
    bundles: dict[tuple[str | None, ...], list[Capture]] = {}
    for host in found:
        bundles.setdefault((host.capture.system, host.place and host.place.within), []).append(host.capture)
    for captures in bundles.values():
        listings = [each.of(Kind.API) for each in captures if each.method is Method.BUNDLE and each.of(Kind.API)]
        for capture in captures:
            was_read = capture.items.keys() - {Kind.HOSTNAME}
            if listings and was_read and not capture.of(Kind.API):
                capture.items[Kind.API] = listings[-1]
