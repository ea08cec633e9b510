"""Reads one text file: runs the recognisers over it, and decides which host it is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cpuaudit.errors import AuditError
from cpuaudit.model import identity, limits
from cpuaudit.model.facts import Item
from cpuaudit.parsers import kube_cpusets, log_record
from cpuaudit.sources import own_reports
from cpuaudit.sources.capture import Missing
from cpuaudit.sources.evidence import Kind, Trait
from cpuaudit.sources.paste import session, splitting
from cpuaudit.sources.paste.recognisers import RECOGNISERS
from cpuaudit.sources.paste.session import Block
from cpuaudit.sources.paste.splitting import Match
from cpuaudit.text import listing

_FROM_KUBELET = [kind for kind in Kind if kind.has(Trait.FROM_KUBELET)]
_SAYS_NOTHING = re.compile(r"\W*|```\w*|(?:\[sudo\] )?[pP]assword.*:\s*")
_MOST_RANGES = 8
_SIGN_OF_EVIDENCE = re.compile(r'defaultCpuSet(?:\\*"|&quot;) ?:|\|(?: |&nbsp;)CONTAINER_RUNNING')
_KUBELETS_STATE = re.compile(r"kubelet/cpu_manager_state(?![\w.-])")
_POD_UID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_CONTAINER_ID = re.compile(r"(?<![\w-])(?:[0-9a-f]{64}|[0-9a-f]{12,13})(?![\w-])")


class NoEvidence(AuditError):
    """A file was read whole, and holds nothing to audit."""


@dataclass
class Text:
    """What one file holds about one host at one moment."""

    name: str
    items: dict[Kind, list[Item]] = field(default_factory=dict)  # the log's are a line each
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    host: str | None = None
    taken_at: str | None = None
    file_lines: list[tuple[Kind, Item]] = field(default_factory=list)  # each under the path of the host's own file
    other_hosts_log: list[Item] = field(default_factory=list)

    def of(self, kind: Kind) -> list[Item]:
        return self.items.get(kind, [])

    @property
    def is_about_a_host(self) -> bool:
        """Whether it shows where containers run. Other text can only add to that."""
        has_cgroups = any(kind is Kind.CGROUPS for kind, _ in self.file_lines)
        return bool(self.missing) or has_cgroups or any(map(self.of, _FROM_KUBELET))

    @property
    def is_empty(self) -> bool:
        return not (self.missing or self.file_lines or any(self.items.values()))

    @cached_property
    def reading(self) -> identity.Reading:
        evidence = "\n".join(item.text for kind in _FROM_KUBELET for item in self.of(kind))
        pods = identity.pod_keys(_POD_UID.findall(evidence), _CONTAINER_ID.findall(evidence))
        return identity.Reading(self.host, pods=pods)


def read(name: str, raw: str) -> list[Text]:
    """Return the evidence in a file: a Text for each host, and for each state file or table that it has of one."""
    if not raw.strip():
        raise NoEvidence(f"{name} is empty; give a state file, a log, or a paste of them")
    lines, messages = own_reports.without_quotations(session.lines_of(raw)), session.message_starts(raw)
    blocks = session.blocks_of(name, lines)
    matches = sorted((match for block in blocks for match in _matches_in(block)), key=lambda each: each.found.lines[0])
    texts = [_text_of(name, reading, messages) for reading in splitting.readings_in(matches)]
    lost = list(_unreadable_evidence(name, lines, matches))
    for text in texts:
        _distrust_last_line(text, lines)
        text.missing += lost
        text.notes += _account_for(name, blocks, matches) if text is texts[0] else ()
    return texts


def from_log(name: str, kept: str, *, is_only_a_log: bool) -> Text:
    """Make a Text of a file that is too large to be a paste, and is already cut down to its numbered log lines."""
    text = Text(name, {Kind.LOG: [Item(name, line, number) for number, line in Item(name, kept).kept_lines()]})
    remark = f"{name} is {limits.over(limits.PASTE_BYTES, 'a paste')}, so only kubelet's log lines in it were read"
    if is_only_a_log:
        text.notes.append(remark)
    else:
        text.missing.append(Missing(None, f"{remark}; cut out the part that matters, and scan that"))
    _keep_one_hosts_log(text, None)
    return text


def _text_of(name: str, matches: list[Match], messages: list[int]) -> Text:
    text = Text(name)
    for _, _, found in matches:
        if found.kind in _FROM_KUBELET:
            text.items.setdefault(found.kind, []).append(found.item)
    _name_the_host(text, matches)
    foreign = [match for match in matches if _other_host(match, text.host)]
    for match in matches:
        kind, item = match.found.kind, match.found.item
        if kind is None or kind in _FROM_KUBELET or _other_host(match, text.host):
            continue
        if match.found.is_file_line:
            text.file_lines.append((kind, item))
        else:
            text.items.setdefault(kind, []).append(item)
    if text.of(Kind.STATE) and text.of(Kind.KUBE_CPUSETS):
        state, table = text.of(Kind.STATE)[-1].line, text.of(Kind.KUBE_CPUSETS)[-1].line
        # Order shows time only within one message: a reply may stand above what it quotes.
        if state < table and not any(state < start <= table for start in messages):
            text.items[Kind.TABLE_AFTER_STATE] = [Item(name, "", table)]
    text.taken_at = _time_of(text, matches)
    if foreign:
        hosts = listing(filter(None, (_other_host(match, text.host) for match in foreign)))
        where = _in_words(number for match in foreign for number in match.found.lines)
        text.missing.append(
            Missing(None, f"{name} is about {text.host}, so what {hosts} shows at {where} was not judged")
        )
    return text


def _time_of(text: Text, matches: list[Match]) -> str | None:
    """Return when a reading was taken: by its table's header or by `date`. None if a part may be of another time."""
    if text.of(Kind.KUBE_CPUSETS) and (text.of(Kind.TABLE_AFTER_STATE) or not text.of(Kind.STATE)):
        return next((match.found.time for match in matches if match.found.kind is Kind.KUBE_CPUSETS), None)
    commands = (match.block.prompt.command for match in matches if match.found.kind is Kind.STATE)
    if any(command and not _KUBELETS_STATE.search(command) for command in commands):
        return None  # it may be a backup
    return max(filter(None, (match.found.time for match in matches if match.found.kind is None)), default=None)


