"""`cpuaudit report`."""

from __future__ import annotations

import sys

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("report", short_help="Show saved results, or one fault, system or namespace.")
@click.argument("saved", metavar="SAVED.json...", nargs=-1, required=True)
@click.option("--policy", metavar="FILE", help="Use this file's waivers and severities instead of the saved ones.")
@click.option("--fault", "fault_ids", metavar="ID", multiple=True, help="Report only on this fault.")
@click.option("--system", "systems", metavar="NAME", multiple=True, help="Report only on this system's hosts.")
@click.option("-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="Report only on this namespace.")
@options.show_all
@options.output()
def command(
    saved: tuple[str, ...],
    policy: str | None,
    fault_ids: tuple[str, ...],
    systems: tuple[str, ...],
    namespaces: tuple[str, ...],
    show_all: bool,
    format_name: str,
    paths: tuple[str, ...],
) -> None:
    """Show a result that `scan -o FILE.json` saved, in any format. Several are merged into one.

    --fault, --system and -n each narrow it, and can be repeated. The verdict and the exit status are then those of
    that part. `--fault ID -f bug` writes the bug report for one fault.
    """
    from cpuaudit.gate.merge import merge
    from cpuaudit.model.identity import STANDARD_INPUT
    from cpuaudit.render import json_result
    from cpuaudit.rules import policy_file
    from cpuaudit.scanning import parts
    from cpuaudit.text import decode

    output = Output(format_name, paths, (*saved, policy))
    intent = None if policy is None else policy_file.load(policy)
    results = {
        path: json_result.parse(STANDARD_INPUT, decode(sys.stdin.buffer.read()))
        if path == "-"
        else json_result.load(path)
        for path in saved
    }
    output.report(parts.chosen(merge(results, intent), systems, namespaces, fault_ids), show_all=show_all)
