"""Makes a plan: scans the hosts, changes each cluster on paper, and judges the outcome."""

from __future__ import annotations

import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model.identity import name_of_path
from cpuaudit.model.plan import Plan
from cpuaudit.model.report import Host, Report
from cpuaudit.node import coverage
from cpuaudit.parsers.kube import ApiNode, Cluster
from cpuaudit.planning import rollout
from cpuaudit.planning.host import PlannedHost
from cpuaudit.planning.judging import judged
from cpuaudit.planning.manifests import Manifests
from cpuaudit.planning.manifests import read as read_manifests
from cpuaudit.planning.restart import restart
from cpuaudit.planning.settings import Impossible, NewSettings
from cpuaudit.planning.settings import parse as parse_settings
from cpuaudit.planning.survey import survey
from cpuaudit.rules.admission import admission_refused
from cpuaudit.rules.describe import failed_host
from cpuaudit.rules.engine import Judgement
from cpuaudit.rules.verdict import conclude
from cpuaudit.scanning.passes import Outcome
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.scanning.scheduler import Progress, run_tasks
from cpuaudit.sources.source import HostEvidence
from cpuaudit.text import distinct, listing

_NOT_A_SCHEDULER = (
    "nodes were chosen by selectors, node affinity, taints and requests alone. Volumes, ports, quotas, admission "
    "webhooks and the cluster's own LimitRanges were not considered"
)


@dataclass(frozen=True)
class Proposal:
    """What is to be planned. With neither manifests nor settings, it is a restart under each host's own settings."""

    paths: tuple[str, ...]
    manifests: Manifests
    settings: NewSettings

    @staticmethod
    def read(paths: Sequence[str], into: str | None, assignments: Sequence[str], targets: Sequence[str]) -> Proposal:
        """Read the manifests and the settings that a user gave."""
        paths = tuple(distinct(paths))
        _refuse_contradictions(paths, into, targets)
        new_settings = parse_settings(assignments)
        return Proposal(paths, read_manifests(paths, into or "default"), new_settings)

    @property
    def readmits(self) -> bool:
        return bool(self.settings.given) or not self.paths


def _refuse_contradictions(manifests: tuple[str, ...], into: str | None, targets: Sequence[str]) -> None:
    if "" in (into, *manifests):
        raise UsageError("--apply or --into is empty; is a shell variable unset?")
    if into and not manifests:
        raise UsageError("--into is the namespace for the manifests of --apply; give that too")
    if into and not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", into):
        raise UsageError(f"--into takes the name of a namespace, not {into!r}")
    if "-" in manifests and "-" in targets:
        raise UsageError("standard input cannot be both a target and the manifests; save one of them in a file")


class _Waiting(NamedTuple):
    """A host that waits for the rest of its cluster, since a manifest's pod may go to any of them."""

    packed: bytes  # a fleet's are held at once, between the process that reads each and the one that plans it
    cluster_id: str | None  # tells apart clusters that nothing names

    def open(self) -> PlannedHost:
        host: PlannedHost = pickle.loads(self.packed)
        return host


def plan(scanner: Scanner, proposal: Proposal) -> Report:
    request, api = scanner.request, scanner.fetch_cluster()
    outcomes = scanner.audit(api, inspect=partial(_begin, proposal), survey=survey)
    _refuse_if_impossible_everywhere(outcomes)
    tasks = [_ClusterTask(proposal.manifests, members, _unscanned(members, api)) for members in _clusters(outcomes)]
    applied = run_tasks(tasks, request.jobs, Progress(), scanner.interrupted)
    by_host = {(each.host.label, each.host.source): each.inspection for each in applied}
    hosts = [_result(each.host, by_host.get((each.host.label, each.host.source), each.inspection)) for each in outcomes]
    interrupted = ["the plan was interrupted"] if scanner.interrupted.is_set() else []
    # A refusal fails whatever severity the policy gives to those that a scan finds, which are in the past.
    severity = {rule: level for rule, level in request.policy.severity.items() if rule != admission_refused.name}
    return conclude(
        hosts,
        replace(request.policy, severity=severity),
        request.fail_on,
        problems=[*interrupted, *_problems(proposal, hosts)],
        notes=[*scanner.notes, *_notes(proposal.manifests)],
        allow_unreachable=request.allow_unreachable.of(len(hosts)) if request.allow_unreachable else 0,
        plan=Plan(proposal.paths, proposal.settings.given, proposal.readmits),
    )


