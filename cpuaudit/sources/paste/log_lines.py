"""Finds kubelet's log records in a paste: wrapped, continued on the next line, or without their prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.facts import Item
from cpuaudit.parsers import kubelet_log
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.paste.session import Block, Found
from cpuaudit.sources.paste.state_files import JSON_OPENING

_LOG_LINE = re.compile(r"\w\.go:\d+|\d\d:\d\d:\d\d|\[cpumanager\]")
_BARE_MESSAGE = re.compile(r'\s*(?:"[A-Z][^"]+"(?! ?:)|Failed to )')
_STARTS_RECORD = re.compile(r'\s*(?:\S+: ?)?(?:\d{4}-\d\d-\d\d[T ]\d|[A-Z][a-z]{2} +\d+ \d\d:|[IWEF]\d{4} \d|\{"ts")')
_MOST_WRAPS = 8


def recognise(block: Block) -> Iterator[Found]:
    lines = block.lines
    for index, line in enumerate(lines):
        if not (_LOG_LINE.search(line) or _BARE_MESSAGE.match(line)):
            continue
        starts_record = _STARTS_RECORD.match(line)
        if not starts_record and _is_within_record(lines, index):
            continue
        whole, length = _continued(lines, index) if line.rstrip().endswith("=<") else _unwrapped(lines, index)
        number = block.first_line + index
        if _substance(whole) and (kept := kubelet_log.redact(whole)):
            yield Found(range(number, number + length), Kind.LOG, Item(block.source, kept, number))
        elif starts_record:
            yield Found([number])


def _is_within_record(lines: list[str], index: int) -> bool:
    """Return whether a line continues a log record that was wrapped right after its prefix."""
    before = lines[index - 1] if index else ""
    return (
        bool(_STARTS_RECORD.match(before))
        and not kubelet_log.parse(before[: kubelet_log.LONGEST_LINE])
        and "] " not in before.partition("]: ")[2]
    )


def _continued(lines: list[str], index: int) -> tuple[str, int]:
    """Join a value that klog spread over lines, between `err=<` and `>`. Also how many lines that took."""
    parts = []
    for line in lines[index + 1 : index + 1 + _MOST_WRAPS]:
        part = re.sub(r"^.*?\w\[\d+\]:", "", line).strip()  # the journal repeats its prefix
        if part in ("", ">") or ".go:" in part:
            break
        parts.append(part.replace('"', '\\"'))
    return f'{lines[index].strip()[:-1]}"{" ".join(parts)}"'[: kubelet_log.LONGEST_LINE], len(parts) + 1


def _unwrapped(lines: list[str], index: int) -> tuple[str, int]:
    """Join the lines that follow, as far as each adds to what the record says. Also how many lines that took."""
    best = joined = lines[index].strip()[: kubelet_log.LONGEST_LINE]
    best_length = 1
    for length, line in enumerate(lines[index + 1 : index + 1 + _MOST_WRAPS], 2):
        if not line.strip() or _STARTS_RECORD.match(line) or JSON_OPENING.match(line):
            break
        if any(mark in line and (mark in best or kubelet_log.parse(best)) for mark in ("[cpumanager]", ".go:")):
            break
        if _BARE_MESSAGE.match(line) and _BARE_MESSAGE.match(best):
            break
        joined = (joined + line.strip())[: kubelet_log.LONGEST_LINE]
        lengthens_list = re.fullmatch(r"[\d,-]+", line.strip()) and re.search(r"cpuset=[\d,-]+$", joined)
        if lengthens_list or _substance(joined) > _substance(best):
            best, best_length = joined, length
    return best, best_length


def _substance(line: str) -> int:
    """Count the facts that can be parsed from a line. Joining the right parts of a wrapped line raises the count."""
    may_matter = _BARE_MESSAGE.match(line) or any(needle in line for needle in kubelet_log.NEEDLES)
    event = kubelet_log.parse(line) if may_matter else None
    return 0 if event is None else 1 + sum(map(bool, (*event.identity[:5], event.cpus, event.detail)))
