"""The names by which links find a host or a finding on the page. They are the same on the next night's page."""

from __future__ import annotations

import re
from collections import Counter

from cpuaudit.model.report import Finding, Host
from cpuaudit.rules import faults


class Anchors:
    """A finding's anchor is `f-ID~HOST~POD`. If the pod or the host has gone, the page tries it without that part."""

    def __init__(self, hosts: list[Host]) -> None:
        self._uses: Counter[str] = Counter()
        self._anchors: dict[int, str] = {}
        for host in hosts:
            self._add(host, f"host-{host.label}")
            for each in host.findings:
                self._add(each, f"f-{each.id}", host.label, each.pod or faults.id_of(each))

    def _add(self, subject: Host | Finding, *parts: str) -> None:
        name = "~".join(re.sub(r"[^A-Za-z0-9.-]+", "-", part) for part in parts)
        self._uses[name] += 1
        self._anchors[id(subject)] = name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"

    def of(self, subject: Host | Finding) -> str:
        return self._anchors[id(subject)]
