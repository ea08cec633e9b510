"""What every format says first: is something wrong, what was proved, or what is missing?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.report import Report
from cpuaudit.render.view import gaps, plan
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.findings import amounts, tally
from cpuaudit.rules import RULES
from cpuaudit.text import count, distinct, in_natural_order, joined, listing, verb

_FEW_HOSTS = 2  # more than these are counted, not named


def headline(report: Report, faults: list[ListedFault]) -> str:
    """Return the sentences that follow the verdict."""
    if report.plan:
        return _about_a_plan(report)
    if report.verdict == "fail":
        first = _why_it_fails(report, [each for each in faults if each.is_open])
    elif report.verdict == "incomplete":
        first = cause_of_incomplete(report)
    else:
        first = _what_was_proved(report)
    return ". ".join((first, *_what_remains(report, faults), *_limits(report))) + "."


def tells_it_all(report: Report, faults: list[ListedFault]) -> bool:
    """Return whether the headline has all that a list of the faults would say."""
    serious = [each for each in faults if each.standing != "info"]
    is_one_fault = len(serious) == 1 and len(serious[0].hosts) <= _FEW_HOSTS
    return bool(report.plan) or (report.verdict == "fail" and is_one_fault and not report.comparison)


def _about_a_plan(report: Report) -> str:
    has_nothing_else = not any(host.planned for host in report.hosts)
    if report.verdict == "incomplete" and (has_nothing_else or len(report.hosts) == 1 or report.problems):
        return f"{cause_of_incomplete(report)}."
    is_only_a_restart = report.plan and not (report.plan.manifests or report.plan.settings)
    return f"{'after a restart' if is_only_a_restart else 'with this change'}, {plan.sentence(report)}."


def _why_it_fails(report: Report, faults: list[ListedFault]) -> str:
    """Tell the one fault, or the worst of a few hosts'. A fleet's are only counted, so that none hides another."""
    if report.comparison:
        faults = [each for each in faults if each.fails]
    hosts = in_natural_order({id(host): host.label for each in faults for host, _ in each.members}.values())
    where = _where(hosts)
    if _FEW_HOSTS < len(hosts) < len(report.hosts):
        where = f"{len(hosts)} of {len(report.hosts)} hosts"
    if len(faults) == 1:
        return f"{faults[0].symptom} on {where}"
    if len(report.hosts) <= _FEW_HOSTS and not report.comparison:
        others = f"there {verb(len(faults) - 1, 'is', 'are')} {count(len(faults) - 1, 'more fault')}"
        return f"{faults[0].symptom} on {_where(faults[0].hosts)}, and {others}"
    return f"{count(len(faults), 'fault')} {'fail the gate, ' if report.comparison else ''}on {where}"


def _what_was_proved(report: Report) -> str:
    standings = {finding.standing for finding in report.findings}
    if report.fail_on == "never" and standings & {"error", "warning"}:
        return "nothing fails, because --fail-on is never"
    if report.comparison:
        has_new = any(each.is_open and each.change == "new" for each in report.findings)
        return "no new errors" if has_new else "nothing new"
    where = _where(in_natural_order(host.label for host in report.hosts if host.status == "audited"))
    has_misplaced = any(RULES[each.rule].shown.on_platform for each in report.findings)
    if has_misplaced or report.chosen_faults:
        is_waived = any(each.waiver and each.severity == "error" for each in report.findings)
        return f"no errors on {where}{', apart from waived ones' if is_waived else ''}"
    whose = f"container in namespace {listing(report.namespaces)} is wrongly" if report.namespaces else "application is"
    return f"no {whose} pinned to platform CPUs on {where}"


def _what_remains(report: Report, faults: list[ListedFault]) -> Iterator[str]:
    """Yield a sentence on the findings that do not fail. In a scan that fails, the headline has counted them."""
    if report.verdict == "fail" and not report.comparison:
        return
    remaining = [finding for each in faults if each.is_open and not each.fails for _, finding in each.members]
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
    offline = distinct(
        host.system or host.label for host in host_view.by_name(report.hosts) if host.status == "offline"
    )
    if offline:
        yield f"{count(len(offline), 'subcloud')} {verb(len(offline), 'is', 'are')} offline: {listing(offline, 3)}"


def _where(labels: list[str]) -> str:
    return joined(labels) if len(labels) <= _FEW_HOSTS else count(len(labels), "host")


def cause_of_incomplete(report: Report) -> str:
    """Say what is missing from a result that proves nothing."""
    return _missing_and_step(report)[0]


def next_step(report: Report) -> str | None:
    """Return the one thing to do about an incomplete result."""
    return f"Next{_missing_and_step(report)[1]}." if report.verdict == "incomplete" else None


def other_problems(report: Report) -> list[str]:
    """Return the problems that the headline does not give."""
    return report.problems[1:] if report.verdict == "incomplete" else report.problems


def _missing_and_step(report: Report) -> tuple[str, str]:
    if report.problems:
        cause, step = gaps.cause_and_step(report.problems[0])
        return cause, f": {step or 'run it again'}"
    unproved = [host for host in report.hosts if host_view.is_unproved(host)]
    if gap := gaps.most_pressing(unproved):
        first = gap.hosts[0]
        cause = gaps.with_label(first, gaps.cause_and_step(first.gaps[0])[0])
        if len(unproved) > 1:
            how = "audited in full" if any(host.was_read for host in unproved) else "read"
            cause = f"{len(unproved)} of {len(report.hosts)} hosts could not be {how}"
        whose = f", for {listing(gap.labels, 1)}" if len(report.hosts) > 1 else ""
        return cause, f"{whose}: {gaps.step_for(first)}"
    if unchecked := sum(finding.change == "unchecked" for finding in report.findings):
        cause = f"{count(unchecked, 'finding')} of the baseline could not be checked again"
        return cause, ": check again while those pods run, with the evidence and options that the baseline had"
    reasons = distinct(filter(None, (host.not_applicable_because for host in report.hosts)))
    cause, step = gaps.cause_and_step(reasons[0] if reasons else "each is offline or gone")
    return f"no host was audited: {cause}", f": {step or 'scan a host that runs applications'}"


def counts(report: Report) -> list[str]:
    """Return the sentences that count a report's findings, containers and hosts."""
    found = f"Findings: {tally(report.findings) if report.findings else 'none'}. {host_view.judged_of(report.hosts)}"
    if len(report.hosts) == 1:
        return [f"{found}; {host_view.statuses(report.hosts)}."]
    return [f"{host_view.fleet_sentence(report.hosts)}.", f"{found}."]


def last_line(report: Report) -> str:
    """The verdict again, which must make sense to someone who reads nothing else."""
    parts = [tally(report.findings), host_view.statuses(report.hosts)]
    if report.verdict == "incomplete":
        parts.insert(0, "nothing was proved")
    elif report.verdict == "pass" and any(each.is_open for each in report.findings):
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
