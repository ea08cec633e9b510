"""`cpuaudit serve`."""

from __future__ import annotations

import os
import time
from contextlib import closing, suppress

import click

from cpuaudit.cli import options
from cpuaudit.cli.output import complain


@click.command("serve", short_help="Monitor this host, and serve the metrics over HTTP.")
@click.option("--listen", default="127.0.0.1:9478", show_default=True, metavar="ADDRESS:PORT", help="Where to serve.")
@click.option(
    "--root",
    default="/",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Where the host's files are.",
)
@click.option("--policy", metavar="FILE", help="A policy file. It is read again when it changes.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=30,
    metavar="SECONDS",
    help="The time between reads.  [default: 30]",
)
@options.system
def command(listen: str, root: str, policy: str | None, interval: float, system: str | None) -> None:
    """Run the monitor without collectd. /metrics is for Prometheus, and /healthz says if the host is still read.

    In a pod, set CPUAUDIT_NODE_NAME and CPUAUDIT_POD_UID from the downward API.
    """

    from cpuaudit.monitor.exporter import Exporter
    from cpuaudit.monitor.monitor import Monitor
    from cpuaudit.rules import policy_file

    if policy is not None:
        policy_file.load(policy)
    monitor = Monitor(root, policy, persist=3, own_pod_uid=os.environ.get("CPUAUDIT_POD_UID"))
    exporter = Exporter(listen, system, os.environ.get("CPUAUDIT_NODE_NAME"))
    with closing(exporter), suppress(KeyboardInterrupt):
        complain(
            f"serving /metrics and /healthz on port {exporter.port} of {listen.rpartition(':')[0] or 'every address'}"
        )
        problem = None
        while True:
            reading = exporter.take(monitor.read)
            if reading.problem != problem:
                complain(reading.problem or "reading again")
            problem = reading.problem
            for notice in reading.notices:
                complain(notice.message)
            time.sleep(interval)
