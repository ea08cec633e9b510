"""`cpuaudit capacity`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("capacity", short_help="Show how many CPUs are left for pinned pods.")
@options.output(options.FIGURE_FORMATS)
@options.scanning
def command(format_name: str, paths: tuple[str, ...], **given: Any) -> None:
    """Show the CPUs that are held and free, the requests against each quota, and where Pending pods would fit.

    It takes the same targets as scan.
    """
    from cpuaudit.accounting import capacity
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.scanning.scanner import Scanner
    from cpuaudit.sources.api.listers import RESOURCES

    request = options.request(**given)
    output = Output(format_name, paths, request.input_files, options.FIGURE_FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        resources = (*RESOURCES, "resourcequotas")
        cluster = scanner.fetch_cluster(resources)
        outcomes = scanner.audit(cluster, keep_api=True, resources=resources)
        hosts = scanner.conclude(outcomes).hosts
    apis = [
        outcome.cluster or (cluster if outcome.host.node_name or not outcome.host.was_read else None)
        for outcome in outcomes
    ]
    distributions = (outcome.distribution for outcome in outcomes)
    allocators = (outcome.allocator for outcome in outcomes)
    figures = capacity.measure(list(map(capacity.Scanned, hosts, apis, distributions, allocators)))
    output.figures(replace(figures, notes=[*figures.notes, *scanner.notes]), interrupted=scanner.interrupted.is_set())
