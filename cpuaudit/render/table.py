"""The default output: the verdict, a line for each fault, what could not be read, then each fault in full."""

from __future__ import annotations

from cpuaudit.model.method import Method
from cpuaudit.model.report import Host, Report
from cpuaudit.render import table_containers, table_faults, table_plan
from cpuaudit.render.layout import TextPage
from cpuaudit.render.view import faults, gaps, gate, headline, hosts, nights, plan, remarks, sentences
from cpuaudit.text import count, grouped, listing

_FEW_HOSTS = 3  # more than these are summarised
_MOST_NAMES = 3
_MOST_PLANNED_HOSTS = 8
_MOST_LINES = 20
_MOST_NOTES = 8


def render(report: Report, *, show_all: bool = False, width: int = 80, colour: bool = False) -> str:
    return _Table(report, TextPage(width, colour, show_all=show_all)).text()


def on_hosts(report: Report, width: int) -> str:
    """Return the table without its verdict and its faults, for a page whose script is blocked."""
    return _Table(report, TextPage(width, show_all=len(report.hosts) <= _FEW_HOSTS)).text_on_hosts()


class _Table:
    """Writes one report on a page."""

    def __init__(self, report: Report, page: TextPage) -> None:
        self._report, self._page, self._show_all = report, page, page.show_all
        self._hosts, self._faults = hosts.worst_first(report.hosts), faults.listed(report)
        self._is_fleet, self._is_large = len(self._hosts) > 1, len(self._hosts) > _FEW_HOSTS

    def text(self) -> str:
        report, page = self._report, self._page
        if nights.is_quiet(report, self._faults) and not self._show_all:
            for line, tone in zip(nights.in_three_lines(report, self._faults), (report.verdict, None, None)):
                page.verbatim(line, tone=tone)
            return str(page)
        self._opening()
        self._before_the_faults()
        for each in self._faults:
            if self._show_all or ((each.is_open or each.standing == "waived") and not self._is_old_news(each)):
                table_faults.add_in_full(page, each, report)
        self._after_the_faults()
        page.blank()
        page.verbatim(headline.last_line(report), tone=report.verdict)
        return str(page)

    def text_on_hosts(self) -> str:
        self._before_the_faults()
        self._after_the_faults()
        return str(self._page)

    def _before_the_faults(self) -> None:
        if self._is_large and self._report.plan:
            self._outcomes()
        if self._is_large:
            self._shared_gaps("Hosts that could not be read", gaps.of_unread(self._hosts))
        self._outliers()
        if not self._is_large:
            self._each_host()

    def _after_the_faults(self) -> None:
        report, page = self._report, self._page
        if not nights.is_nightly(report):
            self._moves()
        if self._is_large and self._show_all:
            self._each_host()
        elif self._is_large:
            self._shared_gaps("Gaps in the evidence", gaps.of_read(self._hosts))
            self._notes()
        page.blank()
        if not self._show_all:
            table_faults.add_info(page, self._faults, is_fleet=self._is_fleet)
        self._skipped()
        if self._show_all:
            for host in self._hosts:
                table_containers.add(page, host, with_pools=report.has_whole_hosts)
        self._follow_up()

    def _opening(self) -> None:
        report, page = self._report, self._page
        sentence = headline.headline(report, self._faults)
        page.say(f"{report.verdict.upper()}: {sentence}", tone=report.verdict)
        for line in filter(None, (headline.next_step(report), remarks.about_the_part(report))):
            page.say(line)
        if nights.is_nightly(report):
            self._changes_first()
        elif not headline.tells_it_all(report, self._faults):
            table_faults.add_list(page, self._faults, is_fleet=self._is_fleet)
        for line in (*headline.counts(report), remarks.when_read(report.hosts)):
            page.say(line)
        if report.plan:
            page.say(f"The plan: {plan.change_in_words(report.plan)}")
        for line in (*headline.other_problems(report), *remarks.about_waivers(report)):
            page.say(line, tone="warning")
        for note in page.first(report.notes, _MOST_NOTES, "note"):
            page.say(f"Note: {note}")
        if report.comparison:
            page.heading(gate.reason(report))
            for label, fact in gate.facts(report, report.comparison).items():
                page.say(f"{label}: {fact}", 2)

    def _is_old_news(self, fault: faults.ListedFault) -> bool:
        """Return whether a nightly report only lists a fault, since an earlier one gave its evidence and steps."""
        return nights.is_nightly(self._report) and not fault.fails and not nights.change_of(fault)

    def _changes_first(self) -> None:
        page = self._page
        page.say(nights.summary(self._report, self._faults))
        table_faults.add_list(
            page, [each for each in self._faults if not self._is_old_news(each)], is_fleet=self._is_fleet
        )
        for line in nights.about_hosts(self._report):
            page.say(line)
        self._moves()
        if known := [each for each in self._faults if self._is_old_news(each) and each.standing != "info"]:
            page.heading("As before" if self._show_all else "As before; --all has their evidence and steps")
            table_faults.add_list(page, known, is_fleet=self._is_fleet)
        page.blank()

    def _outcomes(self) -> None:
        table_plan.add_outcomes(self._page, self._report)
        if self._show_all:
            return
        changed = [host for host in self._hosts if plan.changed_pods(host)]
        if len(changed) > _MOST_PLANNED_HOSTS:
            self._page.say("--all shows where each pod would run")
            for text, labels in hosts.hosts_by_text(self._hosts, lambda host: plan.doubts(host.planned or [])).items():
                self._page.say(f"On {listing(labels, _MOST_NAMES)}, {text}")
            return
        for host in changed:
            self._page.heading(host.label)
            table_plan.add_host(self._page, host)

    def _outliers(self) -> None:
        if self._report.outliers:
            self._page.heading("Hosts with unusual settings")
        for outlier in self._page.first(self._report.outliers, _MOST_LINES, "setting"):
            most = len(outlier.hosts) if self._show_all else remarks.MOST_OUTLIERS
            self._page.say(remarks.about_outlier(outlier, most), 2)

    def _each_host(self) -> None:
        for host in self._hosts:
            judged = f", {hosts.judged_of([host])}" if host.containers else ""
            self._page.heading(f"{host.label}: {hosts.status_of(host)}{judged}", hosts.standing_of(host))
            when = remarks.when_read([host]) if self._is_fleet and host.taken_at and host.was_read else ""
            for line in (_settings(host), when, *_gaps(host), *(f"note: {note}" for note in host.notes)):
                self._page.say(line, 2)
            table_plan.add_host(self._page, host)

    def _shared_gaps(self, title: str, shared: list[gaps.SharedGap]) -> None:
        if shared:
            self._page.heading(title)
        for gap in self._page.first(shared, _MOST_LINES, "cause"):
            if len(gap.hosts) == 1:
                self._page.say(gaps.with_label(gap.hosts[0], gap.texts[0]), 2)
                continue
            most = len(gap.hosts) if self._show_all else _MOST_NAMES
            self._page.say(sentences.hosts_in_words(gap.labels, most), 2, hang=4)
            self._page.say(gap.example, 4)

    def _notes(self) -> None:
        by_text = hosts.hosts_by_text(self._hosts, lambda host: host.notes)
        if by_text:
            self._page.heading("Notes")
        for text, labels in self._page.first(list(by_text.items()), _MOST_LINES, "note"):
            self._page.say(f"{listing(labels, _MOST_NAMES)}: {text}", 2)

    def _moves(self) -> None:
        moves = gate.moves(self._report.comparison) if self._report.comparison else []
        if moves:
            self._page.heading("Changed since the baseline")
        for move in self._page.first(moves, _MOST_LINES, "change"):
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
            for alike in grouped(wanting, lambda host: host.follow_up):
                names = listing(host.name or "the host" for host in alike)
                self._page.heading(f"To complete this, run these on {names}, and scan their output. They only read.")
                for command in alike[0].follow_up:
                    self._page.verbatim(command, 2)


def _settings(host: Host) -> str:
    known = [f"platform CPUs {host.cpus.platform} (from {host.platform_source})"] if host.cpus.platform else []
    if host.cpu_manager_policy:
        known.append(f"CPU manager policy {host.cpu_manager_policy}")
    if host.checksum_valid:
        known.append("checksum valid")
    return ", ".join(known)


def _gaps(host: Host) -> list[str]:
    return [f"gap: {gap}" for gap in host.gaps] if host.was_read else host.gaps
