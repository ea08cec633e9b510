"""Spreads a bundle over every core, where it is too much of a run to be left to one.

A bundle is otherwise one task, since its hosts share a pod listing that is known only once all have been read.
So it is read first, a host to a task, and is then judged in a few parts.
"""

from __future__ import annotations

import pickle
import threading
import zlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.scanning.scheduler import Progress, cores, run_tasks
from cpuaudit.sources.archive import files, hosts
from cpuaudit.sources.archive.files import FileSource
from cpuaudit.sources.archive.hosts import HostReader, Location
from cpuaudit.sources.source import HostEvidence

_PARTS_PER_CORE = 4  # few, since each part parses the listing and sends its nodes back


class _Packed(NamedTuple):
    """The hosts that one reader gave. A whole bundle's are held at once, so they are compressed."""

    location: Location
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
) -> list[FileSource]:
    """Return the sources to judge. Any that has more than one core's share of the hosts is read now.

    Without `may_split`, a bundle is judged in one process, so that its hosts come back with one Cluster object.
    """
    share = max(sum(len(source.readers) for source in sources) / cores(), 1)
    parts = []
    for source in sources:
        if len(source.readers) <= share:
            parts.append(source)
            continue
        packed = run_tasks([_ReadTask(reader) for reader in source.readers], at_once, progress, interrupted)
        if interrupted.is_set():
            return sources
        listings = {bundle: listing for each in packed for bundle, listing in each.listings.items()}
        readers = [HostReader(each.location, partial(each.unpack, listings)) for each in packed]
        size = max(len(readers) // (_PARTS_PER_CORE * cores()) if may_split else len(readers), 1)
        parts += (replace(source, readers=readers[start : start + size]) for start in range(0, len(readers), size))
    return parts
