"""Reads a host's files through a shell. The script is cpuaudit/data/collect.sh."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from shlex import quote

from cpuaudit.capture import Item, Kind
from cpuaudit.errors import AuditError
from cpuaudit.parsers.cgroups import MEMBERS_FILE
from cpuaudit.parsers.kubelet_log import NEEDLES
from cpuaudit.sources import kernel, limits, logs
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.shell import Shell
from cpuaudit.sources.wanted import Want, owner_of

_NEEDLES = quote("\n".join(NEEDLES))
_KUBELET_UNITS = ("kubelet", "k3s", "k3s-agent", "snap.microk8s.daemon-kubelite")
_HARMLESS = re.compile(r"No such (file|device|process)|Not a directory|not supported|^$|(?i:locale)")
_PROCESS_LINE = re.compile(r"(?m)^\./proc/(\d+)/(?:task/(\d+)/)?(\w+):(\d+):(.*)")
_Batch = tuple[Want, ...]


@cache
def _functions() -> str:
    return (Path(__file__).parents[1] / "data/collect.sh").read_text()


class RemoteReader:
    def __init__(self, shell: Shell, root: str) -> None:
        self._shell, self._root = shell, root

    def collect(self, wants: Sequence[Want]) -> Collector:
        mark = secrets.token_hex(8)
        batches = [tuple(batch) for _, batch in groupby(wants, key=_batch_key)]
        calls = (f"echo {mark}; echo {mark} >&2; {_call(batch)}" for batch in batches)
        script = "\n".join((f"cd {quote(self._root)} || exit", _functions(), *calls, f"echo {mark}"))
        output = self._shell.run(script, gently=True)
        sections, complaints = (stream.split(f"{mark}\n".encode())[1:] for stream in (output.stdout, output.stderr))
        if len(sections) != len(batches) + 1 or len(complaints) != len(batches):
            raise AuditError(f"the scan stopped early on the host: {output.complaint}; check --root, and try again")
        collector = Collector(wants)
        for batch, section, complaint in zip(batches, sections, complaints):
            _READERS.get(batch[0].how, _read_files)(collector, batch, section)
            _read_complaints(collector, batch, complaint)
        return collector


def journal(shell: Shell, root: str) -> Item:
    where = "-b" if root == "/" else f"--root {quote(root)}"
    units = " ".join(f"-u {unit}" for unit in _KUBELET_UNITS)
    entries = f"journalctl -q --no-pager -o short-iso-precise {where} {units}"
    output = shell.run(f"{entries} | grep -anF -e {_NEEDLES} | tail -n {limits.LOG_LINES}", gently=True)
    return Item("journal", logs.keep_events(logs.from_grep(output.stdout.split(b"\n"))))


def _batch_key(want: Want) -> Want | None:
    """Plain files that follow one another are read by one grep."""
    return None if want.how == "file" and not want.grep and want.kind is not Kind.STATE else want


@cache
def _call(batch: _Batch) -> str:
    paths = " ".join(f".{glob}" for want in batch for glob in want.globs)
    return {
        "file": f"matches {quote(batch[0].grep)} {paths}" if batch[0].grep else f"files {paths}",
        "listing": f"listing {paths}",
        "log": f"logs {_NEEDLES} {limits.LOG_LINES} {paths}",
        "cgroups": "cgroups",
        "processes": f"processes {quote(kernel.STATUS_KEYS)} {quote(kernel.KUBELET_NAMES)}",
    }[batch[0].how]


def _lines(section: bytes) -> list[str]:
    return section.decode(errors="replace").split("\n")


def _owner(batch: _Batch, path: str) -> Want:
    return (len(batch) > 1 and owner_of(batch, path)) or batch[0]


def _read_files(collector: Collector, batch: _Batch, section: bytes) -> None:
    contents: dict[str, list[str]] = {}
    for line in _lines(section):
        path, _, text = line[1:].partition(":")
        if path in contents:
            contents[path].append(text)
        elif line.startswith("+."):
            contents[line[2:]] = []
        elif line.startswith("?."):
            collector.add_missing(_owner(batch, line[2:]), line[2:], "it is not a regular file")
    for path, lines in contents.items():
        collector.add_grepped(_owner(batch, path), path, "\n".join(lines).removeprefix("\ufeff"))


def _read_logs(collector: Collector, batch: _Batch, section: bytes) -> None:
    for file in (b"\n" + section).split(b"\n+.")[1:]:
        path, *lines = file.split(b"\n")
        collector.add_kept(batch[0], path.decode(errors="replace"), logs.keep_events(logs.from_grep(lines)))


def _read_cgroups(collector: Collector, batch: _Batch, section: bytes) -> None:
    for line in filter(None, _lines(section)):
        path, _, text = line[1:].replace("//", "/").rpartition(":")
        collector.add_kept(batch[0], path, "" if path.endswith(MEMBERS_FILE) and text == "0" else text)


def _read_processes(collector: Collector, batch: _Batch, section: bytes) -> None:
    for pid, tid, name, number, text in _PROCESS_LINE.findall(section.decode(errors="replace")):
        if tid:
            collector.processes.add_thread(int(pid), int(tid), text.partition(":")[2].strip())
        else:
            collector.processes.add_file(f"/proc/{pid}/{name}", text, int(number))


_READERS = {"log": _read_logs, "cgroups": _read_cgroups, "processes": _read_processes}


def _read_complaints(collector: Collector, batch: _Batch, complaints: bytes) -> None:
    """Any complaint, such as a missing `find`, means that evidence was lost."""
    for line in _lines(complaints):
        if _HARMLESS.search(line) and not line.startswith("xargs"):
            continue
        match = re.match(r"\w+: '?\.(/.*?)'?: (.*)", line)
        path, reason = match.groups() if match else ("the host's files", line[:200])
        for want in [_owner(batch, path)] if match else batch:
            if want.how != "log":
                collector.files[want].pop(path, None)
            collector.add_missing(want, path, NEEDS_ROOT if reason == "Permission denied" else reason)
