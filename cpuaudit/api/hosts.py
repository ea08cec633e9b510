"""The functions of the Python API that read hosts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cpuaudit.accounting.capacity import measure
from cpuaudit.accounting.question import Question
from cpuaudit.accounting.who import ask
from cpuaudit.api.arguments import AnyPath, ScanOptions, check_seconds, check_text, path_of, paths_of
from cpuaudit.errors import UsageError
from cpuaudit.history import nights
from cpuaudit.model.capacity import CapacityResult
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import FailOn, Report
from cpuaudit.model.who import WhoResult
from cpuaudit.planning import plan as planning
from cpuaudit.scanning.request import Request
from cpuaudit.scanning.scanner import scan as scan_once
from cpuaudit.scanning.scanner import uninterrupted


def scan(
    *targets: AnyPath,
    local: bool = False,
    cluster: bool = False,
    selector: str | None = None,
    via: str | None = None,
    policy: AnyPath | None = None,
    platform_cpus: str | None = None,
    fail_on: FailOn = "error",
    kubeconfig: AnyPath | None = None,
    context: str | None = None,
    kube_json: Sequence[AnyPath] = (),
    no_api: bool = False,
    root: AnyPath | None = None,
    ssh_config: AnyPath | None = None,
    timeout: float = Request.timeout,
    subclouds: bool = False,
    inventory: AnyPath | None = None,
    allow_unreachable: int | str = 0,
    debug_pods: bool = False,
    debug_image: str = Request.debug_image,
    debug_namespace: str | None = None,
    subcloud: str | Iterable[str] = (),
    history: AnyPath | None = None,
) -> Report:
    """Scan targets, as `cpuaudit scan` does. An unreachable host is in the report; a bad request raises AuditError."""
    options = ScanOptions(
        local=local,
        cluster=cluster,
        selector=selector,
        via=via,
        policy=policy,
        platform_cpus=platform_cpus,
        fail_on=fail_on,
        kubeconfig=kubeconfig,
        context=context,
        kube_json=kube_json,
        no_api=no_api,
        root=root,
        ssh_config=ssh_config,
        timeout=timeout,
        subclouds=subclouds,
        inventory=inventory,
        allow_unreachable=allow_unreachable,
        debug_pods=debug_pods,
        debug_image=debug_image,
        debug_namespace=debug_namespace,
        subcloud=subcloud,
    )
    request = options.request(targets)
    if history is None:
        return scan_once(request)
    return nights.scan(path_of(history), lambda: scan_once(request))


def who(
    *targets: AnyPath, cpus: CpuSet | str | None = None, pod: str | None = None, sample: float = 3, **options: Any
) -> WhoResult:
    """Say what runs on some CPUs, or what disturbs a pod, as `cpuaudit who` does.

    `options` say what to scan, as for `scan`. It raises AuditError if no host gives an answer.
    """
    check_seconds("sample", sample, 3600)
    check_text("pod", pod)
    listed = str(cpus) if isinstance(cpus, CpuSet) else cpus
    check_text("cpus", listed)
    question = Question(None if listed is None else CpuSet.parse(listed), pod, sample)
    with uninterrupted(replace(ScanOptions(**options).request(targets), sample_seconds=sample)) as scanner:
        return ask(scanner, question)[0]


def capacity(*targets: AnyPath, **options: Any) -> CapacityResult:
    """Say what is left for pinned pods, as `cpuaudit capacity` does. `options` say what to scan, as for `scan`."""
    with uninterrupted(ScanOptions(**options).request(targets)) as scanner:
        return measure(scanner)


def plan(
    *targets: AnyPath,
    apply: AnyPath | Sequence[AnyPath] = (),
    into: str | None = None,
    settings: Mapping[str, str | CpuSet] | None = None,
    **options: Any,
) -> Report:
    """Predict where pods would run, as `cpuaudit plan` does.

    `settings` are those of --set. `options` say what to scan, as for `scan`.
    """
    check_text("into", into)
    if not isinstance(settings, (Mapping, type(None))):
        raise UsageError(f"settings must be a dict, such as {{'platform-cpus': '0-3'}}, not {settings!r}")
    assignments = [f"{key}={value}" for key, value in (settings or {}).items()]
    request = ScanOptions(**options).request(targets)
    proposal = planning.Proposal.read(paths_of("apply", apply), into, assignments, request.targets)
    with uninterrupted(request) as scanner:
        return planning.plan(scanner, proposal)
