"""The JSON result. cpuaudit/data/result.schema.json describes it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from cpuaudit import __version__
from cpuaudit.errors import AuditError, ParseError
from cpuaudit.model import codec
from cpuaudit.model.report import SCHEMA, Host, Report
from cpuaudit.render.json_migration import migrated
from cpuaudit.rules import RULES
from cpuaudit.rules.verdict import decide
from cpuaudit.sources import own_reports
from cpuaudit.text import decoded_lines

_READ_ALREADY = "the position of a host that was read already"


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
        with open(path, "rb") as file:
            return _report_in(path, decoded_lines(file))
    except OSError as error:
        raise AuditError(f"cannot read {path}: {error.strerror}") from None


def parse(name: str, text: str) -> Report:
    return _report_in(name, [text])


def _report_in(name: str, lines: Iterable[str]) -> Report:
    try:
        document = _document_in(lines)
        schema = document["schema"]
    except (ValueError, RecursionError, LookupError, TypeError):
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


def _document_in(lines: Iterable[str]) -> Any:
    """Parse the JSON. Hosts that are laid out as `pieces` writes them are parsed one by one, to save memory."""
    hosts: list[Any] = []
    rest: list[str] = []
    start = None  # of the lines in `rest` that may be a host
    for line in lines:
        if line == "  {\n":
            start = len(rest)
        rest.append(line)
        if start is not None and line in ("  }\n", "  },\n"):
            with suppress(ValueError):  # it is indented in another way, and is parsed with the rest
                hosts.append(json.loads("".join(rest[start:-1]) + "}", object_hook=_as_host))
                rest[start:] = [json.dumps({_READ_ALREADY: len(hosts) - 1}) + line.removeprefix("  }")]
            start = None
    return json.loads(
        "".join(rest),
        object_hook=lambda found: hosts[found[_READ_ALREADY]] if _READ_ALREADY in found else _as_host(found),
    )


def _as_host(found: dict[str, Any]) -> Any:
    """Convert each host as soon as it is parsed, so that a fleet is never held as dictionaries."""
    if "findings" in found and "containers" in found:
        with suppress(ParseError):  # it is read again with the whole result, and refused there
            return codec.read(Host, found)
    return found


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,6}", version)[:3]]
