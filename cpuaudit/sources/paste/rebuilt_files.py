"""Joins pasted lines into the host's files again, and reads those as a scan of the host would."""

from __future__ import annotations

import re

from cpuaudit.model.facts import Item
from cpuaudit.parsers import shown_settings
from cpuaudit.sources import evidence, follow_up
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import EvidenceSpec, How, Kind, Trait
from cpuaudit.sources.kernel import MASK_KEY
from cpuaudit.sources.paste.kernel_lines import SPECS

_MOVED = {Kind.KUBELET_FLAGS: evidence.FLAGS, Kind.KUBELET_CONFIG: evidence.CONFIG}  # kubelet's flags name their paths


def add_to(capture: Capture, lines: list[tuple[Kind, Item]]) -> None:
    """Add the files that some lines are from. A process's mask counts only if the paste has its cgroup too."""
    placed = {line.path.split("/")[2] for _, line in lines if re.fullmatch(r"/proc/\d+/(?:cgroup|cpuset)", line.path)}
    files: dict[tuple[Kind, str], list[Item]] = {}
    for kind, line in lines:
        if kind is not Kind.PROCESSES or line.path.split("/")[2] in placed:
            files.setdefault((kind, line.path), []).append(line)
        elif mask := re.match(rf"{MASK_KEY}:\s*([\d,-]+)", line.text):
            capture.add(Kind.LOOSE_MASK, Item(capture.source, f"{mask[1]}  ", line.line))
    masks, capture.items[Kind.LOOSE_MASK] = capture.of(Kind.LOOSE_MASK), []
    for item in masks:
        cpus, pid, _ = item.text.split(" ")
        if pid in placed:
            files.setdefault((Kind.PROCESSES, f"/proc/{pid}/status"), []).append(Item("", f"{MASK_KEY}:\t{cpus}"))
        else:
            capture.add(Kind.LOOSE_MASK, item)
    collector = Collector((*SPECS, *_MOVED.values()))
    for (kind, path), its_lines in files.items():
        spec = SPECS.spec_for(path) or _MOVED[kind]
        if spec.how is How.LISTING:
            collector.add_kept(spec, path, "")
        else:
            collector.add_text(spec, path, _joined(_MOVED.get(kind, spec), its_lines) + "\n")
    collector.fill(capture)


def _joined(spec: EvidenceSpec, lines: list[Item]) -> str:
    if spec.shown not in follow_up.NUMBERED:
        return "\n".join(line.text for line in (lines[-1:] if spec.kind.has(Trait.ONE_LINE) else lines))
    parts: list[list[str]] = [[] for _ in range(max(line.line for line in lines) + 1)]
    for line in lines:
        parts[line.line].append(line.text)
    join = shown_settings.config_line if spec is evidence.CONFIG else shown_settings.flags_line
    return "\n".join(map(join, parts[1:]))
