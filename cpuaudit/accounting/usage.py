"""Core-hours by namespace and pool, from the monitor's counters in Prometheus: the collectd plugin's, or `serve`'s."""

from __future__ import annotations

import json
import math
import ssl
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from datetime import datetime
from http.client import HTTPException

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model.table import Figures, Row, Table

# collectd's name for a host is in exported_instance, unless the scrape has honor_labels. `serve`'s is in host.
_HOST = "instance, exported_instance, host"
_MISPLACED = "application-on-platform"
_COVERAGE_STEP_SECONDS = 300
_MS_PER_HOUR = 3_600_000
_COLUMNS = {"pool": "POOL", "used_core_hours": "USED", "held_core_hours": "HELD"}


@dataclass(frozen=True)
class Prometheus:
    """A Prometheus server's query API."""

    url: str
    token: str | None = None
    ca_file: str | None = None
    timeout: float = 300

    def query(self, expression: str, at: datetime) -> list[tuple[dict[str, str], float]]:
        if not self.url.startswith(("http://", "https://")):
            raise UsageError("--prometheus takes a URL such as http://prometheus:9090")
        form = urllib.parse.urlencode({"query": expression, "time": at.timestamp()})
        request = urllib.request.Request(f"{self.url.rstrip('/')}/api/v1/query?{form}")
        if self.token:
            request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            with urllib.request.urlopen(request, timeout=self.timeout, context=context) as response:
                return [
                    (series["metric"], float(series["value"][1])) for series in json.load(response)["data"]["result"]
                ]
        except urllib.error.HTTPError as error:
            advice = "check --token-file" if error.code in (401, 403) else "check the URL, or ask for a shorter period"
            raise AuditError(f"Prometheus answered {error.code} {error.reason}; {advice}") from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", None) or error
            raise AuditError(f"cannot reach Prometheus: {cause}; check the URL and --ca-file") from None
        except (ValueError, KeyError, TypeError):
            raise AuditError("the answer is not from Prometheus' query API; check the URL") from None


def measure(prometheus: Prometheus, start: datetime, end: datetime, *, by_host: bool = False) -> Figures:
    """The tables that `cpuaudit usage` shows, by namespace or by host."""
    seconds = int((end - start).total_seconds())
    totals = _milliseconds(prometheus, seconds, end, by_host)
    by_period = _coverage(prometheus, seconds, end)
    if not totals or not by_period:
        raise AuditError(
            "Prometheus has no cpuaudit counters in this period; check that it scrapes collectd or `cpuaudit serve`"
        )
    subject = "host" if by_host else "namespace"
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
        notes.append("mixed is time in a pool that has both platform and application CPUs")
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


def _milliseconds(prometheus: Prometheus, seconds: int, end: datetime, by_host: bool) -> dict[tuple[str, str], float]:
    """The counters' increases, by namespace or host, and by measure and pool, such as `used-shared`."""
    # One range over the whole period: increase() then bridges resets and gaps, which day-long pieces would lose.
    # `max` counts a host once if two jobs scrape it.
    found: dict[tuple[str, str], float] = {}
    increase = f"increase(collectd_cpuaudit_total_time_in_ms_total[{seconds}s])"
    by = _HOST if by_host else "type"
    for labels, value in prometheus.query(
        f"sum by ({by}, cpuaudit) (max by ({_HOST}, cpuaudit, type) ({increase}))", end
    ):
        found[_host_in(labels) if by_host else labels["type"], labels["cpuaudit"]] = value
    # Kubernetes' service discovery sets `namespace` itself, and without honor_labels renames ours.
    increase = f"1000 * increase(cpuaudit_cpu_seconds_total[{seconds}s])"
    account = "measure, place, namespace, exported_namespace"
    by = f"{_HOST}, measure, place" if by_host else account
    for labels, value in prometheus.query(f"sum by ({by}) (max by ({_HOST}, {account}) ({increase}))", end):
        subject = _host_in(labels) if by_host else labels.get("exported_namespace") or labels["namespace"]
        key = (subject, f"{labels['measure']}-{labels['place']}")
        found[key] = found.get(key, 0) + value
    return found


def _host_in(labels: dict[str, str]) -> str:
    name, instance = labels.get("host") or labels.get("exported_instance"), labels.get("instance")
    return " at ".join(dict.fromkeys(filter(None, (name, instance))))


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
