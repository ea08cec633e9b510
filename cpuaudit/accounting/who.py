"""`cpuaudit who`: asks each host what runs on some CPUs, or what disturbs a pod, and joins the answers."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.accounting.look import Look
from cpuaudit.accounting.question import Question, Reply
from cpuaudit.errors import AuditError
from cpuaudit.model.report import Host
from cpuaudit.model.who import CheckStatus, WhoResult
from cpuaudit.parsers.kube import Cluster
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.text import count, distinct, grouped, listing


def ask(scanner: Scanner, question: Question) -> tuple[WhoResult, list[Host]]:
    """Put a question to every target. Also return the hosts, as a scan describes them."""
    cluster = scanner.fetch_cluster()
    outcomes = scanner.audit(cluster, inspect=question.put_to)
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    replies = [(each.host, each.inspection or Reply([], [], [])) for each in outcomes]
    looks = sorted((each.on(host.label) for host, reply in replies for each in reply.looks), key=lambda it: it.order)
    gaps = distinct(_gaps(replies))
    elsewhere = _pods_elsewhere(question, cluster, [host for host, _ in replies])
    if not looks:
        raise AuditError(next(iter((*gaps, *elsewhere)), None) or _why_no_answer(question, replies))
    answer = _about_pods(question.pod, looks, gaps) if question.pod else _about_cpus(looks, len(replies))
    notes = distinct((*elsewhere, *_notes(replies), *(note for each in looks for note in each.notes), *scanner.notes))
    return _joined(answer, looks, gaps, notes), [host for host, _ in replies]


def _joined(answer: str, looks: list[Look], gaps: list[str], notes: list[str]) -> WhoResult:
    first = looks[0].answer
    # Unpinned pods of one workload have the same CPUs, and so the same rows.
    with_rows = [alike[0] for alike in grouped(looks, lambda each: (each.answer.host, each.answer.cpus))]
    return WhoResult(
        answer=answer,
        verdict=_verdict(looks, gaps),
        cpus=first.cpus,
        pod_cpus=first.pod_cpus,
        sampled=first.sample_seconds is not None,
        taken_at=first.taken_at,
        sample_seconds=first.sample_seconds,
        busy_percent=first.busy_percent,
        busy_seconds=first.busy_seconds,
        placement=first.placement,
        answers=[each.answer for each in looks],
        checklist=[line for each in looks for line in each.checklist],
        tuning=[fact for each in looks for fact in each.tuning],
        who=[user for each in with_rows for user in each.users],
        interrupts=[load for each in with_rows for load in each.interrupts],
        gaps=gaps,
        notes=notes,
    )


def _pods_elsewhere(question: Question, cluster: Cluster | None, hosts: list[Host]) -> list[str]:
    """Make a note of the pods that were asked about, and that the API has on no host among the targets."""
    targets = {name for host in hosts for name in (host.node_name, host.name) if name}
    pods = (pod for pod in (cluster.pods if cluster else ()) if question.is_about(pod) and pod.node not in targets)
    names = listing(f"{pod.name} on {pod.node or 'no node yet'}" for pod in pods)
    return [f"these pods of {question.pod} are on no host that was given: {names}"] if names else []


def _gaps(replies: list[tuple[Host, Reply]]) -> Iterator[str]:
    for host, reply in replies:
        if host.evidence_lost and host.gaps and host.status != "offline" and not reply.lacks_kubelet:
            yield f"{host.label}: {host.gaps[0]}"
        yield from (f"{host.label}: {gap}" for gap in reply.gaps)


def _notes(replies: list[tuple[Host, Reply]]) -> Iterator[str]:
    for host, reply in replies:
        if host.status == "offline" and host.gaps:
            yield f"{host.label}: {host.gaps[0]}"
        elif reply.lacks_kubelet:
            yield f"{host.label} has no sign of a kubelet, so any containers on it are shown as processes"


def _why_no_answer(question: Question, replies: list[tuple[Host, Reply]]) -> str:
    if not question.pod:
        return "no host was read"
    others = listing(sorted(name for _, reply in replies for name in reply.other_names))
    advice = f"that namespace has {others}" if others else "check the namespace, and name the host that it runs on"
    return f"no running pod {question.pod} was found, nor a workload of that name; {advice}"


def _verdict(looks: list[Look], gaps: list[str]) -> CheckStatus | None:
    worst = looks[0].answer.verdict
    return "not seen" if worst == "ok" and gaps else worst


def _about_pods(asked_for: str, looks: list[Look], gaps: list[str]) -> str:
    """Give the worst pod's answer, and say how the others are."""
    first = looks[0].answer
    if first.verdict == "ok" and gaps:
        return f"No disturbance of {asked_for} was found, but not all of it could be seen: {gaps[0]}"
    if len(looks) == 1:
        return first.answer
    if first.verdict == "ok":
        return f"Nothing disturbs the {len(looks)} pods of {asked_for} on the hosts that were read"
    alike = sum(each.answer.verdict == first.verdict for each in looks)
    return f"{first.answer}. That is on {first.host}; {first.verdict}: {alike} of {len(looks)} pods"


def _about_cpus(looks: list[Look], hosts: int) -> str:
    """Give the busiest host's answer, and say where else something is misplaced."""
    first, others = looks[0].answer, [each.answer.host for each in looks[1:] if _has_misplaced(each)]
    if hosts == 1:
        return first.answer
    elsewhere = f". Something is misplaced on {count(len(others), 'other host')}: {listing(others, 3)}"
    return f"{first.host}: {first.answer}{elsewhere if others else ''}"


def _has_misplaced(seen: Look) -> bool:
    return any(each.misplaced for each in seen.users) or any(each.misplaced for each in seen.interrupts)
