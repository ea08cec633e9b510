"""Prometheus' text format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from cpuaudit.monitor import metrics
from cpuaudit.monitor.metrics import Gauge
from cpuaudit.text import printable

if TYPE_CHECKING:
    from cpuaudit.monitor.monitor import Reading

_HELP = {
    **metrics.HELP,
    "scan_timestamp_seconds": "When the host was read",
    "fault_findings": "The errors and warnings that one fault explains on a host",
    "waiver_expiring": "1 for a waiver that expires within two weeks",
    "read_duration_seconds": "How long the last read took",
    "cpu_seconds_total": "CPU time that was used, or exclusively held, by namespace and place",
    "platform_cpus_percent": "The share of the platform CPUs that pods of each role took",
    "platform_workload_percent": "The share of the platform CPUs that each of the busiest workloads took",
}


def of_reading(reading: Reading, taken_at: float, seconds: float) -> Iterator[Gauge]:
    """Yield all the samples of one read, which took some seconds."""
    yield from reading.gauges
    yield Gauge("scan_timestamp_seconds", (), int(taken_at))
    yield Gauge("read_duration_seconds", (), seconds)
    for account, milliseconds in sorted(reading.counters.items()):
        yield Gauge("cpu_seconds_total", tuple(account._asdict().items()), milliseconds / 1000)
    for role, percent in reading.platform_share.items():
        yield Gauge("platform_cpus_percent", (("role", role),), percent)
    for name, percent in reading.busiest.items():
        yield Gauge("platform_workload_percent", tuple(zip(("namespace", "workload"), name.split("/"))), percent)


def of_host(host: str, system: str | None, samples: Iterable[Gauge]) -> Iterator[Gauge]:
    identity = (("host", host), ("system", system)) if system else (("host", host),)
    return (sample._replace(labels=(*identity, *sample.labels)) for sample in samples)


def text(samples: Iterable[Gauge]) -> str:
    series: dict[str, dict[str, float]] = {}
    for name, labels, value in samples:
        series.setdefault(name, {})[",".join(f'{key}="{_escaped(label)}"' for key, label in labels)] = value
    lines = []
    for name, values in series.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP cpuaudit_{name} {_HELP[name]}", f"# TYPE cpuaudit_{name} {kind}"]
        lines += (f"cpuaudit_{name}{{{pairs}}} {round(value, 3):.15g}" for pairs, value in values.items())
    return "\n".join(lines) + "\n"


def _escaped(label: str) -> str:
    return printable(label).replace("\\", "\\\\").replace('"', '\\"')
