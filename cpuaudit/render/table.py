"""The default output: the verdict, the findings by rule and cause, what could not be seen, and the verdict again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeVar

from cpuaudit.model.faults import Fault
from cpuaudit.model.method import Method
from cpuaudit.model.report import Host, Report
from cpuaudit.render import table_containers, table_plan
from cpuaudit.render.layout import TextPage
from cpuaudit.render.view import findings, headline, hosts, plan, remedies
from cpuaudit.render.view.findings import Cause, Group, Section
from cpuaudit.text import count, listing

T = TypeVar("T")
_FEW_HOSTS = 3  # more than these are summarised
_MOST_NAMES = 5
_MOST_PODS = 3
_MOST_PROCEDURES = 2
_MOST_SYSTEMS = 8
_MOST_PLANNED_HOSTS = 8
_MOST_LINES = 20


def render(report: Report, *, show_all: bool = False, width: int = 80, colour: bool = False) -> str:
    return _Table(report, TextPage(width, colour), show_all=show_all).text()


class _Table:
    """Writes one report on a page."""

    def __init__(self, report: Report, page: TextPage, *, show_all: bool) -> None:
        self._report, self._page, self._show_all = report, page, show_all
        self._hosts, self._sections = hosts.worst_first(report.hosts), findings.sections(report)
        self._is_fleet, self._is_large = len(self._hosts) > 1, len(self._hosts) > _FEW_HOSTS
        self._remedied: set[str] = set()  # the faults whose steps are on the page

    def text(self) -> str:
        report, page = self._report, self._page
        self._opening()
        if not self._is_large:
            self._each_host()
        elif report.plan:
            self._outcomes()
        else:
            self._summary()
        brief = [each for each in self._sections if each.standing == "info" and not self._show_all]
        for section in self._sections:
            if section.standing != "info" or self._show_all:
                self._section(section)
        self._moves()
        if self._is_large and self._show_all:
            self._each_host()
        elif self._is_large:
            self._gaps_and_notes()
        page.blank()
        for section in brief:
            page.say(f"info {section.rule.name}: {self._in_brief(section)}")
        self._skipped()
        if self._show_all:
            for host in self._hosts:
                table_containers.add(page, host)
        self._follow_up()
        page.blank()
        page.verbatim(headline.last_line(report), tone=report.verdict)
        return str(page)

    def _opening(self) -> None:
        report, page = self._report, self._page
        sentence = headline.headline(report)
        page.say(f"{report.verdict.upper()}: {sentence}", tone=report.verdict)
        page.say(headline.counts(report))
        if report.plan:
            page.say(f"The plan: {plan.change_in_words(report.plan)}")
        for problem in report.problems:
            if problem not in sentence:
                page.say(problem, tone="incomplete")
        for note in report.notes:
            page.say(f"Note: {note}")
        if report.comparison:
            page.heading(headline.gate_reason(report))
            for label, fact in headline.gate_facts(report, report.comparison).items():
                page.say(f"{label}: {fact}", 2)

    def _first(self, items: Sequence[T], most: int, noun: str) -> Iterator[T]:
        """The first few items, followed on the page by a count of the rest."""
        shown = items if self._show_all or len(items) <= most + 1 else items[:most]
        yield from shown
        if len(shown) < len(items):
            self._page.say(f"and {count(len(items) - len(shown), f'more {noun}')}; --all lists them", 2)

    def _summary(self) -> None:
        page = self._page
        page.heading(hosts.fleet_sentence(self._hosts))
        by_rule = [
            [each.rule.name, findings.amount(len(each.members), each.standing), str(len(each.hosts)), self._fails(each)]
            for each in self._sections
            if each.standing != "info"
        ]
        if by_rule:
            page.columns([["RULE", "FINDINGS", "HOSTS", ""], *by_rule])
        systems = hosts.systems(self._hosts)
        troubled = [each for each in systems if each.is_troubled]
        if len(systems) > 1 and troubled:
            shown = troubled if self._show_all else troubled[:_MOST_SYSTEMS]
            rows = [[name or "(no system)", *map(str, numbers), ", ".join(rules)] for name, *numbers, rules in shown]
            page.blank()
            page.rows([["SYSTEM", "HOSTS", "FAULTY", "NOT SEEN IN FULL", "RULES"], *rows])
            if hidden := len(troubled) - len(shown):
                page.say(f"and {count(hidden, 'more such system')}; --all lists them", 2)

    def _outcomes(self) -> None:
        table_plan.add_outcomes(self._page, self._report, show_all=self._show_all)
        if self._show_all:
            return
        changed = [host for host in self._hosts if plan.changed_pods(host)]
        if len(changed) > _MOST_PLANNED_HOSTS:
            self._page.say("--all shows where each pod would run")
            for text, labels in hosts.hosts_by_text(self._hosts, lambda host: plan.doubts(host.planned or [])).items():
                self._page.say(f"On {listing(labels, _MOST_PODS)}, {text}")
            return
        for host in changed:
            self._page.heading(host.label)
            table_plan.add_host(self._page, host, show_all=False)

    def _fails(self, section: Section) -> str:
        return findings.gate_word(section) if self._report.comparison else ""

    def _each_host(self) -> None:
        for host in self._hosts:
            judged = f", {hosts.judged_of([host])}" if host.containers else ""
            self._page.heading(f"{host.label}: {hosts.status_of(host)}{judged}", hosts.standing_of(host))
            for line in (_settings(host), *_gaps(host), *(f"note: {note}" for note in host.notes)):
                self._page.say(line, 2)
            table_plan.add_host(self._page, host, show_all=self._show_all)

    def _gaps_and_notes(self) -> None:
        for title, by_text in (
            ("Not seen", hosts.hosts_by_text(self._hosts, lambda host: host.gaps)),
            ("Notes", hosts.hosts_by_text(self._hosts, lambda host: host.notes)),
        ):
            if by_text:
                self._page.heading(title)
            for text, labels in self._first(list(by_text.items()), _MOST_LINES, "line"):
                names_it = len(labels) == 1 and text.startswith(f"{labels[0]} ")
                self._page.say(text if names_it else f"{listing(labels, _MOST_NAMES)}: {text}", 2)

    def _section(self, section: Section) -> None:
        rule, size = section.rule, ", ".join(filter(None, (str(len(section.members)), self._fails(section))))
        self._page.heading(f"{section.standing} {rule.name}: {section.title} ({size})", section.standing)
        for index, cause in enumerate(section.causes):
            if index:
                self._page.blank()
            self._cause(cause)

    def _cause(self, cause: Cause) -> None:
        page, first = self._page, cause.groups[0].first
        is_told_once = len(cause.groups) > 1 and all(_told(group) == _told(cause.groups[0]) for group in cause.groups)
        if is_told_once:
            page.say(f"In each case, {_told(cause.groups[0])}", 2)
        most_pods = _MOST_PODS if (self._is_fleet or self._report.plan) and not self._show_all else None
        for group in self._first(cause.groups, _MOST_LINES if self._is_fleet else len(cause.groups), "case"):
            subjects = group.subjects(is_fleet=self._is_fleet, most=most_pods)
            for subject in subjects:
                page.say(subject, 2, hang=4)
            if not is_told_once:
                page.say(_told(group), 4 if subjects else 2)
        if not cause.fault:
            return
        if first.evidence:
            whose = "Evidence" if len(cause.groups) == len(cause.groups[0].members) == 1 else "Evidence of the first"
            where = f" on {cause.groups[0].hosts[0]}" if self._is_fleet else ""
            page.say(f"{whose}: {first.evidence[0].place}{where}", 2)
        if not self._report.plan and (days := _days_of(cause)):
            page.say(f"Seen on {listing(days)}", 2)
        self._remedy(cause.fault)

    def _remedy(self, fault: Fault) -> None:
        page = self._page
        page.say(f"Cause: {remedies.cause_of(fault)}", 2)
        if fault.id in self._remedied:
            page.say("Remedy: the same steps as above", 2)
            return
        self._remedied.add(fault.id)
        page.say("Remedy, if you want one:" if fault.severity == "info" else "Remedy:", 2)
        procedures, rest = remedies.first_procedures(fault, len(fault.hosts) if self._show_all else _MOST_PROCEDURES)
        for each in procedures:
            page.say(each.heading, 4)
            for text, command in each.steps:
                page.say(text, 4, hang=3)
                if command:
                    page.verbatim(command, 9)
        if rest:
            page.say(f"{rest}; --all lists them", 4)

    def _in_brief(self, section: Section) -> str:
        found = [finding for _, finding in section.members]
        workloads = [f"{each.namespace}/{each.workload}" for each in found if each.workload]
        where = f" on {count(len(section.hosts), 'host')}" if self._is_fleet else ""
        details = f"{listing(workloads, _MOST_NAMES)}{where}".strip()
        return f"{section.rule.title} ({details})" if details else section.rule.title

    def _moves(self) -> None:
        moves = headline.moves(self._report.comparison) if self._report.comparison else []
        if moves:
            self._page.heading("Changed since the baseline")
        for move in self._first(moves, _MOST_LINES, "change"):
            self._page.say(move, 2)

    def _skipped(self) -> None:
        rules = hosts.skipped_rules(self._hosts)
        if self._report.plan and not self._show_all:
            return  # no plan can run the rules that read the kernel
        if rules and not self._show_all:
            names = ", ".join(rules) if len(rules) <= 2 else count(len(rules), "rule")
            self._page.say(f"Skipped {names}{' on some hosts' if self._is_fleet else ''}; --all says why")
        elif self._show_all and (skips := hosts.hosts_by_text(self._hosts, hosts.skips_of)):
            self._page.heading("Skipped")
            for skip, labels in skips.items():
                self._page.say(f"{skip} (on {', '.join(labels)})" if len(labels) < len(self._hosts) else skip, 2)

    def _follow_up(self) -> None:
        wanting = [host for host in self._hosts if host.follow_up]
        if not wanting:
            return
        has_a_paste = any(host.method == Method.PASTE for host in wanting)
        if self._is_large and not self._show_all:
            self._page.say(
                f"--all prints the commands that would complete the evidence of {count(len(wanting), 'host')}"
            )
        elif not self._show_all and (self._report.verdict == "fail" or not has_a_paste):
            self._page.say("--all prints the commands that would complete this evidence")
        else:
            if not self._show_all:
                for host in wanting:
                    table_containers.add_assignments(self._page, host)
            for alike in findings.grouped(wanting, lambda host: host.follow_up):
                names = listing(host.name or "the host" for host in alike)
                self._page.heading(f"To complete this, run these on {names}, and scan their output. They only read.")
                for command in alike[0].follow_up:
                    self._page.verbatim(command, 2)


def _days_of(cause: Cause) -> list[str]:
    return sorted({host.taken_at[:10] for group in cause.groups for host, _ in group.members if host.taken_at})


def _told(group: Group) -> str:
    """Return a group's message, followed by its marks, such as [new]."""
    return group.first.message + "".join(f" [{mark}]" for mark in findings.marks_of(group.first))


def _settings(host: Host) -> str:
    known = [f"platform CPUs {host.cpus.platform} (from {host.platform_source})"] if host.cpus.platform else []
    if host.cpu_manager_policy:
        known.append(f"policy {host.cpu_manager_policy}")
    if host.checksum_valid:
        known.append("checksum valid")
    return ", ".join(known)


def _gaps(host: Host) -> list[str]:
    return [f"not seen: {gap}" for gap in host.gaps] if host.was_read else host.gaps
