"""The kinds of output that a paste is searched for. Each hands its lines to the parser of a host's own file."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.facts import Item
from cpuaudit.parsers import (
    container_table,
    host_cpu_list,
    kube_cpusets,
    kube_listings,
    kube_objects,
    kubelet_config,
    log_record,
    names,
    platform,
    pod_table,
    topology,
)
from cpuaudit.sources import follow_up, sections
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.paste import kernel_lines, log_lines, state_files
from cpuaudit.sources.paste.session import Block, Found

_Read = Callable[[Block], Iterator[Found]]
# An object runs on while its lines are indented, or are keys or list items of its own level.
_YAML_OBJECT = re.compile(r"(?m)^( *)apiVersion: v1 *(?:\n\1(?:[ -].*|[a-z]\w*:.*|)(?=\n|\Z))+")
_JSON_OBJECT = re.compile(r'\{\s*"(?:apiVersion|kind|items|metadata|spec|status|info)":')
_DESCRIBED_POD = re.compile(r"(?m)^( *)Name: +\S+ *\n\1Namespace:.*(?:\n\1(?: .*|(?!Name:)[A-Z][\w -]*:.*))*")
_LOG_LINK = re.compile(r"[\w.-]{1,253}_[\w.-]{1,63}_[\w.-]{1,63}-[0-9a-f]{64}\.log")
_POD_FOLDER = re.compile(r"[a-z0-9-]{1,63}_[a-z0-9.-]{1,253}_[0-9a-f-]{32,36}(?:/[a-z0-9-]+(?![\w.]))?")


class Recogniser(NamedTuple):
    """One kind of output."""

    name: str
    hint: str  # a pattern that the output is sure to hold, so that most blocks are passed over quickly
    read: _Read
    needs_own_prompt: bool = True  # typed on another host, it would describe that one


def _by_line(kind: Kind, redact: Callable[[str], str]) -> _Read:
    """Make a recogniser from a `redact` that keeps the lines that it knows, and blanks the others."""

    def read(block: Block) -> Iterator[Found]:
        kept = redact(block.text)
        if numbers := [number for number, line in enumerate(kept.split("\n"), block.first_line) if line]:
            yield Found(numbers, kind, Item(block.source, kept.strip("\n"), numbers[0]))

    return read


def _by_setting(kind: Kind, redact: Callable[[str], str]) -> _Read:
    """Make a recogniser from a `redact` that gives lines of `NUMBER:SETTING`."""

    def read(block: Block) -> Iterator[Found]:
        kept = Item(block.source, redact(block.text)).kept_lines()
        if settings := [(block.first_line + number - 1, setting) for number, setting in kept]:
            text = "\n".join(f"{number}:{setting}" for number, setting in settings)
            yield Found([number for number, _ in settings], kind, Item(block.source, text))

    return read


def _kube_cpusets(block: Block) -> Iterator[Found]:
    for line, text in kube_cpusets.runs_in(block.text):
        first = block.first_line + line - 1
        if re.search(r"\| *(?:e?grep|sed|awk|head|tail)\b", block.prompt.command):
            text = kube_cpusets.with_lost_rows(text)
        if "|" in text:
            lines, time = range(first, first + text.count("\n") + 1), log_record.time_of(block.lines[line - 1])
            yield Found(lines, Kind.KUBE_CPUSETS, Item(block.source, text, first), time=time and time[:19])


def _dates(block: Block) -> Iterator[Found]:
    """Find the output of `date`, which says when the commands beside it were run."""
    for number, line in block.numbered():
        with suppress(ValueError):
            if re.fullmatch(r"\s*\d{4}-\d\d-\d\dT[\d:]{8}[-+]\d\d:\d\d\s*", line):
                yield Found([number], time=datetime.fromisoformat(line.strip()).astimezone(timezone.utc).isoformat())
            elif block.prompt.command == "date" and (time := sections.iso_time(line)):
                yield Found([number], time=f"{time}+00:00" if " UTC " in line else time)


def _json_objects(block: Block) -> Iterator[Found]:
    """What kubectl and `crictl inspect` print as JSON."""
    position = 0
    while opening := _JSON_OBJECT.search(block.text, position):
        position = opening.end()
        with suppress(ValueError, RecursionError, ParseError):
            document, position = json.JSONDecoder().raw_decode(block.text, opening.start())
            lines = block.span(opening.start(), position)
            if "kind" in document:
                yield from _as_listing(block, lines, list(kube_objects.redact_objects(document)))
            else:
                yield from _inspected(block, lines, block.text[opening.start() : position])
            continue
        return  # it is cut short, and the objects inside it are no whole listing


def _inspected(block: Block, lines: range, text: str) -> Iterator[Found]:
    container_id, pod = (re.search(rf'"{key}": *"([\w.-]+)"', text) for key in ("id", "io.kubernetes.pod.name"))
    if not container_id or not pod:
        return
    record = "\n".join(match[0] for match in re.finditer(names.RECORD_KEYS, text))
    yield Found(lines, Kind.RUNTIME, Item(f"crictl/{container_id[1]}/inspect", record))
    if "CONTAINER_EXITED" in text:
        return
    if cpus := re.search(r'"(?:cpusetCpus|cpus)": *"([\d,-]+)"', text):
        yield Found(lines, Kind.LOOSE_MASK, Item(block.source, f"{cpus[1]}  {pod[1]}", lines[0]))
    pid, cgroup = re.search(r'"pid": *(\d+)', text), re.search(r'"cgroupsPath": *"([\w./:-]+)"', text)
    if pid and cgroup:
        line = Item(f"/proc/{pid[1]}/cgroup", f"0::/{cgroup[1].lstrip('/')}", lines[0])
        yield Found(lines, Kind.PROCESSES, line, is_file_line=True)


def _yaml_objects(block: Block) -> Iterator[Found]:
    for match in _YAML_OBJECT.finditer(block.text):
        with suppress(ParseError):
            yield from _as_listing(block, block.span(*match.span()), kube_objects.objects_in(textwrap.dedent(match[0])))


def _described_pods(block: Block) -> Iterator[Found]:
    for match in _DESCRIBED_POD.finditer(block.text):
        objects = list(kube_listings.from_describe(textwrap.dedent(match[0])))
        yield from _as_listing(block, block.span(*match.span()), objects)


def _as_listing(block: Block, lines: range, objects: list[kube_objects.Json]) -> Iterator[Found]:
    if objects:
        yield Found(lines, Kind.API, Item(block.source, json.dumps({"kind": "List", "items": objects}), lines[0]))


def _log_names(block: Block) -> Iterator[Found]:
    for number, line in block.numbered():
        if re.fullmatch(r"\s*(?:total \S+|/var/log/(?:pods|containers)/?)", line):
            yield Found([number])
        if "_" not in line:
            continue
        for word in line.split():
            if link := _LOG_LINK.fullmatch(word.rpartition("/")[2]):
                yield Found([number], Kind.LOG_NAMES, Item(f"/var/log/containers/{link[0]}", ""))
            elif folder := _POD_FOLDER.match(word.rpartition("/pods/")[2]):
                yield Found([number], Kind.LOG_NAMES, Item(f"/var/log/pods/{folder[0]}", ""))


def _pod_tables(block: Block) -> Iterator[Found]:
    namespace = re.search(r"(?<!\S)(?:-n|--namespace)[ =]?([a-z0-9-]+)", block.prompt.command)
    return _by_line(Kind.POD_TABLE, lambda text: pod_table.redact(text, namespace[1] if namespace else None))(block)


def _host_cpu_list(block: Block) -> Iterator[Found]:
    """Find the output of `system host-cpu-list`. It is about the host in the command, not the one in the prompt."""
    command = block.prompt.command
    host = re.search(r"host-cpu-list(?: +--\S+)* +([a-zA-Z][\w.-]*)", command)
    for found in _by_line(Kind.HOST_CPU_LIST, host_cpu_list.redact)(block):
        if re.search(r"(?i)\| *grep(?: -i)? \W?platform\W?$", command):
            found = found._replace(item=found.item._replace(text=f"{found.item.text}\n{host_cpu_list.RULE}"))
        yield found._replace(host=host[1] if host else None)


def _end_mark(block: Block) -> Iterator[Found]:
    for number, line in block.numbered():
        if line.strip() in (follow_up.END_MARK, follow_up.EARLIER_END_MARK):
            has_settings_files = line.strip() == follow_up.END_MARK
            yield Found([number], Kind.WHOLE_PASTE, Item(block.source, "files" if has_settings_files else "", number))


# A line goes to the first of these that takes it.
RECOGNISERS = (
    Recogniser("settings files", r"(?m)(?:^|:)\d+:", kernel_lines.settings_files),
    Recogniser("JSON from kubectl or crictl", '"(?:apiVersion|io.kubernetes.pod.name)":', _json_objects, False),
    Recogniser("YAML from kubectl", "apiVersion: v1", _yaml_objects, False),
    Recogniser("described pod", "Namespace: ", _described_pods, False),
    Recogniser("state file", '(?i)"(?:defaultCpuSet|policyName|checksum)"', state_files.recognise, False),
    Recogniser("kube-cpusets table", r"pod\.name|\| CONTAINER_", _kube_cpusets, False),
    Recogniser("date", r"\d\d:\d\d:\d\d", _dates, False),
    Recogniser("log", "", log_lines.recognise, False),
    Recogniser(
        "kubelet's configuration", "cpuManager|eserved", _by_setting(Kind.KUBELET_CONFIG, kubelet_config.excerpt)
    ),
    Recogniser("kubelet-arg", "kubelet-arg", _by_setting(Kind.KUBELET_FLAGS, kubelet_config.kubelet_args_in_prose)),
    Recogniser("kubelet's flags", "--", _by_setting(Kind.KUBELET_FLAGS, kubelet_config.flags_in_prose)),
    Recogniser("platform settings", platform.KEYS, _by_setting(Kind.PLATFORM, platform.redact)),
    Recogniser("host's files", "", kernel_lines.host_files),
    Recogniser("CPU list of a process", r"affinity|Cpus|cpus|(?m:^\s*\d)", kernel_lines.masks, False),
    Recogniser("containers' log names", r"_[0-9a-f]{8}|[0-9a-f]{64}\.log", _log_names, False),
    Recogniser("container table", "Running|Exited| Up ", _by_line(Kind.CONTAINER_TABLE, container_table.redact), False),
    Recogniser("pod table", r"NAME|Running|[0-9a-f]{8}-[0-9a-f]{4}-", _pod_tables, False),
    Recogniser("lscpu", r"CPU.*CORE|CPU\(s\)", _by_line(Kind.LSCPU, topology.redact_lscpu)),
    Recogniser("system host-cpu-list", "Platform|Application", _host_cpu_list, False),
    Recogniser("end mark", "evidence for cpuaudit", _end_mark, False),
)
