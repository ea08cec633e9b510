from __future__ import annotations

import sys
from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import INCOMPLETE, complain, refuse_to_overwrite, write_whole


@click.command("capture", short_help="Save a host's evidence, to attach to a bug.")
@click.option("-o", "--output", "path", metavar="FILE.tar.gz", required=True, help="Where to save it.")
@options.scanning
def command(path: str, **given: Any) -> None:
    """Save the evidence. Scanning the file gives the same result as scanning TARGET.

    It holds names of hosts, pods and processes, and no environment values, keys or tokens.
    """
    from cpuaudit.capture import Capture, Missing
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.fleet import Scanner
    from cpuaudit.render.summary import cause_of
    from cpuaudit.sources import saved
    from cpuaudit.text import count

    request = options.request(**given)
    refuse_to_overwrite([path], request.targets)
    with Scanner(request, TerminalProgress()) as scanner:
        outcomes = scanner.survey(scanner.fetch_cluster(), everything=True)
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    outcomes = [outcome for outcome in outcomes if outcome.host.status != "gone"]
    if any(outcome.host.status != "failed" for outcome in outcomes):
        # A host that failed is saved as that, or a scan of the file could pass without it.
        captures = [
            outcome.capture or Capture(outcome.host.source, "ssh", missing=[Missing(None, cause_of(outcome.host))])
            for outcome in outcomes
        ]
        write_whole(path, saved.dump(captures))
        click.echo(f"saved the evidence of {count(len(captures), 'host')} in {path}", err=True)
    lacking = [
        each.host for each in outcomes if each.host.status == "failed" or (each.capture and each.capture.missing)
    ]
    for host in lacking:
        complain(cause_of(host))
    sys.exit(INCOMPLETE if not outcomes or any(host.evidence_lost for host in lacking) else 0)
