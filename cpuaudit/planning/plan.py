"""Makes a plan: scans the hosts, changes each cluster on paper, and judges the outcome."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from cpuaudit.errors import UsageError
from cpuaudit.model.plan import Plan
from cpuaudit.model.report import Host, Report
from cpuaudit.parsers.kube import ApiNode, Cluster
from cpuaudit.planning import rollout, snapshot
from cpuaudit.planning.host import PlannedHost
from cpuaudit.planning.judging import judged
from cpuaudit.planning.manifests import Manifests
from cpuaudit.planning.restart import restart
from cpuaudit.planning.settings import Impossible, NewSettings
from cpuaudit.rules.admission import admission_refused
from cpuaudit.rules.describe import failed_host
from cpuaudit.rules.verdict import conclude
from cpuaudit.scanning.passes import Outcome
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.scanning.scheduler import Progress, run_tasks
from cpuaudit.text import listing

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

    @property
    def readmits(self) -> bool:
        return bool(self.settings.given) or not self.paths


def plan(scanner: Scanner, proposal: Proposal) -> Report:
    request, api = scanner.request, scanner.fetch_cluster()
    outcomes = scanner.audit(api, inspect=snapshot.take)
    tasks = [_ClusterTask(proposal, members, _unscanned(members, api)) for members in _by_cluster(outcomes)]
    results = [] if scanner.interrupted.is_set() else run_tasks(tasks, request.jobs, Progress(), scanner.interrupted)
    _refuse_if_impossible_everywhere(results)
    hosts = _in_order_of(outcomes, results)
    # A refusal fails whatever severity the policy gives to those that a scan finds, which are in the past.
    severity = {rule: level for rule, level in request.policy.severity.items() if rule != admission_refused.name}
    return conclude(
        hosts,
        replace(request.policy, severity=severity),
        request.fail_on,
        problems=[*["the plan was interrupted"] * scanner.interrupted.is_set(), *_problems(proposal, hosts)],
        notes=[*scanner.notes, *_notes(proposal.manifests)],
        allow_unreachable=request.allow_unreachable.of(len(hosts)) if request.allow_unreachable else 0,
        plan=Plan(proposal.paths, proposal.settings.given, proposal.readmits),
    )


def _in_order_of(scanned: list[Outcome], planned: list[Outcome]) -> list[Host]:
    """Return each scanned host's plan. A cluster that was interrupted, or set off a bug, has none for most of them."""
    found = {(each.host.label, each.host.source): each.host for each in planned}
    hosts = [each.host for each in scanned]
    return [found.get((host.label, host.source)) or _not_planned(host, "its cluster was not planned") for host in hosts]


def _by_cluster(outcomes: list[Outcome]) -> list[list[Outcome]]:
    clusters: dict[tuple[str | None, str | None], list[Outcome]] = {}
    for each in outcomes:
        clusters.setdefault((each.host.system, each.inspection and each.inspection.cluster_id), []).append(each)
    return list(clusters.values())


def _unscanned(members: list[Outcome], api: Cluster | None) -> dict[str, ApiNode | None]:
    """Return the other nodes that a cluster's API lists, each with its object if that is at hand."""
    names = {name for each in members for name in each.api_nodes}
    names -= {name for each in members if each.inspection for name in (each.host.node_name, each.host.name)}
    return {name: api.nodes.get(name) if api else None for name in sorted(names)}


@dataclass(frozen=True)
class _ClusterTask:
    """Plans the hosts of one cluster together, since a pod may go to any of them."""

    proposal: Proposal
    members: list[Outcome]
    unscanned: Mapping[str, ApiNode | None]
    is_cpu_bound = True

    def failed(self, cause: str) -> Outcome:
        return Outcome(_not_planned(self.members[0].host, cause))

    def run(self) -> list[Outcome]:
        proposal, unscanned = self.proposal, dict(self.unscanned)
        planned: list[tuple[PlannedHost, Host]] = []
        others = []
        for member in self.members:
            if member.inspection is None or not member.inspection.node.distribution.runs_kubelet:
                others.append(Outcome(replace(member.host, findings=[], remedies=(), planned=[])))
                continue
            host = PlannedHost(member.inspection)
            try:
                if proposal.readmits:
                    restart(host, proposal.settings)
                planned.append((host, member.host))
            except Impossible as error:
                others.append(Outcome(_not_planned(member.host, str(error)), inspection=error))
                unscanned[host.name or member.host.label] = host.api_node
        if planned:
            rollout.apply(proposal.manifests, [host for host, _ in planned], unscanned)
        places = proposal.manifests.namespace_places
        return [*(Outcome(judged(host, scanned, places)) for host, scanned in planned), *others]


def _not_planned(host: Host, cause: str) -> Host:
    return replace(failed_host(host.name, host.source, cause, host.system), planned=[])


def _refuse_if_impossible_everywhere(results: list[Outcome]) -> None:
    """A value that only some hosts cannot have is their gap. If none can have it, it is wrong usage."""
    impossible = [each for each in results if isinstance(each.inspection, Impossible)]
    if impossible and not any(each.host.cpus_before for each in results):
        raise UsageError(f"{impossible[0].host.label}: {impossible[0].inspection}")


def _problems(proposal: Proposal, hosts: list[Host]) -> Iterator[str]:
    yield from proposal.manifests.problems
    has_planned_hosts = any(host.cpus_before for host in hosts)
    if proposal.paths and not any(each.replicas != 0 for each in proposal.manifests.workloads):
        if not any(host.planned for host in hosts):
            yield f"nothing in {_in_words(proposal.paths)} makes a pod, so there is nothing to plan"
    elif proposal.paths and has_planned_hosts and not any(host.planned for host in hosts):
        yield f"no pod of {_in_words(proposal.paths)} would run on a node that was scanned"


def _in_words(paths: tuple[str, ...]) -> str:
    return listing("standard input" if path == "-" else path for path in paths)


def _notes(manifests: Manifests) -> Iterator[str]:
    yield from manifests.notes
    if manifests.workloads:
        yield _NOT_A_SCHEDULER
    users: dict[str, list[str]] = {}
    for manifest in manifests.workloads:
        for feature in manifest.not_considered:
            users.setdefault(feature, []).append(str(manifest))
    for feature, names in users.items():
        yield f"not considered for {listing(names, 3)}: {feature}"
