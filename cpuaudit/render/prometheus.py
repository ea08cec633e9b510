"""Prometheus' text format: of a report, for node_exporter's textfile collector, and of a reading, for `serve`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from cpuaudit.model.report import Host, Report
from cpuaudit.monitor import metrics
from cpuaudit.monitor.metrics import Gauge
from cpuaudit.text import printable

if TYPE_CHECKING:
    from cpuaudit.monitor.monitor import Reading

_HELP = {
    **metrics.HELP,
    "scan_timestamp_seconds": "When the host was read",
    "read_duration_seconds": "How long the last read took",
    "cpu_seconds_total": "CPU time that was used, or exclusively held, by namespace and place",
    "platform_cpus_percent": "The share of the platform CPUs that pods of each role took",
    "platform_workload_percent": "The share of the platform CPUs that each of the busiest workloads took",
}


def render(report: Report) -> str:
    # A zero for some namespaces must not be taken for the host's own.
    scope = (("only_namespaces", ",".join(report.namespaces)),) if report.namespaces else ()
    samples = (each for host in report.hosts for each in _of_host(host.name or host.label, host.system, _gauges(host)))
    return _text(each._replace(labels=(*each.labels, *scope)) for each in samples)


def render_reading(reading: Reading, host: str, taken_at: float, seconds: float) -> str:
    samples = [
        *reading.gauges,
        Gauge("scan_timestamp_seconds", (), int(taken_at)),
        Gauge("read_duration_seconds", (), seconds),
    ]
    for account, milliseconds in sorted(reading.counters.items()):
        samples.append(Gauge("cpu_seconds_total", tuple(account._asdict().items()), milliseconds / 1000))
    for role, percent in reading.platform_share.items():
        samples.append(Gauge("platform_cpus_percent", (("role", role),), percent))
    for name, percent in reading.busiest.items():
        samples.append(
            Gauge("platform_workload_percent", tuple(zip(("namespace", "workload"), name.split("/"))), percent)
        )
    return _text(_of_host(host, None, samples))


def _gauges(host: Host) -> Iterator[Gauge]:
    if host.is_gone_or_offline:
        return
    yield from metrics.gauges(host)
    if host.was_read:
        with suppress(ValueError):
            yield Gauge("scan_timestamp_seconds", (), int(datetime.fromisoformat(host.taken_at or "").timestamp()))


def _of_host(host: str, system: str | None, samples: Iterable[Gauge]) -> Iterator[Gauge]:
    identity = (("host", host), ("system", system)) if system else (("host", host),)
    return (sample._replace(labels=(*identity, *sample.labels)) for sample in samples)


def _text(samples: Iterable[Gauge]) -> str:
    series: dict[str, dict[str, float]] = {}
    for name, labels, value in samples:
        series.setdefault(name, {})[",".join(f'{key}="{_escaped(text)}"' for key, text in labels)] = value
    lines = []
    for name, values in series.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP cpuaudit_{name} {_HELP[name]}", f"# TYPE cpuaudit_{name} {kind}"]
        lines += (f"cpuaudit_{name}{{{pairs}}} {round(value, 3):.15g}" for pairs, value in values.items())
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return printable(text).replace("\\", "\\\\").replace('"', '\\"')
