"""Recognises a file by its content, and reads text of any size."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import subprocess
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import IO, Any

from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import limits
from cpuaudit.parsers.kubelet_log import NEEDLES
from cpuaudit.sources import logs, own_reports, paste
from cpuaudit.sources.archive.members import MAIL, TAR, ZIP
from cpuaudit.text import decode

DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
_BLOCK = 512
_MAIL_HEADERS = re.compile(rb"(?i)(?:From .*\n)?(?:[!-9;-~]+:.*\n|[ \t].*\n)*?MIME-Version:")
_IN_AN_OUTLOOK_MAIL = re.compile(rb"defaultCpuSet|CONTAINER_RUNNING|ustar|\.(?:tar|tgz|zip)\b")
_MOST_HEADER_BYTES = 2**16
# In a text that is too large to be a paste, these show that it holds more than a log.
_NOT_IN_A_LOG = ('"defaultCpuSet"', "| CONTAINER_")
_SEARCHED = (*NEEDLES, *_NOT_IN_A_LOG)
_ZSTD_STEP = 2048  # bytes, which can hold at most 64 MiB
_SMALLEST_PART = 64 * limits.MIB
_UNSUPPORTED = {
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb"\x04\x22\x4d\x18": "LZ4",
    rb"LZIP": "lzip",
    rb"\x89LZO": "lzop",
    rb"\x1f\x9d": "compress (.Z)",
    rb"\x5d\x00\x00": "LZMA",
    rb"07070[127]": "cpio",
    rb"MSCF": "cabinet",
    rb"hsqs": "SquashFS",
    rb"Salted__|-----BEGIN PGP MESSAGE": "encrypted",
}


class _Zstd:
    """A zstd stream. The library is slow to import, and its own reader takes a cut frame for the end."""

    def __init__(self, stream: Any) -> None:
        import zstandard

        self._library, self._stream = zstandard, stream
        self._frame: Any = None
        self._input, self._output = b"", bytearray()

    def read(self, size: int) -> bytes:
        while len(self._output) < size and self._decompress_more():
            pass
        data = bytes(self._output[:size])
        del self._output[:size]
        return data

    def _decompress_more(self) -> bool:
        data, self._input = self._input or self._stream.read(_ZSTD_STEP), b""
        if not data and self._frame is None:
            return False
        if not data:
            raise EOFError
        self._frame = self._frame or self._library.ZstdDecompressor().decompressobj()
        try:
            self._output += self._frame.decompress(data)
        except self._library.ZstdError:
            raise EOFError from None
        if self._frame.eof:
            self._input, self._frame = self._frame.unused_data, None
        return True


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _Zstd,
}


class Replay:
    """A stream whose first bytes were looked at, and can be read again."""

    def __init__(self, head: bytes, rest: IO[bytes], *, was_compressed: bool = False) -> None:
        self.was_compressed = was_compressed
        self.head, self._unread, self._rest = head, io.BytesIO(head), rest

    def read(self, size: int) -> bytes:
        data = self._unread.read(size)
        return data + self._rest.read(size - len(data)) if len(data) < size else data

    @cached_property
    def archive_form(self) -> str | None:
        """The kind of archive that this is, as messages call it. None for any other file."""
        if self.head[257:262] == b"ustar":
            return TAR
        if self.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return ZIP
        return MAIL if _MAIL_HEADERS.match(self.head) else None


def uncompressed(stream: Any) -> Any:
    """Wrap a stream so that it is read uncompressed. The result is a `Replay`, typed loosely to pass as `IO[bytes]`."""
    outer = Replay(stream.read(_MOST_HEADER_BYTES), stream)
    for _ in range(limits.ARCHIVE_DEPTH + 1):  # a browser may have compressed a download again
        decompress = next((each for magic, each in _DECOMPRESSORS.items() if re.match(magic, outer.head)), None)
        if decompress is None:
            return outer
        inner = decompress(outer)
        head = inner.read(_BLOCK)  # no more, so that the start of a cut archive can still be read
        head += inner.read(_MOST_HEADER_BYTES) if re.match(rb"From |[\w-]+: ", head) else b""
        outer = Replay(head, inner, was_compressed=True)
    raise OSError(0, f"it is over the limit of {limits.ARCHIVE_DEPTH} layers of compression")


def cannot_read(name: str, error: BaseException) -> AuditError:
    """The message for one of the errors in DAMAGE."""
    cause = getattr(error, "strerror", None) or "it is damaged or cut short"
    return AuditError(f"cannot read {name}: {cause}; check the file")


def read_text(name: str, stream: Any, path: str | None = None) -> list[paste.Text]:
    """The evidence in a text file, for each host that it has. `path` is given if `stream` is that file as it is."""
    data = stream.read(limits.PASTE_BYTES + 1)
    for magic, format_name in _UNSUPPORTED.items():
        if re.match(magic, data):
            raise AuditError(f"{name} is in the {format_name} format, which is not supported; unpack it first")
    if data.startswith(b"\xd0\xcf\x11\xe0") and _IN_AN_OUTLOOK_MAIL.search(data.replace(b"\0", b"")):
        raise AuditError(f"{name} is an Outlook or Office file that seems to hold evidence; save that on its own")
    if _is_binary(data):
        raise paste.NoEvidence(f"{name} is a binary file; give text, a tar or zip archive, or a folder")
    if own_reports.is_for_programs(data):
        if own_reports.is_result(data):
            raise paste.NoEvidence(
                f"{name} is a saved result; show it with `cpuaudit report`. "
                "To judge a host again, or for `capacity` and `plan`, a `cpuaudit capture` has what is needed"
            )
        raise paste.NoEvidence(f"{name} is a report that cpuaudit wrote; give the evidence that it was made from")
    if len(data) > limits.PASTE_BYTES:
        if not is_pod_listing(data):
            return [_read_as_log(name, data, stream, path)]
        data += stream.read(limits.LISTING_BYTES)
        if len(data) > limits.LISTING_BYTES:
            raise AuditError(f"{name} is {limits.over(limits.LISTING_BYTES, 'a listing')}; list one node's pods")
    return paste.read(name, decode(data))


def _read_as_log(name: str, opening: bytes, rest: Any, path: str | None) -> paste.Text:
    """Search a large text for kubelet's log lines. If it is more than a log, the rest of it is a gap."""
    first_lines = opening[:_MOST_HEADER_BYTES].split(b"\n")[:100]
    is_a_log = 2 * sum(bool(re.search(rb'\d\d:\d\d:\d\d|"ts":', line)) for line in first_lines) > len(first_lines)
    whole: Any = Replay(opening, rest)
    lines: deque[logs.NumberedLine] = deque(maxlen=limits.LOG_LINES)
    try:
        lines += _grep(path) if path and shutil.which("grep") else logs.matching_lines(whole, _SEARCHED)
    except ParseError as error:
        raise AuditError(f"cannot read {name}: {error}") from None
    has_more = any(mark.encode() in line and b".go:" not in line for _, line in lines for mark in _NOT_IN_A_LOG)
    return paste.from_log(name, logs.redact(lines), is_only_a_log=is_a_log and not has_more)


