"""`cpuaudit who`."""

from __future__ import annotations

from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output

_FORMATS = (*options.FIGURE_FORMATS, "html")


@click.command("who", short_help="Show what runs on some CPUs, or what disturbs a pod.")
@click.option("--cpus", metavar="LIST", help="The CPUs to look at.  [default: the platform CPUs]")
@click.option("--pod", metavar="NAMESPACE/NAME", help="Say what disturbs this pod, or each pod of this workload.")
@click.option(
    "--sample", type=click.FloatRange(0.1, 3600), default=3, metavar="SECONDS", help="How long to watch.  [default: 3]"
)
@options.output(_FORMATS)
@options.scanning
def command(
    cpus: str | None, pod: str | None, sample: float, format_name: str, paths: tuple[str, ...], **given: Any
) -> None:
    """Show the containers, services, kernel threads and interrupts that use some CPUs.

    With --pod, answer whether anything disturbs a pinned pod, and give a checklist. `-o ticket.html` writes that as a
    page to send to the application's vendor.

    A running host is watched for a few seconds. A bundle or a capture gives only totals since each process
    started. It takes the same targets as scan.
    """
    from cpuaudit.accounting import who
    from cpuaudit.accounting.question import Question
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.scanning.scanner import Scanner

    question = Question(options.cpu_list("--cpus", cpus), pod, sample)
    request = options.request(sample_seconds=sample, **given)
    output = Output(format_name, paths, request.input_files, _FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        result, hosts = who.ask(scanner, question)
    output.who(result, hosts)
