"""Where every source puts what it read. Secrets are cut out here, before anything enters a Capture."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import IO

from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import limits
from cpuaudit.model.facts import Item
from cpuaudit.parsers import systemd_unit
from cpuaudit.sources import cgroup_tree, kernel, logs, sections
from cpuaudit.sources.capture import ANY_LINE, Capture, Missing
from cpuaudit.sources.evidence import EvidenceSpec, How, Kind, Trait

NEEDS_ROOT = "permission denied; log in as root, or let sudo work (set CPUAUDIT_PASSWORD)"
_ENDINGS = ("\n", "}", '"', "'")


class Collector:
    """Gathers one host's files as they are read, and fills a Capture with them."""

    def __init__(self, specs: Sequence[EvidenceSpec]) -> None:
        self.files: dict[EvidenceSpec, dict[str, str]] = {spec: {} for spec in specs}
        self.own_seconds = 0.0  # the CPU time that reading took on the host, where a script did it
        self.processes = kernel.ProcessTable()
        self._sections: list[tuple[Kind, Item]] = []
        self._missing: dict[EvidenceSpec, dict[str, str]] = {}
        self._oversized: list[Missing] = []  # sections
        self._unterminated: dict[str, int] = {}  # the number of each file's last line
        self._size = 0

    def add_text(self, spec: EvidenceSpec, path: str, text: str) -> None:
        if spec.how is How.PROCESS:
            self.processes.add_file(path, text)
            return
        if spec.kind.has(Trait.VALID_IF_CUT) and text and not text.endswith(_ENDINGS):
            self._unterminated[path] = text.count("\n") + 1
        if spec.grep:
            text = "\n".join(match[0] for match in re.finditer(spec.grep, text, re.MULTILINE))
        self.add_grepped(spec, path, text)

    def add_grepped(self, spec: EvidenceSpec, path: str, text: str) -> None:
        try:
            self.add_kept(spec, path, spec.redact(text))
        except ParseError as error:
            self.add_missing(spec, path, str(error))

    def add_kept(self, spec: EvidenceSpec, path: str, text: str) -> None:
        self._count(len(path) + len(text))
        self.files[spec][path] = text

    def add_stream(self, spec: EvidenceSpec, path: str, stream: IO[bytes]) -> None:
        if spec.how is How.LOG:
            log = logs.read(path, stream)
            self.add_kept(spec, path, log.text)
            if not log.is_terminated:
                self._unterminated[path] = ANY_LINE
            if log.problem:
                self.add_missing(spec, path, log.problem)
        elif spec.how is How.SECTIONS:
            for kind, item in sections.read(path, stream):
                if isinstance(item, Missing):
                    self._oversized.append(item)
                else:
                    self._count(len(item.text))
                    self._sections.append((kind, item))
        else:
            self.add_bytes(spec, path, stream.read(limits.FILE_BYTES + 1))

    def add_bytes(self, spec: EvidenceSpec, path: str, data: bytes) -> None:
        if len(data) > limits.FILE_BYTES:
            self.add_missing(spec, path, f"it is {limits.over(limits.FILE_BYTES, 'one file')}")
        else:
            self.add_text(spec, path, data.decode("utf-8", "replace").removeprefix("\ufeff"))

    def add_missing(self, spec: EvidenceSpec, path: str, reason: str) -> None:
        self._missing.setdefault(spec, {})[path] = reason

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > limits.HOST_BYTES:
            raise AuditError(f"its evidence is {limits.over(limits.HOST_BYTES, 'one host')}")

    @property
    def is_from_collect(self) -> bool:
        of_sos = (files for spec, files in self.files.items() if spec.patterns.startswith("/sos_"))
        return bool(self._sections) or any(of_sos)

    def fill(self, capture: Capture) -> Capture:
        cpusets = (path for spec, files in self.files.items() if spec.kind is Kind.CGROUPS for path in files)
        is_cgroup_v1 = any(path.startswith(f"{cgroup_tree.VERSION_1_CPUSET}/") for path in cpusets)
        for spec, files in self.files.items():
            if spec.reread:
                continue
            if spec.how is How.PROCESS:
                capture.items[Kind.PROCESSES] = list(self.processes.items())
                capture.items.setdefault(Kind.KUBELET_FLAGS, []).extend(self.processes.kubelet_flags())
            elif spec.how is How.CGROUP:
                selected = cgroup_tree.select(
                    files, spec.patterns.split(), spec.levels, spec.controller if is_cgroup_v1 else None
                )
                capture.items.setdefault(spec.kind, []).extend(selected)
            elif files:
                capture.items.setdefault(spec.kind, []).extend(Item(path, files[path]) for path in sorted(files))
            # microk8s links one state path to the other.
            if spec in self._missing and not (spec.kind is Kind.STATE and files):
                path, reason = min(self._missing[spec].items())
                capture.missing.append(Missing(spec.kind, f"cannot read {path}: {reason}"))
        if capture.of(Kind.KUBELET_FLAGS):
            capture.items[Kind.KUBELET_FLAGS] = systemd_unit.without_unused_variables(capture.of(Kind.KUBELET_FLAGS))
        capture.missing += self._oversized
        if not capture.is_live:
            for path, last_line in sorted(self._unterminated.items()):
                capture.add(Kind.UNTERMINATED, Item(path, "", last_line))
        for kind, item in sorted(self._sections, key=lambda section: section[1].path.endswith("_api.info")):
            capture.add(kind, item)  # the YAML listing has UIDs, so it comes last and wins
        return capture
