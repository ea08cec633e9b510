"""`cpuaudit history`."""

from __future__ import annotations

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output, tell

_FORMATS = (*options.FIGURE_FORMATS, "html")


@click.command("history", short_help="Show what is open and since when, what changed, and the trend.")
@click.argument("path", metavar="FILE")
@click.option("--since", metavar="PERIOD", help="For the changes and the trend: 30d, say, or a date.  [default: all]")
@click.option("--all", "show_all", is_flag=True, help="List every host, change and day.")
@click.option(
    "--retire",
    "retired",
    metavar="NAME",
    multiple=True,
    help="First record that this host or system is out of service, which ends its findings.",
)
@options.output(_FORMATS)
def command(
    path: str, since: str | None, show_all: bool, retired: tuple[str, ...], format_name: str, paths: tuple[str, ...]
) -> None:
    """Sum up the runs that scan, check or report recorded with --history FILE.

    It judges nothing, so it exits 0 even if faults are open.
    """
    from cpuaudit.history import summary
    from cpuaudit.periods import first_day
    from cpuaudit.text import listing

    output, start = Output(format_name, paths, (path,), _FORMATS), None if since is None else first_day(since)
    if retired:
        from cpuaudit.history import nights

        tell(f"Retired {listing(nights.retire(path, list(retired)))}. A new reading brings a host back.")
    output.history(summary.of(path, start), show_all=show_all)
