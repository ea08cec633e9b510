"""Reads one text file: runs the recognisers over it, and decides which host it is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cpuaudit.errors import AuditError
from cpuaudit.model import limits
from cpuaudit.model.facts import Item
from cpuaudit.model.identity import short_name
from cpuaudit.parsers import kube_cpusets, log_record
from cpuaudit.sources.capture import Missing
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.paste import session
from cpuaudit.sources.paste.recognisers import RECOGNISERS, Recogniser
from cpuaudit.sources.paste.session import Block, Found
from cpuaudit.text import listing

_FROM_KUBELET = [kind for kind in Kind if kind.has(Trait.FROM_KUBELET)]
_SAYS_NOTHING = re.compile(r"\W*|```\w*|(?:\[sudo\] )?[pP]assword.*:\s*")
_MOST_RANGES = 8


class NoEvidence(AuditError):
    """A file is text, but holds nothing to audit."""


@dataclass
class Text:
    """What one file holds about one host."""

    name: str
    items: dict[Kind, list[Item]] = field(default_factory=dict)  # the log's are a line each
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    host: str | None = None
    is_one_session: bool = False  # a prompt or a header names the host of its first state file or table
    other_hosts_log: list[Item] = field(default_factory=list)

    def of(self, kind: Kind) -> list[Item]:
        return self.items.get(kind, [])

    @property
    def is_about_a_host(self) -> bool:
        """Whether it has evidence from kubelet, which other text can only add to."""
        return bool(self.missing) or any(map(self.of, _FROM_KUBELET))

    @property
    def is_empty(self) -> bool:
        return not self.missing and not any(self.items.values())


class _Match(NamedTuple):
    """What one recogniser found in one block."""

    recogniser: Recogniser
    block: Block
    found: Found


def read(name: str, raw: str) -> list[Text]:
    """The evidence in a file, for each host that it has a state file or a table of."""
    if not raw.strip():
        raise NoEvidence(f"{name} is empty; give a state file, a log, or a paste of them")
    if re.match(r'\s*\{\s*"schema"', raw):
        raise NoEvidence(f"{name} is a saved result; show it with `cpuaudit report`")
    return [_read_one_host(name, part) for part in _split_by_host(session.lines_of(raw))]


def from_log(name: str, kept: str) -> Text:
    """Make a Text of a log that is too large to be a paste, and is already cut down to numbered lines."""
    text = Text(name, {Kind.LOG: [Item(name, line, number) for number, line in Item(name, kept).kept_lines()]})
    most = limits.PASTE_BYTES // limits.MIB
    text.notes.append(f"{name} is over {most} MiB, so only kubelet's log lines in it were read")
    _keep_one_hosts_log(text, None)
    return text


def _split_by_host(lines: list[str]) -> list[list[str]]:
    """A copy of the lines for each host that has a state file or a table, with the other hosts' lines blanked."""
    marked = [index for index, line in enumerate(lines) if "defaultCpuSet" in line or "pod.name" in line]
    if len(marked) < 2:
        return [lines]
    owners: list[str | None] = []
    current = None
    for line in lines:
        owners.append(current)  # a state file ends without a newline, so the next prompt can share its line
        prompt = session.split_prompt(line)[1]
        named = kube_cpusets.host_in(line) or (prompt.host if prompt else None)
        current = short_name(named) if named else current
        if "defaultCpuSet" not in line:
            logged = log_record.host_of(line)
            owners[-1] = short_name(logged) if logged else current
    hosts = dict.fromkeys(filter(None, (owners[index] for index in marked)))
    if len(hosts) < 2:
        return [lines]
    return [
        [line if owner == host or owner not in hosts else "" for line, owner in zip(lines, owners)] for host in hosts
    ]


def _read_one_host(name: str, lines: list[str]) -> Text:
    blocks = session.blocks_of(name, lines)
    matches = [match for block in blocks for match in _matches_in(block)]
    text = Text(name)
    for _, _, found in matches:
        if found.kind in _FROM_KUBELET:
            text.items.setdefault(found.kind, []).append(found.item)
    if not text.of(Kind.STATE) and any('"defaultCpuSet"' in line for line in lines):
        text.missing.append(Missing(Kind.STATE, f"the state file in {name} has lost its beginning; paste all of it"))
    _distrust_last_line(text, lines)
    _name_the_host(text, matches)
    foreign = [match for match in matches if _other_host(match, text.host)]
    for match in matches:
        if match.found.kind and match.found.kind not in _FROM_KUBELET and not _other_host(match, text.host):
            text.items.setdefault(match.found.kind, []).append(match.found.item)
    text.notes += _account_for(name, blocks, matches)
    if foreign:
        hosts = listing(filter(None, (_other_host(match, text.host) for match in foreign)))
        where = _in_words(number for match in foreign for number in match.found.lines)
        text.missing.append(
            Missing(None, f"{name} is about {text.host}, so what {hosts} shows at {where} was not judged")
        )
    return text


