"""Puts the evidence of some texts together into Captures."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from cpuaudit.errors import ParseError, UsageError
from cpuaudit.model.facts import Item
from cpuaudit.model.identity import short_name
from cpuaudit.model.method import Method
from cpuaudit.parsers import kube
from cpuaudit.sources import evidence
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.collector import Collector
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.kernel import MASK_KEY
from cpuaudit.sources.paste import kernel_lines
from cpuaudit.sources.paste.text import NoEvidence, Text
from cpuaudit.text import listing


def captures_of(texts: list[Text]) -> list[Capture]:
    """Make one Capture of files that were given together, or one for each host if they are plainly about several."""
    if all(text.is_empty for text in texts):
        names = listing(text.name for text in texts)
        raise NoEvidence(f"found no state file, kubelet log or other evidence about CPUs in {names}; check the file")
    if len(texts) > 1 and len({text.name for text in texts}) == 1:
        return [_capture_of([text]) for text in texts]
    if not any(text.is_about_a_host or text.host for text in texts) and (nodes := nodes_in(texts)):
        return [_capture_of(texts, node) for node in nodes]
    return [_capture_of(texts)]


def nodes_in(texts: list[Text]) -> list[str]:
    """The nodes that the texts' Kubernetes objects name."""
    with suppress(ParseError):
        objects = (each for text in texts for item in text.of(Kind.API) for each in json.loads(item.text)["items"])
        cluster = kube.parse(objects)
        return sorted(filter(None, {*cluster.nodes, *cluster.pods_by_node}))
    return []


def _capture_of(texts: list[Text], node: str | None = None) -> Capture:
    _refuse_several_hosts(texts)
    capture = Capture(", ".join(text.name for text in texts), Method.PASTE)
    for text in texts:
        capture.missing += text.missing
        capture.notes += text.notes
        if text.is_empty:
            capture.missing.append(Missing(Kind.LOG, f"{text.name} holds nothing about the CPU manager"))
        for kind in text.items:
            if kind.has(Trait.SNAPSHOT):
                _report_superseded(capture, text, kind)
    add_to(capture, texts)
    for host in filter(None, (node, *(text.host for text in texts))):
        capture.add(Kind.HOSTNAME, Item(capture.source, host))
    return capture


def add_to(capture: Capture, texts: list[Text]) -> None:
    """Add the texts' items to a Capture, in the form that a host's own files would have."""
    host_files: list[Item] = []
    for text in texts:
        for kind, items in text.items.items():
            if kind is Kind.LOG:
                capture.add(kind, Item(text.name, "\n".join(f"{line.line}:{line.text}" for line in items)))
            elif kind.has(Trait.PASTED_BY_PATH):
                host_files += items
            else:
                capture.items.setdefault(kind, []).extend(items[-1:] if kind is Kind.STATE else items)
    _add_host_files(capture, host_files)


def _add_host_files(capture: Capture, lines: list[Item]) -> None:
    """Join pasted lines into their files. A process's mask counts only if the paste has its cgroup too."""
    files: dict[str, list[str]] = {}
    placed = {line.path.split("/")[2] for line in lines if re.fullmatch(r"/proc/\d+/(?:cgroup|cpuset)", line.path)}
    for line in lines:
        pid = match[1] if (match := re.match(r"/proc/(\d+)/", line.path)) else None
        if pid is None or pid in placed:
            files.setdefault(line.path, []).append(line.text)
        elif mask := re.match(rf"{MASK_KEY}:\s*([\d,-]+)", line.text):
            capture.add(Kind.LOOSE_MASK, Item(capture.source, f"{mask[1]}  ", line.line))
    loose = []
    for item in capture.of(Kind.LOOSE_MASK):
        cpus, pid, _ = item.text.split(" ")
        if pid in placed:
            files.setdefault(f"/proc/{pid}/status", []).append(f"{MASK_KEY}:\t{cpus}")
        else:
            loose.append(item)
    capture.items[Kind.LOOSE_MASK] = loose
    collector = Collector(kernel_lines.SPECS)
    for path, content in files.items():
        if spec := evidence.spec_for(kernel_lines.SPECS, path):
            collector.add_text(spec, path, "\n".join(content[-1:] if spec.kind.has(Trait.ONE_LINE) else content) + "\n")
    collector.fill(capture)


def _refuse_several_hosts(texts: list[Text]) -> None:
    hosts = {short_name(text.host) for text in texts if text.host}
    if len(hosts) > 1:
        names = listing(text.name for text in texts)
        raise UsageError(
            f"{names} are from different hosts ({listing(sorted(hosts))}); scan each host's files on their own"
        )
    with_state = [text for text in texts if text.of(Kind.STATE)]
    if len({_meaning(text.of(Kind.STATE)[-1]) for text in with_state}) > 1:
        names = listing(text.name for text in with_state)
        raise UsageError(f"{names} hold different state files; scan them one at a time")
    with_table = [text.name for text in texts if text.of(Kind.KUBE_CPUSETS)]
    if len(with_table) > 1:
        raise UsageError(f"{listing(with_table)} each hold a kube-cpusets table; scan them one at a time")


def _report_superseded(capture: Capture, text: Text, kind: Kind) -> None:
    """Say that only the last of several was judged. If no prompt ties them to one host, that is a gap."""
    items = text.of(kind)
    if len(items) < 2:
        return
    what = kind.title.removeprefix("the ") + "s"
    capture.notes.append(f"{text.name} holds {len(items)} {what}; the last, at line {items[-1].line}, counts")
    if not text.is_one_session and len(set(map(_meaning, items))) > 1:
        reason = f"the earlier {what} in {text.name} may be of other hosts, and were not judged; scan each on its own"
        capture.missing.append(Missing(None, reason))


def _meaning(item: Item) -> str:
    try:
        return json.dumps(json.loads(item.text), sort_keys=True)
    except (ValueError, RecursionError):
        return item.text
