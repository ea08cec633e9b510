"""`cpuaudit report`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output

if TYPE_CHECKING:
    from cpuaudit.model.policy import Policy
    from cpuaudit.model.report import Report


@click.command("report", short_help="Show saved results, or one fault, system or namespace.")
@click.argument("saved", metavar="SAVED.json...", nargs=-1, required=True)
@click.option("--policy", metavar="FILE", help="Use this file's waivers and severities instead of the saved ones.")
@click.option("--fault", "fault_ids", metavar="ID", multiple=True, help="Report only on this fault.")
@click.option("--system", "systems", metavar="NAME", multiple=True, help="Report only on this system's hosts.")
@click.option("-n", "--namespace", "namespaces", metavar="NAME", multiple=True, help="Report only on this namespace.")
@options.history("Record each result in this history, at the time of its own evidence.")
@options.show_all
@options.output()
def command(
    saved: tuple[str, ...],
    policy: str | None,
    fault_ids: tuple[str, ...],
    systems: tuple[str, ...],
    namespaces: tuple[str, ...],
    history: str | None,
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

    output = Output(format_name, paths, (*saved, policy, history))
    intent = None if policy is None else policy_file.load(policy)
    results = {
        path: json_result.parse(STANDARD_INPUT, decode(sys.stdin.buffer.read()))
        if path == "-"
        else json_result.load(path)
        for path in saved
    }
    report = parts.chosen(merge(results, intent), systems, namespaces, fault_ids)
    if history is not None:  # only now, so that a wrong option leaves the history as it is
        report = parts.chosen(merge(_recorded(history, results, intent), intent), systems, namespaces, fault_ids)
    output.report(report, show_all=show_all)


def _recorded(history: str, results: dict[str, Report], policy: Policy | None) -> dict[str, Report]:
    """Record each result as a run of its own, and return them with the history's dates."""
    from cpuaudit.history import nights
    from cpuaudit.history.run import Origin, Run
    from cpuaudit.rules.verdict import decide

    runs = [Run.of(decide(result, policy), Origin.IMPORTED, path) for path, result in results.items()]
    return dict(zip(results, nights.record(history, runs)))
