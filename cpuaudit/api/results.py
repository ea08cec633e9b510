"""The functions of the Python API that work on results and histories."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from cpuaudit.api.arguments import AnyPath, check_fail_on, names_of, path_of, policy_in
from cpuaudit.errors import UsageError
from cpuaudit.gate import baseline
from cpuaudit.gate.scope import Scope
from cpuaudit.history import nights, summary
from cpuaudit.history.run import Origin, Run
from cpuaudit.model.history import HistorySummary
from cpuaudit.model.report import FailOn, Report
from cpuaudit.periods import first_day
from cpuaudit.render import json_result, table
from cpuaudit.rules import policy_entries


def _check_report(name: str, report: object) -> None:
    if not isinstance(report, Report):
        raise UsageError(f"{name} must be a Report, as `scan` and `load` give, not {type(report).__name__}")


def load(path: AnyPath) -> Report:
    """Load a result that was saved as JSON."""
    return json_result.load(path_of(path))


def compare(
    before: Report | None,
    after: Report,
    *,
    namespaces: Iterable[str] = (),
    fail_on: FailOn = "warning",
    policy: AnyPath | None = None,
    history: AnyPath | None = None,
) -> Report:
    """Compare two results, as `check` does. New findings fail, and so does any in `namespaces`.

    With a history, the run is recorded there. If `before` is None, the history is the baseline too.
    """
    check_fail_on(fail_on)
    _check_report("after", after)
    if before is not None:
        _check_report("before", before)
        baseline.refuse_if_empty(before)
    scope, intent = Scope(names_of("namespaces", namespaces)), policy_in(policy)
    if intent:
        policy_entries.refuse_if_unlike(intent, after)
    after = replace(after, problems=[*after.problems, *scope.shortfalls(after, [])])
    criteria = baseline.Criteria(fail_on, scope.covers, intent)
    if history is None:
        return baseline.compare(before, after, criteria)
    origin = Origin.CHECKED if any(host.taken_at or host.history for host in after.hosts) else Origin.SCANNED
    return nights.check(path_of(history), before, Run.of(after, origin), criteria)


def record(report: Report, history: AnyPath) -> Report:
    """Record a result in a history, as `report --history` does, and return it with each finding's `first_seen`."""
    _check_report("report", report)
    return nights.record(path_of(history), [Run.of(report, Origin.IMPORTED)])[0]


def load_history(path: AnyPath, since: str | date | None = None) -> HistorySummary:
    """Sum up a history, as `cpuaudit history` does. `since` is a duration such as "30d", or a date."""
    if isinstance(since, date):
        since = since.strftime("%Y-%m-%d")
    return summary.of(path_of(path), None if since is None else first_day(str(since)))


def assert_passes(report: Report) -> None:
    """Raise AssertionError, with the report's table as its message, unless the verdict is pass."""
    __tracebackhide__ = True
    _check_report("report", report)
    if report.verdict != "pass":
        raise AssertionError("\n" + table.render(report))
