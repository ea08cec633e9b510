"""The Grafana dashboard. Each query joins the series of collectd's route with those of `serve` and the textfile."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

_HOST = "system, host, instance"
_HOST_LEGEND = "{{system}} {{host}}"
_ON_PLATFORM = "platform|application-on-platform|unknown-on-platform"
_NEEDS_CPU_TIME = "The textfile route has no CPU time, so its hosts are not in this panel."
_COLUMNS = 24
_DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
_SYSTEM_SELECTOR = {
    "name": "system",
    "label": "System",
    "type": "query",
    "datasource": _DATASOURCE,
    "query": 'label_values({__name__=~"cpuaudit_health|collectd_cpuaudit_gauge"}, system)',
    "refresh": 2,  # whenever the time range changes
    "sort": 1,
    "multi": True,
    "includeAll": True,
    "allValue": ".*",  # which also matches the hosts that name no system
    "current": {"text": "All", "value": "$__all"},
}


class _Panel(NamedTuple):
    """One panel, with its one query."""

    kind: str
    title: str
    description: str
    query: str
    width: int
    legend: str = ""
    unit: str = "none"
    is_bad: bool = False  # above zero, it is shown in red


def _either(own: str, collectd: str, **labels: str) -> str:
    """Write PromQL for a metric, from the exporter or from collectd. A label's value is `SOURCE_LABEL=PATTERN`."""
    # collectd's host name is in exported_instance, or with honor_labels in instance.
    copies = [("host", "instance=(.+)"), ("host", "exported_instance=(.+)"), *labels.items()]
    for label, source in copies:
        name, _, pattern = source.partition("=")
        collectd = f'label_replace({collectd}, "{label}", "$1", "{name}", "{pattern}")'
    return f"({own} or {collectd})"


def _findings(severities: str) -> str:
    return _either(
        f'cpuaudit_findings{{severity=~"{severities}"}}',
        f'collectd_cpuaudit_count{{cpuaudit=~"findings-({severities})"}}',
        severity="cpuaudit=findings-(.+)",
        rule="type=(.+)",
    )


def _flag(name: str, over: str = "") -> str:
    series = (f"cpuaudit_{name}", f'collectd_cpuaudit_gauge{{cpuaudit="{name}"}}')
    own, collectd = (f"last_over_time({each}[{over}])" if over else each for each in series)
    return f"min by ({_HOST}) {_either(own, collectd)}"


