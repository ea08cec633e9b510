"""Follows kubelet's log from where the last read stopped, through rotation."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from cpuaudit.model import limits
from cpuaudit.model.containers import Container
from cpuaudit.model.facts import Item
from cpuaudit.node.history import key_of
from cpuaudit.parsers import kubelet_log
from cpuaudit.sources import evidence, logs
from cpuaudit.sources.host.folder import Folder

_MOST_BYTES = 16 * limits.MIB  # of one read; a larger backlog is skipped
_RECENT_LINES = 200  # kept in any case: their containers may be about to appear
_HEAD = 256


class LogFollower:
    """Keeps the newest log line of each kind for each container."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._path, self._head = "", b""
        self._lines: dict[
            tuple[kubelet_log.EventKind, tuple[str | None, ...]], str
        ] = {}  # the newest of each kind, by container

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def read(self) -> Item:
        with suppress(OSError):  # the log only names and quotes, so the audit goes on without it
            if self._file:
                self._drain(self._file)  # a rotated file is still ours to finish
            current = self._open_current()
            if current and self._file and os.path.sameopenfile(current.fileno(), self._file.fileno()):
                current.close()
            else:
                self.close()
                self._file, self._head = current, b""
                if current:
                    self._drain(current)
        return Item(self._path, "\n".join(f"{number}:{line}" for number, line in enumerate(self._lines.values(), 1)))

    def add_history(self, rotated: list[Item]) -> None:
        recent, self._lines = list(self._lines.values()), {}
        for line in (*(line for item in rotated for _, line in item.kept_lines()), *recent):
            self._add(line)

    def keep_only(self, containers: Sequence[Container]) -> None:
        """Forget the lines of containers that are gone, so that memory stays flat under pod churn."""
        alive = {key for c in containers for key in ((c.pod_uid, c.name), (c.id,), (c.namespace, c.pod, c.name))}
        alive.add((None, None, None))  # lines about kubelet itself
        for kind, key in list(self._lines)[:-_RECENT_LINES]:
            if key not in alive:
                del self._lines[kind, key]

    def _open_current(self) -> IO[bytes] | None:
        for path in sorted(evidence.LOGS.globs, key=lambda path: not path.endswith(".log")):
            with suppress(OSError):
                file = open(path, "rb", 0, opener=lambda name, _: self._folder.open(name))  # noqa: SIM115 (held from read to read)
                self._path = path
                return file
        return None

    def _drain(self, file: IO[bytes]) -> None:
        size, head = os.fstat(file.fileno()).st_size, os.pread(file.fileno(), _HEAD, 0)
        was_truncated = size < file.tell() or not head.startswith(self._head)
        self._head = head
        file.seek(max(0 if was_truncated else file.tell(), size - _MOST_BYTES))
        data = file.read(max(size - file.tell(), 0))
        whole = data.rfind(b"\n") + 1
        file.seek(whole - len(data), os.SEEK_CUR)  # a line that is still being written waits for the next read
        for _, line in Item("", logs.redact(logs.matching_lines(io.BytesIO(data[:whole])))).kept_lines():
            self._add(line)

    def _add(self, line: str) -> None:
        if event := kubelet_log.parse(line):
            key = (event.kind, key_of(event.identity))
            self._lines.pop(key, None)
            self._lines[key] = line
