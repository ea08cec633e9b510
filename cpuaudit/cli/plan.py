"""`cpuaudit plan`."""

from __future__ import annotations

from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output
from cpuaudit.render import FORMATS

_FORMATS = tuple(name for name in FORMATS if name != "prometheus")


@click.command("plan", short_help="Predict where pods would run, before you change anything.")
@click.option("--apply", "manifests", metavar="PATH", multiple=True, help="Rendered manifests: a file, a folder or -.")
@click.option("--into", metavar="NAMESPACE", help="The namespace of objects that name none.  [default: default]")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="A setting to change on every host.")
@options.show_all
@options.output(_FORMATS)
@options.fail_on("error")
@options.scanning
def command(
    manifests: tuple[str, ...],
    into: str | None,
    assignments: tuple[str, ...],
    show_all: bool,
    format_name: str,
    paths: tuple[str, ...],
    **given: Any,
) -> None:
    """Say where pods would run, and what would break, if manifests were applied or settings changed.

    It changes nothing, and takes the same targets as scan. With --set, or with neither option, each host's pods are
    admitted again, the oldest first.

    \b
    The keys of --set:
      platform-cpus, isolated-cpus   a list such as 0-3,32-35
      cpu-manager-policy             static or none
      cpu-manager-policy-options     all of them, such as full-pcpus-only=true
      topology-manager-policy        none, best-effort, restricted or
                                     single-numa-node
      topology-manager-scope         container or pod
      release                        StarlingX's, such as 24.09
    """
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.planning.plan import Proposal, plan
    from cpuaudit.scanning.scanner import Scanner

    request = options.request(**given)
    output = Output(format_name, paths, (*request.input_files, *manifests), _FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        report = plan(scanner, Proposal.read(manifests, into, assignments, request.targets))
    output.report(report, show_all=show_all, interrupted=scanner.interrupted.is_set())
