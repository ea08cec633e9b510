"""Picks the CPU manager's lines out of a log of any size, in bounded memory."""

from __future__ import annotations

import gzip
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model import limits
from cpuaudit.parsers import kubelet_log, log_record

NumberedLine = tuple[int, bytes]
_CHUNK = 2**18


def matching_lines(stream: IO[bytes], wanted: Iterable[str] = kubelet_log.NEEDLES) -> Iterator[NumberedLine]:
    """The lines that may be the CPU manager's. It searches chunks, since nearly every line is about something else."""
    needles = [needle.encode() for needle in wanted]
    number, unfinished, total = 1, b"", 0
    while data := stream.read(_CHUNK):
        total += len(data)
        if total > limits.LOG_BYTES:
            raise ParseError(f"it is {limits.over(limits.LOG_BYTES, 'a log')}")
        chunk = unfinished + data
        end = chunk.rfind(b"\n") + 1
        unfinished = chunk[end : end + kubelet_log.LONGEST_LINE]
        position = 0
        for start in sorted(_line_starts(chunk, end, needles)):
            number += chunk.count(b"\n", position, start)
            position = start
            yield number, chunk[start : chunk.index(b"\n", start)]
        number += chunk.count(b"\n", position, end)
    if any(needle in unfinished for needle in needles):
        yield number, unfinished


def _line_starts(chunk: bytes, end: int, needles: list[bytes]) -> set[int]:
    starts = set()
    for needle in needles:
        found = chunk.find(needle, 0, end)
        while found >= 0:
            starts.add(chunk.rfind(b"\n", 0, found) + 1)
            found = chunk.find(needle, chunk.index(b"\n", found), end)
    return starts


def redact(lines: Iterable[NumberedLine]) -> str:
    """Keep only lines of a known shape: others that mention the CPU manager can hold anything."""
    newest = deque(((number, line[: kubelet_log.LONGEST_LINE]) for number, line in lines), maxlen=limits.LOG_LINES)
    kept: dict[int, str] = {}
    for number, line in newest:
        text = line.decode(errors="replace").strip("\0").rstrip()
        # An indented line is kubelet's own only in the error of a refusal. In a probe's output it could be anything.
        is_in_error = any(kept.get(number - back, "").endswith("err=<") for back in (1, 2, 3))
        if (record := kubelet_log.redact(text)) and (is_in_error or not log_record.is_continuation(text)):
            kept[number] = record
    return "\n".join(f"{number}:{record}" for number, record in kept.items())


def from_grep(lines: Iterable[bytes]) -> Iterator[NumberedLine]:
    for line in lines:
        number, _, text = line.rstrip(b"\n").partition(b":")
        if number.isdigit():
            yield int(number), text


class Log(NamedTuple):
    """The kept lines of one file."""

    text: str
    problem: str | None  # why not all of it could be read
    is_terminated: bool  # its last line has an end


class _Watched:
    """A stream that remembers its last byte."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.last_byte = stream, b"\n"

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self.last_byte = data[-1:] or self.last_byte
        return data


def read(path: str, stream: IO[bytes]) -> Log:
    lines: deque[NumberedLine] = deque(maxlen=limits.LOG_LINES)
    plain: Any = _Watched(gzip.GzipFile(fileobj=stream, mode="rb") if path.endswith(".gz") else stream)
    try:
        lines.extend(matching_lines(plain))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return Log(redact(lines), "it is damaged or cut short", False)
    except ParseError as error:
        return Log(redact(lines), str(error), False)
    return Log(redact(lines), None, plain.last_byte == b"\n")
