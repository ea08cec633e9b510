"""What is said of a `check`: why it passed or failed, what it compared, and what has changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from cpuaudit.model.comparison import Comparison
from cpuaudit.model.report import Report
from cpuaudit.render.view.ages import change_in_words
from cpuaudit.render.view.findings import amounts
from cpuaudit.render.view.remarks import time_in_words
from cpuaudit.text import grouped, joined, listing

_MOST_SUBJECTS = 5


def reason(report: Report) -> str:
    """Say why `check` failed or passed."""
    if reasons := list(_reasons_for_failing(report)):
        return f"The gate failed because of {joined(reasons)}."
    if report.verdict == "incomplete":
        return "The gate did not pass: nothing fails, but not everything could be checked."
    if report.fail_on == "never":
        return "The gate passed because --fail-on is never."
    kinds = "error" if report.fail_on == "error" else "error or warning"
    scoped = f", or is in {report.comparison.scope}" if report.comparison and report.comparison.scope else ""
    waived = ", apart from waived ones" if any(each.standing == "waived" for each in report.findings) else ""
    return f"The gate passed because no {kinds} is new{scoped}{waived}."


def _reasons_for_failing(report: Report) -> Iterator[str]:
    failing = [finding for finding in report.findings if finding.fails]
    known = [finding for finding in failing if finding.change != "new"]
    yield from amounts((finding for finding in failing if finding.change == "new"), "new")
    scope = report.comparison and report.comparison.scope
    for amount in amounts((finding for finding in known if not finding.is_outage), "known"):
        yield f"{amount} in {scope or 'the namespaces that it was given'}"
    if any(finding.is_outage for finding in known):
        yield "a kubelet that is still down"


def facts(report: Report, comparison: Comparison) -> dict[str, str]:
    """Return what `check` compared, by label."""
    found = {"Baseline": _baseline(comparison), "Scope": "no --app or --namespace, so only new findings fail"}
    if comparison.scope:
        found["Scope"] = f"{comparison.scope}, where known findings fail too"
    if comparison.proved:
        found["Proved"] = comparison.proved
    changes = Counter(finding.change for finding in report.findings if finding.is_open)
    if changes:
        found["Errors and warnings"] = f"{changes['new']} new, {changes['unchanged']} known"
    return found


def _baseline(comparison: Comparison) -> str:
    if not comparison.baseline:
        return "none, so every finding is new"
    if comparison.history:
        return f"each host's last good reading in {comparison.history}"
    name = listing(comparison.baseline.split(", "), 3)
    if comparison.baseline_taken_at:
        return f"{name}, read {time_in_words(comparison.baseline_taken_at)}"
    if comparison.baseline_file_time:
        return f"{name}, a file dated {time_in_words(comparison.baseline_file_time)}"
    return f"{name}, of unknown date"


def moves(comparison: Comparison) -> list[str]:
    """Return a sentence for each change since the baseline. Hosts or containers that changed alike share one."""
    sentences = []
    for alike in grouped(comparison.differences, change_in_words):
        hosts = [label for each in alike for label in (comparison.moved_on or {}).get(each.subject, ())]
        where = f" on {listing(hosts, _MOST_SUBJECTS)}" if hosts else ""
        subjects = listing((each.subject for each in alike), _MOST_SUBJECTS)
        sentences.append(f"{subjects}: {change_in_words(alike[0])}{where}")
    return sentences
