"""The `.info` files of a `collect` bundle: command outputs, each under a three-line header.

--------------------------------------------------------------------
Mon Jan  5 10:15:00 UTC 2026 : controller-0 : eval cat /var/lib/kubelet/cpu_manager_state | python -m json.tool
--------------------------------------------------------------------
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import IO

from cpuaudit.errors import ParseError
from cpuaudit.model import limits
from cpuaudit.model.facts import Item
from cpuaudit.parsers import (
    container_table,
    counters,
    interrupts,
    kube_cpusets,
    kube_listings,
    kube_objects,
    processes,
    topology,
    tuning,
)
from cpuaudit.sources.capture import Missing
from cpuaudit.sources.evidence import Kind

_RULE = "-" * 20
_HEADER = re.compile(r"(.*\d\d:\d\d:\d\d.*?) : (\S+) : (.*)")


def _as_list(objects: Iterable[kube_objects.Json]) -> str:
    """The objects as saved JSON. A listing that is cut short keeps those before the cut, and says so."""
    items, problem = [], None
    try:
        for found in objects:
            items.append(found)
    except ParseError as error:
        problem = f"a pod listing of the bundle cannot be used whole: {error}"
    return json.dumps({"kind": "List", "items": items, "problem": problem}, default=str) if items else ""


def _json_part(text: str) -> str:
    """Drop the warnings that kubectl and sudo print around it."""
    return text[text.index("{") : text.rfind("}") + 1 or None] if "{" in text else ""


def _objects(text: str) -> Iterator[kube_objects.Json]:
    yield from kube_objects.objects_in(_json_part(text))


def _isolated(text: str) -> str:
    listed = re.search(r"(?m)^[\d,-]+$", text)
    return f"{listed[0] if listed else ''}\n"


def _table(text: str) -> str:
    return kube_cpusets.redact(text) if "pod.name" in text else ""


# By a part of the command: what its output is, and what is kept of it. No other section is ever held.
_WANTED: dict[str, tuple[Kind, Callable[[str], str]]] = {
    "cpu_manager_state": (Kind.STATE, _json_part),
    "kube-cpusets": (Kind.KUBE_CPUSETS, _table),
    "ps-sched.sh": (Kind.PS_SCHED, processes.redact_ps_sched),
    "systemd-cgls": (Kind.CGROUP_TREE, processes.redact_cgroup_tree),
    "ps -e -H": (Kind.PS_TIMES, counters.redact_ps),
    "/proc/interrupts": (Kind.INTERRUPT_COUNTS, interrupts.redact_counts),
    "/proc/cmdline": (Kind.BOOT_OPTIONS, tuning.redact_command_line),
    "uptime": (Kind.UPTIME, counters.redact_uptime),
    "lscpu -e": (Kind.LSCPU, topology.redact_lscpu),
    "cpu/isolated": (Kind.TOPOLOGY, _isolated),
    "crictl ps": (Kind.CONTAINER_TABLE, container_table.redact),
    "docker container ps": (Kind.CONTAINER_TABLE, container_table.redact),
    "get nodes -o json": (Kind.API, lambda text: _as_list(_objects(text))),
    "describe pods": (Kind.API, lambda text: _as_list(kube_listings.from_describe(text))),
}


def read(path: str, stream: IO[bytes]) -> Iterator[tuple[Kind, Item | Missing]]:
    lines = (line.decode(errors="replace") for line in iter(lambda: stream.readline(limits.MIB), b""))
    if path.endswith("_api.info"):
        if listed := _as_list(kube_listings.from_yaml(lines)):
            yield Kind.API, Item(path, listed)
        return
    for (first_line, date, host, command), section in groupby(_labelled(lines), key=lambda pair: pair[0]):
        wanted = next((found for part, found in _WANTED.items() if part in command), None)
        if wanted is None:
            continue
        kind, redact = wanted
        whole = _joined(line for _, line in section)
        if whole is None:
            limit = limits.over(limits.FILE_BYTES, "one section")
            yield kind, Missing(kind, f"cannot read {kind.title} at {path}:{first_line}: it is {limit}")
            continue
        text = redact(whole)
        if text or kind is Kind.PS_SCHED:  # that it ran is evidence too: the masks were meant to be there
            yield kind, Item(path, text, first_line)
            yield Kind.HOSTNAME, Item(path, host)
        if text and kind is Kind.STATE and (time := iso_time(date)):
            yield Kind.STATE_TIME, Item(path, time, first_line - 2)


def iso_time(date: str) -> str | None:
    """What `date` printed, in the form that the log has. Both are in the host's own time zone."""
    words = date.split()
    with suppress(ValueError):
        return datetime.strptime(" ".join((*words[1:4], *words[-1:])), "%b %d %H:%M:%S %Y").isoformat()
    return None


def _labelled(lines: Iterable[str]) -> Iterator[tuple[tuple[int, str, str, str], str]]:
    """Each line of output, with its section's first line number, date, host and command."""
    section, after_rule = (1, "", "", ""), False
    for number, line in enumerate(lines, 1):
        header = _HEADER.match(line) if after_rule else None
        after_rule = line.startswith(_RULE)
        if header:
            section = (number + 2, header[1], header[2], header[3])
            yield section, ""
        elif not after_rule:
            yield section, line


def _joined(lines: Iterable[str]) -> str | None:
    kept, size = [], 0
    for line in lines:
        size += len(line)
        if size > limits.FILE_BYTES:
            return None
        kept.append(line)
    return "".join(kept)
