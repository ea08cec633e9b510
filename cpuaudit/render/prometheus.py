"""A report in Prometheus' text format, for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from cpuaudit.errors import UsageError
from cpuaudit.model.facts import rank
from cpuaudit.model.report import Host, Report
from cpuaudit.monitor import metrics
from cpuaudit.monitor.exposition import of_host, text
from cpuaudit.monitor.metrics import Gauge
from cpuaudit.render.view.hosts import by_name
from cpuaudit.rules import faults
from cpuaudit.text import grouped


def render(report: Report) -> str:
    if report.plan:
        raise UsageError("a plan has no metrics, since they would pass for the hosts' own; choose another format")
    # A zero for a part must not be taken for the whole.
    part = {"only_namespaces": report.namespaces, "only_systems": report.systems, "only_faults": report.chosen_faults}
    scope = [(label, ",".join(names)) for label, names in part.items() if names]
    samples: list[Gauge] = []
    for gauges_of in (_faults, _when_read) if report.chosen_faults else (_faults, metrics.gauges, _when_read):
        for host in by_name(report.hosts):
            if not host.is_gone_or_offline:
                samples += of_host(host.name or host.label, host.system, gauges_of(host))
    for waiver in report.expiring_waivers:
        labels = (("reason", waiver.reason), ("expires", str(waiver.expires)))
        samples.append(Gauge("waiver_expiring", labels, 1))
    return text(each._replace(labels=(*each.labels, *scope)) for each in samples)


def _faults(host: Host) -> Iterator[Gauge]:
    for alike in grouped((each for each in host.findings if each.is_open), faults.id_of):
        severity = min((each.severity for each in alike), key=rank)
        title = faults.remedy_for(host, alike[0]).title
        labels = (("fault", faults.id_of(alike[0])), ("severity", severity), ("title", title))
        yield Gauge("fault_findings", labels, len(alike))


def _when_read(host: Host) -> Iterator[Gauge]:
    if host.was_read:
        with suppress(ValueError):
            yield Gauge("scan_timestamp_seconds", (), int(datetime.fromisoformat(host.taken_at or "").timestamp()))
