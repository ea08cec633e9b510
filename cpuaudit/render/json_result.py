"""The JSON result. cpuaudit/data/result.schema.json describes it."""

from __future__ import annotations

import json
from pathlib import Path

from cpuaudit import codec
from cpuaudit.errors import AuditError, ParseError
from cpuaudit.result import SCHEMA, Report, verdict_of
from cpuaudit.rules import RULES
from cpuaudit.text import decode


def render(report: Report) -> str:
    return json.dumps(report, default=codec.plain, indent=1) + "\n"


def load(path: str) -> Report:
    try:
        return parse(path, Path(path).read_bytes())
    except OSError as error:
        raise AuditError(f"cannot read {path}: {error.strerror}") from None


def parse(name: str, data: bytes) -> Report:
    try:
        document = json.loads(decode(data))
        schema = document["schema"]
    except (ValueError, RecursionError, KeyError, TypeError):
        raise AuditError(f"{name} is not a whole cpuaudit result; save one with `cpuaudit scan -o FILE.json`") from None
    if type(schema) is int and schema > SCHEMA:
        raise AuditError(f"{name} has schema {schema}, and this cpuaudit reads up to {SCHEMA}; upgrade cpuaudit")
    try:
        report = codec.read(Report, document)
        if schema != SCHEMA or report.verdict != verdict_of(report.hosts, report.problems):
            raise ParseError("its schema or verdict does not follow from its content")
        if unknown := {finding.rule for finding in report.findings} - RULES.keys():
            raise ParseError(f"it names the unknown rule {min(unknown)!r}")
    except ParseError as error:
        raise AuditError(f"{name} is damaged: {error}; scan again") from None
    return report
