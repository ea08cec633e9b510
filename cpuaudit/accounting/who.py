"""`cpuaudit who`: what runs on some CPUs, busiest first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cpuaudit.accounting.attribution import Attribution, Use, attribute
from cpuaudit.errors import AuditError
from cpuaudit.model.containers import PINNED_POOLS, Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import Host
from cpuaudit.model.table import Figures, Row, Table
from cpuaudit.node import Node, reasons
from cpuaudit.sources.source import HostEvidence
from cpuaudit.text import count, duration, listing, verb

_MOST_IDLE = 8
_USE_COLUMNS = {
    "host": "HOST",
    "share_percent": "SHARE%",
    "cpu_seconds": "SECONDS",
    "estimated": "ESTIMATE",
    "kind": "KIND",
    "name": "NAME",
    "cpus": "MAY USE",
    "rt_priority": "RT",
    "involuntary_switches_per_second": "PREEMPTED/S",
    "throttled_percent": "THROTTLED%",
}
_INTERRUPT_COLUMNS = {
    "host": "HOST",
    "per_second": "PER SECOND",
    "count": "COUNT",
    "irq": "IRQ",
    "device": "DEVICE",
    "cpus": "ON",
}


@dataclass(frozen=True)
class Question:
    """Which CPUs to look at: some by number, a pod's, or by default the platform's."""

    cpus: CpuSet | None
    pod: tuple[str, str] | None  # namespace and name
    seconds: float

    def ask(self, evidence: HostEvidence, node: Node) -> Answer | None:
        """Look at one host. None if it does not have the pod."""
        containers = self._containers_of_pod(node)
        if self.pod and not containers:
            return None
        subject, cpus = self._cpus_on(node, containers)
        samples = evidence.sample_counters(self.seconds)
        if samples is None:
            evidence.add_totals()
        placement = [
            f"{each} runs on {node.runs_on(each) or 'unknown CPUs'} ({reasons.why(node, each)})" for each in containers
        ]
        lost = [missing.reason for missing in samples.second.missing] if samples else []
        return Answer(subject, attribute(node, cpus, samples), placement, lost)

    def _containers_of_pod(self, node: Node) -> list[Container]:
        return [each for each in node.containers if (each.namespace, each.pod) == self.pod and each.state != "exited"]

    def _cpus_on(self, node: Node, containers: list[Container]) -> tuple[str, CpuSet]:
        """What to call the CPUs, and which they are."""
        if self.cpus:
            if node.online and not self.cpus <= node.online:
                raise AuditError(f"it has no online {(self.cpus - node.online).in_words}; its CPUs are {node.online}")
            return self.cpus.in_words, self.cpus
        if not self.pod:
            if node.platform is None:
                raise AuditError("the platform CPUs are unknown; give --cpus or --platform-cpus")
            return f"Platform {node.platform.value.in_words}", node.platform.value
        # A sidecar in the shared pool would make the answer about the whole host.
        pinned = [each for each in containers if each.pool in PINNED_POOLS]
        own = CpuSet.union(node.runs_on(each) for each in pinned or containers)
        if not own:
            raise AuditError(f"nothing shows the CPUs of {'/'.join(self.pod)}")
        cpus = CpuSet.union((own, *(core for core in node.topology.cores if core & own)))
        siblings = f" and sibling {(cpus - own).in_words}" if cpus != own else ""
        return f"{own.in_words} of {'/'.join(self.pod)}{siblings}", cpus


@dataclass(frozen=True)
class Answer:
    """What one host showed."""

    subject: str
    found: Attribution
    placement: list[str]  # why each of the pod's containers is where it is
    lost: list[str]  # the counters that could not be read

    @property
    def busy_percent(self) -> float | None:
        times = self.found.times
        return 100 * times.busy / times.total if times and times.total else None

    def sentence(self) -> str:
        """Answer in one sentence: how busy the CPUs are, or else who has used them most, or else who may."""
        found = self.found
        ranked = [use for use in found.uses if found.is_sampled or not use.is_roaming]
        busiest = _busiest(ranked)
        if found.is_sampled and found.times and self.busy_percent is not None:
            busy = f"{self.subject} {verb(len(found.cpus), 'is', 'are')} {self.busy_percent:.0f}% busy"
            if found.unattributed and found.unattributed > busiest.seconds:
                return f"{busy}; {found.unattributed / found.times.busy:.0%} of that could not be attributed"
            if busiest.seconds:
                return f"{busy}; {busiest.owner} takes {busiest.about}{busiest.seconds / found.times.busy:.0%} of that"
            return busy
        if not busiest.seconds:
            return f"{self.subject}: {self._occupants()} may run there; CPU time is unknown"
        used = f"{busiest.owner} has used the most since it started, {busiest.about}{duration(busiest.seconds)}"
        left_out = ". Host processes that can also use other CPUs are left out" if len(ranked) < len(found.uses) else ""
        return f"{self.subject}: {used}{left_out}"

    def _occupants(self) -> str:
        kinds = Counter(use.occupant.kind for use in self.found.uses)
        present = [count(number, kind) for kind, number in kinds.items()]
        if self.found.interrupts:
            present.append(count(len(self.found.interrupts), "interrupt"))
        return listing(present) or "nothing that the evidence shows"


class _Busiest(NamedTuple):
    """The namespace or service that used the most CPU time."""

    owner: str
    seconds: float
    about: str  # "about ", if the figure is an estimate


def _busiest(uses: list[Use]) -> _Busiest:
    by_owner: dict[str, float] = {}
    for use in uses:
        by_owner[use.occupant.owner] = by_owner.get(use.occupant.owner, 0) + (use.seconds or 0)
    owner = max(by_owner, key=by_owner.__getitem__, default="")
    is_estimate = any(use.is_estimate for use in uses if use.occupant.owner == owner)
    return _Busiest(owner, by_owner.get(owner, 0), "about " if is_estimate else "")


def _unseen(hosts: Iterable[Host]) -> tuple[list[str], list[str]]:
    """Say why hosts could not be read: first those that are known to be offline, then the others."""
    unseen = [host for host in hosts if host.evidence_lost and host.gaps]
    offline = [f"{host.label}: {host.gaps[0]}" for host in unseen if host.status == "offline"]
    return offline, [f"{host.label}: {host.gaps[0]}" for host in unseen if host.status != "offline"]


def _why_no_answer(question: Question, gaps: list[str]) -> str:
    if gaps:
        return gaps[0]
    if question.pod:
        return f"no running pod {'/'.join(question.pod)} was found; give its whole name, and its host"
    return "no host was read"


def figures(question: Question, results: list[tuple[Host, Answer | None]]) -> Figures:
    """Make the tables that `cpuaudit who` shows, with the busiest host first."""
    answers = sorted(((host, each) for host, each in results if each), key=lambda pair: -(pair[1].busy_percent or 0))
    offline, gaps = _unseen(host for host, _ in results)
    gaps += [f"{host.label}: {reason}" for host, answer in answers for reason in answer.lost]
    if not answers:
        raise AuditError(_why_no_answer(question, gaps))
    is_fleet = len(results) > 1
    sentences = [f"{host.label}: {answer.sentence()}" if is_fleet else answer.sentence() for host, answer in answers]
    fired = [{"host": host.label, **row} for host, answer in answers for row in _interrupt_rows(answer.found)]
    first = answers[0][1]
    when = f"in {first.found.period:.1f} s" if first.found.is_sampled and first.found.period else "since each started"
    return Figures(
        sentences[0],
        [
            _use_table(f"CPU time on those CPUs, {when}", answers, is_fleet),
            _interrupt_table(fired, is_fleet),
        ],
        facts={
            "answer": sentences[0],
            "cpus": str(first.found.cpus),
            "sampled": first.found.is_sampled,
            "busy_percent": _rounded(first.busy_percent, 1),
            "busy_seconds": _rounded(first.found.times.busy if first.found.times else None, 3),
            "placement": first.placement,
        },
        opening=[*(line for _, answer in answers for line in answer.placement), *sentences[1:]],
        gaps=gaps,
        notes=[*offline, *dict.fromkeys(note for _, answer in answers for note in _notes(answer.found))],
    )


def _use_table(title: str, answers: list[tuple[Host, Answer]], is_fleet: bool) -> Table:
    """The table of occupants. What was idle is only named, unless it is confined there and is not the kernel's."""
    rows: list[Row] = []
    idle: list[Row] = []
    for host, answer in answers:
        for row in _use_rows(answer.found):
            rows.append({"host": host.label, **row})
            may_run_elsewhere = row["cpus"] and not CpuSet.parse(str(row["cpus"])) <= answer.found.cpus
            if row["cpu_seconds"] == 0 and (may_run_elsewhere or row["kind"] == "kernel thread"):
                idle.append(rows[-1])
    names = listing((str(row["name"]) for row in idle), _MOST_IDLE)
    footer = f"Idle there: {names}. The JSON and the CSV have a row for each."
    return Table("who", title, _USE_COLUMNS, rows, _unused(_USE_COLUMNS, rows, is_fleet), idle, footer)


