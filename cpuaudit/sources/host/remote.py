"""Reads a host's files through a shell. The script is collect.sh, beside this file."""

from __future__ import annotations

import re
import secrets
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from shlex import quote

from cpuaudit.errors import AuditError
from cpuaudit.model import limits
from cpuaudit.model.facts import Item
from cpuaudit.parsers.cgroups import MEMBERS_FILE
from cpuaudit.parsers.kubelet_log import NEEDLES
from cpuaudit.sources import cgroup_tree, kernel, logs
from cpuaudit.sources.collector import NEEDS_ROOT, Collector
from cpuaudit.sources.evidence import JOURNAL_UNITS, EvidenceSpec, How, Kind, SpecList
from cpuaudit.transports.shell import Shell

_SEARCH_LOG = "grep -anF " + " ".join(f"-e {quote(needle)}" for needle in NEEDLES)
_HARMLESS = re.compile(r"No such (file|device|process)|Not a directory|not supported|[Rr]esource busy|^$|(?i:locale)")
_PROCESS_LINE = re.compile(r"(?m)^\./proc/(\d+)/(?:task/(\d+)/)?(\w+):(\d+):(.*)")
_GREPPED_LINE = re.compile(r"\.((?:/sys/bus/pci/devices/[^/]+)?[^:]*):")  # only a PCI address has a colon in it


@cache
def _functions() -> str:
    return Path(__file__).with_name("collect.sh").read_text() + f'search_log() {{ {_SEARCH_LOG} "$@"; }}'


class RemoteReader:
    """Reads evidence by running one script."""

    def __init__(self, shell: Shell, root: str) -> None:
        self._shell, self._root = shell, root

    def collect(self, specs: Sequence[EvidenceSpec]) -> Collector:
        mark = secrets.token_hex(8)
        batches = _batches(tuple(specs))
        calls = (f"echo {mark}; echo {mark} >&2; {_call(batch)}" for batch in batches)
        script = "\n".join((f"cd {quote(self._root)} || exit", _functions(), *calls, f"echo {mark}", "times"))
        output = self._shell.run(script, low_priority=True)
        sections, complaints = (stream.split(f"{mark}\n".encode())[1:] for stream in (output.stdout, output.stderr))
        if len(sections) != len(batches) + 1 or len(complaints) != len(batches):
            raise AuditError(f"the scan stopped early on the host: {output.complaint}; check --root, and try again")
        collector = Collector(specs)
        times = re.findall(rb"(\d+)m([\d.]+)s", sections[-1])
        collector.own_seconds = sum(60 * int(minutes) + float(seconds) for minutes, seconds in times)
        for batch, section, complaint in zip(batches, sections, complaints):
            _READERS[batch[0].how](collector, batch, section)
            _read_complaints(collector, batch, complaint)
        return collector


def journal(shell: Shell, root: str) -> Item:
    where = "-b" if root == "/" else f"--root {quote(root)}"
    entries = f"journalctl -q --no-pager -o short-iso-precise {where} {JOURNAL_UNITS}"
    output = shell.run(f"{entries} | {_SEARCH_LOG} | tail -n {limits.LOG_LINES}", low_priority=True)
    return Item("journal", logs.redact(logs.from_grep(output.stdout.split(b"\n"))))


@lru_cache(maxsize=64)
def _batches(specs: tuple[EvidenceSpec, ...]) -> list[SpecList]:
    return [SpecList(batch) for _, batch in groupby(specs, key=_batch_key)]


def _batch_key(spec: EvidenceSpec) -> EvidenceSpec | How:
    """Plain files that follow one another are read by one grep, and the cgroups' files by one find."""
    is_plain_file = spec.how is How.FILE and not spec.grep and spec.kind is not Kind.STATE
    return spec.how if is_plain_file or spec.how is How.CGROUP else spec


