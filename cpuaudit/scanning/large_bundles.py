"""Spreads a large bundle over every core.

A bundle is otherwise one task, since its hosts share a pod listing that is known only once all have been read.
So a large one is read first, a host to a task, and is then judged in a few parts.
"""

from __future__ import annotations

import pickle
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.scanning.scheduler import Progress, cores, run_tasks
from cpuaudit.sources.archive import files, hosts
from cpuaudit.sources.archive.files import FileSource
from cpuaudit.sources.archive.hosts import HostReader
from cpuaudit.sources.source import HostEvidence


class _Packed(NamedTuple):
    """The hosts that one reader gave. A whole bundle's are held at once, so they are compressed."""

    reader_location: hosts.Location
    data: bytes
    listings: files.Listings

    def unpack(self, listings: files.Listings) -> list[HostEvidence]:
        return files.with_listings(pickle.loads(zlib.decompress(self.data)), listings)


@dataclass(frozen=True)
class _ReadTask:
    """Reads a host of a bundle, and does not judge it."""

    reader: HostReader
    is_cpu_bound = True

    def run(self) -> list[_Packed]:
        try:
            return [self._packed(self.reader.read())]
        except AuditError as error:
            return [self.failed(str(error))]

    def failed(self, cause: str) -> _Packed:
        return self._packed([hosts.unread(self.reader.location, cause)])

    def _packed(self, found: list[HostEvidence]) -> _Packed:
        return _Packed(self.reader.location, zlib.compress(pickle.dumps(found), 1), files.listings_in(found))


def spread(
    sources: list[FileSource], at_once: int, progress: Progress, interrupted: threading.Event, *, may_split: bool
) -> Iterator[FileSource]:
    """Yield the sources, after reading any that has more than one core's share of the hosts."""
    share = max(sum(len(source.readers) for source in sources) / cores(), 1)
    for source in sources:
        if len(source.readers) <= share:
            yield source
            continue
        packed = run_tasks([_ReadTask(reader) for reader in source.readers], at_once, progress, interrupted)
        listings = {bundle: listing for each in packed for bundle, listing in each.listings.items()}
        readers = [HostReader(each.reader_location, partial(each.unpack, listings)) for each in packed]
        size = max(len(readers) // (4 * cores()), 1) if may_split else len(readers)
        for start in range(0, len(readers), size):
            yield FileSource(source.target, readers[start : start + size], is_on_disk=True)
