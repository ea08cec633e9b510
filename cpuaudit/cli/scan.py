"""`cpuaudit scan`."""

from __future__ import annotations

from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("scan", short_help="Audit hosts, bundles, captures or pasted text.")
@click.option("-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="Report only on this namespace.")
@options.history("Record the run in this history, and say since when each fault is open.")
@options.show_all
@options.output()
@options.fail_on("error")
@options.scanning
def command(
    namespaces: tuple[str, ...],
    history: str | None,
    show_all: bool,
    format_name: str,
    paths: tuple[str, ...],
    **given: Any,
) -> None:
    """Check that each container runs on the CPUs that it should, and print each fault with its remedy.

    A TARGET is [user@]host[:port], a folder or archive of a host's files, a collect bundle, a text file such
    as a pasted bug report, or - for standard input. Passwords are asked for, or taken from CPUAUDIT_PASSWORD.
    """
    from cpuaudit.scanning import targets

    request = options.request(**given)
    output = Output(format_name, paths, (*request.input_files, history))
    head_start = targets.start_connecting(request)

    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.scanning.parts import in_namespaces
    from cpuaudit.scanning.scanner import Scanner

    with Scanner(request, TerminalProgress(), head_start) as scanner:
        if history is None:
            report = scanner.scan()
        else:
            from cpuaudit.history import nights

            report = nights.scan(history, scanner.scan)
    if namespaces:
        report = in_namespaces(report, namespaces)
    output.report(report, show_all=show_all, interrupted=scanner.interrupted.is_set())
