"""The command line of rollout.pyz, which the playbook runs on each host."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path

from collectd_plugins.rollout import Failure
from collectd_plugins.rollout.change import Change
from collectd_plugins.rollout.daemon import Collectd


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Install cpuaudit's collectd plugin from this file's folder.")
    add = parser.add_argument
    add("--state", choices=("present", "absent"), default="present", help="absent removes the plugin")
    add("--check", action="store_true", help="try the plugin out, say what would change, and change nothing")
    add("--home", help="the plugin's folder; by default the one in cpuaudit.conf")
    add("--system", help="the system's name, in place of the one in cpuaudit.conf")
    add("--listen", help="where to serve /metrics, in place of the address in cpuaudit.conf")
    add("--write-prometheus", action="store_true", help="install write_prometheus.conf too")
    add("--conf-dir", type=Path, default="/etc/collectd.d/starlingx", help="a folder that collectd includes")
    add("--events-file", type=Path, default="/etc/fm/events.yaml", help="the fault manager's list of alarms")
    add("--collectd", default="/usr/sbin/collectd", help="the program")
    add("--restart-command", help="by default pmon-restart where there is one, and otherwise systemctl")
    add("--wait", type=float, default=90, metavar="SECONDS", help="for collectd to start and read the host")
    return parser.parse_args()


def main() -> None:
    options = _options()
    os.umask(0o022)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # to stop midway could leave collectd down, and every wait has a limit
    collectd = Collectd(options.collectd, options.restart_command, options.wait)
    said: list[str] = []  # until the end, since the terminal may have gone
    try:
        Change(Path(sys.argv[0]).parent, options, collectd, said.append).make()
    except (Failure, OSError) as error:
        sys.exit("\n".join((*said, f"cpuaudit: {error}")))
    if said and options.check:
        said.insert(0, "This is a dry run, so nothing was changed. A real one would say:")
    print("\n".join(said) or "Nothing has to change.")
