"""A report in Prometheus' text format, for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from cpuaudit.errors import UsageError
from cpuaudit.model.report import Host, Report
from cpuaudit.monitor import metrics
from cpuaudit.monitor.exposition import of_host, text
from cpuaudit.monitor.metrics import Gauge


def render(report: Report) -> str:
    if report.plan:
        raise UsageError("a plan has no metrics, since they would pass for the hosts' own; choose another format")
    # A zero for some namespaces must not be taken for the host's own.
    scope = (("only_namespaces", ",".join(report.namespaces)),) if report.namespaces else ()
    samples = (each for host in report.hosts for each in of_host(host.name or host.label, host.system, _gauges(host)))
    return text(each._replace(labels=(*each.labels, *scope)) for each in samples)


def _gauges(host: Host) -> Iterator[Gauge]:
    if host.is_gone_or_offline:
        return
    yield from metrics.gauges(host)
    if host.was_read:
        with suppress(ValueError):
            yield Gauge("scan_timestamp_seconds", (), int(datetime.fromisoformat(host.taken_at or "").timestamp()))
