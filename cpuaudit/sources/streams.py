"""Recognises a file by its content, and reads text of any size."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import shutil
import subprocess
import zlib
from collections.abc import Callable
from typing import IO, Any

from cpuaudit.errors import AuditError
from cpuaudit.parsers.kubelet_log import NEEDLES
from cpuaudit.sources import limits, logs, paste
from cpuaudit.text import decode

DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError)
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh9": bz2.open}
_BLOCK = 512


class Replay:
    """A stream whose first bytes were looked at, and can be read again."""

    def __init__(self, head: bytes, rest: IO[bytes], *, was_compressed: bool = False) -> None:
        self.was_compressed = was_compressed
        self.head, self._unread, self._rest = head, io.BytesIO(head), rest

    def read(self, size: int) -> bytes:
        data = self._unread.read(size)
        return data + self._rest.read(size - len(data)) if len(data) < size else data

    @property
    def is_tar(self) -> bool:
        return self.head[257:262] == b"ustar"


def uncompressed(stream: Any) -> Any:
    """Returns a `Replay`. It is typed loosely, since the standard library wants `IO[bytes]`."""
    outer = Replay(stream.read(_BLOCK), stream)
    for magic, decompress in _DECOMPRESSORS.items():
        if outer.head.startswith(magic):
            inner = decompress(outer)
            return Replay(inner.read(_BLOCK), inner, was_compressed=True)
    return outer


def read_text(name: str, stream: Any, path: str | None) -> paste.Text:
    """`path` is given if `stream` is that file as it is on disk."""
    data = stream.read(limits.PASTE_BYTES + 1)
    if data.startswith(b"PK\x03\x04"):
        raise AuditError(f"{name} is a zip file; unpack it and scan what it holds")
    if _is_binary(data):
        raise AuditError(f"{name} is a binary file; give text, a tar archive or a folder")
    if len(data) <= limits.PASTE_BYTES:
        return paste.read(name, decode(data))
    if path and shutil.which("grep"):
        del data
        return paste.from_log(name, _grep(path))
    whole: Any = Replay(data, stream)
    return paste.from_log(name, logs.keep_events(logs.matching_lines(whole)))


def _is_binary(data: bytes) -> bool:
    """NUL bytes alone do not show it: UTF-16 has them, and so does a log that was truncated while open."""
    opening = decode(data[: limits.MIB]).lstrip("\0")[:_BLOCK]
    readable = sum(character.isspace() or " " <= character <= "~" for character in opening)
    return b"\0" in data[:_BLOCK] and readable <= 0.9 * len(opening)


def _grep(path: str) -> str:
    """grep searches for all the needles at once, several times faster than Python can."""
    command = [shutil.which("grep") or "grep", "-anF", "-e", "\n".join(NEEDLES), "--", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={"LC_ALL": "C"}) as grep:
        kept = logs.keep_events(logs.from_grep(grep.stdout or ()))
    if grep.returncode > 1:
        raise AuditError(f"grep could not read all of {path}; check the file")
    return kept
