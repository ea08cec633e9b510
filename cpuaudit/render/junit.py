"""JUnit XML: a suite for each host, and a case for each rule."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.render.view import plan
from cpuaudit.render.view.findings import marks_of
from cpuaudit.render.view.headline import why_incomplete
from cpuaudit.render.view.hosts import is_unproved
from cpuaudit.rules import HOST_RULES, MAIN_RULE, RULES, faults
from cpuaudit.rules.changes import lost_pinning
from cpuaudit.text import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="cpuaudit")
    rules = list(RULES) if report.comparison else [each.name for each in HOST_RULES]
    if report.plan:
        rules.append(lost_pinning.name)
    for host in report.hosts:
        suite = SubElement(root, "testsuite", name=printable(host.label))
        excused = host.unreachable and report.verdict == "pass"  # by --allow-unreachable
        for rule in rules:
            _outcome(_case(suite, rule), host, rule, excused=excused)
        if report.plan:
            remarks = (plan.restart_in_words(host), *plan.doubts(host.planned or []), *host.notes)
            SubElement(suite, "system-out").text = "\n".join(map(printable, filter(None, remarks)))
    # A CI server reads only the cases, so an incomplete run must show as one.
    unexplained = report.verdict == "incomplete" and root.find(".//error") is None
    unused = [*report.unused_waivers, *report.unused_policy_entries]
    of_the_run = Element("testsuite", name="cpuaudit")
    if report.problems or unexplained:
        _add(_case(of_the_run, "coverage"), "error", report.problems or [why_incomplete(report)])
    if unused:
        _add(_case(of_the_run, "policy"), "skipped", unused)
    if len(of_the_run):
        root.append(of_the_run)
    for element in (root, *root):
        element.attrib.update({key: str(len(element.findall(f".//{tag}"))) for key, tag in _TOTALS.items()})
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)


def _outcome(case: Element, host: Host, rule: str, *, excused: bool) -> None:
    findings = [finding for finding in host.findings if finding.rule == rule]
    if failing := [finding for finding in findings if finding.fails]:
        _add(case, "failure", [*map(_line, failing), *_remedies(host, failing)])
    elif excused:
        _add(case, "skipped", host.gaps)
    elif errors := _errors(host, rule, findings):
        _add(case, "error", errors)
    elif reason := _why_not_checked(host, rule):
        _add(case, "skipped", [reason])
    if others := [finding for finding in findings if not finding.fails]:
        SubElement(case, "system-out").text = "\n".join(printable(_line(finding)) for finding in others)


def _remedies(host: Host, findings: list[Finding]) -> Iterator[str]:
    for remedy in dict.fromkeys(faults.remedy_for(host, finding) for finding in findings):
        yield f"Cause: {remedy.title}"
        for step in remedy.steps:
            yield from filter(str.strip, (step.text, f"    {step.command}"))


def _errors(host: Host, rule: str, findings: list[Finding]) -> list[str]:
    """Return the reasons for which this case keeps the run from passing, although nothing in it fails."""
    if rule == MAIN_RULE.name and is_unproved(host):
        return [f"{host.status}: {gap}" for gap in host.gaps] or [host.status]
    return [_line(finding) for finding in findings if finding.change == "unchecked"]


def _why_not_checked(host: Host, rule: str) -> str | None:
    run = host.run_of(rule)
    return f"checked only in part: {run.reason}" if run.outcome in ("partial", "inconclusive") else run.reason


def _add(case: Element, tag: str, lines: list[str]) -> None:
    SubElement(case, tag, message=printable(lines[0])).text = "\n".join(map(printable, lines))


def _line(finding: Finding) -> str:
    who = "/".join(filter(None, (finding.namespace, finding.pod, finding.container)))
    marks = filter(None, (finding.standing, *marks_of(finding)))
    return f"{who}{': ' if who else ''}{finding.message} ({', '.join(marks)})"
