"""The CPU manager's lines in kubelet's log, and its refusals to start.

    [cpumanager] static policy: reserved: AddContainer (namespace: N, pod: P, container: C, ...); cpuset=0,2
    "Updated desired CPUSet" podUID="U" containerName="C" cpuSet="4-5"

Every space in a pattern is optional, so a wrapped line reads the same however its parts are joined.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import ContainerIdentity
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.parsers import REMEMBERED, log_record, refusals

# A line can matter only if it holds one of these. Hosts filter by them before anything is sent.
NEEDLES = (
    "cpumanager",
    "cpu manager",
    "cpu_manager.go",
    "policy_static.go",
    "state_mem.go",
    "policy_none.go",
    "memory_manager.go",
    "state from checkpoint",
    "state checkpoint policy",
    "start ContainerManager",
    "start cAdvisor",
    "ubelet config file",
    "run Kubelet",
    'command failed"',
    "Kubelet version",
    "] Version: v",
)
LONGEST_LINE = 2000
# For `grep -E` on a host: the records that may be shown to a person. Other lines quote pods' specs and commands.
SHOWN = (
    r'\.go:[0-9]+(] |","msg":)"?(\[cpumanager] ([^r]|reserved)|Updated de|Allocated excl|Remove(Container|StaleState)'
    r'|(Static|None) policy|Reserved CPUs|Starting( CPU|")|Kubelet version|Failed to start (Cont|cAdv)|command failed'
    r"|[fF]ailed to run|Could not initialize checkpoint|Invalid state|Policy start error)"
)


class EventKind(Enum):
    """What a log line reports."""

    REFUSED = auto()  # kubelet would not start
    REMOVED = auto()  # a container's entry was dropped
    PLATFORM = auto()  # StarlingX gave a container the platform CPUs
    ISOLATED = auto()  # or isolated CPUs
    GUARANTEED = auto()  # or exclusive CPUs
    KEPT = auto()  # or found that it had an entry already
    ENTRY = auto()  # a container's cpuset was set
    POOL = auto()  # the shared pool was set
    NAMED = auto()  # a container is named, with no CPUs
    RESERVED = auto()  # the reserved CPUs, at start
    LAYOUT = auto()  # StarlingX's reserved and isolated CPUs, at start
    STARTED = auto()
    OPTIONS = auto()
    VERSION = auto()


# Only StarlingX's kubelet logs these.
ALLOCATIONS = (EventKind.PLATFORM, EventKind.ISOLATED, EventKind.GUARANTEED)


class Event(NamedTuple):
    """What one line reports."""

    kind: EventKind
    identity: ContainerIdentity
    cpus: CpuSet | None
    detail: str  # a policy, a version, policy options, the reason for a refusal, or the isolated CPUs of a layout
    open_ended: bool  # nothing closes the CPU list, so the line may have been cut inside it


def _loose(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", " ?"))


_KINDS = {
    EventKind.REFUSED: refusals.PATTERN,
    EventKind.REMOVED: r"RemoveContainer(?: start\"|\"| \()|[rR]emoveStaleState: removing",
    EventKind.PLATFORM: r"static policy: reserved: AddContainer",
    EventKind.ISOLATED: r"\] isolcpus: AddContainer",
    EventKind.GUARANTEED: r"\] guaranteed: AddContainer",
    EventKind.KEPT: r"container already present in state",
    EventKind.ENTRY: r"[uU]pdated desired (?:cpuset|CPUSet)|Allocated exclusive CPUs",
    EventKind.POOL: r"[uU]pdated default (?:cpuset|CPUSet)",
    EventKind.NAMED: r'policy: (?:AddContainer|Allocate)|"Allocate start"|"Added Container"'
    r'|econcileState: (?:updating|failed to update) container|"failed to update container"',
    EventKind.RESERVED: r"not available for exclusive assignment|reserved \d+ CPUs \(\"",
    EventKind.LAYOUT: r"static policy: CPUSet",
    EventKind.STARTED: r'Starting CPU manager|cpu_manager.go:\d+\] "Starting"|"Starting" policy="(?:static|none)"'
    r'|\[cpumanager\] starting with|policy_none.go:\d+\] "Start"|[nN]one policy: Start',
    EventKind.OPTIONS: r"created with configuration",
    EventKind.VERSION: r"Kubelet version|server.go:\d+\] Version: v",
}
_KIND = _loose("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in _KINDS.items()))
_ANY_KIND = _loose("|".join(_KINDS.values()))  # without the groups, a search is three times as fast
_OTHER_MANAGER = re.compile(r"(?i)memory ?_?manager(?:\.go|\]| state| checkpoint)|logger=\"memory")
_QUOTED = re.compile(r'\b(\w+)="([^"]*)"')
_LISTED = _loose(r"[(,] (namespace|pod UID|pod|container id|container|cpuset):? \"?([^,\"]*?)(?=[,\"]|\)(?:[;,]|$))")
_GARBLED = _loose(r'([a-z0-9-]+)="([0-9a-f-]{32,36})" ([a-z0-9.-]+)="([a-z0-9-]+)" ([\d,-]+)="\(MISSING\)"')
_CLOSED_LIST = _loose(r'(?:cpuset: |cpuSet=|cpuset=|reserved=|CPUs \()"([\d,-]*)"')
_LAYOUT = _loose(r'reserved(?::|=")([\d,-]*?)(?:,|") (?:isolcpus(?::|=")([\d,-]*?)(?:,|") )?default')
_OPEN_LIST = re.compile(r"cpuset=([\d,-]+)(?:$|\s)")  # not if a pager's mark or an ellipsis follows
_DETAIL = {
    EventKind.STARTED: _loose(r'(?:policy="|starting with )(static|none|[\w-]+(?="))'),
    EventKind.VERSION: re.compile(r"\bv(1\.\d+\.\d+[\w.+-]*)"),
    EventKind.OPTIONS: re.compile(r"options=(\{.*\})"),
}
_FIELD_NAMES = {
    "namespace": "namespace",
    "pod": "pod",
    "poduid": "pod_uid",
    "container": "name",
    "containername": "name",
    "containerid": "id",
}
_FULL_POD_NAME = re.compile(r"([^_]+)_([^_(]+)\(([^)]+)\)?")  # POD_NAMESPACE(UID)
_POD_UID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_OPENING = re.compile(r'(?:info )?(?:#011|\s)*"?(?:\[cpumanager\]?)?[A-Za-z :]{0,30}')
_ERROR = re.compile(r' ?\berr="(?:[^"\\]|\\.)*"?|,"err":"(?:[^"\\]|\\.)*"|, error: .*')
_STRUCTURED = re.compile(r'\s*"[^"]*"(?:\s*[\w.,-]+=(?:"(?:[^"\\]|\\.)*"|\{.*\}|\S*))*')
_PRINTED = re.compile(r".*?(?:cpuset=\S*|default:\S*(?: CPUsPerCore:\d+)?|\)(?=\s|$))")


@lru_cache(maxsize=REMEMBERED)
def parse(line: str) -> Event | None:
    written = log_record.unwrapped(line)
    line = log_record.as_klog(written)
    match = _kind_in(line)
    if not match or not match.lastgroup or not log_record.is_kubelets(written):
        return None
    kind = EventKind[match.lastgroup]
    if kind is EventKind.REFUSED:
        return Event(kind, ContainerIdentity(), None, refusals.reason_in(line[log_record.message_start(line) :]), False)
    if "memory" in line.lower() and _OTHER_MANAGER.search(line):
        return None
    rest = line[match.start() :]
    if kind == EventKind.LAYOUT:
        layout = _LAYOUT.search(rest)
        reserved, isolated = map(_cpus, layout.groups("")) if layout else (None, None)
        return Event(kind, ContainerIdentity(), reserved, str(isolated or ""), False)
    garbled = _GARBLED.search(rest) if "(MISSING)" in rest else None
    if garbled:
        namespace, uid, pod, name, listed = garbled.groups()
        return Event(kind, ContainerIdentity(None, uid, namespace, pod, name), _cpus(listed), "", False)
    closed = _CLOSED_LIST.search(rest)
    cpu_list = closed or _OPEN_LIST.search(rest)
    detail = _DETAIL[kind].search(rest) if kind in _DETAIL else None
    return Event(
        kind, _identity(rest), _cpus(cpu_list[1]) if cpu_list else None, detail[1] if detail else "", not closed
    )


@lru_cache(maxsize=REMEMBERED)
def redact(line: str) -> str | None:
    """Return kubelet's record in a line, without free text. None if the line has none, or only quotes one."""
    event, line = parse(line), log_record.unwrapped(line)
    if event is None or not _opens_its_message(log_record.as_klog(line)):
        return None
    if event.kind is EventKind.REFUSED:
        return line  # its error is kubelet's own, and is the reason to show
    if '"msg"' in line:
        return _ERROR.sub("", line)
    start = log_record.message_start(line)
    message = _ERROR.sub("", line[start:])
    record = _STRUCTURED.match(message) or _PRINTED.match(message)
    kept = line[:start] + (record[0] if record else message)
    return kept if parse(kept) == event else line[:start] + message


