"""`cpuaudit capture`."""

from __future__ import annotations

import sys
from dataclasses import replace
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
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.model.method import Method
    from cpuaudit.render.view.gaps import first_gap_of
    from cpuaudit.scanning.scanner import Scanner
    from cpuaudit.sources.archive import saved
    from cpuaudit.sources.capture import Capture, Missing
    from cpuaudit.text import count

    request = options.request(**given)
    refuse_to_overwrite([path], request.input_files)
    progress = TerminalProgress()
    with Scanner(request, progress) as scanner:
        outcomes = scanner.audit(scanner.fetch_cluster(), everything=True)
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    for note in scanner.notes:
        progress.say(note)
    for host in (each.host for each in outcomes if each.host.is_gone_or_offline):
        progress.say(f"{host.label} is {host.status}, and is not in the capture")
    outcomes = [outcome for outcome in outcomes if not outcome.host.is_gone_or_offline]
    if any(outcome.host.status != "failed" for outcome in outcomes):
        # A host that failed is saved as that, or a scan of the file could pass without it.
        captures = [
            replace(
                outcome.capture
                or Capture(outcome.host.source, Method.SSH, missing=[Missing(None, first_gap_of(outcome.host))]),
                system=outcome.host.system,
            )
            for outcome in outcomes
        ]
        write_whole(path, saved.dump(captures))
        progress.say(f"saved the evidence of {count(len(captures), 'host')} in {path}")
    lacking = [
        each.host for each in outcomes if each.host.status == "failed" or (each.capture and each.capture.missing)
    ]
    for host in lacking:
        complain(first_gap_of(host))
    sys.exit(INCOMPLETE if not outcomes or any(host.evidence_lost for host in lacking) else 0)
