"""Runs cpuaudit as a user does: in a process of its own."""

import json
import os
import re
import sys
from dataclasses import dataclass

from tests.support import warm_start

COMMAND = [sys.executable, "-m", "cpuaudit"]


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def host(self):
        (host,) = self.json["hosts"]
        return host

    @property
    def hosts(self):
        return {host["name"]: host for host in self.json["hosts"]}

    @property
    def words(self):
        """The table, whatever its line breaks."""
        return " ".join(self.stdout.split())

    @property
    def undated(self):
        """The table without the time of reading, since a minute may end between two scans of a live host."""
        return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", "TIME", self.stdout)


def cpuaudit(*arguments, stdin=b"", env=None, cwd=None):
    done = warm_start.run(list(map(str, arguments)), stdin, {**os.environ, **(env or {})}, cwd, timeout=600)
    assert b"Traceback" not in done.stderr and b"internal error" not in done.stderr, done.stderr.decode()
    return Run(done.returncode, done.stdout.decode(), done.stderr.decode())


def scan(*arguments, **options):
    return cpuaudit("scan", "-f", "json", *arguments, **options)


def problems(host):
    """A host's errors and warnings, as `severity rule namespace/pod`."""
    return sorted(
        " ".join(filter(None, (each["severity"], each["rule"], each["pod"] and f"{each['namespace']}/{each['pod']}")))
        for each in host["findings"]
        if each["severity"] != "info"
    )


def is_command(line):
    """Whether a line of the table is to be pasted, and so is never wrapped."""
    return bool(re.match(r" +(sudo|kubectl|cpuaudit|source|grep|echo|cat) ", line))


def essence(host):
    """All but how and when it was read."""
    return {key: value for key, value in host.items() if key not in ("source", "method", "taken_at")}