def _matches_in(block: Block) -> Iterator[_Match]:
    taken: set[int] = set()
    for recogniser in RECOGNISERS:
        if not re.search(recogniser.hint, block.text):
            continue
        found = [each for each in recogniser.read(block) if not taken.issuperset(each.lines)]
        taken.update(number for each in found for number in each.lines)
        yield from (_Match(recogniser, block, each) for each in found)


def _name_the_host(text: Text, matches: list[_Match]) -> None:
    """Go by the prompt of the last state file, the log's prefix, a table's header, or any other prompt."""
    at_states = [match.block.prompt.host for match in matches if match.found.kind is Kind.STATE]
    in_tables = [kube_cpusets.host_in(table.text) for table in text.of(Kind.KUBE_CPUSETS)]
    _keep_one_hosts_log(text, at_states[-1] if at_states else None)
    text.is_one_session = all((*at_states[:1], *in_tables))
    own = (each for each in reversed(matches) if each.recogniser.needs_own_prompt or each.found.kind in _FROM_KUBELET)
    text.host = text.host or next(filter(None, (*in_tables, *(match.block.prompt.host for match in own))), None)


def _other_host(match: _Match, host: str | None) -> str | None:
    """The host that a match describes, if it is known to be another one."""
    other = match.found.host or (match.block.prompt.host if match.recogniser.needs_own_prompt else None)
    return other if other and host and short_name(other) != short_name(host) else None


def _keep_one_hosts_log(text: Text, host: str | None) -> None:
    log = text.of(Kind.LOG)
    hosts = [log_record.host_of(line.text) for line in log]
    logged = [each for each in hosts if each and each != "localhost"]
    text.host = host or (logged[-1] if logged else None)
    others = {each for each in logged if text.host and short_name(each) != short_name(text.host)}
    if others:
        text.items[Kind.LOG] = [line for line, each in zip(log, hosts) if each not in others]
        text.other_hosts_log = [line for line, each in zip(log, hosts) if each in others]
        reason = f"{text.name} also has log lines of {listing(sorted(others))}, which were not judged; split it by host"
        text.missing.append(Missing(None, reason))


def _distrust_last_line(text: Text, lines: list[str]) -> None:
    """Text that stops inside an open CPU list may have been cut there, unless another line has that list."""
    log = text.of(Kind.LOG)
    if not log or not lines[-1].strip() or not log[-1].text.endswith(lines[-1].strip()):
        return
    last = log[-1]
    open_list = re.search(r"cpuset=[\d,-]+$", last.text)
    if open_list and not any(other.text.endswith(open_list[0]) for other in log[:-1]):
        log[-1] = last._replace(text=last.text + ">")  # as a pager marks a line that it cut
        reason = f"{text.name} stops inside a CPU list; if line {last.line} is whole, end it with a newline"
        text.missing.append(Missing(Kind.LOG, reason))


def _account_for(name: str, blocks: list[Block], matches: list[_Match]) -> Iterator[str]:
    """Notes on which lines were recognised as what, and which were not."""
    lines_by_kind: dict[str, list[int]] = {}
    for match in matches:
        lines_by_kind.setdefault(match.recogniser.name, []).extend(match.found.lines)
    if lines_by_kind:
        yield f"recognised in {name}: " + "; ".join(f"{kind}, {_in_words(n)}" for kind, n in lines_by_kind.items())
    taken = {number for numbers in lines_by_kind.values() for number in numbers}
    said = (number for block in blocks for number, line in block.numbered() if not _SAYS_NOTHING.fullmatch(line))
    if unknown := [number for number in said if number not in taken]:
        yield f"not recognised in {name}: {_in_words(unknown)}"


def _in_words(numbers: Iterable[int]) -> str:
    """Write line numbers as ranges, such as `lines 3-9, 12`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    ranges = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return f"line {ranges[0]}" if ranges == [str(runs[0][0])] else f"lines {listing(ranges, _MOST_RANGES)}"
