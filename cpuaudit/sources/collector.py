"""Where every source puts what it read. Secrets are cut out here, before anything enters a Capture."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import IO

from cpuaudit.capture import Capture, Item, Kind, Missing
from cpuaudit.errors import AuditError, ParseError
from cpuaudit.sources import kernel, limits, logs, sections
from cpuaudit.sources.wanted import Want

NEEDS_ROOT = "permission denied; log in as root, or let sudo work (set CPUAUDIT_PASSWORD)"


class Collector:
    def __init__(self, wants: Sequence[Want]) -> None:
        self.files: dict[Want, dict[str, str]] = {want: {} for want in wants}
        self.processes = kernel.ProcessTable()
        self._sections: list[tuple[Kind, Item]] = []
        self._missing: dict[Want, dict[str, str]] = {}
        self._size = 0

    def add_text(self, want: Want, path: str, text: str) -> None:
        if want.how == "processes":
            self.processes.add_file(path, text)
            return
        if want.grep:
            text = "\n".join(match[0] for match in re.finditer(want.grep, text, re.MULTILINE))
        self.add_grepped(want, path, text)

    def add_grepped(self, want: Want, path: str, text: str) -> None:
        try:
            self.add_kept(want, path, want.keep(text))
        except ParseError as error:
            self.add_missing(want, path, str(error))

    def add_kept(self, want: Want, path: str, text: str) -> None:
        self._count(len(path) + len(text))
        self.files[want][path] = text

    def add_stream(self, want: Want, path: str, stream: IO[bytes]) -> None:
        if want.how == "log":
            text, whole = logs.read(path, stream)
            self.add_kept(want, path, text)
            if not whole:
                self.add_missing(want, path, "it is damaged, cut short or too large")
        elif want.how == "sections":
            for kind, item in sections.read(path, stream):
                self._count(len(item.text))
                self._sections.append((kind, item))
        else:
            self.add_bytes(want, path, stream.read(limits.FILE_BYTES + 1))

    def add_bytes(self, want: Want, path: str, data: bytes) -> None:
        if len(data) > limits.FILE_BYTES:
            self.add_missing(want, path, f"it is larger than {limits.FILE_BYTES // limits.MIB} MiB")
        else:
            self.add_text(want, path, data.decode("utf-8", "replace").removeprefix("\ufeff"))

    def add_missing(self, want: Want, path: str, reason: str) -> None:
        self._missing.setdefault(want, {})[path] = reason

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > limits.HOST_BYTES:
            raise AuditError(f"one host's evidence is over the limit of {limits.HOST_BYTES // limits.MIB} MiB")

    @property
    def is_from_collect(self) -> bool:
        return bool(self._sections) or any(path.startswith("/sos_") for files in self.files.values() for path in files)

    def fill(self, capture: Capture) -> Capture:
        for want, files in self.files.items():
            if want.reread:
                continue
            if want.how == "processes":
                capture.items[Kind.PROCESSES] = list(self.processes.items())
                capture.items.setdefault(Kind.KUBELET_FLAGS, []).extend(self.processes.kubelet_flags())
            elif want.how == "cgroups":
                capture.items[want.kind] = list(kernel.cgroup_items(files))
            elif files:
                capture.items.setdefault(want.kind, []).extend(Item(path, files[path]) for path in sorted(files))
            # microk8s links one state path to the other.
            if want in self._missing and not (want.kind is Kind.STATE and files):
                path, reason = min(self._missing[want].items())
                capture.missing.append(Missing(want.kind, f"cannot read {path}: {reason}"))
        for kind, item in sorted(self._sections, key=lambda section: "api" in section[1].path):
            capture.add(kind, item)  # the YAML listing has UIDs, so it comes last and wins
        return capture
