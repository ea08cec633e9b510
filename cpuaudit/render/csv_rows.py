"""One row a container, for a spreadsheet."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable

from cpuaudit.render.summary import Verdicts
from cpuaudit.result import Report
from cpuaudit.text import printable

_FIELDS = (
    *("namespace", "workload", "workload_kind", "pod", "container", "id", "pod_uid", "state", "role"),
    *("pool", "qos", "assigned", "cgroup", "affinity", "cpus", "why"),
)


def render(report: Report) -> str:
    rows: list[Iterable[object]] = [("system", "host", "status", *_FIELDS, "verdict", "rules")]
    for host in report.hosts:
        verdicts = Verdicts(host)
        for each in host.containers:
            rules = " ".join(finding.rule for finding in verdicts.findings(each))
            cells = (getattr(each, field) for field in _FIELDS)
            rows.append((host.system, host.name or host.source, host.status, *cells, verdicts.word(each), rules))
    return as_csv(rows)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    text = "" if cell is None else printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
