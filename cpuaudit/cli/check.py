from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output
from cpuaudit.errors import AuditError, UsageError

if TYPE_CHECKING:
    from cpuaudit.request import Request
    from cpuaudit.result import Report


@click.command("check", short_help="The regression gate: fail on new findings.")
@click.option(
    "--baseline", metavar="SAVED_OR_TARGET", help="The before: a saved result, or any file or folder to scan."
)
@click.option("--run", metavar="COMMAND", help="Scan, run this in a shell, wait, and scan again.")
@click.option("--app", metavar="NAME", help="Wait for this StarlingX application; any finding on it fails.")
@click.option("--namespace", "namespaces", metavar="NAME", multiple=True, help="The same for a namespace's pods.")
@click.option(
    "--wait", type=click.FloatRange(0), default=1800, metavar="SECONDS", help="For things to settle.  [default: 1800]"
)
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
    show_all: bool,
    format_name: str,
    paths: tuple[str, ...],
    **given: Any,
) -> None:
    """Compare before and after a rollout, by workload. With neither --run nor --baseline, every finding is new."""
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.fleet import Scanner
    from cpuaudit.gate.rollout import Gate, Rollout

    if "" in (baseline, run, app, *namespaces):
        raise UsageError("--baseline, --run, --app or --namespace is empty; is a shell variable unset?")
    request = options.request(**given)
    output = Output(format_name, paths, (*request.targets, *request.kube_json))
    with Scanner(request, TerminalProgress()) as scanner:
        before = _load_baseline(baseline, request) if baseline else None
        report = Gate(scanner, Rollout(run, app, namespaces, wait)).check(before)
    output.report(report, show_all=show_all, interrupted=scanner.interrupted.is_set())


def _load_baseline(path: str, request: Request) -> Report:
    import re
    from dataclasses import replace

    from cpuaudit import fleet
    from cpuaudit.render import json_result
    from cpuaudit.request import Request
    from cpuaudit.text import decode

    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if re.match(r'\s*\{\s*"(schema|verdict|hosts|comparison|fail_on)"', decode(file.read(400))):
                    return json_result.load(path)
        alone = Request((os.path.join(".", path),), policy=request.policy, no_api=request.no_api)
        report = fleet.scan(alone)
        # Its own pod listings are the best. If it has none, the run's keep a rule that needs them from looking new.
        if not any("api" in host.witnesses for host in report.hosts) and (request.kube_json or request.kubeconfig):
            report = fleet.scan(
                replace(alone, kube_json=request.kube_json, kubeconfig=request.kubeconfig, context=request.context)
            )
    except (AuditError, OSError) as error:
        raise UsageError(f"cannot use the baseline: {error}") from None
    if all(host.status == "failed" for host in report.hosts):
        raise UsageError(f"cannot use the baseline: {report.hosts[0].gaps[0]}")
    return report
