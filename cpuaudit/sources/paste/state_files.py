"""Finds kubelet's state files in a paste, however they were wrapped, indented or cut."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cpuaudit.model.facts import Item
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.paste.session import Block, Found

JSON_OPENING = re.compile(r'\{\s*(?:$|"\w+"\s*:)')
_JSON_LINE = re.compile(r'\s*(?:["{}]|//|\.\.\.|$)')


def recognise(block: Block) -> Iterator[Found]:
    lines, index = block.lines, 0
    while index < len(lines):
        opening = JSON_OPENING.search(lines[index]) if "{" in lines[index] else None
        if not opening or ".go:" in lines[index]:
            index += 1
            continue
        first = index
        text, index = _json_block(lines, first, opening.start())
        is_state = re.search(r'(?i)"(defaultCpuSet|policyName)"|\A\{\s*"checksum"', text)
        if is_state and '"machineState"' not in text:  # that one is the memory manager's
            numbers = range(block.first_line + first, block.first_line + index)
            yield Found(numbers, Kind.STATE, Item(block.source, text, numbers[0]))


def _json_block(lines: list[str], first: int, column: int) -> tuple[str, int]:
    """From an opening brace to its match, or to where the JSON stops. Also the index of the next line."""
    parts: list[str] = []
    depth = 0
    is_wrapped = len(lines[first].rstrip()) - column > 1 and '": ' not in lines[first]
    for index in range(first, len(lines)):
        line = lines[index][column:] if index == first else lines[index]
        continues = re.fullmatch(r"\s*\S+\s*|\S*\}\S.*", line) if is_wrapped else None
        starts_another = index > first and re.match(r'\s*\{\s*"(policyName|checksum)|\{\s*$', line)
        if index > first and (starts_another or not (continues or _JSON_LINE.match(line))):
            return "".join(parts), index
        line = line.strip() if is_wrapped else line + "\n"
        for brace in re.finditer("[{}]", line):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return "".join(parts) + line[: brace.end()], index + 1
        parts.append(line)
    return "".join(parts), len(lines)
