"""What every format says first: is something wrong, what was proved, or what is missing?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.report import Report
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view import plan, sentences
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.findings import amounts, labels_of, tally
from cpuaudit.render.view.incomplete import shortfall
from cpuaudit.rules import RULES
from cpuaudit.text import count, distinct, in_natural_order, joined, listing, verb

_MOST_NAMES = 2  # more hosts than these are counted, not named


def headline(report: Report, faults: list[ListedFault]) -> str:
    """Return the sentences that follow the verdict."""
    if report.plan:
        return _about_a_plan(report)
    if report.verdict == "fail" and report.comparison:
        first = _why_the_gate_fails(report, [each for each in faults if each.is_open and each.fails])
    elif report.verdict == "fail":
        first = _why_the_scan_fails(report, [each for each in faults if each.is_open])
    elif report.verdict == "incomplete":
        first = shortfall(report).missing
    else:
        first = _what_was_proved(report)
    return ". ".join((first, *_what_remains(report, faults), *_limits(report))) + "."


def tells_it_all(report: Report, faults: list[ListedFault]) -> bool:
    """Return whether the headline has all that a list of the faults would say."""
    serious = [each for each in faults if each.standing != "info"]
    if len(serious) != 1 or len(serious[0].effects) > 1 or len(serious[0].hosts) > _MOST_NAMES:
        return False
    if report.plan:
        return len(report.hosts) == 1
    return report.verdict == "fail" and not report.comparison and not serious[0].since_when


def _about_a_plan(report: Report) -> str:
    has_nothing_else = not any(host.planned for host in report.hosts)
    if report.verdict == "incomplete" and (has_nothing_else or len(report.hosts) == 1 or report.problems):
        return f"{shortfall(report).missing}."
    is_only_a_restart = report.plan and not (report.plan.manifests or report.plan.settings)
    return f"{'after a restart' if is_only_a_restart else 'with this change'}, {plan.sentence(report)}."


def _why_the_scan_fails(report: Report, faults: list[ListedFault]) -> str:
    """Tell the one fault, or the worst of a few hosts'. A fleet's are only counted, so that none hides another."""
    where = _where_among(report, labels_of(member for each in faults for member in each.members))
    worst, *other_effects = faults[0].effects
    others = len(faults) - 1
    if not others and not other_effects:
        return f"{worst.sentence} on {where}"
    if others and len(report.hosts) <= _MOST_NAMES:
        more = f"there {verb(others, 'is', 'are')} {count(others, 'more fault')}"
        return f"{worst.sentence} on {_where(worst.hosts)}, and {more}"
    return f"{count(len(faults), 'fault')} on {where}"


def _why_the_gate_fails(report: Report, faults: list[ListedFault]) -> str:
    """Tell the one fault that fails the gate, or count those that do. A fault need not fail on all of its hosts."""
    failing = [member for each in faults for member in each.members if member.finding.fails]
    hosts = labels_of(failing)
    where = _where_among(report, hosts)
    if len(faults) > 1 or len(effects := sentences.effects(failing)) > 1:
        return f"{count(len(faults), 'fault')} {verb(len(faults), 'fails', 'fail')} the gate, on {where}"
    if _MOST_NAMES < len(hosts) < len(faults[0].hosts):
        return f"{effects[0].sentence}, which fails the gate on {len(hosts)} of its {len(faults[0].hosts)} hosts"
    return f"{effects[0].sentence} on {where}"


def _what_was_proved(report: Report) -> str:
    standings = {finding.standing for finding in report.findings}
    if report.fail_on == "never" and standings & {"error", "warning"}:
        return "nothing fails, because --fail-on is never"
    if report.chosen_faults:
        return "nothing in this part fails"
    if report.comparison:
        new = {each.standing for each in report.findings if each.change == "new"}
        if "warning" in new:
            return "no new errors"
        return "nothing that is new fails" if new else "nothing new"
    where = _where(in_natural_order(host.label for host in report.hosts if host.status == "audited"))
    if any(RULES[each.rule].shown.on_platform for each in report.findings):
        is_waived = any(each.waiver and each.severity == "error" for each in report.findings)
        inside = f" in namespace {listing(report.namespaces)}" if report.namespaces else ""
        return f"no errors{inside} on {where}{', apart from waived ones' if is_waived else ''}"
    whose = f"container in namespace {listing(report.namespaces)} is wrongly" if report.namespaces else "application is"
    return f"no {whose} pinned to platform CPUs on {where}"


def _what_remains(report: Report, faults: list[ListedFault]) -> Iterator[str]:
    """Yield a sentence on the findings that do not fail. In a scan that fails, the headline has counted them."""
    if report.verdict == "fail" and not report.comparison:
        return
    remaining = [finding for finding in report.findings if finding.is_open and not finding.fails]
    waived = sum(finding.standing == "waived" for finding in report.findings) if report.verdict == "pass" else 0
    parts = [
        *amounts((each for each in remaining if each.change != "unchanged"), "new" if report.comparison else ""),
        *amounts((each for each in remaining if each.change == "unchanged"), "known"),
        *([count(waived, "waived finding")] if waived else []),
    ]
    if parts:
        yield f"{joined(parts)} {verb(len(remaining) + waived, 'remains', 'remain')}"
    if spread := sum(each.is_open and each.has_spread for each in faults):
        yield f"{count(spread, 'known fault')} {verb(spread, 'has', 'have')} spread"


def _limits(report: Report) -> Iterator[str]:
    audited = [host for host in report.hosts if host.status == "audited"]
    without_kernel = in_natural_order(host.label for host in audited if not host.has_kernel_evidence)
    if report.verdict == "pass" and without_kernel:
        where = "" if len(without_kernel) == len(audited) else f" on {_where(without_kernel)}"
        yield f"Only kubelet's assignments were checked{where}"
    if len(report.hosts) == 1:
        return
    if report.verdict != "incomplete" and (failed := sum(host.status == "failed" for host in report.hosts)):
        yield f"{count(failed, 'host')} could not be read"
    offline = distinct(host.system_or_label for host in host_view.by_name(report.hosts) if host.status == "offline")
    if offline:
        yield f"{count(len(offline), 'subcloud')} {verb(len(offline), 'is', 'are')} offline: {listing(offline, 3)}"
    if missing := [host.label for host in host_view.by_name(report.hosts) if host.status == "missing"]:
        yield f"{count(len(missing), 'host')} {verb(len(missing), 'is', 'are')} missing: {listing(missing, 3)}"


def _where(labels: list[str]) -> str:
    return joined(labels) if len(labels) <= _MOST_NAMES else count(len(labels), "host")


def _where_among(report: Report, labels: list[str]) -> str:
    """Name a few hosts, or count them, as in `390 of 400 hosts`."""
    if _MOST_NAMES < len(labels) < len(report.hosts):
        return f"{len(labels)} of {len(report.hosts)} hosts"
    return _where(in_natural_order(labels))


def next_step(report: Report) -> str | None:
    """Return the one thing to do about an incomplete result."""
    return shortfall(report).next_step if report.verdict == "incomplete" else None


def other_problems(report: Report) -> list[str]:
    """Return the problems that the headline does not give."""
    return report.problems[1:] if report.verdict == "incomplete" else report.problems


def counts(report: Report) -> list[str]:
    """Return the sentences that count a report's findings, containers and hosts."""
    found = f"Findings: {tally(report.findings) if report.findings else 'none'}. {host_view.judged_of(report.hosts)}"
    if len(report.hosts) == 1:
        return [f"{found}; {host_view.statuses(report.hosts)}."]
    return [f"{host_view.fleet_sentence(report)}.", f"{found}."]


def last_line(report: Report) -> str:
    """The verdict again, which must make sense to someone who reads nothing else."""
    parts = [tally(report.findings), host_view.statuses(report.hosts)]
    if report.verdict == "incomplete":
        parts.insert(0, "nothing was proved")
    elif report.verdict == "pass" and report.findings:
        parts.insert(0, "nothing fails")
    if report.plan:
        parts.append("a plan, so nothing was changed")
    if report.is_part:
        parts.append(f"only {part_in_words(report)}")
    return f"{report.verdict.upper()}: {'; '.join(parts)}"


def part_in_words(report: Report) -> str:
    """Name the part that a result was cut down to, as in `system subcloud3 and namespace ran`."""
    chosen = {"fault": report.chosen_faults, "system": report.systems, "namespace": report.namespaces}
    return joined(f"{noun}{'s' * (len(names) > 1)} {listing(names)}" for noun, names in chosen.items() if names)
