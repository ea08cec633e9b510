"""The CPU manager's lines in kubelet's log, under any prefix.

    [cpumanager] static policy: reserved: AddContainer (namespace: N, pod: P, container: C, ...); cpuset=0,2
    "Updated desired CPUSet" podUID="U" containerName="C" cpuSet="4-5"
    {"ts":1690001513203.1,"caller":"state/state_mem.go:80","msg":"Updated desired CPUSet",...}

Every space in a pattern is optional, so a wrapped line reads the same however its parts are joined.
"""

from __future__ import annotations

import json
import re
from datetime import datetime, timezone
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.cpuset import CpuSet
from cpuaudit.errors import ParseError
from cpuaudit.model import Sighting
from cpuaudit.parsers import REMEMBERED

# A line can matter only if it holds one of these. Hosts filter by them before anything is sent.
NEEDLES = (
    "cpumanager",
    "cpu manager",
    "cpu_manager.go",
    "policy_static.go",
    "state_mem.go",
    "Kubelet version",
    "] Version: v",
)
LONGEST_LINE = 2000


class Event(NamedTuple):
    kind: str
    who: Sighting
    cpus: CpuSet | None
    detail: str  # a policy, a version, policy options, or the isolated CPUs of a layout
    open_ended: bool  # nothing closes the CPU list, so the line may have been cut inside it


def _loose(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", " ?"))


_KINDS = {
    "refused": r"start cpu manager error|[fF]ailed to initialize cpu manager|[sS]tatic policy invalid state"
    r'|"invalid state, please drain|cpu_manager.go:\d+\] "Could not initialize checkpoint'
    r"|\[cpumanager\].{0,200}please drain",
    "removed": r"RemoveContainer(?: start\"|\"| \()|[rR]emoveStaleState: removing",
    "platform": r"static policy: reserved: AddContainer",
    "isolated": r"\] isolcpus: AddContainer",
    "guaranteed": r"\] guaranteed: AddContainer",
    "kept": r"container already present in state",
    "entry": r"[uU]pdated desired (?:cpuset|CPUSet)|Allocated exclusive CPUs",
    "pool": r"[uU]pdated default (?:cpuset|CPUSet)",
    "named": r'policy: (?:AddContainer|Allocate)|"Allocate start"|"Added Container"'
    r'|econcileState: (?:updating|failed to update) container|"failed to update container"',
    "reserved": r"not available for exclusive assignment|reserved \d+ CPUs \(\"",
    "layout": r"static policy: CPUSet",
    "started": r'Starting CPU manager|cpu_manager.go:\d+\] "Starting"|\[cpumanager\] starting with',
    "options": r"created with configuration",
    "version": r"Kubelet version|server.go:\d+\] Version: v",
}
_KIND = _loose("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_OTHER_MANAGER = re.compile(r"(?i)memory ?_?manager(?:\.go|\]| state| checkpoint)|logger=\"memory")
_QUOTED = re.compile(r'(\w+)="([^"]*)"')
_LISTED = _loose(r"[(,] (namespace|pod UID|pod|container id|container|cpuset):? \"?([^,\"]*?)(?=[,\"]|\)(?:[;,]|$))")
_GARBLED = _loose(r'([a-z0-9-]+)="([0-9a-f-]{32,36})" ([a-z0-9.-]+)="([a-z0-9-]+)" ([\d,-]+)="\(MISSING\)"')
_CLOSED_LIST = _loose(r'(?:cpuset: |cpuSet=|cpuset=|reserved=|CPUs \()"([\d,-]*)"')
_LAYOUT = _loose(r'reserved(?::|=")([\d,-]*?)(?:,|") (?:isolcpus(?::|=")([\d,-]*?)(?:,|") )?default')
_OPEN_LIST = re.compile(r"cpuset=([\d,-]+)(?:$|\s)")  # not if a pager's mark or an ellipsis follows
_DETAIL = {
    "started": _loose(r'(?:policy="|starting with )(static|none|[\w-]+(?="))'),
    "version": re.compile(r"\bv(1\.\d+\.\d+[\w.+-]*)"),
    "options": re.compile(r"options=(\{.*\})"),
}
_FIELD_NAMES = {
    "namespace": "namespace",
    "pod": "pod",
    "poduid": "pod_uid",
    "container": "name",
    "containername": "name",
    "containerid": "id",
}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?")
_KLOG_TIME = re.compile(r"\b[IWEF](\d\d)(\d\d) ?(\d\d:\d\d:\d\d\.\d+)")
_HOST = re.compile(r"\d\d:\d\d:\d\d\S* ([A-Za-z0-9][\w.-]*) [\w./-]+(?:\[\d+\])?: ")


