"""Prometheus' text format, for node_exporter's textfile collector."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from cpuaudit import metrics
from cpuaudit.metrics import Gauge
from cpuaudit.result import Host, Report
from cpuaudit.text import printable

_HELP = {**metrics.HELP, "scan_timestamp_seconds": "When the host was read"}


def render(report: Report) -> str:
    series: dict[str, dict[str, float]] = {}
    for host in report.hosts:
        identity = (("host", host.name or host.source), *([("system", host.system)] if host.system else []))
        for name, labels, value in _gauges(host):
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in (*identity, *labels))
            series.setdefault(name, {})[pairs] = value
    lines = []
    for name, samples in series.items():
        lines += [f"# HELP cpuaudit_{name} {_HELP[name]}", f"# TYPE cpuaudit_{name} gauge"]
        lines += (f"cpuaudit_{name}{{{pairs}}} {int(value)}" for pairs, value in samples.items())
    return "\n".join(lines) + "\n"


def _gauges(host: Host) -> Iterator[Gauge]:
    if host.status == "gone":
        return
    yield from metrics.gauges(host)
    with suppress(ValueError):
        yield Gauge("scan_timestamp_seconds", (), datetime.fromisoformat(host.taken_at or "").timestamp())


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
