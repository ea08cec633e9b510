"""Kubelet's `cpu_manager_state`, in every format since Kubernetes 1.9.

    {"policyName":"static","defaultCpuSet":"0-3,8-15","entries":{"<pod UID>":{"dpdk":"4-7"}},"checksum":1}

Up to 1.17 `entries` is keyed by container ID. From 1.37 the authority is a JSON string under `data`.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item

_PAIR = re.compile(r'"[^"]*"\s*:\s*(?:"[^"]*"|\d+)')


class CutShort(ParseError):
    """The state file ends too early."""


class Entry(NamedTuple):
    """The CPUs that kubelet assigned to one container."""

    container_id: str | None
    pod_uid: str | None
    container: str | None
    cpus: Fact[CpuSet]


@dataclass(frozen=True)
class CpuManagerState:
    """A parsed state file."""

    policy: Fact[str]
    pool: Fact[CpuSet]
    entries: tuple[Entry, ...]
    pod_cpus: dict[str, CpuSet]
    checksum: Fact[bool] | None  # whether it matches; None if kubelet would not check it

    @property
    def pool_and_entries(self) -> CpuSet:
        """The CPUs that are in the shared pool or in some container's entry."""
        return CpuSet.union((self.pool.value, *(entry.cpus.value for entry in self.entries)))


def parse(item: Item, *, pasted: bool = False) -> CpuManagerState:
    outer, whole = _load(item, pasted)
    try:
        state = _read(item, outer)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise ParseError("it is JSON, but not a CPU manager state file") from None
    if not whole and not (state.checksum and state.checksum.value):
        raise ParseError("it is cut short, and no checksum proves it whole")
    return state


def opening_of(item: Item) -> Evidence:
    return Evidence(item.path, item.line, item.text[:80])


def _load(item: Item, pasted: bool) -> tuple[Any, bool]:
    if not item.text.strip():
        raise CutShort("it is empty")
    # People annotate what they paste, and often lose its last brace.
    text = re.sub(r'(?m)(?<=[\s,"{}])(//|#|<-).*', "", item.text) if pasted else item.text
    lost_brace = pasted and text.count("{") == text.count("}") + 1
    try:
        return json.loads(text + "}" if lost_brace else text), not lost_brace
    except RecursionError:
        raise ParseError("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        if text.count("{") > text.count("}"):
            raise CutShort("it is cut short") from None
        raise ParseError(f"line {item.line + error.lineno - 1} is not valid JSON") from None
    except ValueError:
        raise ParseError("it holds a number that is too long") from None


def _fields(document: Any) -> dict[str, Any]:
    return {key.lower(): value for key, value in document.items()}  # Go ignores the case of keys


def _read(item: Item, document: Any) -> CpuManagerState:
    outer = _fields(document)
    fields = _fields(json.loads(outer["data"])) if outer.get("data") else outer
    policy, pool = fields["policyname"].strip(), fields["defaultcpuset"]
    quoter = _Quoter(item)
    entries = []
    for key, held in (fields.get("entries") or {}).items():
        if isinstance(held, str):
            cpus = Fact(CpuSet.parse(held), quoter.next(key, held))
            entries.append(Entry(key, None, None, cpus))
            continue
        quoter.next(key)
        for name, text in held.items():
            cpus = Fact(CpuSet.parse(text), quoter.next(name, text))
            entries.append(Entry(None, key, name, cpus))
    pods = {uid: CpuSet.parse(_fields(pod)["cpuset"]) for uid, pod in (fields.get("podentries") or {}).items()}
    matches = _checksum_matches(outer, pods) if policy in ("static", "none") else None
    checksum_key = "dataChecksum" if outer.get("data") else "checksum"
    return CpuManagerState(
        policy=Fact(policy, _Quoter(item).next("policyName", policy)),
        pool=Fact(CpuSet.parse(pool), _Quoter(item).next("defaultCpuSet", pool)),
        entries=tuple(entries),
        pod_cpus=pods,
        checksum=None
        if matches is None
        else Fact(matches, _Quoter(item).next(checksum_key, outer.get(checksum_key.lower()))),
    )


class _Quoter:
    """Quotes keys that are asked for in the file's own order, in one pass."""

    def __init__(self, item: Item) -> None:
        self._item, self._offset, self._line = item, 0, item.line

    def next(self, key: str, value: object = None) -> Evidence:
        text = self._item.text
        found = text.find(f'"{key}"', self._offset)
        if found >= 0:
            self._line += text.count("\n", self._offset, found)
            self._offset = found
        pair = _PAIR.match(text, found) if found >= 0 else None
        return Evidence(self._item.path, self._line, pair[0] if pair else f'"{key}": {json.dumps(value)}')


def _checksum_matches(outer: dict[str, Any], pods: dict[str, CpuSet]) -> bool | None:
    """Whether the checksum is right; None if there is none.

    Kubelet hashes the text that go-spew prints for its checkpoint struct.
    """
    if outer.get("data"):
        return bool(fnv1a(f"(string){outer['data']}") == outer.get("datachecksum"))
    if not outer.get("checksum"):
        return False if pods else None
    entries = _spew(outer.get("entries") or {})
    pod_entries = _spew({uid: _spew_pod(cpus) for uid, cpus in pods.items()})
    by_pod = f"(map[string]map[string]string){entries}"
    with_pods = f"{by_pod} PodEntries:(state.PodCPUAssignments){pod_entries}"
    forms = [("", with_pods), ("V3", with_pods)]
    if not pods:
        forms = [("", by_pod), ("", f"(map[string]string){entries}"), ("V2", by_pod), *forms]
    return any(
        outer["checksum"]
        == fnv1a(
            f"(*state.CPUManagerCheckpoint{suffix}){{PolicyName:(string){outer['policyname']} "
            f"DefaultCPUSet:(string){outer['defaultcpuset']} Entries:{body} Checksum:(checksum.Checksum)0}}"
        )
        for suffix, body in forms
    )


def _spew(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "map[" + " ".join(f"{key}:{_spew(value[key])}" for key in sorted(value)) + "]"


def _spew_pod(cpus: CpuSet) -> str:
    members = " ".join(f"{cpu}:{{}}" for cpu in cpus)
    return f"{{CPUSet:(cpuset.CPUSet){{elems:(map[int]struct {{}})map[{members}]}}}}"


@lru_cache(maxsize=8)  # the collectd plugin sees the same file on most reads
def fnv1a(text: str) -> int:
    digest = 0x811C9DC5
    for byte in text.encode(errors="replace"):
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return digest