def _unreadable_evidence(name: str, lines: list[str], matches: list[Match]) -> Iterator[Missing]:
    """Report a state file or a table that no recogniser took: it has lost its beginning, or is inside HTML or JSON."""
    taken = {number for match in matches for number in match.found.lines}
    if numbers := [n for n, line in enumerate(lines, 1) if n not in taken and _SIGN_OF_EVIDENCE.search(line)]:
        what = "a state file or a table that is cut, or is not plain text"
        yield Missing(Kind.STATE, f"{name} has {what}, at {_in_words(numbers)}; paste all of it, as text")


def _matches_in(block: Block) -> Iterator[Match]:
    taken: set[int] = set()
    for recogniser in RECOGNISERS:
        if not re.search(recogniser.hint, block.text):
            continue
        found = [each for each in recogniser.read(block) if not taken.issuperset(each.lines)]
        taken.update(number for each in found for number in each.lines)
        yield from (Match(recogniser, block, each) for each in found)


def _name_the_host(text: Text, matches: list[Match]) -> None:
    """Go by the prompt of the last state file, the log's prefix, a table's header, or any other prompt."""
    at_states = [match.block.prompt.host for match in matches if match.found.kind is Kind.STATE]
    in_tables = [kube_cpusets.host_in(table.text) for table in text.of(Kind.KUBE_CPUSETS)]
    _keep_one_hosts_log(text, at_states[-1] if at_states else None)
    own = (each for each in reversed(matches) if each.recogniser.needs_own_prompt or each.found.kind in _FROM_KUBELET)
    in_files = (each.found.item.text for each in matches if each.found.kind is Kind.HOSTNAME)
    named = (*in_tables, *(match.block.prompt.host for match in own), *in_files)
    text.host = text.host or next(filter(None, named), None)


def _other_host(match: Match, host: str | None) -> str | None:
    """The host that a match describes, if it is known to be another one."""
    other = match.found.host or (match.block.prompt.host if match.recogniser.needs_own_prompt else None)
    return other if identity.are_different_names(other, host) else None


def _keep_one_hosts_log(text: Text, host: str | None) -> None:
    log = text.of(Kind.LOG)
    hosts = [log_record.host_of(line.text) for line in log]
    logged = [each for each in hosts if each and each != "localhost"]
    text.host = host or (logged[-1] if logged else None)
    others = {each for each in logged if identity.are_different_names(each, text.host)}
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


def _account_for(name: str, blocks: list[Block], matches: list[Match]) -> Iterator[str]:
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
