"""What is said of a plan: the outcome at each system, and of each pod."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.identity import name_of_path
from cpuaudit.model.plan import UNSCHEDULABLE, Plan, PlannedContainer, PlannedPod
from cpuaudit.model.report import Host, Report
from cpuaudit.render.view import sentences
from cpuaudit.render.view.findings import Located
from cpuaudit.render.view.hosts import by_name, is_unproved, named_cpus, status_of
from cpuaudit.rules.admission import admission_refused
from cpuaudit.rules.changes import lost_pinning
from cpuaudit.text import count, distinct, grouped, joined, listing, verb

_UNAFFECTED = "nothing changes for any pod"
_STANDINGS = ("error", "partial", "warning", "info", "clean")  # the worst first
_MOST_OUTCOMES = 3  # in the headline
_MOST_NAMES = 3


class OutcomeGroup(NamedTuple):
    """The systems, or the hosts of one system, at which the change has the same worst effect."""

    text: str
    standing: str
    names: list[str]
    hosts: list[Host]


def change_in_words(plan: Plan) -> str:
    parts = [f"set {key}={value}" for key, value in plan.settings.items()]
    if plan.manifests:
        parts.append(f"apply {listing(map(name_of_path, plan.manifests))}")
    return ", ".join(parts) or "restart each host's pods under its own settings"


def disclaimer(plan: Plan) -> str:
    return f"This is a plan, and nothing has been changed: {change_in_words(plan)}."


def noun_of(report: Report) -> str:
    """Return what outcomes are counted in: systems for a fleet, and hosts within one system."""
    return "system" if len({host.system for host in report.hosts}) > 1 else "host"


def outcomes(report: Report) -> list[OutcomeGroup]:
    """Group the systems by outcome, the worst first."""
    is_by_system = noun_of(report) == "system"

    def name_of(host: Host) -> str:
        return host.system if is_by_system and host.system else host.label

    systems = grouped(by_name(report.hosts), name_of)
    effects = {id(hosts): _worst_effect(hosts) for hosts in systems}
    groups = []
    for alike in grouped(systems, lambda hosts: effects[id(hosts)]):
        standing, text = effects[id(alike[0])]
        names, members = [name_of(hosts[0]) for hosts in alike], [host for hosts in alike for host in hosts]
        groups.append(OutcomeGroup(text, standing, names, members))
    return sorted(groups, key=lambda group: (_STANDINGS.index(group.standing), -len(group.names)))


def sentence(report: Report) -> str:
    """Sum up a plan, as in `388 systems are unaffected; on 12, ran/du is refused`."""
    found, noun = outcomes(report), noun_of(report)
    if len(found) == 1:
        systems = found[0].names
        return f"on {systems[0] if len(systems) == 1 else f'all {count(len(systems), noun)}'}, {found[0].text}"
    unaffected = sum(len(each.names) for each in found if each.text == _UNAFFECTED)
    parts = [f"{count(unaffected, noun)} {verb(unaffected, 'is', 'are')} unaffected"] if unaffected else []
    affected = [each for each in found if each.text != _UNAFFECTED]
    for each in affected[:_MOST_OUTCOMES]:
        how_many = str(len(each.names)) if parts else count(len(each.names), noun)
        parts.append(f"on {each.names[0] if len(each.names) == 1 and noun == 'host' else how_many}, {each.text}")
    if others := sum(len(each.names) for each in affected[_MOST_OUTCOMES:]):
        parts.append(f"{others} more {verb(others, 'has', 'have')} other outcomes")
    return "; ".join(parts)


def _worst_effect(hosts: list[Host]) -> tuple[str, str]:
    """Return the standing and the words of the worst that the change does to some hosts."""
    pods = [pod for host in hosts for pod in host.planned or ()]
    found = [Located(host, each) for host in hosts for each in host.findings]
    effects = (
        ("error", [*_refusals(pods), *_faults(each for each in found if each.finding.standing == "error")]),
        ("partial", list(_unproved(hosts, pods))),
        ("warning", [*_unpinned(pods), *_faults(each for each in found if each.finding.standing == "warning")]),
        ("info", [*_moves(pods), *_arrivals(pods)]),
        ("clean", [_UNAFFECTED]),
    )
    return next((standing, ", and ".join(texts)) for standing, texts in effects if texts)


def _clause(names: Iterable[str], singular: str, plural: str) -> Iterator[str]:
    """Yield a clause about some workloads, if there are any."""
    if subjects := sorted(set(names)):
        yield f"{_names(subjects)} {verb(len(subjects), singular, plural)}"


def _names(names: list[str]) -> str:
    return joined(names) if len(names) <= _MOST_NAMES else listing(names, _MOST_NAMES)


def _workload(owner: PlannedPod) -> str:
    return f"{owner.namespace}/{owner.workload}" if owner.namespace else "an unnamed pod"


def _refusals(pods: list[PlannedPod]) -> Iterator[str]:
    for reason in sorted({pod.refusal for pod in pods if pod.refusal}):
        what = reason if reason == UNSCHEDULABLE else f"refused ({reason})"
        yield from _clause((_workload(pod) for pod in pods if pod.refusal == reason), f"is {what}", f"are {what}")


def _faults(members: Iterable[Located]) -> Iterator[str]:
    for alike in grouped(members, lambda each: sentences.pattern_of(*each)):
        first = alike[0].finding
        if first.rule == lost_pinning.name or (first.rule == admission_refused.name and first.severity == "error"):
            continue  # the pods' own outcomes say so
        # Without the CPUs' numbers, so that systems with other hardware share an outcome.
        yield sentences.clause(sentences.pattern_of(*alike[0]).replace("{cpus}", "CPUs"), alike)


def _unproved(hosts: list[Host], pods: list[PlannedPod]) -> Iterator[str]:
    if unread := [host for host in hosts if not host.was_read]:
        words = status_of(unread[0]).replace("not scanned", "not planned")
        yield f"{'the' if len(hosts) == 1 else 'a'} host is {words}"
    elif unknown := [_workload(pod) for pod in pods if pod.outcome == "unknown"]:
        yield f"the answer for {listing(sorted(unknown), _MOST_NAMES)} is unknown"
    elif any(map(is_unproved, hosts)):
        yield "the answer is uncertain"


def _unpinned(pods: list[PlannedPod]) -> Iterator[str]:
    names = (_workload(pod) for pod in pods if pod.outcome == "unpinned")
    return _clause(names, "loses its pinning", "lose their pinning")


def _moves(pods: list[PlannedPod]) -> Iterator[str]:
    moved = [pod for pod in pods if pod.outcome == "moved"]
    for alike in grouped(moved, _destination):
        where = _destination(alike[0])
        yield from _clause(map(_workload, alike), f"moves to {where}", f"move to {where}")


def _destination(pod: PlannedPod) -> str:
    pools = [each.pool for each in pod.containers if each.pool != each.pool_before and each.kind != "init"]
    return f"{pools[0]} CPUs" if pools else "other CPUs"


def _arrivals(pods: list[PlannedPod]) -> Iterator[str]:
    return _clause((_workload(pod) for pod in pods if pod.outcome == "new"), "is admitted", "are admitted")


def changed_pods(host: Host) -> list[PlannedPod]:
    return [pod for pod in host.planned or () if pod.outcome != "unchanged"]


def rows(host: Host, pods: list[PlannedPod]) -> Iterator[list[str]]:
    """Yield a row for each container: its pod, its name, where it runs now, and where it would."""
    for pod in pods:
        for each in pod.containers:
            name = (each.name or "?") + ("" if each.kind == "app" else f" ({each.kind})")
            before = _place(host, each.pool_before, each.cpus_before) if each.pool_before else "-"
            yield [pod_name(pod), name, before, _after(host, pod, each)]


def pod_name(pod: PlannedPod) -> str:
    return f"{pod.namespace}/{pod.name}" if pod.namespace else f"unnamed {(pod.name or '')[:13]}"


def _after(host: Host, pod: PlannedPod, container: PlannedContainer) -> str:
    if pod.refusal:
        return pod.refusal if pod.refusal == UNSCHEDULABLE else f"refused: {pod.refusal}"
    if pod.outcome == "unknown":
        return "unknown" if container.pool == "unknown" else f"unknown; entitled to {container.pool} CPUs"
    return _place(host, container.pool, container.cpus) + (" (uncertain)" if pod.uncertain else "")


def _place(host: Host, pool: str, cpus: CpuSet | None) -> str:
    """Name a pool with its CPUs. The shared pool is given once, with the host."""
    return pool if pool == "shared" or cpus is None else f"{pool} {named_cpus(host, cpus).removeprefix(pool + ' ')}"


def doubts(pods: list[PlannedPod]) -> Iterator[str]:
    """Yield each reason for which some pods' answers are uncertain."""
    for text in distinct(text for pod in pods for text in pod.uncertain):
        yield f"uncertain for {listing((_workload(pod) for pod in pods if text in pod.uncertain), _MOST_NAMES)}: {text}"


def pool_changes(host: Host) -> Iterator[str]:
    """Yield each of a host's pools that would have other CPUs."""
    if host.cpus_before is None:
        return
    for name in ("platform", "isolated", "shared"):
        before, after = getattr(host.cpus_before, name), getattr(host.cpus, name)
        if before is not None and after is not None and before != after:
            yield f"the {name} CPUs go from {before or 'none'} to {after or 'none'}"


def restart_in_words(host: Host) -> str | None:
    """Say whether kubelet would start with its present state file. It has no values, so that systems can share it."""
    if host.restart is None:
        return None
    if host.restart.starts is None:
        return "it is unknown whether kubelet would start without its state file being removed"
    if not host.restart.starts:
        return "kubelet would not start until its state file is removed, which is safe only on a drained node"
    return "kubelet would start without its state file being removed, but the old entries and pool would stay in force"
