"""`cpuaudit who`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output
from cpuaudit.errors import UsageError


@click.command("who", short_help="Show what runs on some CPUs, the busiest first.")
@click.option("--cpus", metavar="LIST", help="The CPUs to look at.  [default: the platform CPUs]")
@click.option("--pod", metavar="NAMESPACE/NAME", help="Look at this pod's CPUs, and their sibling threads.")
@click.option(
    "--sample", type=click.FloatRange(0.1, 3600), default=3, metavar="SECONDS", help="How long to watch.  [default: 3]"
)
@options.output(options.FIGURE_FORMATS)
@options.scanning
def command(
    cpus: str | None, pod: str | None, sample: float, format_name: str, paths: tuple[str, ...], **given: Any
) -> None:
    """Show the containers, services, kernel threads and interrupts that use some CPUs.

    A running host is watched for a few seconds. A bundle or a capture gives only totals since each process
    started. It takes the same targets as scan.
    """
    from cpuaudit.accounting import who
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.scanning.scanner import Scanner

    if cpus is not None and pod is not None:
        raise UsageError("--cpus and --pod each choose the CPUs; give one")
    namespace, _, name = (pod or "").partition("/")
    if pod is not None and not (namespace and name):
        raise UsageError(f"--pod takes NAMESPACE/NAME, not {pod!r}")
    question = who.Question(options.cpu_list("--cpus", cpus), (namespace, name) if pod else None, sample)
    request = options.request(sample_seconds=sample, **given)
    output = Output(format_name, paths, request.input_files, options.FIGURE_FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        outcomes = scanner.audit(scanner.fetch_cluster(), inspect=question.ask)
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    figures = who.figures(question, [(outcome.host, outcome.inspection) for outcome in outcomes])
    output.figures(replace(figures, notes=[*figures.notes, *scanner.notes]))
