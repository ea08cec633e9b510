"""JUnit XML: a suite for each host, and a case for each rule."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cpuaudit.render import summary
from cpuaudit.result import Finding, Host, Report
from cpuaudit.rules import RULES
from cpuaudit.text import printable

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="cpuaudit")
    for host in report.hosts:
        suite = SubElement(root, "testsuite", name=printable(host.label))
        for rule in RULES:
            _outcome(SubElement(suite, "testcase", classname=printable(host.label), name=rule), host, rule)
    # A CI server reads only the cases, so an incomplete run must show as one.
    unexplained = report.verdict == "incomplete" and root.find(".//error") is None
    if report.problems or unexplained:
        case = SubElement(
            SubElement(root, "testsuite", name="cpuaudit"), "testcase", classname="cpuaudit", name="coverage"
        )
        _add(case, "error", report.problems or [summary.why_incomplete(report)])
    for element in (root, *root):
        element.attrib.update({key: str(len(element.findall(f".//{tag}"))) for key, tag in _TOTALS.items()})
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _outcome(case: Element, host: Host, rule: str) -> None:
    findings = [finding for finding in host.findings if finding.rule == rule]
    skips = [skipped.reason for skipped in host.skipped if skipped.rule == rule]
    if failing := [finding for finding in findings if finding.fails]:
        _add(case, "failure", [*map(_line, failing), *summary.distinct(f.remedy.split("\n")[0] for f in failing)])
    elif rule == "workload-on-platform" and host.status in ("failed", "partial"):
        _add(case, "error", [f"{host.status}: {gap}" for gap in host.gaps] or [host.status])
    elif unchecked := [finding for finding in findings if finding.change == "unchecked"]:
        _add(case, "error", list(map(_line, unchecked)))
    elif skips or host.status in ("failed", "gone"):
        _add(case, "skipped", skips or [f"the host was not scanned: {host.status}"])
    if others := [finding for finding in findings if not finding.fails]:
        SubElement(case, "system-out").text = "\n".join(printable(_line(finding)) for finding in others)


def _add(case: Element, tag: str, lines: list[str]) -> None:
    SubElement(case, tag, message=printable(lines[0])).text = "\n".join(map(printable, lines))


def _line(finding: Finding) -> str:
    who = "/".join(filter(None, (finding.namespace, finding.pod, finding.container)))
    marks = filter(None, (finding.severity, finding.change, "waived" if finding.waiver else None))
    return f"{who}{': ' if who else ''}{finding.message} ({', '.join(marks)})"
