"""Lists the members of a tar or zip archive in one pass, within the limits. Nothing is extracted."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.model import limits

_EXTENSION_HEADERS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE)


class ArchiveMember(NamedTuple):
    """One entry of an archive. Its content can be read only until the next is asked for."""

    name: str  # starts with a slash
    size: int = 0
    content: IO[bytes] | None = None
    is_folder: bool = False
    is_hard_link: bool = False


class Slice(NamedTuple):
    """A run of bytes in a file on disk, such as one member of an uncompressed tar."""

    path: str
    offset: int
    size: int

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_SliceReader(self), 2**16)


class _SliceReader(io.RawIOBase):
    """Reads a Slice as if it were a file."""

    def __init__(self, part: Slice) -> None:
        self._part, self._position, self._descriptor = part, 0, -1
        self._descriptor = os.open(part.path, os.O_RDONLY)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._part.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(self._part.size - self._position, 0)]
        size = os.preadv(self._descriptor, [wanted], self._part.offset + self._position)
        self._position += size
        return size

    def close(self) -> None:
        if not self.closed and self._descriptor >= 0:
            os.close(self._descriptor)
        super().close()


class Budget:
    """What one target's archives have used of the limits, however they are nested."""

    def __init__(self, target: str) -> None:
        self._target, self._lock = target, threading.Lock()
        self._members = self._bytes = self._hosts = 0
        self.held_log_bytes = 0

    def add_member(self, size: int) -> None:
        if size > limits.MEMBER_BYTES:
            raise AuditError(
                f"{self._target} has a member over the size limit of {limits.MEMBER_BYTES // limits.GIB} GiB"
            )
        with self._lock:
            self._members += 1
            self._bytes += size
        if self._members > limits.ARCHIVE_MEMBERS:
            raise self._exceeded(f"{limits.ARCHIVE_MEMBERS:,} members")
        if self._bytes > limits.ARCHIVE_BYTES:
            raise self._exceeded(f"{limits.ARCHIVE_BYTES // limits.GIB} GiB")

    def add_host(self) -> None:
        with self._lock:
            self._hosts += 1
        if self._hosts > limits.ARCHIVE_HOSTS:
            raise self._exceeded(f"{limits.ARCHIVE_HOSTS:,} hosts")

    def _exceeded(self, limit: str) -> AuditError:
        return AuditError(f"{self._target} is over the limit of {limit}; scan it in parts")


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and loads a long name of any size."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in _EXTENSION_HEADERS and self.size > limits.MIB:
            raise AuditError("an archive header is over the limit of 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


def members_of(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    """The members of an archive, which `streams.uncompressed` has opened."""
    return _zip_members(stream, budget) if stream.is_zip else _tar_members(stream, budget)


def tar_index(part: Slice) -> Iterator[tuple[ArchiveMember, Slice | None]]:
    """The members of an uncompressed tar on disk, each regular file with where it is. No content is read."""
    with part.open() as file, tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
        while info := archive.next():
            is_plain = info.isreg() and not info.issparse()
            where = Slice(part.path, part.offset + info.offset_data, info.size) if is_plain else None
            yield ArchiveMember(_absolute(info.name), info.size, is_folder=info.isdir()), where


def _absolute(name: str) -> str:
    return "/" + "/".join(part for part in name.split("/") if part not in ("", "."))


def _tar_members(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=2**16, tarinfo=_StrictHeader) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            budget.add_member(info.size)
            content = archive.extractfile(info) if info.isreg() else None
            yield ArchiveMember(_absolute(info.name), info.size, content, info.isdir(), info.islnk())
    while stream.read(limits.MIB):  # gzip's checksum comes last
        budget.add_member(limits.MIB)


def _zip_members(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    # A zip's index is at its end, so a stream has to be held until that is reached.
    with tempfile.TemporaryFile() as held:
        shutil.copyfileobj(stream, held)
        with zipfile.ZipFile(held) as archive:
            for info in archive.infolist():
                budget.add_member(info.file_size)
                name = _absolute(info.filename.replace("\\", "/"))  # as PowerShell writes it
                if info.is_dir() or stat.S_ISLNK(info.external_attr >> 16):
                    yield ArchiveMember(name, is_folder=info.is_dir())
                    continue
                try:
                    content = archive.open(info)
                except RuntimeError:
                    raise AuditError(
                        "a zip file is encrypted, or its compression is not supported; unpack it"
                    ) from None
                with content:
                    yield ArchiveMember(name, info.file_size, content)
