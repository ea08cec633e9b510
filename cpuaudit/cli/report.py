"""`cpuaudit report`."""

from __future__ import annotations

import sys

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("report", short_help="Render saved results again, merged into one.")
@click.argument("saved", metavar="SAVED.json...", nargs=-1, required=True)
@click.option(
    "--policy", metavar="FILE", help="Judge by this file's waivers and severities, and not by the saved ones."
)
@options.show_all
@options.output()
def command(
    saved: tuple[str, ...], policy: str | None, show_all: bool, format_name: str, paths: tuple[str, ...]
) -> None:
    """Render results that were saved as JSON, as one. The exit status is that of the verdict."""
    from cpuaudit.gate.merge import merge
    from cpuaudit.model.identity import STANDARD_INPUT
    from cpuaudit.render import json_result
    from cpuaudit.rules import policy_file
    from cpuaudit.text import decode

    output = Output(format_name, paths, (*saved, policy))
    intent = None if policy is None else policy_file.load(policy)
    results = {
        path: json_result.parse(STANDARD_INPUT, decode(sys.stdin.buffer.read()))
        if path == "-"
        else json_result.load(path)
        for path in saved
    }
    output.report(merge(results, intent), show_all=show_all)
