from __future__ import annotations

import sys

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("report", short_help="Render a saved result again.")
@click.argument("saved", metavar="SAVED.json")
@options.show_all
@options.output()
def command(saved: str, show_all: bool, format_name: str, paths: tuple[str, ...]) -> None:
    """Render a result that was saved as JSON. The exit status is that of its verdict."""
    from cpuaudit.render import json_result

    output = Output(format_name, paths, [saved])
    report = json_result.parse("standard input", sys.stdin.buffer.read()) if saved == "-" else json_result.load(saved)
    output.report(report, show_all=show_all)