def _interrupt_table(rows: list[Row], is_fleet: bool) -> Table:
    quiet = [row for row in rows if row["count"] == 0]
    names = listing((str(row["device"] or row["irq"]) for row in quiet), 3 * _MOST_IDLE)
    unused = _unused(_INTERRUPT_COLUMNS, rows, is_fleet)
    return Table(
        "interrupts", "Interrupts", _INTERRUPT_COLUMNS, rows, unused, quiet, f"Routed there, and quiet: {names}."
    )


def _unused(columns: dict[str, str], rows: list[Row], is_fleet: bool) -> tuple[str, ...]:
    """Return the columns to hide: the empty ones, and the host if there is only one."""
    empty = tuple(key for key in columns if all(row[key] is None or row[key] is False for row in rows))
    return empty if is_fleet else ("host", *empty)


def _use_rows(found: Attribution) -> Iterator[Row]:
    busy = found.times.busy if found.times and found.is_sampled else None

    def row(kind: str, name: str, seconds: float | None, is_estimate: bool) -> Row:
        share = 100 * seconds / busy if busy and seconds is not None else None
        figures: Row = {"share_percent": _rounded(share, 1), "cpu_seconds": _rounded(seconds, 3)}
        return {
            **dict.fromkeys(list(_USE_COLUMNS)[1:]),
            **figures,
            "estimated": is_estimate,
            "kind": kind,
            "name": name,
        }

    rows = []
    for use in found.uses:
        switches = (
            use.involuntary_switches / found.period if use.involuntary_switches is not None and found.period else None
        )
        rows.append(
            {
                **row(use.occupant.kind, use.occupant.name, use.seconds, use.is_estimate),
                "cpus": str(use.occupant.cpus) or None,
                "rt_priority": use.rt_priority,
                "involuntary_switches_per_second": _rounded(switches, 1),
                "throttled_percent": _rounded(None if use.throttled_share is None else 100 * use.throttled_share, 1),
            }
        )
    busy_rows = sum(bool(use.seconds) for use in found.uses)
    yield from rows[:busy_rows]
    if found.unattributed is not None:
        yield row("unattributed", "(not attributed)", found.unattributed, False)
        yield row("cpuaudit", "(cpuaudit itself)", found.own_seconds, True)
    yield from rows[busy_rows:]


def _interrupt_rows(found: Attribution) -> Iterator[Row]:
    for each in found.interrupts:
        rate = each.fired / found.period if found.is_sampled and found.period and each.fired is not None else None
        yield {
            "per_second": _rounded(rate, 1),
            "count": each.fired,
            "irq": each.key,
            "device": each.device,
            "cpus": str(each.cpus),
        }


def _notes(found: Attribution) -> Iterator[str]:
    if not found.is_sampled:
        yield "this is not a running host, so these are totals; `who` on the host itself shows what is busy now"
    if any(use.is_estimate for use in found.uses):
        how = (
            "where its threads were last seen running"
            if found.is_sampled
            else "an even split of its total over its CPUs"
        )
        yield f"some of these may also run on other CPUs, so their time here is estimated from {how}"
    if found.is_sampled and found.times and found.times.in_interrupts > 0.01 * found.times.total:
        share = 100 * found.times.in_interrupts / found.times.busy
        yield (
            f"{share:.0f}% of the busy time went on interrupts, which is unattributed or charged to whatever "
            f"was running"
        )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
