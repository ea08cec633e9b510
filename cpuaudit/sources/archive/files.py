"""The sources behind paths: folders, archives and text."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Optional

from cpuaudit.errors import AuditError
from cpuaudit.model import file_names, identity
from cpuaudit.model.facts import Item
from cpuaudit.model.method import Method
from cpuaudit.sources import paste
from cpuaudit.sources.archive import hosts, sorter, streams
from cpuaudit.sources.archive.hosts import HostReader, Location
from cpuaudit.sources.archive.members import Budget, Slice
from cpuaudit.sources.archive.tree import NO_EVIDENCE, Tree
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import HostEvidence

Listings = dict[tuple[Optional[str], Optional[str]], list[Item]]  # by system and bundle


@dataclass
class FileSource:
    """One host whose evidence is in files, or the hosts of one bundle, which share their pod listings."""

    target: str
    readers: list[HostReader]
    is_on_disk: bool = False  # so any process can read it

    @contextmanager
    def open(self) -> Iterator[list[HostEvidence]]:
        found = [host for reader in self.readers for host in reader.read()]
        yield with_listings(found, listings_in(found))


def _source(target: str, read: Callable[[], list[HostEvidence]], *, is_on_disk: bool = False) -> FileSource:
    return FileSource(target, [HostReader(Location(target), read)], is_on_disk)


def demo_source() -> FileSource:
    def read() -> list[HostEvidence]:
        with (Path(__file__).parents[2] / "data/demo.tar.gz").open("rb") as file:
            return _read_archive("the demo capture", streams.uncompressed(file))

    return _source("the demo capture", read)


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
            yield _source(name, partial(_read_nothing, name, str(streams.cannot_read(name, error))))
            continue
        is_on_disk = path != "-" and os.path.isfile(path)
        if not stream.archive_form:
            texts.append((name, stream, path if is_on_disk and not stream.was_compressed else None))
        elif not is_on_disk:
            yield _source(name, partial(_read_archive, name, stream))
        else:
            file.close()  # a thousand targets must not hold a thousand files open
            yield from _sources_in(
                sorter.open_archive(path, stream, Slice(path, 0, os.path.getsize(path)), Budget(path)), path
            )
    if texts:
        yield _source(", ".join(name for name, _, _ in texts), partial(_read_texts, texts))


def _sources_in(found: Tree | Callable[[], Tree], target: str) -> Iterator[FileSource]:
    if not isinstance(found, Tree):
        yield _source(target, partial(hosts.read_all, found, Location(target)), is_on_disk=True)
        return
    bundles: dict[str, list[HostReader]] = {}
    for reader in hosts.readers(found, Location(target)):
        bundles.setdefault(reader.location.bundle, []).append(reader)
    yield from (FileSource(target, readers, is_on_disk=True) for readers in bundles.values())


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


def listings_in(found: list[HostEvidence]) -> Listings:
    """Return the pod listings of each bundle, which only the system's active controller has."""
    having = (host for host in found if host.capture.method is Method.BUNDLE and host.capture.of(Kind.API))
    return {_bundle_of(host): host.capture.of(Kind.API) for host in having}


def with_listings(found: list[HostEvidence], listings: Listings) -> list[HostEvidence]:
    """Give each host that was read the pod listings of its bundle, unless it has its own."""
    for host in found:
        capture, listing = host.capture, listings.get(_bundle_of(host))
        was_read = capture.items.keys() - {Kind.HOSTNAME}
        if listing and was_read and not capture.of(Kind.API):
            capture.items[Kind.API] = listing
    return found


def _bundle_of(host: HostEvidence) -> tuple[str | None, str | None]:
    return host.capture.system, host.place.within if host.place else None
