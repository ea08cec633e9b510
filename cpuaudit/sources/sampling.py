"""Takes one consistent sample of a host through any reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from cpuaudit.model.method import Method
from cpuaudit.parsers import kubelet_config, systemd_unit
from cpuaudit.sources import evidence
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import EvidenceSpec, Kind

_ATTEMPTS = 5
_CONFIG_FLAGS = {"config": "", "config-dir": "/*.conf", kubelet_config.COPIED_CONFIG: ""}  # each with its files' suffix
_PLAIN_PATH = re.compile(r"(/(?!\.\.)[\w.+-]+)+/?")  # these go into globs and into a shell


class Reader(Protocol):
    """Anything that can read a list of evidence from one host."""

    def collect(self, specs: Sequence[EvidenceSpec]) -> Collector: ...


def sample(reader: Reader, blank: Capture, specs: Sequence[EvidenceSpec]) -> Capture:
    """Read a host. The state file is read first and last, and all again if it moved, so that churn is no fault."""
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
    """Return the list of evidence, with the files that kubelet's unit and flags name. The state file stays first."""
    items = capture.of(Kind.KUBELET_FLAGS)
    flags = kubelet_config.flags_in(items)
    paths = {key: flag.value.rstrip("/") for key, flag in flags.items() if _PLAIN_PATH.fullmatch(flag.value)}
    needed = list(specs)
    if paths.get("root-dir", "/var/lib/kubelet") != "/var/lib/kubelet":
        needed[0] = evidence.STATE._replace(patterns=paths["root-dir"] + "/cpu_manager_state")
    named = [
        *((evidence.FLAGS, path) for path in systemd_unit.Unit(items).environment_files if _PLAIN_PATH.fullmatch(path)),
        *((evidence.CONFIG, paths[key] + suffix) for key, suffix in _CONFIG_FLAGS.items() if key in paths),
    ]
    for spec, patterns in dict.fromkeys(named):
        if not any(each.matches(patterns) for each in specs if each.kind is spec.kind):
            needed.append(spec._replace(patterns=patterns))
    return needed
