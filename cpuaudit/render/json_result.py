"""The JSON result. cpuaudit/data/result.schema.json describes it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cpuaudit import __version__
from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import codec
from cpuaudit.model.report import SCHEMA, Host, Report
from cpuaudit.render.json_migration import migrated
from cpuaudit.rules import RULES
from cpuaudit.rules.verdict import decide
from cpuaudit.sources import own_reports
from cpuaudit.text import decode


def render(report: Report) -> str:
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    """The JSON: the faults, and then a host at a time, since a fleet's is too large to hold twice."""
    record = {**dict.fromkeys(("schema", "verdict", "faults")), **codec.plain(report)}
    for number, (key, value) in enumerate(record.items()):
        yield f'{"," if number else "{"}\n "{key}": '
        if key != "hosts":
            yield _field(key, value, indent=1)
            continue
        yield "["
        for index, host in enumerate(value):
            fields = ",\n".join(
                f'   "{name}": {_field(name, held, indent=3)}' for name, held in codec.plain(host).items()
            )
            yield f"{',' if index else ''}\n  {{\n{fields}\n  }}"
        yield "\n ]"
    yield "\n}\n"


def _field(name: str, value: Any, indent: int) -> str:
    if name in ("faults", "containers", "findings", "planned") and value:
        margin = "\n" + " " * indent
        return f"[{margin} " + f",{margin} ".join(map(codec.dumps, value)) + f"{margin}]"
    return codec.dumps(value)


def is_result(path: str) -> bool:
    """Whether a path is a saved result."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return own_reports.is_result(file.read(own_reports.OPENING_BYTES))
    return False


def load(path: str) -> Report:
    try:
        return parse(path, decode(Path(path).read_bytes()))
    except OSError as error:
        raise AuditError(f"cannot read {path}: {error.strerror}") from None


def parse(name: str, text: str) -> Report:
    try:
        document = json.loads(text, object_hook=_as_host)
        schema = document["schema"]
    except (ValueError, RecursionError, KeyError, TypeError):
        raise AuditError(f"{name} is not a whole cpuaudit result; save one with `cpuaudit scan -o FILE.json`") from None
    if type(schema) is int and schema > SCHEMA:
        raise AuditError(f"{name} has schema {schema}, and this cpuaudit reads up to {SCHEMA}; upgrade cpuaudit")
    try:
        report = codec.read(Report, document)
        if schema != SCHEMA or report.verdict != report.decided().verdict:
            raise ParseError("its schema or verdict does not follow from its content")
        if unknown := {finding.rule for finding in report.findings} - RULES.keys():
            raise ParseError(f"it names the unknown rule {min(unknown)!r}")
    except ParseError as error:
        if _numbers(str(document.get("version"))) > _numbers(__version__):
            raise AuditError(
                f"{name} was written by cpuaudit {document['version']}; upgrade this one to read it"
            ) from None
        raise AuditError(f"{name} is damaged: {error}; scan again") from None
    return decide(migrated(report))


def _as_host(found: dict[str, Any]) -> Any:
    """Convert each host as soon as it is parsed, so that a fleet is never held as dictionaries."""
    if "findings" in found and "containers" in found:
        with suppress(ParseError):  # it is read again with the whole result, and refused there
            return codec.read(Host, found)
    return found


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,6}", version)[:3]]
