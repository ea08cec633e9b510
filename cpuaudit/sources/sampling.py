"""Takes one consistent sample of a host through any reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from cpuaudit.capture import Capture, Kind
from cpuaudit.parsers import kubelet_config
from cpuaudit.sources import wanted
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.wanted import Want

_ATTEMPTS = 4
_PLAIN_PATH = re.compile(r"(/(?!\.\.)[\w.+-]+)+/?")  # these go into globs and into a shell


class Reader(Protocol):
    def collect(self, wants: Sequence[Want]) -> Collector: ...


def sample(reader: Reader, blank: Capture, wants: Sequence[Want]) -> Capture:
    """Reads the state file first and last, and starts over if it moved, so that churn is not seen as a fault."""
    asked = list(wants)
    for _ in range(_ATTEMPTS):
        again = asked[0]._replace(reread=True)
        collector = reader.collect([*asked, again])
        capture = collector.fill(replace(blank, items={}, missing=list(blank.missing), notes=list(blank.notes)))
        if collector.is_from_collect:
            capture.method = "bundle"
        needed = _following_flags(wants, capture)
        if needed == asked and collector.files[again] == collector.files[asked[0]]:
            return capture
        asked = needed
    capture.notes.append("the state file kept changing during the scan")
    return capture


def _following_flags(wants: Sequence[Want], capture: Capture) -> list[Want]:
    """Kubelet's flags can move its files. The state file stays first."""
    flags = kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS))
    paths = {key: flag.value.rstrip("/") for key, flag in flags.items() if _PLAIN_PATH.fullmatch(flag.value)}
    needed = list(wants)
    if paths.get("root-dir", "/var/lib/kubelet") != "/var/lib/kubelet":
        needed[0] = wanted.STATE._replace(patterns=paths["root-dir"] + "/cpu_manager_state")
    usual = tuple(want for want in wants if want.kind is Kind.KUBELET_CONFIG)
    for key, suffix in (("config", ""), ("config-dir", "/*.conf")):
        if key in paths and not wanted.owner_of(usual, paths[key] + suffix):
            needed.append(wanted.CONFIG._replace(patterns=paths[key] + suffix))
    return needed
