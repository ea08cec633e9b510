"""Splits pasted text into commands and their outputs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cpuaudit.model.facts import Item
from cpuaudit.sources.evidence import Kind

# What browsers, mail programs and terminals do to text on its way into a paste.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[mKhl]|\x1b\]0;[^\x07\n]*\x07(?=\S*[\w\[])")
_QUOTING = re.compile(r"(?m)^(?:> ?)+")
_MAIL_HEADER = re.compile(r"[> ]*(?:From: |Sent: |-+ ?(?:Original|Forwarded)|.* wrote:$)")
_LOOKALIKES = re.compile("[\xa0\u202f\ufffd“”’\u200b\ufeff]")
_PLAIN = {"“": '"', "”": '"', "’": "'", "\u200b": "", "\ufeff": ""}

# Without a name before it, `#` may as well start a comment or a heading, so a known command has to follow.
_COMMANDS = "sudo|cat|[ez]?grep|find|ls|ps|kubectl|oc|crictl|docker|taskset|lscpu|system|journalctl|for"
_PROMPT = re.compile(
    r"\s*(?:\(\S+\) )?(?:\[[\w.-]+@(?P<bracketed>[\w.-]+)[ :][^\]]*\]\s?[$#]"
    r"|(?:[\w.-]+@)?(?P<host>[\w.-]+):(?P<folder>[~/][^\s$#]*)\s?[$#]"
    rf"|(?:(?:ba)?sh-[\d.]+|[~/]\S* )[$#]|\$(?= )|#(?= ?(?:{_COMMANDS})\b))(?P<command>.*)"
)
_READS_ANOTHER_MACHINE = re.compile(r"\b(ssh|kubectl|oc|talosctl|system(?= ))\b|var/extra|_\d{8}\.\d{6}")
_FILE_PREFIX = re.compile(r"(?m)^ */(?:etc|var/lib|run|usr)/[\w./-]+:")


class Prompt(NamedTuple):
    """A shell's prompt, with what was typed at it."""

    command: str = ""
    host: str | None = None  # None if it has none, or if the command read another machine's files
    folder: str = ""


@dataclass
class Block:
    """One command's output, or the text before the first prompt."""

    source: str
    prompt: Prompt
    first_line: int
    lines: list[str] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        """The output, without the names that grep puts before the lines of a configuration file."""
        return _FILE_PREFIX.sub("", "\n".join(self.lines))

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first_line)

    def line_at(self, offset: int) -> int:
        """The number of the line that holds a position in `text`."""
        return self.first_line + self.text.count("\n", 0, offset)

    def span(self, start: int, end: int) -> range:
        """The numbers of the lines that hold a part of `text`."""
        return range(self.line_at(start), self.line_at(max(end - 1, start)) + 1)


class Found(NamedTuple):
    """A piece of evidence in a block, and the lines that it stands on."""

    lines: Sequence[int]
    kind: Kind | None = None  # None: the lines are understood, and hold nothing to keep
    item: Item = Item("", "")
    host: str | None = None  # the host that it describes, if its command names one
    time: str | None = None  # when it was taken, if it says
    is_file_line: bool = False  # the item is one line, under the path of the host's own file


def lines_of(raw: str) -> list[str]:
    """The lines of a paste, as the terminal showed them."""
    cleaned = _LOOKALIKES.sub(lambda match: _PLAIN.get(match[0], " "), _COLOUR.sub("", raw))
    return _QUOTING.sub("", re.sub(r"\r+\n?", "\n", cleaned)).split("\n")


def message_starts(raw: str) -> list[int]:
    """Return the numbers of the lines at which another message of a mail thread starts."""
    lines = re.sub(r"\r+\n?", "\n", raw).split("\n")
    depths = [match[0].count(">") if (match := _QUOTING.match(line)) else 0 for line in lines]
    return [
        number
        for number, (line, depth, before) in enumerate(zip(lines, depths, [0, *depths]), 1)
        if depth != before or _MAIL_HEADER.match(line)
    ]


def split_prompt(line: str) -> tuple[str, Prompt | None]:
    """Split a line into output and prompt. A state file has no final newline, so one line can hold both."""
    if "$" not in line and "#" not in line:
        return line, None
    output, match = "", _PROMPT.match(line[:2000])
    if match is None and (end := re.search(r'(?:"checksum":\d+|^\s*)\}', line)):
        output, match = line[: end.end()], _PROMPT.match(line[end.end() :])
    if match is None:
        return line, None
    host = None if _READS_ANOTHER_MACHINE.search(match[0]) else match["bracketed"] or match["host"]
    return output, Prompt(match["command"].strip(), host, match["folder"] or "")


def blocks_of(source: str, lines: list[str]) -> list[Block]:
    blocks = [Block(source, Prompt(), 1)]
    for number, line in enumerate(lines, 1):
        output, prompt = split_prompt(line)
        if output or prompt is None:
            blocks[-1].lines.append(output)
        if prompt:
            # The output lands on the command's own line if a paste loses a line break.
            opening = re.search(r'\{\s*"(?:policyName|checksum|defaultCpuSet|entries)"', prompt.command)
            blocks.append(Block(source, prompt, number if opening else number + 1))
            if opening:
                blocks[-1].lines.append(prompt.command[opening.start() :])
    return blocks


def without_prompts(raw: str) -> str:
    """Remove the command and the prompts from a command's saved output."""
    return "\n".join(split_prompt(line)[0] for line in lines_of(raw) if not line.startswith("```"))