def _begin(proposal: Proposal, evidence: HostEvidence, judgement: Judgement) -> Host | _Waiting | Impossible | None:
    """Plan one host in the process that read it, as far as that is possible without the rest of its cluster.

    Returns its finished plan; or the host, if the manifests are still to be applied; or why it cannot have the
    settings; or None if it runs no pods. The scanner hands that back as the outcome's `inspection`.
    """
    node = judgement.node
    if not (node.distribution.runs_kubelet and coverage.has_kubelet(node)):
        return None
    host = PlannedHost(node)
    try:
        if proposal.readmits:
            restart(host, proposal.settings)
    except Impossible as error:
        return error
    if proposal.paths and not node.distribution.is_one_node:
        return _Waiting(pickle.dumps(host), node.api.cluster_id)
    rollout.apply(proposal.manifests, [host], unscanned={})
    return judged(host, proposal.manifests.namespace_places)


def _refuse_if_impossible_everywhere(outcomes: list[Outcome]) -> None:
    """Raise a usage error if no host can have the settings. If some can, the others are reported as not planned."""
    tried = [each for each in outcomes if each.inspection is not None]
    if tried and all(isinstance(each.inspection, Impossible) for each in tried):
        raise UsageError(f"{tried[0].host.label}: {tried[0].inspection}")


def _clusters(outcomes: list[Outcome]) -> list[list[Outcome]]:
    clusters: dict[tuple[str | None, str | None], list[Outcome]] = {}
    for each in outcomes:
        if isinstance(each.inspection, _Waiting):
            clusters.setdefault((each.host.system, each.inspection.cluster_id), []).append(each)
    return list(clusters.values())


def _unscanned(members: list[Outcome], api: Cluster | None) -> dict[str, ApiNode | None]:
    """Return the other nodes that a cluster's API lists, each with its object if that is at hand."""
    listed = {name for each in members for name in each.api_nodes}
    planned = {name for each in members for name in (each.host.node_name, each.host.name)}
    return {name: api.nodes.get(name) if api else None for name in sorted(listed - planned)}


@dataclass(frozen=True)
class _ClusterTask:
    """Applies the manifests to the hosts of one cluster. Each outcome's `inspection` is that host's plan."""

    manifests: Manifests
    members: list[Outcome]
    unscanned: Mapping[str, ApiNode | None]
    is_cpu_bound = True

    def run(self) -> list[Outcome]:
        hosts = [member.inspection.open() for member in self.members]
        rollout.apply(self.manifests, hosts, self.unscanned)
        plans = (judged(host, self.manifests.namespace_places) for host in hosts)
        return [self._outcome(member.host, planned) for member, planned in zip(self.members, plans)]

    def failed(self, cause: str) -> Outcome:
        return self._outcome(self.members[0].host, AuditError(cause))

    @staticmethod
    def _outcome(scanned: Host, planned: Host | AuditError) -> Outcome:
        return Outcome(Host(scanned.name, scanned.system, scanned.source, scanned.status), inspection=planned)


def _result(scanned: Host, planned: Host | _Waiting | AuditError | None) -> Host:
    """Return a host's plan, with what only the whole run knows of the host."""
    if planned is None:
        return replace(scanned, planned=[])
    if not isinstance(planned, Host):
        cause = str(planned) if isinstance(planned, AuditError) else "its cluster was not planned"
        return replace(failed_host(scanned.name, scanned.source, cause, scanned.system), planned=[])
    return replace(
        planned,
        name=scanned.name,
        system=scanned.system,
        source=scanned.source,
        via=scanned.via,
        taken_at=scanned.taken_at,
        follow_up=scanned.follow_up if planned.status == "partial" else (),
    )


def _problems(proposal: Proposal, hosts: list[Host]) -> Iterator[str]:
    yield from proposal.manifests.problems
    if not proposal.paths or any(host.planned for host in hosts):
        return
    paths = listing(map(name_of_path, proposal.paths))
    if all(each.replicas == 0 for each in proposal.manifests.workloads):
        yield f"nothing in {paths} makes a pod, so there is nothing to plan; check --apply"
    elif any(host.cpus_before for host in hosts):
        yield f"no pod of {paths} would run on a node that was scanned; add its nodes as targets"


def _notes(manifests: Manifests) -> Iterator[str]:
    yield "a plan lists only the faults that would be new; `cpuaudit scan` shows today's"
    yield from manifests.notes
    if manifests.workloads:
        yield _NOT_A_SCHEDULER
    users: dict[str, list[str]] = {}
    for manifest in manifests.workloads:
        for feature in manifest.not_considered:
            users.setdefault(feature, []).append(str(manifest))
    for feature, names in users.items():
        yield f"not considered for {listing(names, 3)}: {feature}"
