"""`cpuaudit capacity`."""

from __future__ import annotations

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
    from cpuaudit.render.capacity import figures_of
    from cpuaudit.scanning.scanner import Scanner

    request = options.request(**given)
    output = Output(format_name, paths, request.input_files, options.FIGURE_FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        result = capacity.measure(scanner)
    output.figures(figures_of(result), interrupted=scanner.interrupted.is_set())
