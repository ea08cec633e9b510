"""Recognises what cpuaudit wrote. A report quotes evidence, but is none."""

from __future__ import annotations

import re

from cpuaudit.text import decode

OPENING_BYTES = 2**16
# A tool such as `jq -S` may have put a result's keys in any order.
_RESULT = re.compile(
    r'(?s)\s*\{\s*(?:"schema": *\d|(?=").*"(?:(?:evidence_lost|fail_on|workload_kind)":|verdict": *"(?:pass|fail|inc)))'
)
_FOR_PROGRAMS = re.compile(
    r"(?s)\s*(?:<!doctype html>.{,1000}<title>(?:PASS|FAIL|INCOMPLETE|History|Latency ticket|CPU use): "
    r"|<\?xml[^>]*>\s*<testsuites name=\"cpuaudit\"|# HELP cpuaudit_|system,host,status,|table(?:,\w+){4})"
)
_FOR_PEOPLE = re.compile(r"\s*(?:PASS: |FAIL: |INCOMPLETE: |History: (?:no |\d+ fault)|Brief Description\r?\n)")
QUOTATIONS_HEADING = "Some of the evidence:"
_QUOTING_TEXT = re.compile(
    rf"(?m)^ *{QUOTATIONS_HEADING}\n(?: *\n| {{4,}}\S.*?: .*\n)*"
    # A table runs from its verdict, through its count of containers, to the same verdict, and has no prompt in it.
    r"|^(PASS|FAIL|INCOMPLETE): (?=(?:.*\n(?!\1: ))*?.* judged).*\n(?:(?!\1: |\S*[$#] ).*\n)*\1: .*\d hosts? .*"
)


def is_result(opening: bytes) -> bool:
    """Return whether a file's first bytes are those of a result that was saved as JSON."""
    return bool(_RESULT.match(decode(opening[:OPENING_BYTES])))


def is_for_programs(opening: bytes) -> bool:
    """Return whether a file is a report in a format to which nobody would add evidence."""
    return is_result(opening) or bool(_FOR_PROGRAMS.match(decode(opening[:OPENING_BYTES])))


def is_report(opening: bytes) -> bool:
    return is_for_programs(opening) or bool(_FOR_PEOPLE.match(decode(opening[:OPENING_BYTES])))


def without_quotations(lines: list[str]) -> list[str]:
    """Blank a table report, and the lines that a bug text quotes. What a person added to them is left."""
    return _QUOTING_TEXT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines)).split("\n")
