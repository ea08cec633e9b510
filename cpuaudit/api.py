"""The Python API, for pytest suites. `cpuaudit.__all__` is its public surface."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Union, get_args

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.gate import baseline
from cpuaudit.gate.scope import Scope
from cpuaudit.history import nights, summary
from cpuaudit.history.run import Origin, Run
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.history import HistorySummary
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import FailOn, Report
from cpuaudit.periods import first_day
from cpuaudit.render import json_result, table
from cpuaudit.rules import policy_entries, policy_file
from cpuaudit.scanning import scanner
from cpuaudit.scanning.request import Allowance, Request
from cpuaudit.transports.address import SshOptions

__all__ = [
    "AuditError",
    "HistorySummary",
    "Report",
    "assert_passes",
    "compare",
    "load",
    "load_history",
    "record",
    "scan",
]
_Path = Union[str, "os.PathLike[str]"]


def scan(
    *targets: _Path,
    local: bool = False,
    cluster: bool = False,
    selector: str | None = None,
    via: str | None = None,
    policy: _Path | None = None,
    platform_cpus: str | None = None,
    fail_on: FailOn = "error",
    kubeconfig: _Path | None = None,
    context: str | None = None,
    kube_json: Sequence[_Path] = (),
    no_api: bool = False,
    root: _Path | None = None,
    ssh_config: _Path | None = None,
    timeout: float = Request.timeout,
    subclouds: bool = False,
    inventory: _Path | None = None,
    allow_unreachable: int | str = 0,
    debug_pods: bool = False,
    debug_image: str = Request.debug_image,
    debug_namespace: str | None = None,
    subcloud: str | Iterable[str] = (),
    history: _Path | None = None,
) -> Report:
    """Scan targets, as `cpuaudit scan` does. An unreachable host is in the report; a bad request raises AuditError."""
    _check_fail_on(fail_on)
    if isinstance(timeout, bool) or not isinstance(timeout, (int, float)) or not 0 < timeout <= 86400:
        raise UsageError(f"timeout must be a number of seconds from above 0 to 86400, not {timeout!r}")
    flags = {"local": local, "cluster": cluster, "no_api": no_api, "subclouds": subclouds, "debug_pods": debug_pods}
    for name, flag in flags.items():
        if not isinstance(flag, bool):
            raise UsageError(f"{name} must be True or False, not {flag!r}")
    texts = {"selector": selector, "via": via, "platform_cpus": platform_cpus, "context": context}
    for name, text in {**texts, "debug_image": debug_image, "debug_namespace": debug_namespace}.items():
        if text is not None and (not isinstance(text, str) or not text.strip()):
            raise UsageError(f"{name} must be a string that is not empty, not {text!r}")
    if isinstance(kube_json, (str, os.PathLike)):
        kube_json = [kube_json]
    if not isinstance(kube_json, Sequence):
        raise UsageError(f"kube_json must be a list of paths, not {kube_json!r}")
    intent, patterns = _policy(policy) or Policy(), _names("subcloud", subcloud)
    request = Request(
        targets=tuple(_path(target) for target in targets),
        local=local,
        cluster=cluster,
        selector=selector,
        policy=replace(intent, platform_cpus_option=CpuSet.parse(platform_cpus or "") or None),
        fail_on=fail_on,
        kubeconfig=_text(kubeconfig),
        context=context,
        kube_json=tuple(_path(path) for path in kube_json),
        no_api=no_api,
        root=_text(root),
        ssh=SshOptions(config=_text(ssh_config), via=via),
        timeout=timeout,
        subclouds=subclouds,
        subcloud_patterns=tuple(patterns),
        inventory=_text(inventory),
        allow_unreachable=Allowance.parse(str(allow_unreachable)),
        debug_pods=debug_pods,
        debug_image=debug_image,
        debug_namespace=debug_namespace,
        policy_file=_text(policy),
    )
    if history is None:
        return scanner.scan(request)
    return nights.scan(_path(history), lambda: scanner.scan(request))


def _names(argument: str, given: str | Iterable[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(f"{argument} must be names, not {names!r}")
    return names


def _text(path: _Path | None) -> str | None:
    return None if path is None else _path(path)


def _policy(path: _Path | None) -> Policy | None:
    return None if path is None else policy_file.load(_path(path))


def _path(path: _Path) -> str:
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path):
        raise UsageError(f"expected a path or a host, not {path!r}")
    return os.fspath(path)


def _check_fail_on(fail_on: str) -> None:
    if fail_on not in get_args(FailOn):
        raise UsageError(f"fail_on must be 'error', 'warning' or 'never', not {fail_on!r}")


def _check_report(name: str, report: object) -> None:
    if not isinstance(report, Report):
        raise UsageError(f"{name} must be a Report, as `scan` and `load` give, not {type(report).__name__}")


def load(path: _Path) -> Report:
    """Load a result that was saved as JSON."""
    return json_result.load(_path(path))


def compare(
    before: Report | None,
    after: Report,
    *,
    namespaces: Iterable[str] = (),
    fail_on: FailOn = "warning",
    policy: _Path | None = None,
    history: _Path | None = None,
) -> Report:
    """Compare two results, as `check` does. New findings fail, and so does any in `namespaces`.

    With a history, the run is recorded there. If `before` is None, the history is the baseline too.
    """
    _check_fail_on(fail_on)
    _check_report("after", after)
    if before is not None:
        _check_report("before", before)
        baseline.refuse_if_empty(before)
    scope, intent = Scope(_names("namespaces", namespaces)), _policy(policy)
    if intent:
        policy_entries.refuse_if_unlike(intent, after)
    after = replace(after, problems=[*after.problems, *scope.shortfalls(after, [])])
    criteria = baseline.Criteria(fail_on, scope.covers, intent)
    if history is None:
        return baseline.compare(before, after, criteria)
    origin = Origin.CHECKED if any(host.taken_at or host.history for host in after.hosts) else Origin.SCANNED
    return nights.check(_path(history), before, Run.of(after, origin), criteria)


def record(report: Report, history: _Path) -> Report:
    """Record a result in a history, as `report --history` does, and return it with each finding's `first_seen`."""
    _check_report("report", report)
    return nights.record(_path(history), [Run.of(report, Origin.IMPORTED)])[0]


def load_history(path: _Path, since: str | date | None = None) -> HistorySummary:
    """Sum up a history, as `cpuaudit history` does. `since` is a duration such as "30d", or a date."""
    if isinstance(since, date):
        since = since.strftime("%Y-%m-%d")
    return summary.of(_path(path), None if since is None else first_day(str(since)))


def assert_passes(report: Report) -> None:
    """Raise AssertionError, with the report's table as its message, unless the verdict is pass."""
    __tracebackhide__ = True
    _check_report("report", report)
    if report.verdict != "pass":
        raise AssertionError("\n" + table.render(report))
