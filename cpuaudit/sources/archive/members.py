"""Lists the members of a tar, a zip or a mail in one pass, within the limits. Nothing is extracted."""

from __future__ import annotations

import io
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from typing import IO, Any, Literal, NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.model import limits

TAR, ZIP, MAIL = "tar file", "zip file", "mail"
_EXTENSION_HEADERS = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE)
_OFFICE_MEMBERS = {"word/document.xml", "xl/workbook.xml", "ppt/presentation.xml", "META-INF/manifest.xml"}


class NoArchive(AuditError):
    """A zip file is an office document."""


class ArchiveMember(NamedTuple):
    """One entry of an archive or a folder. Its content can be read only until the next is asked for."""

    name: str  # starts with a slash
    kind: Literal["file", "folder", "symlink", "hard link", "special", "host's root", "unreadable"]
    size: int = 0
    content: IO[bytes] | None = None
    on_disk: Slice | None = None  # where a file can be read again
    detail: str = ""  # what a link points to, where a host's root is on disk, or why it is unreadable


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
    """What one target's archives have used of the limits, however they are nested. Each process counts for itself."""

    def __init__(self, target: str) -> None:
        self._target, self._lock = target, threading.Lock()
        self._members = self._bytes = self._padding = self._hosts = 0
        self.held_log_bytes = 0

    def add_member(self, size: int) -> None:
        if size > limits.MEMBER_BYTES:
            raise AuditError(f"a file in {self._target} is {limits.over(limits.MEMBER_BYTES, 'one member')}")
        with self._lock:
            self._members += 1
            self._bytes += size
        if self._members > limits.ARCHIVE_MEMBERS:
            raise self._exceeded(f"{limits.ARCHIVE_MEMBERS:,} members")
        if self._bytes > limits.ARCHIVE_BYTES:
            raise self._exceeded(f"{limits.ARCHIVE_BYTES // limits.GIB} GiB")

    def add_padding_block(self) -> None:
        with self._lock:
            self._padding += tarfile.BLOCKSIZE
        if self._padding > limits.PADDING_BYTES:
            limit = limits.over(limits.PADDING_BYTES, "the zeros that end a tar")
            raise AuditError(f"{self._target} is {limit}; check that all of it was downloaded")

    def add_host(self) -> None:
        with self._lock:
            self._hosts += 1
        if self._hosts > limits.ARCHIVE_HOSTS:
            raise self._exceeded(f"{limits.ARCHIVE_HOSTS:,} hosts")

    def _exceeded(self, limit: str) -> AuditError:
        return AuditError(f"{self._target} is over the limit of {limit}; scan it in parts")


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and loads a long name of any size."""

    starts_another_tar = False

    @classmethod
    def fromtarfile(cls, archive: Any) -> Any:
        follows_an_end, archive.has_ended = archive.has_ended, False
        try:
            info = super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            problem = type(error).__name__
            is_padding = problem == "EOFHeaderError"
            if not is_padding and not (problem == "EmptyHeaderError" and follows_an_end):
                raise EOFError from None
            archive.has_ended = True
            archive.budget.add_padding_block()
            raise
        info.starts_another_tar = follows_an_end
        return info

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in _EXTENSION_HEADERS and self.size > limits.MIB:
            raise AuditError("an archive header is over the limit of 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Tar(tarfile.TarFile):
    """A tar file that is read on past its end, in case another was appended to it."""

    tarinfo = _StrictHeader
    ignore_zeros = True

    def __init__(self, *arguments: Any, budget: Budget, **options: Any) -> None:
        # TarFile reads the first header as it opens, and _StrictHeader needs these for it.
        self.budget, self.has_ended = budget, False
        super().__init__(*arguments, **options)


def members_of(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    """Yield the members of an archive that `streams.uncompressed` has opened."""
    return {TAR: _tar_members, ZIP: _zip_members, MAIL: _mail_members}[stream.archive_form](stream, budget)


def tar_index(part: Slice) -> Iterator[ArchiveMember]:
    """Yield the members of an uncompressed tar on disk, with where each file is. No content is read."""
    with part.open() as file, _open_tar(file, "r:", Budget(part.path)) as archive:
        for member, info in _entries(archive):
            is_plain = info.isreg() and not info.issparse()
            yield member._replace(
                on_disk=Slice(part.path, part.offset + info.offset_data, info.size) if is_plain else None
            )


def _open_tar(file: Any, mode: Any, budget: Budget) -> Any:
    return _Tar.open(fileobj=file, mode=mode, bufsize=2**16, budget=budget)  # type: ignore[call-overload]


def _entries(archive: Any) -> Iterator[tuple[ArchiveMember, Any]]:
    """Yield the members of a tar, and of any that were appended to it.

    A loop over hosts writes tars that start with the same name. Each of those after the first is put in a folder.
    """
    first_names: list[str] = []
    folder = ""
    while info := archive.next():
        archive.members.clear()
        name = _absolute(info.name)
        if info.starts_another_tar or not first_names:
            folder = f"/tar {len(first_names) + 1}" if name in first_names else ""
            first_names.append(name)
        name = folder + name
        if info.isreg() or info.isdir():
            yield ArchiveMember(name, "file" if info.isreg() else "folder", info.size), info
        elif info.islnk():
            yield ArchiveMember(name, "hard link", detail=folder + _absolute(info.linkname)), info
        elif info.issym():
            yield symlink(name, info.linkname), info
        else:
            yield ArchiveMember(name, "special"), info


def symlink(name: str, target: str) -> ArchiveMember:
    """Make the member for a link. Its detail is the name of the member that it points to, if that can be one."""
    inside = posixpath.normpath(posixpath.join(posixpath.dirname(name[1:]), target))
    return ArchiveMember(name, "symlink", detail="" if inside.startswith(("/", "..")) else _absolute(inside))


def _absolute(name: str) -> str:
    return "/" + "/".join(part for part in name.split("/") if part not in ("", "."))


def _tar_members(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    with _open_tar(stream, "r|", budget) as archive:
        for member, info in _entries(archive):
            budget.add_member(info.size)
            yield member._replace(content=archive.extractfile(info)) if info.isreg() else member


def _zip_members(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    # A zip's index is at its end, so a stream has to be held until that is reached.
    with tempfile.TemporaryFile() as held:
        shutil.copyfileobj(stream, held)
        with zipfile.ZipFile(held) as archive:
            if _OFFICE_MEMBERS.intersection(archive.namelist()):
                raise NoArchive
            for info in archive.infolist():
                budget.add_member(info.file_size)
                name = _absolute(info.filename.replace("\\", "/"))  # as PowerShell writes it
                if info.is_dir():
                    yield ArchiveMember(name, "folder")
                    continue
                try:
                    content = archive.open(info)
                except RuntimeError:
                    raise AuditError(
                        "a zip file is encrypted, or its compression is not supported; unpack it"
                    ) from None
                with content:
                    if stat.S_ISLNK(info.external_attr >> 16):
                        yield symlink(name, os.fsdecode(content.read(4096)))
                    else:
                        yield ArchiveMember(name, "file", info.file_size, content)


def _mail_members(stream: Any, budget: Budget) -> Iterator[ArchiveMember]:
    """Yield a mail's text and its attachments, which are encoded in the file."""
    import email.policy

    data = stream.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        raise AuditError(f"a mail is {limits.over(limits.FILE_BYTES, 'one file')}; save its attachments")
    mail = email.message_from_bytes(data, policy=email.policy.default)
    has_plain_text = any(part.get_content_type() == "text/plain" and not part.get_filename() for part in mail.walk())
    for number, part in enumerate(mail.walk(), 1):
        content = part.get_payload(decode=True)
        is_a_copy = has_plain_text and part.get_content_type() == "text/html" and not part.get_filename()
        if isinstance(content, bytes) and not is_a_copy:
            budget.add_member(len(content))
            name = _absolute(posixpath.basename(part.get_filename() or f"part {number}"))
            yield ArchiveMember(name, "file", len(content), io.BytesIO(content))
    if any(type(defect).__name__ == "CloseBoundaryNotFoundDefect" for defect in mail.defects):
        raise EOFError
