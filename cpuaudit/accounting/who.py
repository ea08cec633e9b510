"""`cpuaudit who`: asks each host what runs on some CPUs, or what disturbs a pod, and joins the answers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.accounting import look
from cpuaudit.accounting.look import Look
from cpuaudit.accounting.readings import Readings
from cpuaudit.accounting.ticket.subject import cpus_of, judged_containers
from cpuaudit.errors import AuditError, UsageError
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import Host
from cpuaudit.model.who import CheckStatus, WhoResult
from cpuaudit.node import Node, coverage
from cpuaudit.rules.engine import Judgement
from cpuaudit.scanning.scanner import Scanner
from cpuaudit.sources.source import HostEvidence
from cpuaudit.text import count, distinct, grouped, listing


class _Reply(NamedTuple):
    """What one host showed."""

    looks: list[Look]
    gaps: list[str]
    other_names: list[str]  # of the pods and workloads that it has in the namespace that was asked about
    lacks_kubelet: bool = False


@dataclass(frozen=True)
class Question:
    """Which CPUs to look at: some by number, those of a pod or a workload, or by default the platform's."""

    cpus: CpuSet | None
    pod: str | None  # NAMESPACE/NAME
    seconds: float

    def __post_init__(self) -> None:
        if self.cpus is not None and self.pod is not None:
            raise UsageError("--cpus and --pod each choose the CPUs; give one")
        if self.pod is not None and not (self.pod.count("/") == 1 and all(self.pod.split("/"))):
            raise UsageError(f"--pod takes NAMESPACE/NAME, of a pod or of a workload, not {self.pod!r}")

    def put_to(self, evidence: HostEvidence, judgement: Judgement) -> _Reply | None:
        """Look at one host. None if it has nothing to show."""
        node = judgement.node
        if self.pod:
            return self._about_pods(evidence, judgement, *self.pod.split("/"))
        has_kubelet = coverage.has_kubelet(node)
        if not (has_kubelet or node.parsed.processes or node.parsed.interrupts):
            return None
        cpus, name = self._cpus_on(node)
        readings, gaps = self._read(evidence)
        if not has_kubelet:  # the scan gave up on this host, so nothing else reports what it lost
            gaps += (gap.text for gap in node.parsed.gaps if gap.vital)
        return _Reply([look.at_cpus(judgement, cpus, name, readings)], gaps, [], lacks_kubelet=not has_kubelet)

    def _cpus_on(self, node: Node) -> tuple[CpuSet, str]:
        """Return the CPUs, and what to call them."""
        if self.cpus:
            if node.online and not self.cpus <= node.online:
                raise AuditError(f"it has no online {(self.cpus - node.online).in_words}; its CPUs are {node.online}")
            return self.cpus, self.cpus.in_words
        if node.platform is None:
            raise AuditError("the platform CPUs are unknown; give --cpus or --platform-cpus")
        return node.platform.value, f"Platform {node.platform.value.in_words}"

    def _about_pods(self, evidence: HostEvidence, judgement: Judgement, namespace: str, name: str) -> _Reply:
        node = judgement.node
        live = [each for each in node.containers if each.namespace == namespace and each.state != "exited"]
        chosen = [each for each in live if each.pod == name] or [each for each in live if _workload_of(each) == name]
        if not chosen:
            return _Reply([], [], [each.pod for each in live if each.pod])
        readings, gaps = self._read(evidence)
        looks = []
        for pod in grouped(chosen, lambda each: each.pod):
            if cpus_of(node, judged_containers(pod)):
                looks.append(look.at_pod(judgement, pod, readings))
            else:
                gaps.append(f"nothing shows the CPUs of {namespace}/{pod[0].pod}")
        return _Reply(looks, gaps, [])

    def _read(self, evidence: HostEvidence) -> tuple[Readings, list[str]]:
        """Read the counters. Also say which of them could not be read."""
        samples = evidence.sample_counters(self.seconds)
        if samples is None:
            evidence.add_totals()
        lost = [missing.reason for missing in samples.second.missing] if samples else []
        return Readings(evidence.capture, samples), lost


def _workload_of(container: Container) -> str | None:
    return container.workload.name if container.workload else None


def ask(scanner: Scanner, question: Question) -> tuple[WhoResult, list[Host]]:
    """Put a question to every target. Also return the hosts, as a scan describes them."""
    outcomes = scanner.audit(scanner.fetch_cluster(), inspect=question.put_to)
    if scanner.interrupted.is_set():
        raise KeyboardInterrupt
    replies = [(each.host, each.inspection or _Reply([], [], [])) for each in outcomes]
    looks = sorted((each.on(host.label) for host, reply in replies for each in reply.looks), key=lambda it: it.order)
    gaps = distinct(_gaps(replies))
    if not looks:
        raise AuditError(gaps[0] if gaps else _why_no_answer(question, replies))
    answer = _about_pods(question.pod, looks, gaps) if question.pod else _about_cpus(looks, len(replies))
    notes = distinct((*_notes(replies), *(note for each in looks for note in each.notes), *scanner.notes))
    return _joined(answer, looks, gaps, notes), [host for host, _ in replies]


def _joined(answer: str, looks: list[Look], gaps: list[str], notes: list[str]) -> WhoResult:
    first = looks[0].answer
    return WhoResult(
        answer=answer,
        verdict=_verdict(looks, gaps),
        cpus=first.cpus,
        sampled=first.sample_seconds is not None,
        taken_at=first.taken_at,
        sample_seconds=first.sample_seconds,
        busy_percent=first.busy_percent,
        busy_seconds=first.busy_seconds,
        placement=first.placement,
        answers=[each.answer for each in looks],
        checklist=[line for each in looks for line in each.checklist],
        tuning=[fact for each in looks for fact in each.tuning],
        who=[user for each in looks for user in each.users],
        interrupts=[load for each in looks for load in each.interrupts],
        gaps=gaps,
        notes=notes,
    )


def _gaps(replies: list[tuple[Host, _Reply]]) -> Iterator[str]:
    for host, reply in replies:
        if host.evidence_lost and host.gaps and host.status != "offline" and not reply.lacks_kubelet:
            yield f"{host.label}: {host.gaps[0]}"
        yield from (f"{host.label}: {gap}" for gap in reply.gaps)


def _notes(replies: list[tuple[Host, _Reply]]) -> Iterator[str]:
    for host, reply in replies:
        if host.status == "offline" and host.gaps:
            yield f"{host.label}: {host.gaps[0]}"
        elif reply.lacks_kubelet:
            yield f"{host.label} has no sign of a kubelet, so any containers on it are shown as processes"


def _why_no_answer(question: Question, replies: list[tuple[Host, _Reply]]) -> str:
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
        return f"No disturbance of {asked_for} was found, but some evidence could not be read"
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
