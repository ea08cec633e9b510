"""`cpuaudit explain`."""

from __future__ import annotations

import click

from cpuaudit.cli.output import show
from cpuaudit.errors import UsageError


@click.command("explain", short_help="Say what a rule means, and what to do about it.")
@click.argument("rule", required=False)
def command(rule: str | None) -> None:
    """Say what RULE means, why it matters, how to confirm it by hand, and the remedy. Without RULE, list them all."""
    from cpuaudit.render import rule_docs
    from cpuaudit.rules import RULES
    from cpuaudit.text import unknown_name

    if rule is not None and rule not in RULES:
        raise UsageError(unknown_name("rule", rule, RULES))
    show(rule_docs.overview() if rule is None else rule_docs.explanation(RULES[rule]))
