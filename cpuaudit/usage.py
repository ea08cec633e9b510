"""Core-hours by namespace and pool, from the collectd plugin's counters in Prometheus."""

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
from cpuaudit.sheet import Figures, Row, Sheet

_HOST = "instance, exported_instance"  # the second, unless the scrape has honor_labels
_MISPLACED = "application-on-platform"
_COVERAGE_STEP_SECONDS = 300
_MS_PER_HOUR = 3_600_000
_COLUMNS = {"namespace": "NAMESPACE", "pool": "POOL", "used_core_hours": "USED", "held_core_hours": "HELD"}


@dataclass(frozen=True)
class Prometheus:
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


def measure(prometheus: Prometheus, start: datetime, end: datetime) -> Figures:
    seconds = int((end - start).total_seconds())
    # One range over the whole period: increase() then bridges resets and gaps, which day-long pieces would lose.
    # `max` counts a host once if two jobs scrape it.
    increase = f"increase(collectd_cpuaudit_total_time_in_ms_total[{seconds}s])"
    totals = prometheus.query(f"sum by (cpuaudit, type) (max by ({_HOST}, cpuaudit, type) ({increase}))", end)
    if not totals:
        raise AuditError(
            "Prometheus has no cpuaudit counters in this period; check that it scrapes collectd's write_prometheus"
        )
    rows: dict[tuple[str, str], Row] = {}
    for labels, milliseconds in totals:
        kind, _, pool = labels["cpuaudit"].partition("-")
        blank: Row = {"namespace": labels["type"], "pool": pool, "used_core_hours": 0.0, "held_core_hours": None}
        rows.setdefault((labels["type"], pool), blank)[f"{kind}_core_hours"] = round(milliseconds / _MS_PER_HOUR, 4)
    misplaced = sum(ms for labels, ms in totals if labels["cpuaudit"] == f"used-{_MISPLACED}") / _MS_PER_HOUR
    by_host = _coverage(prometheus, seconds, end)
    coverage = sum(by_host.values()) / len(by_host) if by_host else 0
    period = f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC"
    ordered = [rows[key] for key in sorted(rows, key=lambda key: (key[1] != _MISPLACED, key))]
    hosts: list[Row] = [
        {"host": host, "coverage_percent": round(100 * share, 1)} for host, share in sorted(by_host.items())
    ]
    return Figures(
        f"Applications used {misplaced:,.1f} core-hours of the platform CPUs from {period}; "
        f"{coverage:.1%} of the period has data",
        [
            Sheet("usage", "Core-hours, used and exclusively held", _COLUMNS, ordered),
            Sheet("hosts", "How much of the period has data", {"host": "HOST", "coverage_percent": "PERCENT"}, hosts),
        ],
        {
            "start": start.isoformat(),
            "end": end.isoformat(),
            "coverage_percent": round(100 * coverage, 1),
            "application_on_platform_core_hours": round(misplaced, 4),
        },
        notes=["mixed is time in a pool that has both platform and application CPUs"]
        * any(key[1] == "mixed" for key in rows),
    )


def _coverage(prometheus: Prometheus, seconds: int, end: datetime) -> dict[str, float]:
    """For each host, the share of the period's steps that had a successful read."""
    step = max(min(_COVERAGE_STEP_SECONDS, seconds // 4), 1)
    healthy = f'max by ({_HOST}) (max_over_time(collectd_cpuaudit_gauge{{cpuaudit="health"}}[{step}s]))'
    counts = prometheus.query(f"sum_over_time(({healthy})[{seconds}s:{step}s])", end)
    return {
        " at ".join(filter(None, (labels.get("exported_instance"), labels.get("instance")))): min(
            steps / math.ceil(seconds / step), 1
        )
        for labels, steps in counts
    }
