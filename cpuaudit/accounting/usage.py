"""Core-hours by namespace and pool, from the monitor's counters in Prometheus: the collectd plugin's, or `serve`'s."""

from __future__ import annotations

import math
from collections import defaultdict
from datetime import datetime

from cpuaudit.accounting.prometheus import Prometheus
from cpuaudit.errors import AuditError
from cpuaudit.model.table import Figures, Row, Table

# collectd's name for a host is in exported_instance, unless the scrape has honor_labels. `serve`'s is in host.
_HOST = "system, instance, exported_instance, host"
_NO_SYSTEM = "(unnamed)"
_MISPLACED = "application-on-platform"
_COVERAGE_STEP_SECONDS = 300
_MS_PER_HOUR = 3_600_000
_COLUMNS = {"pool": "POOL", "used_core_hours": "USED", "held_core_hours": "HELD"}


def measure(prometheus: Prometheus, start: datetime, end: datetime, subject: str) -> Figures:
    """The tables that `cpuaudit usage` shows, with rows by `namespace`, `host` or `system`."""
    seconds = int((end - start).total_seconds())
    totals = _milliseconds(prometheus, seconds, end, subject)
    by_period = _coverage(prometheus, seconds, end)
    if not totals or not by_period:
        raise AuditError(
            "Prometheus has no cpuaudit counters in this period; check that it scrapes collectd or `cpuaudit serve`"
        )
    rows: dict[tuple[str, str], Row] = {}
    for (name, measure_and_pool), milliseconds in totals.items():
        kind, _, pool = measure_and_pool.partition("-")
        blank: Row = {subject: name, "pool": pool, "used_core_hours": None, "held_core_hours": None}
        rows.setdefault((name, pool), blank)[f"{kind}_core_hours"] = _core_hours(milliseconds)
    misplaced = sum(ms for (_, key), ms in totals.items() if key == f"used-{_MISPLACED}")
    coverage = sum(by_period.values()) / len(by_period)
    period = f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
    ordered = [rows[key] for key in sorted(rows, key=lambda key: (key[1] != _MISPLACED, key))]
    hosts: list[Row] = [
        {"host": host, "coverage_percent": round(100 * share, 1)} for host, share in sorted(by_period.items())
    ]
    notes = []
    if any(pool == "mixed" for _, pool in rows):
        notes.append("the pool `mixed` is time in a pool that has both platform and application CPUs")
    has_used = any(key.startswith("used-") for _, key in totals)
    used = (
        f"Applications used {_in_words(misplaced)} of the platform CPUs" if has_used else "The CPU time used is unknown"
    )
    return Figures(
        f"{used} from {period}; {_percent(coverage)} of the period has data",
        [
            Table("usage", "Core-hours, used and exclusively held", {subject: subject.upper(), **_COLUMNS}, ordered),
            Table("hosts", "How much of the period has data", {"host": "HOST", "coverage_percent": "PERCENT"}, hosts),
        ],
        {
            "start": start.isoformat(),
            "end": end.isoformat(),
            "coverage_percent": round(100 * coverage, 1),
            "application_on_platform_core_hours": _core_hours(misplaced) if has_used else None,
        },
        gaps=[] if has_used else ["Prometheus has no counter of CPU time used; check that the hosts' cgroups have one"],
        notes=notes,
    )


def _milliseconds(prometheus: Prometheus, seconds: int, end: datetime, subject: str) -> dict[tuple[str, str], float]:
    """The counters' increases, by subject, and by measure and pool, such as `used-shared`."""
    # One range over the whole period: increase() then bridges resets and gaps, which day-long pieces would lose.
    # `max` counts a host once if two jobs scrape it.
    found: dict[tuple[str, str], float] = defaultdict(float)
    increase = f"increase(collectd_cpuaudit_total_time_in_ms_total[{seconds}s])"
    by = "type" if subject == "namespace" else _HOST
    for labels, value in prometheus.query(
        f"sum by ({by}, cpuaudit) (max by ({_HOST}, cpuaudit, type) ({increase}))", end
    ):
        found[_subject_in(labels, subject), labels["cpuaudit"]] += value
    # Kubernetes' service discovery sets `namespace` itself, and without honor_labels renames ours.
    increase = f"1000 * increase(cpuaudit_cpu_seconds_total[{seconds}s])"
    account = "measure, place, namespace, exported_namespace"
    by = account if subject == "namespace" else f"{_HOST}, measure, place"
    for labels, value in prometheus.query(f"sum by ({by}) (max by ({_HOST}, {account}) ({increase}))", end):
        found[_subject_in(labels, subject), f"{labels['measure']}-{labels['place']}"] += value
    return found


def _subject_in(labels: dict[str, str], subject: str) -> str:
    if subject == "namespace":
        return labels.get("type") or labels.get("exported_namespace") or labels["namespace"]
    return _host_in(labels) if subject == "host" else labels.get("system", _NO_SYSTEM)


def _host_in(labels: dict[str, str]) -> str:
    name, instance = labels.get("host") or labels.get("exported_instance"), labels.get("instance")
    host = " at ".join(dict.fromkeys(filter(None, (name, instance))))
    return f"{labels['system']}/{host}" if "system" in labels else host


def _core_hours(milliseconds: float) -> float:
    """Convert CPU time to hours, rounded to four decimals, or to more if a small load would round to zero."""
    hours = milliseconds / _MS_PER_HOUR
    return round(hours, 4) or float(f"{hours:.2g}")


def _in_words(milliseconds: float) -> str:
    for unit, size in (("core-hours", _MS_PER_HOUR), ("core-minutes", 60_000)):
        if milliseconds >= size:
            return f"{milliseconds / size:,.1f} {unit}"
    return f"{milliseconds / 1000:.2g} core-seconds" if milliseconds else "none"


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"


def _coverage(prometheus: Prometheus, seconds: int, end: datetime) -> dict[str, float]:
    """For each host, the share of the period's steps that had a successful read."""
    step = max(min(_COVERAGE_STEP_SECONDS, seconds // 4), 1)

    def healthy(over: int) -> str:
        from_collectd = f'max_over_time(collectd_cpuaudit_gauge{{cpuaudit="health"}}[{over}s])'
        # The textfile route has cpuaudit_health too, but no CPU time.
        is_serve = f"max_over_time(cpuaudit_read_duration_seconds[{over}s])"
        return f"max by ({_HOST}) ({from_collectd} or (max_over_time(cpuaudit_health[{over}s]) and {is_serve}))"

    # Steps are aligned to the clock, so a monitor that has just started is in none of them.
    counts = prometheus.query(f"sum_over_time(({healthy(step)})[{seconds}s:{step}s]) or 0 * {healthy(seconds)}", end)
    return {_host_in(labels): min(steps / math.ceil(seconds / step), 1) for labels, steps in counts}