def is_pod_listing(data: bytes) -> bool:
    """Return whether a file starts as kubectl's JSON or YAML for pods, nodes or namespaces does, in any key order."""
    as_json = r'\{\s*"(?:apiVersion": *"v1"|kind": *"\w*List"|items": *\[|metadata": *\{\s*(?:\}|"(?:resourceV|selfL)))'
    return bool(re.match(rf"\s*(?:{as_json}|apiVersion: v1\s)", decode(data[:400])))


def _is_binary(data: bytes) -> bool:
    """NUL bytes alone do not show it: UTF-16 has them, and so does a log that was truncated while open."""
    if data.startswith((b"%PDF-", rb"{\rtf")):
        return True
    opening = decode(data[: limits.MIB]).lstrip("\0")[:_BLOCK]
    readable = sum(character.isspace() or " " <= character <= "~" for character in opening)
    return b"\0" in data[:_BLOCK] and readable <= 0.9 * len(opening)


def _grep(path: str) -> deque[logs.NumberedLine]:
    """Search a large log with grep, which is several times faster than Python, and a part of it on each core."""
    size = os.path.getsize(path)
    parts = min(os.cpu_count() or 1, size // _SMALLEST_PART + 1)
    starts = [size * part // parts for part in range(parts)]
    with ThreadPoolExecutor(parts) as pool:
        results = list(pool.map(partial(_grep_part, path), starts, [*starts[1:], size]))
    lines: deque[logs.NumberedLine] = deque(maxlen=limits.LOG_LINES)
    next_number = None  # that of the first match beyond the parts so far
    for found, first_number, beyond in results:
        # grep numbers each part from 1. The part before has seen this one's first match too, which ties them together.
        shift = 0 if next_number is None or first_number is None else next_number - first_number
        lines.extend((number + shift, line) for number, line in found)
        next_number = None if beyond is None else beyond + shift
    return lines


def _grep_part(path: str, start: int, end: int) -> tuple[deque[logs.NumberedLine], int | None, int | None]:
    """Search a range of bytes. Return the matching lines, and the numbers of the first match in and beyond it."""
    found: deque[logs.NumberedLine] = deque(maxlen=limits.LOG_LINES)
    first_number = None
    command = [shutil.which("grep") or "grep", "-abnF", "-e", "\n".join(_SEARCHED)]
    with open(path, "rb", buffering=0) as file:
        if start:
            file.seek(start - 1)
            start += len(file.readline(limits.MIB)) - 1
        with subprocess.Popen(
            command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={"LC_ALL": "C"}
        ) as grep:
            for line in grep.stdout or ():
                number, offset, text = line.rstrip(b"\n").split(b":", 2)
                first_number = first_number or int(number)
                if start + int(offset) >= end:
                    grep.kill()
                    return found, first_number, int(number)
                found.append((int(number), text))
    if grep.returncode > 1:
        raise AuditError(f"grep could not read all of {path}; check the file")
    return found, first_number, None
