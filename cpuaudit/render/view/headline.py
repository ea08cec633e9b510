"""What every format says first: is something wrong, where, and how much was seen?"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from cpuaudit.model.report import Comparison, Host, Report
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view import plan
from cpuaudit.render.view.findings import Section, distinct, grouped, mid_sentence, pod_of, sections, tally
from cpuaudit.text import count, listing, verb


def headline(report: Report) -> str:
    """The most urgent fault, and how many others there are. Then what limits the verdict."""
    if report.plan:
        return _about_a_plan(report)
    faults = [section for section in sections(report) if section.standing in ("error", "warning")]
    if report.verdict == "fail":
        first = "; ".join((_describe(faults[0]), *_other_faults(report, faults[0])))
    elif report.verdict == "incomplete":
        first = why_incomplete(report)
    else:
        first = _why_it_passes(report, faults)
    return "; ".join((first, *_limits(report)))


def _about_a_plan(report: Report) -> str:
    has_nothing_else = not any(host.planned for host in report.hosts)
    if report.verdict == "incomplete" and (has_nothing_else or len(report.hosts) == 1):
        return why_incomplete(report)
    is_only_a_restart = report.plan and not (report.plan.manifests or report.plan.settings)
    return f"{'After a restart' if is_only_a_restart else 'With this change'}, {plan.sentence(report)}"


def counts(report: Report) -> str:
    """Sum up a report, as in `17 errors; 17 containers judged, 13 unnamed; 1 host partial`."""
    return f"{tally(report.findings)}; {coverage(report)}; {host_view.statuses(report.hosts)}"


def last_line(report: Report) -> str:
    """The verdict again, which must make sense to someone who reads nothing else."""
    parts = [tally(report.findings), host_view.statuses(report.hosts)]
    if report.verdict == "incomplete":
        parts.insert(0, "nothing was proved" if report.plan else "too little was seen")
    elif report.verdict == "pass" and any(finding.is_open for finding in report.findings):
        parts.insert(0, "no finding fails")
    if report.plan:
        parts.append("a plan, so nothing was changed")
    if report.namespaces:
        parts.append(f"only in {listing(report.namespaces)}")
    return f"{report.verdict.upper()}: {'; '.join(parts)}"


def coverage(report: Report) -> str:
    judged = _judged(report)
    unnamed = sum(len(host.unnamed) for host in report.hosts)
    return f"{judged}, {unnamed} unnamed" if unnamed else judged


def _judged(report: Report) -> str:
    return f"{count(sum(len(host.judged) for host in report.hosts), 'container')} judged"


def _describe(section: Section) -> str:
    """One section as a sentence."""
    rule, findings = section.rule, [finding for _, finding in section.members]
    where = _where(section.hosts)
    pods = list({(id(host), pod_of(finding)): finding for host, finding in section.members if finding.pod}.values())
    subject = (
        f"{count(len(pods), 'pod')} of {_both_or_count(distinct(each.namespace or '' for each in pods), 'namespace')}"
    )
    if rule.pod_headline and pods:
        lists = distinct(finding.cpus.in_words if finding.cpus else "CPUs" for finding in findings)
        is_some_threads = all(each.severity == "warning" and each.witness == "masks" for each in findings)
        how = verb(len(pods), "has threads", "have threads") if is_some_threads else verb(len(pods), "is", "are")
        return f"{subject} {how} {rule.pod_headline.format(cpus=lists[0] if len(lists) == 1 else 'CPUs')} on {where}"
    sentence = f"On {where}, {mid_sentence(section.title)}"
    if not pods:
        return sentence
    return f"{sentence} ({listing(map(pod_of, pods)) if len(pods) <= 2 else subject})"


def _other_faults(report: Report, named: Section) -> Iterator[str]:
    named_ids = {cause.fault.id for cause in named.causes if cause.fault}
    if others := [fault for fault in report.faults if fault.severity != "info" and fault.id not in named_ids]:
        hosts = count(len({label for fault in others for label in fault.hosts}), "host")
        where = f", on {hosts}" if len(report.hosts) > 1 else ""
        yield f"there {verb(len(others), 'is', 'are')} {count(len(others), 'other fault')}{where}"


def _why_it_passes(report: Report, faults: list[Section]) -> str:
    if report.comparison and report.comparison.proved:
        return report.comparison.proved
    if faults:
        found = tally(finding for section in faults for _, finding in section.members)
        if faults[0].standing == "warning":
            return f"No errors, and {found}. {_describe(faults[0])}"
        return (
            f"No finding fails, though there {verb(len(report.findings), 'is', 'are')} {found}. {_describe(faults[0])}"
        )
    judged = _judged(report)
    where = _where(host.label for host in report.hosts if host.status == "audited")
    if any(finding.standing == "waived" for finding in report.findings):
        return f"{judged} on {where}: every fault found is waived"
    basis = judged if any(host.containers for host in report.hosts) else "kubelet has pinned no container"
    return f"No application is pinned to platform CPUs on {where}: {basis}"


def _limits(report: Report) -> Iterator[str]:
    if report.namespaces:
        yield f"this covers only the namespace {listing(report.namespaces)}"
    audited = [host for host in report.hosts if host.status == "audited"]
    without_kernel = [host.label for host in audited if not host.has_kernel_evidence]
    if report.verdict == "pass" and without_kernel:
        where = "" if len(without_kernel) == len(audited) else f" on {_where(without_kernel)}"
        yield f"only kubelet's assignments were checked{where}"
    if len(report.hosts) > 1:
        if failed := sum(host.status == "failed" for host in report.hosts):
            yield f"{failed} of {len(report.hosts)} hosts {verb(failed, 'was', 'were')} not seen"
        if offline := distinct(host.system or host.label for host in report.hosts if host.status == "offline"):
            yield f"{count(len(offline), 'subcloud')} {verb(len(offline), 'is', 'are')} offline: {listing(offline, 3)}"


def why_incomplete(report: Report) -> str:
    if report.problems:
        return report.problems[0]
    if unchecked := [finding for finding in report.findings if finding.change == "unchecked"]:
        findings = count(len(unchecked), "finding")
        return f"{findings} of the baseline could not be checked again, since a host or some evidence is missing"
    unproved = [host for host in host_view.worst_first(report.hosts) if host_view.is_unproved(host)]
    others = f" (and {count(len(unproved) - 1, 'more host')})" if len(unproved) > 1 else ""
    if unproved:
        return cause_of(unproved[0]) + others
    reasons = distinct(filter(None, (host.not_applicable_because for host in report.hosts)))
    return f"no host was audited: {reasons[0] if reasons else 'none is left'}"


def cause_of(host: Host) -> str:
    cause = host.gaps[0] if host.gaps else host.status
    names_it = cause.startswith(f"{host.label} ") or (host.name is None and host.source in cause)
    return cause if names_it else f"{host.label}: {cause}"


def _where(labels: Iterable[str]) -> str:
    return _both_or_count(list(labels), "host")


def _both_or_count(names: list[str], noun: str) -> str:
    return " and ".join(names) if len(names) <= 2 else count(len(names), noun)


def gate_reason(report: Report) -> str:
    """Why `check` failed or passed."""
    if reasons := list(_reasons_for_failing(report)):
        return f"The gate failed because of {' and '.join(reasons)}."
    if report.verdict == "incomplete":
        return "The gate did not pass: no finding fails, but not everything was seen."
    if report.fail_on == "never":
        return "The gate passed because --fail-on is never."
    kinds = "error" if report.fail_on == "error" else "error or warning"
    scoped = ", or within the scope" if report.comparison and report.comparison.scope else ""
    waived = ", apart from waived ones" if any(each.standing == "waived" for each in report.findings) else ""
    return f"The gate passed because no {kinds} is new{scoped}{waived}."


def _reasons_for_failing(report: Report) -> Iterator[str]:
    failing = [finding for finding in report.findings if finding.fails]
    known = [finding for finding in failing if finding.change != "new"]
    if new := [finding for finding in failing if finding.change == "new"]:
        yield f"what is new ({tally(new)})"
    if old := [finding for finding in known if not finding.is_outage]:
        yield f"what is still there within the scope ({tally(old)})"
    if any(finding.is_outage for finding in known):
        yield "a kubelet that is still down"


def gate_facts(report: Report, comparison: Comparison) -> dict[str, str]:
    """What `check` compared, by label."""
    changes = Counter(finding.change for finding in report.findings)
    infos = sum(finding.severity == "info" for finding in report.findings)
    info = f"; {infos} of these {verb(infos, 'is', 'are')} only info" if infos else ""
    taken = ", of unknown date"
    if comparison.baseline_taken_at:
        taken = f", taken {comparison.baseline_taken_at}"
    elif comparison.baseline_file_time:
        taken = f", a file dated {comparison.baseline_file_time}"
    return {
        "Baseline": f"{comparison.baseline}{taken}" if comparison.baseline else "none, so every finding is new",
        "Scope": f"{comparison.scope}, whose old findings fail too"
        if comparison.scope
        else "no --app or --namespace, so only new findings fail",
        "Findings": ", ".join(f"{changes[change]} {change}" for change in ("new", "unchanged", "fixed", "unchecked"))
        + (f", {changes['removed']} removed" if changes["removed"] else "")
        + info,
    }


def moves(comparison: Comparison) -> list[str]:
    """What has changed since the baseline, a sentence each. Hosts or containers that changed alike share one."""
    moved_on = comparison.moved_on or {}
    sentences = []
    for alike in grouped(
        comparison.differences, lambda each: (each.what, each.before, each.after, *moved_on.get(each.subject, ()))
    ):
        first, subjects = alike[0], ", ".join(each.subject for each in alike)
        where = f" on {', '.join(moved_on[first.subject])}" if moved_on.get(first.subject) else ""
        sentences.append(f"{subjects}: {first.what} was {first.before}, is now {first.after}{where}")
    return sentences
