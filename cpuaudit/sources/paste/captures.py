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
    lenders = _Lenders(texts)
    return [_capture_of([*reading, *lenders.lend_to(reading)]) for reading in _readings(texts)]


def _readings(texts: list[Text]) -> list[list[Text]]:
    """Group the texts that are parts of one reading."""
    readings: list[list[Text]] = []
    by_first_file: dict[str, list[list[Text]]] = {}  # no text joins a reading of its own file, which may have thousands
    for text in sorted(texts, key=lambda text: (not _has_snapshot(text), not text.is_about_a_host, not text.host)):
        elsewhere = (reading for name, of_file in by_first_file.items() if name != text.name for reading in of_file)
        fitting = [reading for reading in elsewhere if all(_may_join(text, each) for each in reading)]
        fitting = [reading for reading in fitting if any(_is_same(text, each) for each in reading)] or fitting
        if not fitting or (len(fitting) > 1 and _has_snapshot(text)):
            readings.append([text])
            by_first_file.setdefault(text.name, []).append(readings[-1])
            continue
        if len(fitting) > 1:
            text.notes.append(f"{text.name} does not say which of several readings it belongs to, so each uses it")
        for reading in fitting:
            reading.append(text)
    return readings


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


class _Lenders:
    """The texts that have something which another reading could borrow: settings are seldom shown twice."""

    def __init__(self, texts: list[Text]) -> None:
        self._texts = texts
        # Their positions, by file and kind, and then by their host's short name.
        self._having: dict[tuple[str, Kind], dict[str, list[int]]] = {}
        for position, text in enumerate(texts):
            for kind in _kinds_in(text).difference(_OF_ONE_MOMENT):
                by_host = self._having.setdefault((text.name, kind), {})
                by_host.setdefault(identity.short_name(text.host or ""), []).append(position)

    def lend_to(self, reading: list[Text]) -> Iterator[Text]:
        """Yield what a reading lacks, and another of that host in the same file has."""
        own = reading[0]
        lacking = set(Kind).difference(_OF_ONE_MOMENT, *map(_kinds_in, reading))
        for other in self._candidates(own, lacking):
            if identity.are_different_names(own.host, other.host):
                continue
            if _is_same(own, other) or not (own.reading.pods and other.reading.pods):
                items = {kind: held for kind, held in other.items.items() if kind in lacking}
                lines = [(kind, line) for kind, line in other.file_lines if kind in lacking]
                lacking -= _kinds_in(other)
                yield Text(other.name, items, file_lines=lines)

    def _candidates(self, own: Text, kinds: set[Kind]) -> list[Text]:
        positions: set[int] = set()
        for by_host in filter(None, (self._having.get((own.name, kind)) for kind in kinds)):
            for host in (identity.short_name(own.host), "") if own.host else by_host:
                positions.update(by_host.get(host, ()))
        return [self._texts[position] for position in sorted(positions)]


def _kinds_in(text: Text) -> set[Kind]:
    return {*text.items, *(kind for kind, _ in text.file_lines)}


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
