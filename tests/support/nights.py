"""Builds a fleet's results night by night, for a history."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import cpuaudit
from cpuaudit.model.report import Host as HostResult
from cpuaudit.render import render
from cpuaudit.rules.verdict import decide
from tests.support.hosts import Container, healthy, without

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=timezone.utc)
UNREACHABLE, OFFLINE = "unreachable", "offline"


def time_of(night):
    """The first night is 1."""
    return (FIRST_NIGHT + timedelta(days=night - 1)).isoformat()


def unread(system, how, time):
    """A subcloud that did not answer, as `--subclouds` reports it."""
    if how == OFFLINE:
        return HostResult(None, system, system, "offline", gaps=["dcmanager lists it as offline"], taken_at=time)
    cause = f"cannot connect to {system} port 22: No route to host; check that the host is up"
    return HostResult(None, system, system, "failed", gaps=[cause], unreachable=True, taken_at=time)


class Nights:
    """Scans described hosts, and dates them. Each system is a host, a list of hosts, UNREACHABLE or OFFLINE."""

    def __init__(self, folder):
        self.folder, self.history = folder, folder / "fleet.db"

    def result(self, night, *, api=False, policy=None, **systems):
        time, hosts, nodes = time_of(night), [], {}
        if policy:
            (self.folder / "policy.yaml").write_text(policy)
        options = {"policy": self.folder / "policy.yaml"} if policy else {}
        report = None
        for system, described in systems.items():
            if isinstance(described, str):
                hosts.append(unread(system, described, time))
                continue
            report = self._scan(described if isinstance(described, list) else [described], api, options)
            hosts += (replace(host, system=system, source=host.name, taken_at=time) for host in report.hosts)
            nodes.update({system: (report.api_nodes or {}).get("")} if api else {})
        report = report or cpuaudit.Report(1, "incomplete", [])
        return decide(replace(report, hosts=hosts, api_nodes=nodes or None, rescans=None))

    def _scan(self, hosts, api, options):
        listing = self.folder / "api.json"
        items = [each for host in hosts for each in host.objects()["items"]]
        listing.write_text(json.dumps({"kind": "List", "items": items}))
        roots = [host.write(self.folder / "hosts" / host.name) for host in hosts]
        return cpuaudit.scan(*roots, kube_json=[listing] if api else [], **options)

    def saved(self, night, **systems):
        path = self.folder / f"night-{night}.json"
        path.write_text(render(self.result(night, **systems), "json"))
        return path

    def record(self, night, **systems):
        return cpuaudit.record(self.result(night, **systems), self.history)

    def check(self, night, **systems):
        return cpuaudit.compare(None, self.result(night, **systems), history=self.history)

    def summary(self, **options):
        return cpuaudit.load_history(self.history, **options)

    def rows(self, query):
        with closing(sqlite3.connect(self.history)) as db:
            return db.execute(query).fetchall()

    def stories(self):
        """Each error or warning's host, how it began, the nights of its first and last sighting and end, and how."""
        rows = self.rows(
            "SELECT label, began, first_seen, last_seen, ended_at, outcome FROM findings JOIN hosts ON hosts.id = host "
            "WHERE severity != 'info' ORDER BY since, label"
        )
        return [(label, began, *map(night_of, times), outcome) for label, began, *times, outcome in rows]


def night_of(time):
    return time and (datetime.fromisoformat(time) - FIRST_NIGHT).days + 1


def mended(name="controller-0", **settings):
    """A host on which the founding bug's pod runs where it should."""
    return healthy(name, Container("monitor/mon-filebeat-x2x9z", "filebeat"), **settings)


def blind(host):
    """A host whose state file and kernel could not be read."""
    return without(host, "var/lib/kubelet/cpu_manager_state", "var/log/daemon.log", "sys/fs/cgroup", "proc/")
