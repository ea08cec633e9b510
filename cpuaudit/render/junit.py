"""JUnit XML: a suite for each host, with a case for each rule. A fleet's begins with a case for each fault."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cpuaudit.model.report import Finding, Host, Report
from cpuaudit.render.view import faults as fault_view
from cpuaudit.render.view import plan, remarks
from cpuaudit.render.view.findings import marks_of
from cpuaudit.render.view.hosts import by_name, is_unproved
from cpuaudit.render.view.incomplete import shortfall
from cpuaudit.rules import HOST_RULES, MAIN_RULE, RULES, faults
from cpuaudit.rules.changes import lost_pinning
from cpuaudit.text import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="cpuaudit")
    if len(report.hosts) > 1 and any(each.is_open for each in report.findings):
        _add_faults(SubElement(root, "testsuite", name="faults"), report)
    rules = _rules_of(report)
    for host in by_name(report.hosts):
        suite = SubElement(root, "testsuite", name=printable(host.label))
        if host.taken_at and host.was_read:
            SubElement(SubElement(suite, "properties"), "property", name="taken_at", value=printable(host.taken_at))
        excused = host.unreachable and report.verdict == "pass"  # by --allow-unreachable
        for rule in rules:
            _outcome(_case(suite, rule), host, rule, excused=excused)
        if report.plan:
            lines = (plan.restart_in_words(host), *plan.doubts(host.planned or []), *host.notes)
            SubElement(suite, "system-out").text = "\n".join(map(printable, filter(None, lines)))
    _add_the_run(root, report)
    for element in (root, *root):
        element.attrib.update({key: str(len(element.findall(f".//{tag}"))) for key, tag in _TOTALS.items()})
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _rules_of(report: Report) -> list[str]:
    if report.chosen_faults:  # the other rules' findings were left out, so their cases would pass
        return [rule for rule in RULES if any(each.rule == rule for each in report.findings)]
    if report.comparison:
        return list(RULES)
    return [each.name for each in (*HOST_RULES, *([lost_pinning] if report.plan else []))]


def _add_faults(suite: Element, report: Report) -> None:
    for each in fault_view.listed(report):
        if each.fault and each.is_open:
            case = _case(suite, printable(f"{each.fault.title} ({each.id})"))
            lines = [each.line, *filter(None, [each.since_when]), *each.hosts]
            _add(case, "failure" if each.fails else "skipped", lines)


def _add_the_run(root: Element, report: Report) -> None:
    """Add a case for each thing that is said of the whole run, since a CI server shows only cases."""
    suite = Element("testsuite", name="cpuaudit")
    is_unexplained = report.verdict == "incomplete" and root.find(".//error") is None
    if report.problems or is_unexplained:
        lacking = shortfall(report)
        _add(_case(suite, "coverage"), "error", report.problems or [lacking.missing, lacking.next_step])
    remarks_by_case = {
        "part": list(filter(None, [remarks.about_the_part(report)])),
        "settings": list(map(remarks.about_outlier, report.outliers)),
        "policy": [*remarks.about_waivers(report), *report.unused_waivers, *report.unused_policy_entries],
    }
    for name, lines in remarks_by_case.items():
        if lines:
            _add(_case(suite, name), "skipped", lines)
    if len(suite):
        root.append(suite)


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
        yield f"Cause: {remedy.title} (fault {remedy.fault})"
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
    marks = filter(None, (finding.standing, f"fault {faults.id_of(finding)}", *marks_of(finding)))
    return f"{who}{': ' if who else ''}{finding.message} ({', '.join(marks)})"