@cache
def _call(batch: SpecList) -> str:
    """The line of shell that reads a batch."""
    first = batch[0]
    if first.how is How.CGROUP:
        trees = " -o ".join(f"-path {tree}" for tree in cgroup_tree.POD_TREES)
        names = " -o ".join(f"-name {name}" for spec in batch for name in spec.patterns.split())
        counted = MEMBERS_FILE if any(spec.patterns == MEMBERS_FILE for spec in batch) else ""
        return f"cgroups {quote(trees)} {quote(names)} {quote(counted)}"
    paths = " ".join(f".{glob}" for spec in batch for glob in spec.globs)
    return {
        How.FILE: f"matches {quote(first.grep)} {paths}" if first.grep else f"files {paths}",
        How.LISTING: f"listing {paths}",
        How.LOG: f"logs {limits.LOG_LINES} {paths}",
        How.PROCESS: f"processes {quote(kernel.STATUS_KEYS)} {quote(kernel.KUBELET_NAMES)}",
    }[first.how]


def _lines(section: bytes) -> list[str]:
    return section.decode(errors="replace").split("\n")


def _owner(batch: SpecList, path: str) -> EvidenceSpec:
    return (len(batch) > 1 and batch.spec_for(path)) or batch[0]


def _read_files(collector: Collector, batch: SpecList, section: bytes) -> None:
    contents: dict[str, list[str]] = {}
    for line in _lines(section):
        if line.startswith("+."):
            contents[line[2:]] = []
        elif line.startswith(("-.", "?.")):
            contents.pop(line[2:], None)
            if line.startswith("?"):
                collector.add_missing(_owner(batch, line[2:]), line[2:], "it is not a regular file")
        elif (grepped := _GREPPED_LINE.match(line)) and grepped[1] in contents:
            contents[grepped[1]].append(line[grepped.end() :])
    for path, lines in contents.items():
        collector.add_grepped(_owner(batch, path), path, "\n".join(lines).removeprefix("\ufeff"))


def _read_listing(collector: Collector, batch: SpecList, section: bytes) -> None:
    unmatched = batch[0].globs
    for line in _lines(section):
        if line.startswith("+.") and line[2:] not in unmatched:
            collector.add_kept(batch[0], line[2:], "")


def _read_logs(collector: Collector, batch: SpecList, section: bytes) -> None:
    for file in (b"\n" + section).split(b"\n+.")[1:]:
        path, *lines = file.split(b"\n")
        collector.add_kept(batch[0], path.decode(errors="replace"), logs.redact(logs.from_grep(lines)))


def _read_cgroups(collector: Collector, batch: SpecList, section: bytes) -> None:
    spec_of_name = {name: spec for spec in batch for name in spec.patterns.split()}
    contents: dict[str, list[str]] = {}
    for line in filter(None, _lines(section)):
        path, _, text = line[1:].replace("//", "/").rpartition(":")
        is_empty = path.endswith(MEMBERS_FILE) and text == "0"  # grep counted its lines
        contents.setdefault(path, []).append("" if is_empty else text)
    for path, lines in contents.items():
        collector.add_grepped(spec_of_name[path.rpartition("/")[2]], path, "\n".join(lines))


def _read_processes(collector: Collector, batch: SpecList, section: bytes) -> None:
    for pid, tid, name, number, text in _PROCESS_LINE.findall(section.decode(errors="replace")):
        if tid:
            collector.processes.add_thread(int(pid), int(tid), text.partition(":")[2].strip())
        else:
            collector.processes.add_file(f"/proc/{pid}/{name}", text, int(number))


_READERS = {
    How.FILE: _read_files,
    How.LISTING: _read_listing,
    How.LOG: _read_logs,
    How.CGROUP: _read_cgroups,
    How.PROCESS: _read_processes,
}


def _read_complaints(collector: Collector, batch: SpecList, complaints: bytes) -> None:
    """Record what the script could not read. Any complaint, such as a missing `find`, means that evidence was lost."""
    for line in _lines(complaints):
        if _HARMLESS.search(line) and not line.startswith("xargs"):
            continue
        match = re.match(r"\w+: '?\.(/.*?)'?: (.*)", line)
        path, reason = match.groups() if match else ("the host's files", line[:200])
        affected = [_owner(batch, path)] if match else batch
        for spec in affected:
            if spec.how is not How.LOG:
                collector.files[spec].pop(path, None)
            collector.add_missing(spec, path, NEEDS_ROOT if reason == "Permission denied" else reason)