@lru_cache(maxsize=REMEMBERED)
def parse(line: str) -> Event | None:
    line = _from_json(line) if '"msg"' in line else line.rstrip()
    match = _KIND.search(line)
    if not match or not match.lastgroup or _OTHER_MANAGER.search(line):
        return None
    kind = match.lastgroup
    if kind == "refused" and "memory" in line.lower() and "cpu" not in line.lower():
        return None
    rest = line[match.start() :]
    if kind == "layout":
        layout = _LAYOUT.search(rest)
        reserved, isolated = map(_cpus, layout.groups("")) if layout else (None, None)
        return Event(kind, Sighting(), reserved, str(isolated or ""), False)
    garbled = _GARBLED.search(rest)
    if garbled:
        namespace, uid, pod, name, listed = garbled.groups()
        return Event(kind, Sighting(None, uid, namespace, pod, name), _cpus(listed), "", False)
    closed = _CLOSED_LIST.search(rest)
    found = closed or _OPEN_LIST.search(rest)
    detail = _DETAIL[kind].search(rest) if kind in _DETAIL else None
    return Event(kind, _who(rest), _cpus(found[1]) if found else None, detail[1] if detail else "", not closed)


def _cpus(text: str) -> CpuSet | None:
    try:
        return CpuSet.parse(text)
    except ParseError:
        return None  # cut after a comma or inside a range


def _who(message: str) -> Sighting:
    pairs = _LISTED.findall(message) + _QUOTED.findall(message)
    found = {_FIELD_NAMES.get(key.lower().replace(" ", "")): value.strip() for key, value in pairs}
    namespace, pod, uid = found.get("namespace"), found.get("pod"), found.get("pod_uid")
    if pod and (full := re.fullmatch(r"([^_]+)_([^_(]+)\(([^)]+)\)?", pod)):
        pod, namespace, uid = full.groups()
    elif pod and re.fullmatch(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", pod):
        pod, uid = None, pod
    elif pod and "/" in pod and not namespace:
        namespace, _, pod = pod.partition("/")
    container_id = (found.get("id") or "").rpartition("/")[2]
    return Sighting(container_id or None, uid, namespace, pod, found.get("name"))


def _from_json(line: str) -> str:
    """Rewrite a JSON record as klog would have printed it."""
    try:
        record = json.loads(line[line.index("{") :])
        parts = [f'{record.pop("caller", "")}] "{record.pop("msg")}"']
    except (ValueError, KeyError, RecursionError):
        return line
    for key, value in record.items():
        if isinstance(value, dict) and "name" in value:
            value = f"{value.get('namespace')}/{value['name']}"
        parts.append(f"{key}={json.dumps(value)}")
    return " ".join(parts)


def time_of(line: str) -> str | None:
    """When a line was written, in a form that sorts. Without a prefix klog gives no year."""
    if match := _ISO_TIME.search(line, 0, 120):
        return match[0].replace(" ", "T")
    if match := _KLOG_TIME.search(line):
        return f"{match[1]}-{match[2]} {match[3]}"
    if match := re.search(r'"ts":(\d{13})', line):
        return datetime.fromtimestamp(int(match[1]) / 1000, timezone.utc).isoformat()[:23]
    return None


def host_of(line: str) -> str | None:
    match = _HOST.search(line, 0, 200)
    return match[1] if match else None