def _panels() -> list[_Panel]:
    blind = f"({_flag('health')} == 0) or ({_flag('audited')} == 0)"
    silent = f"{_flag('health', '1d')} unless {_flag('health')}"
    cpus = _either("cpuaudit_cpus", 'collectd_cpuaudit_count{cpuaudit="cpus"}', pool="type=(.+)")
    free = _either('cpuaudit_cpus{pool="free"}', 'collectd_cpuaudit_count{cpuaudit="cpus", type="free"}')
    placed = _either("cpuaudit_on_platform", 'collectd_cpuaudit_count{cpuaudit="on_platform"}', namespace="type=(.+)")
    used = _either(
        f'rate(cpuaudit_cpu_seconds_total{{measure="used", place=~"{_ON_PLATFORM}"}}[$__rate_interval])',
        f'rate(collectd_cpuaudit_total_time_in_ms_total{{cpuaudit=~"used-({_ON_PLATFORM})"}}[$__rate_interval]) / 1000',
        namespace="type=(.+)",
    )
    busiest = _either(
        "cpuaudit_platform_workload_percent",
        'collectd_cpuaudit_percent{cpuaudit="platform_workloads"}',
        namespace="type=([^.]+).*",
        workload="type=[^.]+[.](.+)",
    )
    # With no host reporting, a count stays empty rather than zero.
    none_of_some = f"0 * count({_flag('health', '1d')})"
    return [
        _Panel("stat", "Hosts", "Hosts that report now.", f"count({_flag('health')})", 6),
        _Panel(
            "stat",
            "Hosts with errors",
            "Waived findings do not count.",
            f"count(sum by ({_HOST}) {_findings('error')} > 0) or {none_of_some}",
            6,
            is_bad=True,
        ),
        _Panel(
            "stat",
            "Blind or silent hosts",
            "Their lack of findings proves nothing.",
            f"count({blind} or ({silent})) or {none_of_some}",
            6,
            is_bad=True,
        ),
        _Panel("stat", "Free CPUs", "What kubelet can still hand out exclusively.", f"sum{free}", 6),
        _Panel(
            "table",
            "Findings by host and rule",
            "`cpuaudit scan HOST` names the workloads, and gives the remedy.",
            f"sum by ({_HOST}, severity, rule) {_findings('error|warning')} > 0",
            14,
        ),
        _Panel(
            "timeseries",
            "Findings by rule",
            "Errors and warnings, over the fleet.",
            f"sum by (rule) {_findings('error|warning')} > 0",
            10,
            "{{rule}}",
        ),
        _Panel(
            "timeseries",
            "Platform CPUs used, by namespace",
            f"In CPUs, over the fleet, by containers that are confined to them. {_NEEDS_CPU_TIME}",
            f"sum by (namespace) {used}",
            8,
            "{{namespace}}",
        ),
        _Panel(
            "timeseries",
            "Busiest workloads on platform CPUs",
            f"As a share of their own host's platform CPUs. {_NEEDS_CPU_TIME}",
            f"topk(10, max by ({_HOST}, namespace, workload) {busiest} > 0)",
            8,
            f"{_HOST_LEGEND}: {{{{namespace}}}}/{{{{workload}}}}",
            "percent",
        ),
        _Panel(
            "timeseries",
            "Containers on platform CPUs, by namespace",
            "Rightly or not.",
            f"sum by (namespace) {placed}",
            8,
            "{{namespace}}",
        ),
        _Panel(
            "table", "Pools", "The CPUs in each pool, and those that are free.", f"max by ({_HOST}, pool) {cpus}", 10
        ),
        _Panel(
            "table", "Blind hosts", "Evidence could not be read, or does not account for every container.", blind, 7
        ),
        _Panel("table", "Silent hosts", "They reported within the last day, and have stopped.", silent, 7),
    ]


def dashboard() -> str:
    """The dashboard's JSON, ready to import or provision."""
    panels, x, y = [], 0, 0
    for number, panel in enumerate(_panels(), 1):
        height = 4 if panel.kind == "stat" else 9
        panels.append({"id": number, "gridPos": {"x": x, "y": y, "w": panel.width, "h": height}, **_as_json(panel)})
        x = (x + panel.width) % _COLUMNS
        y += 0 if x else height
    source = {"name": "datasource", "label": "Prometheus", "type": "datasource", "query": "prometheus"}
    document = {
        "uid": "cpuaudit",
        "title": "cpuaudit",
        "schemaVersion": 36,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [source, _SYSTEM_SELECTOR]},
        "panels": panels,
    }
    return json.dumps(document, indent=1) + "\n"


def _for_chosen_systems(query: str) -> str:
    """Add the system selector to every metric in a query."""

    def selected(match: re.Match[str]) -> str:
        matchers = filter(None, (match["matchers"], 'system=~"$system"'))
        return f"{match['name']}{{{', '.join(matchers)}}}"

    return re.sub(r"(?P<name>\w*cpuaudit_\w+)(\{(?P<matchers>[^}]*)\})?", selected, query)


def _as_json(panel: _Panel) -> dict[str, Any]:
    is_over_time = panel.kind == "timeseries"
    target = {
        "refId": "A",
        "expr": _for_chosen_systems(panel.query),
        "legendFormat": panel.legend,
        "instant": not is_over_time,
        "range": is_over_time,
        "format": "table" if panel.kind == "table" else "time_series",
    }
    steps: list[dict[str, Any]] = [{"color": "green" if panel.is_bad else "text", "value": None}]
    if panel.is_bad:
        steps.append({"color": "red", "value": 1})
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "datasource": _DATASOURCE,
        "targets": [target],
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0, "thresholds": {"mode": "absolute", "steps": steps}}},
        "transformations": [{"id": "organize", "options": {"excludeByName": {"Time": not is_over_time}}}],
    }
