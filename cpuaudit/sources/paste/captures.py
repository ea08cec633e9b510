"""Puts the evidence of some texts together into Captures."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from cpuaudit.errors import ParseError
from cpuaudit.model import identity
from cpuaudit.model.facts import Item
from cpuaudit.model.identity import Sameness
from cpuaudit.model.method import Method
from cpuaudit.parsers import kube
from cpuaudit.sources.capture import Capture, Missing
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.paste import rebuilt_files
from cpuaudit.sources.paste.splitting import meaning_of
from cpuaudit.sources.paste.text import Text
from cpuaudit.text import listing

_SNAPSHOTS = [kind for kind in Kind if kind.has(Trait.SNAPSHOT)]
# These show one moment, so another reading of the same host cannot borrow them.
_OF_ONE_MOMENT = (
    *(*_SNAPSHOTS, Kind.CGROUPS, Kind.PROCESSES, Kind.LOOSE_MASK),
    *(Kind.RUNTIME, Kind.CONTAINER_TABLE, Kind.WHOLE_PASTE, Kind.TABLE_AFTER_STATE),
)


def captures_of(texts: list[Text]) -> list[Capture]:
    """Make a Capture of each reading in some files that were given together. One reading may be in several files."""
    if not any(text.is_about_a_host or text.host for text in texts) and (nodes := captures_of_nodes(texts)):
        return nodes
    readings: list[list[Text]] = []
    for text in sorted(texts, key=lambda text: (not _has_snapshot(text), not text.is_about_a_host, not text.host)):
        fitting = [reading for reading in readings if all(_may_join(text, each) for each in reading)]
        fitting = [reading for reading in fitting if any(_is_same(text, each) for each in reading)] or fitting
        if not fitting or (len(fitting) > 1 and _has_snapshot(text)):
            readings.append([text])
            continue
        if len(fitting) > 1:
            text.notes.append(f"{text.name} does not say which of several readings it belongs to, so each uses it")
        for reading in fitting:
            reading.append(text)
    return [_capture_of([*reading, *_borrowed(reading, texts)]) for reading in readings]


def _has_snapshot(text: Text) -> bool:
    return any(map(text.of, _SNAPSHOTS))


def _is_same(text: Text, other: Text) -> bool:
    return identity.compare(text.reading, other.reading) is Sameness.SAME


def _may_join(text: Text, other: Text) -> bool:
    """Return whether two texts can be parts of one reading."""
    if text.name == other.name or identity.are_different_names(text.host, other.host):
        return False
    in_both = (kind for kind in _SNAPSHOTS if text.of(kind) and other.of(kind))
    return all(meaning_of(text.of(kind)[-1]) == meaning_of(other.of(kind)[-1]) for kind in in_both)


def _borrowed(reading: list[Text], texts: list[Text]) -> Iterator[Text]:
    """Yield what a reading lacks, and another of that host in the same file has: settings are seldom shown twice."""
    own = reading[0]
    has = {kind for text in reading for kind in (*text.items, *(kind for kind, _ in text.file_lines))}
    for other in texts:
        if other is own or other.name != own.name or identity.are_different_names(own.host, other.host):
            continue
        if _is_same(own, other) or not (own.reading.pods and other.reading.pods):
            items = {kind: held for kind, held in other.items.items() if kind not in (*has, *_OF_ONE_MOMENT)}
            lines = [(kind, line) for kind, line in other.file_lines if kind not in (*has, *_OF_ONE_MOMENT)]
            has.update(items, (kind for kind, _ in lines))
            yield Text(other.name, items, file_lines=lines)


def captures_of_nodes(texts: list[Text]) -> list[Capture]:
    """Make a Capture for each node that some listings of the API name."""
    captures = []
    for node in nodes_in(texts):
        capture = _capture_of(texts, node)
        cause = "there are only the API's listings, which do not show where containers run"
        advice = f"fetch /var/lib/kubelet/cpu_manager_state and kubelet's settings from {node}, or scan it"
        capture.missing.append(Missing(Kind.STATE, f"{cause}; {advice}"))
        capture.notes = [f"listed in {listing((text.name for text in texts), 3)}"]
        captures.append(capture)
    return captures


def nodes_in(texts: list[Text]) -> list[str]:
    """The nodes that the texts' Kubernetes objects name."""
    with suppress(ParseError):
        objects = (each for text in texts for item in text.of(Kind.API) for each in json.loads(item.text)["items"])
        cluster = kube.parse(objects)
        return sorted(filter(None, {*cluster.nodes, *cluster.pods_by_node}))
    return []


def _capture_of(texts: list[Text], node: str | None = None) -> Capture:
    capture = Capture(", ".join(dict.fromkeys(text.name for text in texts)), Method.PASTE)
    # If its state file and its table are of different times, or of unknown ones, the reading has no time.
    times = {text.taken_at for text in texts if _has_snapshot(text)}
    capture.taken_at = times.pop() if len(times) == 1 else None
    for text in texts:
        capture.missing += text.missing
        capture.notes += text.notes
    add_to(capture, texts)
    for host in filter(None, (node, *(text.host for text in texts))):
        capture.add(Kind.HOSTNAME, Item(capture.source, host))
    return capture


def add_to(capture: Capture, texts: list[Text]) -> None:
    """Add the texts' items to a Capture, in the form that a host's own files would have."""
    for text in texts:
        for kind, items in text.items.items():
            if kind is Kind.LOG:
                capture.add(kind, Item(text.name, "\n".join(f"{line.line}:{line.text}" for line in items)))
            else:
                capture.items.setdefault(kind, []).extend(items[-1:] if kind is Kind.STATE else items)
    rebuilt_files.add_to(capture, [line for text in texts for line in text.file_lines])
