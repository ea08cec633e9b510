"""`cpuaudit usage`."""

from __future__ import annotations

import os
import re
from datetime import datetime, timedelta, timezone
from typing import IO

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output
from cpuaudit.errors import UsageError
from cpuaudit.periods import duration


@click.command("usage", short_help="Show who used which CPUs, from Prometheus.")
@click.option(
    "--prometheus", "url", metavar="URL", required=True, help="The server that scrapes the plugin or `serve`."
)
@click.option("--since", metavar="DURATION", help="The period up to now, such as 12h or 30d.  [default: 30d]")
@click.option(
    "--month",
    metavar="[YYYY-MM]",
    is_flag=False,
    flag_value="last",
    help="A calendar month in UTC; with no value, last month.",
)
@click.option(
    "--by",
    type=click.Choice(["namespace", "host", "system"]),
    default="namespace",
    show_default=True,
    help="Group the rows by this.",
)
@click.option("--token-file", type=click.File("rb"), metavar="FILE", help="A bearer token; or set CPUAUDIT_TOKEN.")
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE",
    help="The CA that signed the server's certificate.",
)
@options.output(options.FIGURE_FORMATS)
def command(
    url: str,
    since: str | None,
    month: str | None,
    by: str,
    token_file: IO[bytes] | None,
    ca_file: str | None,
    format_name: str,
    paths: tuple[str, ...],
) -> None:
    """Show the core-hours that each namespace used, and those that it held exclusively, by pool."""
    from cpuaudit.accounting import usage
    from cpuaudit.accounting.prometheus import Prometheus
    from cpuaudit.text import decode

    if since and month:
        raise UsageError("--since and --month each name the period; give one")
    output = Output(format_name, paths, (token_file.name if token_file else None, ca_file), options.FIGURE_FORMATS)
    now = datetime.now(timezone.utc).replace(microsecond=0)
    start, end = _month(month, now) if month else (now - duration(since or "30d"), now)
    token = (decode(token_file.read()) if token_file else os.environ.get("CPUAUDIT_TOKEN", "")).strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise UsageError("the token has spaces or line breaks in it; give the token alone")
    output.figures(usage.measure(Prometheus(url, token, ca_file), start, end, by))


def _month(text: str, now: datetime) -> tuple[datetime, datetime]:
    if text == "last":
        text = f"{now.replace(day=1) - timedelta(days=1):%Y-%m}"
    try:
        start = datetime.strptime(text, "%Y-%m").replace(tzinfo=timezone.utc)
    except ValueError:
        raise UsageError(f"--month takes a month such as 2026-11, not {text!r}") from None
    if start >= now:
        raise UsageError(f"{text} has not begun; give an earlier month")
    return start, min((start + timedelta(days=31)).replace(day=1), now)
