"""The Python API, for pytest suites. `cpuaudit.__all__` is its public surface."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Union

from cpuaudit import baseline, fleet, policy_file
from cpuaudit.cpuset import CpuSet
from cpuaudit.errors import AuditError
from cpuaudit.gate.scope import Scope
from cpuaudit.policy import Policy
from cpuaudit.render import json_result, table
from cpuaudit.request import Request
from cpuaudit.result import FailOn, Report
from cpuaudit.sources.address import SshOptions

__all__ = ["AuditError", "Report", "assert_passes", "compare", "load", "scan"]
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
) -> Report:
    """As `cpuaudit scan`. A host that cannot be reached is in the report; a wrong request raises AuditError."""
    intent = policy_file.load(os.fspath(policy), date.today()) if policy else Policy()
    request = Request(
        targets=tuple(os.fspath(target) for target in targets),
        local=local,
        cluster=cluster,
        selector=selector,
        policy=replace(intent, platform_cpus_option=CpuSet.parse(platform_cpus or "") or None),
        fail_on=fail_on,
        kubeconfig=_text(kubeconfig),
        context=context,
        kube_json=tuple(os.fspath(path) for path in kube_json),
        no_api=no_api,
        root=_text(root),
        ssh=SshOptions(config=_text(ssh_config), via=via),
        timeout=timeout,
    )
    return fleet.scan(request)


def _text(path: _Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def load(path: _Path) -> Report:
    """A result that was saved as JSON."""
    return json_result.load(os.fspath(path))


def compare(
    before: Report | None, after: Report, *, namespaces: Iterable[str] = (), fail_on: FailOn = "warning"
) -> Report:
    """As `cpuaudit check --baseline`: new findings fail, and so does any finding in `namespaces`."""
    scope = Scope([namespaces] if isinstance(namespaces, str) else list(namespaces))
    after = replace(after, problems=[*after.problems, *scope.shortfalls(after, [])])
    return baseline.compare(before, after, fail_on, scope.covers)


def assert_passes(report: Report) -> None:
    """Fails on `incomplete` too. The message is the table."""
    __tracebackhide__ = True
    if report.verdict != "pass":
        raise AssertionError("\n" + table.render(report))
