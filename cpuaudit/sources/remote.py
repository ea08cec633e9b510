"""Reads a host's files through a shell. The script is cpuaudit/data/collect.sh."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from shlex import quote

from cpuaudit.capture import Item
from cpuaudit.errors import AuditError
from cpuaudit.parsers.cgroups import MEMBERS_FILE
from cpuaudit.parsers.kubelet_log import NEEDLES
from cpuaudit.sources import kernel, limits, logs
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.shell import Shell
from cpuaudit.sources.wanted import Want

_NEEDLES = quote("\n".join(NEEDLES))
_KUBELET_UNITS = ("kubelet", "k3s", "k3s-agent", "snap.microk8s.daemon-kubelite")
_HARMLESS = re.compile(r"No such (file|device|process)|Not a directory|not supported|^$|(?i:locale)")


@cache
def _functions() -> str:
    return files("cpuaudit").joinpath("data/collect.sh").read_text()


def at_low_priority(script: str) -> str:
    """Platform cores are scarce. Not nice 19, where a scan of a saturated host would never end."""
    return f"exec nice -n 10 sh -c {quote(script)}"


class RemoteReader:
    def __init__(self, shell: Shell, root: str) -> None:
        self._shell, self._root = shell, root

    def collect(self, wants: Sequence[Want]) -> Collector:
        mark = secrets.token_hex(8)
        calls = (f"echo {mark}; echo {mark} >&2; {_call(want)}" for want in wants)
        script = "\n".join((f"cd {quote(self._root)} || exit", _functions(), *calls, f"echo {mark}"))
        output = self._shell.run(at_low_priority(script))
        sections, complaints = (stream.split(f"{mark}\n".encode())[1:] for stream in (output.stdout, output.stderr))
        if len(sections) != len(wants) + 1 or len(complaints) != len(wants):
            raise AuditError(f"the scan stopped early on the host: {output.complaint}; check --root, and try again")
        collector = Collector(wants)
        for want, section, complaint in zip(wants, sections, complaints):
            _READERS.get(want.how, _read_files)(collector, want, section)
            _read_complaints(collector, want, complaint)
        return collector


def journal(shell: Shell, root: str) -> Item:
    where = "-b" if root == "/" else f"--root {quote(root)}"
    units = " ".join(f"-u {unit}" for unit in _KUBELET_UNITS)
    entries = f"journalctl -q --no-pager -o short-iso-precise {where} {units}"
    script = f"{entries} | grep -anF -e {_NEEDLES} | tail -n {limits.LOG_LINES}"
    return Item("journal", logs.keep_events(logs.from_grep(shell.run(at_low_priority(script)).stdout.split(b"\n"))))


def _call(want: Want) -> str:
    paths = " ".join(f".{glob}" for glob in want.globs)
    return {
        "file": f"files {'-oE' if want.grep else '-E'} {quote(want.grep or '^')} {paths}",
        "listing": f"listing {paths}",
        "log": f"logs {_NEEDLES} {limits.LOG_LINES} {paths}",
        "cgroups": "cgroups",
        "processes": f"processes {quote(kernel.STATUS_KEYS)} {quote(kernel.KUBELET_NAMES)}",
    }[want.how]


def _lines(section: bytes) -> list[str]:
    return section.decode(errors="replace").split("\n")


def _read_files(collector: Collector, want: Want, section: bytes) -> None:
    contents: dict[str, list[str]] = {}
    for line in _lines(section):
        path, _, text = line[1:].partition(":")
        if line.startswith("+."):
            contents[line[2:]] = []
        elif line.startswith("?."):
            collector.add_missing(want, line[2:], "it is not a regular file")
        elif path in contents:
            contents[path].append(text)
    for path, lines in contents.items():
        collector.add_text(want, path, "\n".join(lines).removeprefix("\ufeff"))


def _read_logs(collector: Collector, want: Want, section: bytes) -> None:
    for file in (b"\n" + section).split(b"\n+.")[1:]:
        path, *lines = file.split(b"\n")
        collector.add_kept(want, path.decode(errors="replace"), logs.keep_events(logs.from_grep(lines)))


def _read_cgroups(collector: Collector, want: Want, section: bytes) -> None:
    for line in filter(None, _lines(section)):
        path, _, text = line[1:].replace("//", "/").rpartition(":")
        collector.add_kept(want, path, "" if path.endswith(MEMBERS_FILE) and text == "0" else text)


def _read_processes(collector: Collector, want: Want, section: bytes) -> None:
    for line in _lines(section):
        if match := re.match(r"\.(/proc/\d+/[^:]+):(\d+):(.*)", line):
            collector.processes.add_file(match[1], match[3], int(match[2]))


_READERS = {"log": _read_logs, "cgroups": _read_cgroups, "processes": _read_processes}


def _read_complaints(collector: Collector, want: Want, complaints: bytes) -> None:
    """Any complaint, such as a missing `xargs`, means that evidence was lost."""
    for line in _lines(complaints):
        if _HARMLESS.search(line) and not line.startswith("xargs"):
            continue
        match = re.match(r"\w+: '?\.(/.*?)'?: (.*)", line)
        path, reason = match.groups() if match else (f"the {want.kind.value}", line[:200])
        if want.how != "log":
            collector.files[want].pop(path, None)
        collector.add_missing(want, path, NEEDS_ROOT if reason == "Permission denied" else reason)
