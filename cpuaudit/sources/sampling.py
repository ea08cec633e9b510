"""Takes one consistent sample of a host through any reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from cpuaudit.model.method import Method
from cpuaudit.parsers import kubelet_config
from cpuaudit.sources import evidence
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import EvidenceSpec, Kind

_ATTEMPTS = 4
_PLAIN_PATH = re.compile(r"(/(?!\.\.)[\w.+-]+)+/?")  # these go into globs and into a shell


class Reader(Protocol):
    """Anything that can read a list of evidence from one host."""

    def collect(self, specs: Sequence[EvidenceSpec]) -> Collector: ...


def sample(reader: Reader, blank: Capture, specs: Sequence[EvidenceSpec]) -> Capture:
    """Reads the state file first and last, and starts over if it moved, so that churn is not seen as a fault."""
    asked = list(specs)
    for _ in range(_ATTEMPTS):
        again = asked[0]._replace(reread=True)
        collector = reader.collect([*asked, again])
        capture = collector.fill(replace(blank, items={}, missing=list(blank.missing), notes=list(blank.notes)))
        if collector.is_from_collect:
            capture.method = Method.BUNDLE
        needed = following_flags(specs, capture)
        if needed == asked and collector.files[again] == collector.files[asked[0]]:
            return capture
        asked = needed
    capture.notes.append("the state file kept changing during the scan")
    return capture


def following_flags(specs: Sequence[EvidenceSpec], capture: Capture) -> list[EvidenceSpec]:
    """The list of evidence, with the paths that kubelet's flags have moved. The state file stays first."""
    flags = kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS))
    paths = {key: flag.value.rstrip("/") for key, flag in flags.items() if _PLAIN_PATH.fullmatch(flag.value)}
    needed = list(specs)
    if paths.get("root-dir", "/var/lib/kubelet") != "/var/lib/kubelet":
        needed[0] = evidence.STATE._replace(patterns=paths["root-dir"] + "/cpu_manager_state")
    usual = tuple(spec for spec in specs if spec.kind is Kind.KUBELET_CONFIG)
    for key, suffix in (("config", ""), ("config-dir", "/*.conf")):
        if key in paths and not evidence.spec_for(usual, paths[key] + suffix):
            needed.append(evidence.CONFIG._replace(patterns=paths[key] + suffix))
    return needed
