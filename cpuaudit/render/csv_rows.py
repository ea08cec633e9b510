"""One row a container, for a spreadsheet. A host with no known container has a row too."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator

from cpuaudit.model.report import Host, Report
from cpuaudit.render.view.findings import distinct
from cpuaudit.render.view.hosts import Verdicts, cpus_of
from cpuaudit.text import printable

_FIELDS = (
    *("namespace", "workload", "workload_kind", "pod", "container", "id", "pod_uid", "state", "role"),
    *("pool", "qos", "assigned", "cgroup", "affinity"),
)
_JUDGEMENT = ("cpus", "why", "verdict", "rules", "cpu_seconds")
_PLAN_COLUMNS = (
    *("system", "host", "status", "namespace", "workload", "pod", "container", "pool_before", "cpus_before"),
    *("pool", "cpus", "outcome", "refusal", "why", "uncertain", "rules", "host_gaps"),
)


def render(report: Report) -> str:
    if report.plan:
        return as_csv([_PLAN_COLUMNS, *(row for host in report.hosts for row in _planned(host))])
    rows: list[Iterable[object]] = [("system", "host", "status", *_FIELDS, *_JUDGEMENT, "host_rules", "host_gaps")]
    for host in report.hosts:
        own = (each for each in host.findings if each.present and not each.is_about_a_container)
        about_host = (" ".join(distinct(finding.rule for finding in own)), "; ".join(host.gaps))
        blank = [None] * len((*_FIELDS, *_JUDGEMENT))
        for cells in list(_containers(host)) or [blank]:
            rows.append((host.system, host.name or host.source, host.status, *cells, *about_host))
    return as_csv(rows)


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


def _containers(host: Host) -> Iterator[Iterable[object]]:
    verdicts = Verdicts(host)
    for each in host.containers:
        rules = " ".join(finding.rule for finding in verdicts.findings(each))
        cells = (getattr(each, field) for field in _FIELDS)
        yield *cells, cpus_of(each), each.why, verdicts.word(each), rules, each.cpu_seconds


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> str:
    """Escape a cell that a spreadsheet would run as a formula."""
    text = "" if cell is None else printable(str(cell))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
