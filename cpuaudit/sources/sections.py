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
from itertools import groupby
from typing import IO

from cpuaudit.capture import Item, Kind
from cpuaudit.errors import ParseError
from cpuaudit.parsers import container_table, kube, kube_cpusets, kube_listings, processes
from cpuaudit.sources import limits

_RULE = "-" * 20
_HEADER = re.compile(r".*\d\d:\d\d:\d\d.*? : (\S+) : (.*)")


def _as_list(objects: Iterable[kube.Json]) -> str:
    with suppress(ParseError):
        items = list(objects)
        return json.dumps({"kind": "List", "items": items}, default=str) if items else ""
    return ""


def _json_part(text: str) -> str:
    """Drop the warnings that kubectl and sudo print around it."""
    return text[text.index("{") : text.rfind("}") + 1 or None] if "{" in text else ""


def _objects(text: str) -> Iterator[kube.Json]:
    yield from kube.objects_in(_json_part(text))


def _table(text: str) -> str:
    return kube_cpusets.keep_table(text) if "pod.name" in text else ""


# By a part of the command: what its output is, and what is kept of it. No other section is ever held.
_WANTED: dict[str, tuple[Kind, Callable[[str], str]]] = {
    "cpu_manager_state": (Kind.STATE, _json_part),
    "kube-cpusets": (Kind.KUBE_CPUSETS, _table),
    "ps-sched.sh": (Kind.PS_SCHED, processes.keep_ps_sched),
    "systemd-cgls": (Kind.CGROUP_TREE, processes.keep_cgroup_tree),
    "lscpu -e": (Kind.LSCPU, str.rstrip),
    "cpu/isolated": (Kind.TOPOLOGY, lambda text: "\n" if "cat:" in text else text.strip() + "\n"),
    "crictl ps": (Kind.CONTAINER_TABLE, container_table.keep_rows),
    "docker container ps": (Kind.CONTAINER_TABLE, container_table.keep_rows),
    "get nodes -o json": (Kind.API, lambda text: _as_list(_objects(text))),
    "describe pods": (Kind.API, lambda text: _as_list(kube_listings.from_describe(text))),
}


def read(path: str, stream: IO[bytes]) -> Iterator[tuple[Kind, Item]]:
    lines = (line.decode(errors="replace") for line in iter(lambda: stream.readline(limits.MIB), b""))
    if path.endswith("_api.info"):
        if listed := _as_list(kube_listings.from_yaml(lines)):
            yield Kind.API, Item(path, listed)
        return
    for (first_line, host, command), section in groupby(_labelled(lines), key=lambda pair: pair[0]):
        wanted = next((found for part, found in _WANTED.items() if part in command), None)
        if wanted and (text := wanted[1](_joined(line for _, line in section))):
            yield wanted[0], Item(path, text, first_line)
            yield Kind.HOSTNAME, Item(path, host)


def _labelled(lines: Iterable[str]) -> Iterator[tuple[tuple[int, str, str], str]]:
    """Each line of output, with its section's first line number, host and command."""
    section, after_rule = (1, "", ""), False
    for number, line in enumerate(lines, 1):
        header = _HEADER.match(line) if after_rule else None
        after_rule = line.startswith(_RULE)
        if header:
            section = (number + 2, header[1], header[2])
        elif not after_rule:
            yield section, line


def _joined(lines: Iterable[str]) -> str:
    kept, size = [], 0
    for line in lines:
        size += len(line)
        if size > limits.FILE_BYTES:
            break  # its parser then finds it cut short
        kept.append(line)
    return "".join(kept)
