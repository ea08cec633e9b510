"""The Capture: all that was read from one host. Nothing after it does I/O or reads a clock."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Item
from cpuaudit.model.method import LIVE_METHODS, Method
from cpuaudit.sources.evidence import Kind, Trait

ANY_LINE = 0  # in place of a log's last line: whatever was cut from a log could overrule any line before it


class Missing(NamedTuple):
    """Something that exists, or may exist, and could not be read."""

    kind: Kind | None  # None: any kind of evidence may have been lost
    reason: str

    @property
    def is_vital(self) -> bool:
        return self.kind is None or self.kind.has(Trait.VITAL)


class Status(NamedTuple):
    """What became of one kind of evidence on one host."""

    outcome: Literal["read", "absent", "lost"]
    reason: str | None = None  # why it was lost


@dataclass
class Capture:
    """All that was read from one host."""

    source: str
    method: Method
    taken_at: str | None = None
    system: str | None = None
    items: dict[Kind, list[Item]] = field(default_factory=dict)
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    earlier: Capture | None = None  # the same host, a reconcile period before
    own_pod_uid: str | None = None  # of the pod from which cpuaudit read the host, which is not judged

    def add(self, kind: Kind, item: Item) -> None:
        self.items.setdefault(kind, []).append(item)

    def of(self, kind: Kind) -> list[Item]:
        return self.items.get(kind, [])

    def status(self, kind: Kind, unparsable: Iterable[Missing] = ()) -> Status:
        """Say whether a kind of evidence was read, is absent, or was lost in whole or in part."""
        for missing in (*self.missing, *unparsable):
            if missing.kind in (kind, None):
                return Status("lost", missing.reason)
        return Status("read" if self.of(kind) else "absent")

    def may_be_cut(self, quote: Evidence, longer_lists: Iterable[CpuSet] = ()) -> bool:
        """Return whether the copy of a file may have lost the end of what is quoted from it.

        The only sign is a last line without a newline. Tools that copy sysfs often drop that newline, so a CPU list
        from there is doubted only if one of `longer_lists`, which other evidence gives, starts the same way.
        """
        longer = (whole for whole in map(str, longer_lists) if whole != quote.text and whole.startswith(quote.text))
        if quote.file.startswith("/sys/") and not any(longer):
            return False
        last_line = next((item.line for item in self.of(Kind.UNTERMINATED) if item.path == quote.file), None)
        if last_line is None:
            return False
        if last_line == ANY_LINE or quote.line is None:  # a quote with no line is about what the file lacks
            return True
        return quote.line == last_line and not quote.text.endswith(("static", "none"))

    @property
    def hostname(self) -> str | None:
        """The first name that the host's own files give."""
        names = (item.text.strip().split("\n")[0] for item in self.of(Kind.HOSTNAME))
        return next(filter(None, names), None)

    @property
    def is_live(self) -> bool:
        """Whether this is the host itself, and not a copy that may have lost something on the way."""
        return self.method in LIVE_METHODS

    @property
    def pasted(self) -> bool:
        return self.method is Method.PASTE

    @property
    def is_excerpt(self) -> bool:
        """Whether a person chose which containers to show, so that the absence of one proves nothing."""
        return self.pasted and not self.of(Kind.WHOLE_PASTE)

    @property
    def has_settings_files(self) -> bool:
        """Whether kubelet's settings come file by file, under their own paths, and not as lines a person chose."""
        return not self.pasted or any(mark.text for mark in self.of(Kind.WHOLE_PASTE))
