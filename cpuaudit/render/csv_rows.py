"""One row a container, for a spreadsheet. A host with no known container has a row too."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator

from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.render.view.findings import until
from cpuaudit.render.view.headline import part_in_words
from cpuaudit.render.view.hosts import Verdicts, by_name, cpus_of
from cpuaudit.rules import faults
from cpuaudit.text import distinct, printable

_FIELDS = (
    *("namespace", "workload", "workload_kind", "pod", "container", "id", "pod_uid", "state", "role"),
    *("pool", "qos", "assigned", "cgroup", "affinity"),
)
_JUDGEMENT = ("cpus", "why", "verdict", "rules", "cpu_seconds")
_LATER_COLUMNS = ("host_rules", "host_gaps", "host_faults", "host_causes", "faults", "causes", "waived")
_RUN_COLUMNS = ("taken_at", "only")
_PLAN_COLUMNS = (
    *("system", "host", "status", "namespace", "workload", "pod", "container", "pool_before", "cpus_before"),
    *("pool", "cpus", "outcome", "refusal", "why", "uncertain", "rules", "host_gaps"),
)


def render(report: Report) -> str:
    hosts, part = by_name(report.hosts), part_in_words(report)
    if report.plan:
        planned = ((*row, host.taken_at, part) for host in hosts for row in _planned(host))
        return as_csv([(*_PLAN_COLUMNS, *_RUN_COLUMNS), *planned])
    heading = ("system", "host", "status", *_FIELDS, *_JUDGEMENT, *_LATER_COLUMNS, *_RUN_COLUMNS, "first_seen")
    return as_csv([heading, *(row for host in hosts for row in _rows_of(host, part))])


def _rows_of(host: Host, part: str) -> Iterator[Iterable[object]]:
    place, read = (host.system, host.name or host.source, host.status), host.taken_at if host.was_read else None
    own = [each for each in host.findings if each.present and not each.is_about_a_container]
    about_host = (" ".join(distinct(finding.rule for finding in own)), "; ".join(host.gaps), *_faults_of(host, own))
    blank = [None] * len((*_FIELDS, *_JUDGEMENT))
    for cells, findings in list(_containers(host)) or [(blank, [])]:
        waivers = distinct(each.waiver for each in (*findings, *own) if each.waiver)
        waived = "; ".join(f"{until(waiver)}: {waiver.reason}" for waiver in waivers)
        first_seen = min(filter(None, (each.first_seen for each in findings or own)), default=None)
        yield *place, *cells, *about_host, *_faults_of(host, findings), waived, read, part, first_seen


def _faults_of(host: Host, findings: list[Finding]) -> tuple[str, str]:
    """Return the IDs of some findings' faults, and their causes."""
    causes = distinct(faults.remedy_for(host, each).title for each in findings)
    return " ".join(distinct(map(faults.id_of, findings))), "; ".join(causes)


def _planned(host: Host) -> Iterator[Iterable[object]]:
    """Yield a row for each container that a plan puts to a host, refused ones too."""
    place, gaps = (host.system, host.name or host.source, host.status), "; ".join(host.gaps)
    rules: dict[tuple[str | None, str | None], list[str]] = {}
    for finding in host.findings:
        rules.setdefault((finding.namespace, finding.pod), []).append(finding.rule)
    for pod in host.planned or ():
        about_pod = (pod.outcome, pod.refusal, pod.why, "; ".join(pod.uncertain))
        found = " ".join(distinct(rules.get((pod.namespace, pod.name), ())))
        for each in pod.containers:
            names = (pod.namespace, pod.workload, pod.name, each.name)
            yield *place, *names, each.pool_before, each.cpus_before, each.pool, each.cpus, *about_pod, found, gaps
    if not host.planned:
        yield *place, *[None] * (len(_PLAN_COLUMNS) - len(place) - 1), gaps


def _containers(host: Host) -> Iterator[tuple[Iterable[object], list[Finding]]]:
    """Yield each container's cells, and its findings."""
    verdicts = Verdicts(host)
    for each in host.containers:
        findings, cells = verdicts.findings(each), (getattr(each, field) for field in _FIELDS)
        rules = " ".join(finding.rule for finding in findings)
        yield (*cells, cpus_of(each), each.why, verdicts.word(each), rules, each.cpu_seconds), findings


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> str:
    """Escape a cell that a spreadsheet would run as a formula."""
    text = "" if cell is None else printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
