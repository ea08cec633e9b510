"""`cpuaudit check`."""

from __future__ import annotations

import os
from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output
from cpuaudit.errors import AuditError, UsageError

if TYPE_CHECKING:
    from cpuaudit.model.report import Report
    from cpuaudit.scanning.request import Request


@click.command("check", short_help="Compare before and after a rollout, and fail on what is new.")
@click.option(
    "--baseline", metavar="SAVED_OR_TARGET", help="What to compare with: a saved result, or a file or folder to scan."
)
@click.option("--run", metavar="COMMAND", help="Scan, run this command, wait for its pods, and scan again.")
@click.option("--app", metavar="NAME", help="Wait for this StarlingX application. Its known findings fail too.")
@click.option(
    "--namespace",
    "namespaces",
    metavar="NAME",
    multiple=True,
    help="Wait for this namespace's pods. Their known findings fail too.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=1800,
    metavar="SECONDS",
    help="How long to wait for the pods.  [default: 1800]",
)
@options.history("Compare each host with its last good reading in this history, and record the run.")
@options.show_all
@options.output()
@options.fail_on("warning")
@options.scanning
def command(
    baseline: str | None,
    run: str | None,
    app: str | None,
    namespaces: tuple[str, ...],
    wait: float,
    history: str | None,
    show_all: bool,
    format_name: str,
    paths: tuple[str, ...],
    **given: Any,
) -> None:
    """The regression gate: compare hosts with a baseline, workload by workload, and fail on new findings.

    The baseline is --baseline, or the scan before --run, or else --history. With none, every finding is new. A
    TARGET is as for scan, or a saved result.
    """
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.gate.baseline import compare
    from cpuaudit.gate.rollout import Gate, Rollout
    from cpuaudit.history import nights, store
    from cpuaudit.history.run import Origin, Run
    from cpuaudit.scanning.scanner import Scanner

    if "" in (baseline, run, app, *namespaces):
        raise UsageError("--baseline, --run, --app or --namespace is empty; is a shell variable unset?")
    request = options.request(**given)
    output = Output(format_name, paths, (*request.input_files, baseline, history))
    with Scanner(request, TerminalProgress()) as scanner:
        before = _load_baseline(baseline, request) if baseline else None
        written = _file_time(baseline) if baseline else None
        gate = Gate(scanner, Rollout(run, app, namespaces, wait))
        saved = _load_saved(request, run)
        if history is not None:
            store.create(history)  # so that a wrong file is refused before a long scan
        before, after = gate.observe(before, saved)
    if run and before is None:  # the first scan was interrupted, so nothing was run
        output.report(after, show_all=show_all, interrupted=True)
    if history:
        tonight = Run.of(after, Origin.CHECKED, request.targets[0]) if saved else Run.of(after, Origin.SCANNED)
        report = gate.with_proof(nights.check(history, before, tonight, gate.criteria))
    else:
        report = gate.with_proof(compare(before, after, gate.criteria))
    if report.comparison and baseline:
        report = replace(report, comparison=replace(report.comparison, baseline=baseline, baseline_file_time=written))
    output.report(report, show_all=show_all, interrupted=scanner.interrupted.is_set())


def _file_time(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    return datetime.fromtimestamp(os.path.getmtime(path), timezone.utc).isoformat(timespec="seconds")


def _load_saved(request: Request, run: str | None) -> Report | None:
    """Load and merge the targets if they are saved results. Return None if they are hosts to scan."""
    from cpuaudit.gate.merge import merge
    from cpuaudit.render import json_result

    paths = [target for target in request.targets if json_result.is_result(target)]
    if not paths:
        return None
    if run or len(paths) < len(request.targets) or request.names_more_than_targets:
        raise UsageError("a saved result cannot be checked together with --run or with other targets")
    report = merge({path: json_result.load(path) for path in paths}, request.given_policy)
    platform = request.policy.platform_cpus_option
    if platform and any(host.was_read and host.cpus.platform != platform for host in report.hosts):
        raise UsageError("the saved result was judged by other platform CPUs than --platform-cpus; scan again")
    if request.allow_unreachable:
        report = replace(report, allow_unreachable=request.allow_unreachable.of(len(report.hosts)))
    return report


def _load_baseline(path: str, request: Request) -> Report:
    from cpuaudit.gate.baseline import refuse_if_empty
    from cpuaudit.render import json_result

    try:
        report = json_result.load(path) if json_result.is_result(path) else _scan_baseline(path, request)
    except AuditError as error:
        raise UsageError(f"cannot use the baseline: {error}") from None
    refuse_if_empty(report)
    return report


def _scan_baseline(path: str, request: Request) -> Report:
    from cpuaudit.scanning import scanner
    from cpuaudit.scanning.request import Request

    alone = Request((os.path.join(".", path),), policy=request.policy, no_api=request.no_api)
    report = scanner.scan(alone)
    # Its own pod listings are the best. If it has none, the run's keep a rule that needs them from looking new.
    if not any("api" in host.witnesses for host in report.hosts) and (request.kube_json or request.kubeconfig):
        return scanner.scan(
            replace(alone, kube_json=request.kube_json, kubeconfig=request.kubeconfig, context=request.context)
        )
    return report
