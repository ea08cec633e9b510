from __future__ import annotations

from typing import Any

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import Output


@click.command("capacity", short_help="What is left for pinned pods.")
@options.output(options.FIGURE_FORMATS)
@options.scanning
def command(format_name: str, paths: tuple[str, ...], **given: Any) -> None:
    """CPUs that are held, stranded and free; requests against quotas; where waiting pods would fit.

    It takes the same targets as scan.
    """
    from cpuaudit import capacity
    from cpuaudit.cli.progress import TerminalProgress
    from cpuaudit.fleet import Scanner
    from cpuaudit.parsers import kube
    from cpuaudit.sources.kube import RESOURCES

    request = options.request(**given)
    output = Output(format_name, paths, (*request.targets, *request.kube_json), options.FIGURE_FORMATS)
    with Scanner(request, TerminalProgress()) as scanner:
        cluster = scanner.fetch_cluster((*RESOURCES, "resourcequotas"))
        outcomes = scanner.survey(cluster)
        hosts = scanner.conclude(outcomes).hosts
    cluster = cluster or kube.parse(
        found for outcome in outcomes if outcome.cluster for found in outcome.cluster.objects
    )
    output.figures(capacity.measure(hosts, cluster), interrupted=scanner.interrupted.is_set())
