"""Stores every reading in outline.

An outline has what is needed to say whether a finding was there, or would have been seen. It leaves out what differs
from night to night, such as pods' names, so a night on which nothing changed stores none.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from cpuaudit.gate.present import pods_on, waiting_on
from cpuaudit.history import store
from cpuaudit.history.last_good import refuse_unknown_rules
from cpuaudit.model import codec
from cpuaudit.model.containers import Pool, State
from cpuaudit.model.faults import stable_id
from cpuaudit.model.report import ContainerResult, Finding, Host, Member, RuleRun
from cpuaudit.parsers.workload import example_pod
from cpuaudit.rules import host_settings

_MOST_CACHED = 256  # outlines that are kept unpacked


@dataclass(frozen=True)
class Outline:
    """One host's settings, rule runs and findings. Its pods' names are those of the first night that looked so."""

    host: Host
    nodes: tuple[str, ...]  # that its cluster's API listed

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """One finding for each key. The replicas of a workload share theirs."""
        return {key_of(finding): finding for finding in self.host.findings}


def key_of(finding: Finding) -> str:
    """Return a digest of all that the gate compares in a finding. A rollout that only renames pods keeps it."""
    members = sorted(
        {str((*_owner(each), each.container) if each.namespace else each.name) for each in finding.members}
    )
    how_bad = (finding.severity, bool(finding.waiver), finding.is_outage)
    subject = (*_owner(finding), bool(finding.pod), finding.container)
    return stable_id(finding.rule, finding.fault, str((subject, how_bad, finding.rests_on)), *members)


def _owner(owned: ContainerResult | Finding | Member) -> tuple[Any, ...]:
    return owned.namespace, owned.workload, owned.workload_kind, owned.workload_guessed


class Outlines:
    """The outlines of one open history."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._in_full: dict[int, Outline] = {}  # those of the runs that are being recorded
        self._stored = lru_cache(_MOST_CACHED)(self._load)

    def add(self, host_id: int, outline: Outline) -> tuple[int, int]:
        """Store a reading, unless one like it is stored. Return the IDs of its outline and of its workloads."""
        host = outline.host
        outcomes = {rule: run.outcome for rule, run in (host.rule_runs or {}).items()}
        essence = (host_id, host.status, host_settings.of(host), outcomes, host.inputs, sorted(outline.findings))
        outline_id = self._add(host_id, "outline", str((essence, outline.nodes)), lambda: codec.dumps(_cut(outline)))
        self._in_full[outline_id] = outline
        workloads = _workloads_of(host)
        return outline_id, self._add(host_id, "workloads", workloads, lambda: workloads)

    def _add(self, host_id: int, column: str, essence: str, text: Callable[[], str]) -> int:
        digest = hashlib.sha256(essence.encode()).digest()[:16]
        if known := self._db.execute("SELECT id FROM outlines WHERE digest = ?", (digest,)).fetchone():
            return int(known["id"])
        # A host's outlines differ in little, so each is packed against the first.
        first = self._db.execute(
            f"SELECT coalesce(base, id) FROM readings JOIN outlines ON id = {column} WHERE host = ? LIMIT 1", (host_id,)
        ).fetchone()
        base = first[0] if first else None
        packer = zlib.compressobj(zdict=self._text(base))
        body = packer.compress(text().encode()) + packer.flush()
        return store.insert(self._db, "outlines", {"digest": digest, "base": base, "body": body})

    def get(self, outline_id: int) -> Outline:
        return self._in_full.get(outline_id) or self._stored(outline_id)

    def host_of(self, reading: sqlite3.Row) -> Host:
        """Rebuild the host of a reading, with one stand-in pod for each workload."""
        if not reading["outline"]:
            return Host(None, None, "", reading["status"])
        host = self.get(reading["outline"]).host
        containers, waiting = [], []
        for number, (name, *owner, members) in enumerate(json.loads(self._text(reading["workloads"]))):
            pod = Member(name, *owner)
            containers += [_stand_in(pod, number, host, *each) for each in members]
            if not members:
                waiting.append(replace(pod, pod=name))
        return replace(host, containers=containers, pending_pods=tuple(waiting))

    def _load(self, outline_id: int) -> Outline:
        outline = codec.read(Outline, json.loads(self._text(outline_id)))
        refuse_unknown_rules(outline.host)
        return outline

    def _text(self, outline_id: int | None) -> bytes:
        if outline_id is None:
            return b""
        row = self._db.execute("SELECT base, body FROM outlines WHERE id = ?", (outline_id,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError(f"outline {outline_id} is missing")
        return zlib.decompressobj(zdict=self._text(row["base"])).decompress(row["body"])


def _stand_in(
    pod: Member, number: int, host: Host, name: str, state: State, pool: Pool, is_on_platform: bool
) -> ContainerResult:
    cpus = host.cpus.platform if is_on_platform else None
    return ContainerResult(
        namespace=pod.namespace,
        pod=pod.name,
        container=name or None,
        id=None,
        pod_uid=f"{number:032}",  # as long as a static pod's, which identifies no host
        workload=pod.workload,
        workload_kind=pod.workload_kind,
        workload_guessed=pod.workload_guessed,
        state=state,
        role="unknown",
        pool=pool,
        assigned=cpus,
        cpus=cpus,
        cgroup=None,
        affinity=None,
        qos=None,
        shares=None,
        why="",
        placed_at=None,
    )


def _workloads_of(host: Host) -> str:
    """Write each pod with its owner and its containers, under a name with no random part. One that waits has none."""
    pods: set[tuple[Any, ...]] = {(example_pod(each.pod or ""), *_owner(each), ()) for each in waiting_on(host)}
    for pod in pods_on(host):
        members = [(each.container or "", each.state, each.pool, host.is_on_platform(each)) for each in pod]
        pods.add((example_pod(pod[0].pod or ""), *_owner(pod[0]), tuple(sorted(members))))
    return json.dumps(sorted(pods, key=repr))


def _cut(outline: Outline) -> Outline:
    """Drop what an outline does not need. Of the containers, those in its findings' pods stay."""
    host, findings = outline.host, outline.findings.values()
    pods = {(each.namespace, each.pod) for each in findings if each.pod}
    containers = (each for each in host.containers if (each.namespace, each.pod) in pods)
    kept = replace(
        host,
        containers=[replace(each, id=None, pod_uid=None, why="", cpu_seconds=None) for each in containers],
        findings=[replace(each, container_id=None, remedy="", fix="", evidence=[]) for each in findings],
        remedies=tuple(replace(each, steps=()) for each in host.remedies),
        rule_runs={rule: RuleRun(run.outcome) for rule, run in (host.rule_runs or {}).items()},
        skipped=[],
        gaps=[],
        notes=[],
        numa=[],
        busy_percent=None,
        follow_up=(),
        pending_pods=(),
    )
    return Outline(kept, outline.nodes)