@lru_cache(maxsize=16)  # `redact` asks again of the line that it has just parsed
def _kind_in(line: str) -> re.Match[str] | None:
    found = _ANY_KIND.search(line)
    return _KIND.match(line, found.start()) if found else None


def _opens_its_message(line: str) -> bool:
    """Return whether a record's words come first. Further in, they are part of something else, such as a pod's spec."""
    start, found = log_record.message_start(line), _kind_in(line)
    return found is not None and bool(_OPENING.fullmatch(line[start : max(found.start(), start)]))


def _cpus(text: str) -> CpuSet | None:
    try:
        return CpuSet.parse(text)
    except ParseError:
        return None  # cut after a comma or inside a range


def _identity(message: str) -> ContainerIdentity:
    pairs = _LISTED.findall(message) + (_QUOTED.findall(message) if '="' in message else [])
    found = {_FIELD_NAMES.get(key.lower().replace(" ", "")): value.strip() for key, value in pairs}
    namespace, pod, uid = found.get("namespace"), found.get("pod"), found.get("pod_uid")
    if pod and (full := _FULL_POD_NAME.fullmatch(pod)):
        pod, namespace, uid = full.groups()
    elif pod and _POD_UID.fullmatch(pod):
        pod, uid = None, pod
    elif pod and "/" in pod and not namespace:
        namespace, _, pod = pod.partition("/")
    container_id = (found.get("id") or "").rpartition("/")[2]
    return ContainerIdentity(container_id or None, uid, namespace, pod, found.get("name"))
