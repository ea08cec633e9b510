"""`cpuaudit serve`."""

from __future__ import annotations

import os
import re

import click

from cpuaudit.cli.output import complain
from cpuaudit.errors import UsageError


@click.command("serve", short_help="Monitor this host, and serve the metrics over HTTP.")
@click.option("--listen", default="127.0.0.1:9478", show_default=True, metavar="ADDRESS:PORT", help="Where to serve.")
@click.option(
    "--root", default="/", type=click.Path(exists=True, file_okay=False), metavar="DIR", help="The host's files."
)
@click.option("--policy", metavar="FILE", help="Namespaces, severities and waivers. It is read again when it changes.")
@click.option(
    "--interval", type=click.FloatRange(0.1, 3600), default=30, metavar="SECONDS", help="Between reads.  [default: 30]"
)
def command(listen: str, root: str, policy: str | None, interval: float) -> None:
    """Run the monitor without collectd. /metrics is for Prometheus, and /healthz says whether reads go on.

    In a pod, set CPUAUDIT_NODE_NAME and CPUAUDIT_POD_UID from the downward API.
    """

    from cpuaudit.cli.exporter import Exporter
    from cpuaudit.monitor.monitor import Monitor
    from cpuaudit.rules import policy_file

    address = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})", listen)
    if not address or int(address[3]) > 65535:
        raise UsageError(f"--listen takes ADDRESS:PORT, such as 127.0.0.1:9478, or :9478 for all, not {listen!r}")
    if policy is not None:
        policy_file.load(policy)
    monitor = Monitor(root, policy, persist=3, own_pod_uid=os.environ.get("CPUAUDIT_POD_UID"))
    exporter = Exporter(monitor, interval, os.environ.get("CPUAUDIT_NODE_NAME"), log=complain)
    exporter.serve(address[1] or address[2], int(address[3]))
