"""Groups the hosts that could not be read, or only in part, by the cause. Also says what to do about it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from cpuaudit.model.method import LIVE_METHODS, Method
from cpuaudit.model.report import Host
from cpuaudit.render.view.hosts import by_name, is_unproved
from cpuaudit.render.view.sentences import MOST_HOSTS
from cpuaudit.text import grouped, listing, shell_word

_WORD = re.compile(r"[^\s`,;()]+")
_NUMBERED = re.compile(r"\d")
_ADDRESS_OR_PATH = re.compile(r"[\d/@]|\w\.\w|::")


class SharedGap(NamedTuple):
    """A cause that some hosts have in common. Each has its own name or address in its text."""

    hosts: list[Host]
    texts: list[str]

    @property
    def labels(self) -> list[str]:
        return [host.label for host in self.hosts]

    @property
    def example(self) -> str:
        """The cause, with the name of the host whose words these are if the others' differ."""
        return self.texts[0] if len(set(self.texts)) == 1 else f"{self.hosts[0].label}, for example: {self.texts[0]}"

    @property
    def lines(self) -> list[str]:
        """A line for each host, or one for all if there are many."""
        return list(map(with_label, self.hosts, self.texts)) if len(self.hosts) <= MOST_HOSTS else [self.line]

    @property
    def line(self) -> str:
        return f"{listing(self.labels, MOST_HOSTS)} ({self.example})"


def of_unread(hosts: Iterable[Host]) -> list[SharedGap]:
    """Group the hosts that were not read at all: those that failed first, and then the commonest cause."""
    found = _shared(host for host in hosts if not host.was_read)
    return sorted(found, key=lambda gap: gap.hosts[0].is_gone_or_offline)


def of_read(hosts: Iterable[Host]) -> list[SharedGap]:
    """Group the gaps of the hosts that were read: those that rule out a pass first."""
    found = _shared(host for host in hosts if host.was_read)
    return sorted(found, key=lambda gap: not is_unproved(gap.hosts[0]))


def _shared(hosts: Iterable[Host]) -> list[SharedGap]:
    gaps = ((host, text) for host in by_name(hosts) for text in host.gaps)
    found = []
    for alike in grouped(gaps, lambda gap: _key_of(*gap)):
        # One host's second gap of the same form is about something else, so it gets a line of its own.
        by_host = grouped(alike, lambda gap: id(gap[0]))
        for position in range(max(map(len, by_host))):
            members = [own[position] for own in by_host if position < len(own)]
            found.append(SharedGap([host for host, _ in members], [text for _, text in members]))
    return sorted(found, key=lambda gap: -len(gap.hosts))


def _key_of(host: Host, text: str) -> str:
    """Return a gap's text without the words that differ from host to host: names, addresses, keys and numbers."""
    own_names = {host.name, host.system, host.source, host.label, host.via}
    particular = _NUMBERED if host.was_read else _ADDRESS_OR_PATH

    def general(word: re.Match[str]) -> str:
        return "*" if word[0].rstrip(":.") in own_names or particular.search(word[0]) else word[0]

    return f"{host.status}: {_WORD.sub(general, text)}"


def with_label(host: Host, text: str) -> str:
    """Put a host's label before something that is said of it, unless that names it already."""
    names_it = text.startswith(f"{host.label} ") or (host.name is None and host.source in text)
    return text if names_it else f"{host.label}: {text}"


def first_gap_of(host: Host) -> str:
    return with_label(host, host.gaps[0] if host.gaps else host.status)


def cause_and_step(text: str) -> tuple[str, str]:
    """Split a gap or a problem into its cause, and the next step that follows its last semicolon, if it has one."""
    cause, _, step = text.rpartition("; ")
    return (cause, step) if cause else (text, "")


def most_pressing(hosts: Iterable[Host]) -> SharedGap | None:
    """Return the first gap of the hosts that rule out a pass, for as many of them as share it."""
    unproved = [host for host in by_name(hosts) if is_unproved(host) and host.gaps]
    largest = max(grouped(unproved, lambda host: _key_of(host, host.gaps[0])), key=len, default=None)
    return SharedGap(largest, [host.gaps[0] for host in largest]) if largest else None


def step_for(host: Host) -> str:
    """Return the one thing to do about a host's first gap."""
    if step := cause_and_step(host.gaps[0])[1]:
        return step
    if host.follow_up and host.method == Method.PASTE:
        return "on the host, run the read-only commands that --all prints, and scan their output"
    if host.was_read and host.method not in LIVE_METHODS:
        return f"scan the host itself, with `cpuaudit scan {shell_word(host.name) if host.name else 'HOST'}`"
    return "scan it again with -v, which logs what is read"
