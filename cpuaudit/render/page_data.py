"""The view of a report as data, for the page's script to filter and lay out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from cpuaudit.model.containers import PINNED_POOLS
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.report import ContainerResult, Finding, Host, Report
from cpuaudit.render import bug_text, cpu_map, timeline
from cpuaudit.render.anchors import Anchors
from cpuaudit.render.view import ages, gaps, gate, plan, remarks, remedies, sentences
from cpuaudit.render.view import findings as finding_view
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view.faults import ListedFault
from cpuaudit.render.view.wrong_values import boxes, marked_cpus
from cpuaudit.rules import MAIN_RULE, RULES, faults
from cpuaudit.sources.own_reports import QUOTATIONS_HEADING
from cpuaudit.text import duration, printable

Record = dict[str, Any]  # its values are text, numbers, None, or tuples of these


class PageData:
    """The faults, hosts, findings and containers of one page."""

    def __init__(self, report: Report, listed: list[ListedFault]) -> None:
        self._report, self._listed, self._hosts = report, listed, host_view.worst_first(report.hosts)
        self._host_index = {id(host): index for index, host in enumerate(self._hosts)}
        self._verdicts = {id(host): host_view.Verdicts(host) for host in self._hosts}
        self._anchors = Anchors(self._hosts)

    def packed(self) -> dict[str, Any]:
        """Return tables whose cells are indexes into one list of values, since a fleet repeats nearly everything."""
        values: dict[Any, int] = {}

        def table(records: Iterable[Record]) -> dict[str, Any]:
            columns: list[str] = []
            rows = []
            for record in records:
                columns = columns or list(record)
                rows.append([values.setdefault(value, len(values)) for value in record.values()])
            return {"columns": columns, "rows": rows}

        tables = {
            "hosts": table(map(self._host, self._hosts)),
            "faults": table(map(_fault, self._listed)),
            "findings": table(self._findings()),
            "containers": table(record for host in self._hosts for record in self._containers_of(host)),
            "gaps": table(self._gaps()),
            "outliers": table(self._outliers()),
            "moves": table(self._moves()),
        }
        return {"tables": tables, "values": list(map(_shown, values)), "words": self._words()}

    def _words(self) -> Record:
        """Return the words and orders that the script shares with the other formats."""
        report = self._report
        comparison = report.comparison
        of_a_plan = report.plan and plan.disclaimer(report.plan)
        about_the_run = (of_a_plan, remarks.about_the_part(report), *report.problems)
        return {
            "standings": finding_view.STANDINGS,
            "countedAs": host_view.words_for_standings(report),
            "poolLetters": cpu_map.POOL_LETTERS,
            "mainRule": MAIN_RULE.name,
            "bugTemplate": bug_text.TEMPLATE,
            "unknownBuild": bug_text.UNKNOWN_BUILD,
            "quotationsHeading": QUOTATIONS_HEADING,
            "aboutTheRun": _shown(tuple(filter(None, about_the_run))),
            "comparedWith": comparison and _shown(f"Baseline: {gate.facts(report, comparison)['Baseline']}"),
        }

    def _host(self, host: Host) -> Record:
        platform = f"platform CPUs {host.cpus.platform}, from {host.platform_source}" if host.cpus.platform else None
        has_every_container = self._report.has_whole_hosts and host.has_kernel_evidence and not host.evidence_lost
        placed = all(each.cpus for each in host.containers if each.state != "exited")
        return {
            "label": host.label,
            "system": host.system,
            "target": _address_of(host),
            "scanTarget": faults.target_of(host, self._report),
            "anchor": self._anchors.of(host),
            "standing": host_view.standing_of(host),
            "status": host_view.status_of(host),
            "wasRead": host.was_read,
            "isUnproved": host_view.is_unproved(host),
            "leftOut": host.findings_left_out,
            "readAt": host.taken_at and remarks.time_in_words(host.taken_at),
            "platformCpus": _listed(host.cpus.platform),
            "platform": platform,
            "gaps": tuple(host.gaps),
            "notes": tuple(host.notes),
            "skips": tuple(host_view.skips_of(host)),
            "skippedRules": tuple(host_view.skipped_rules([host])),
            "followUp": host.follow_up,
            "areas": tuple((area.title, tuple(map(tuple, area.cores))) for area in cpu_map.areas(host)),
            "busy": tuple((host.busy_percent or {}).items()),
            "allPlaced": placed and has_every_container,
            "evidence": _evidence_of(host),
            "configuration": bug_text.configuration(host),
            "build": bug_text.build(host),
        }

    def _findings(self) -> Iterator[Record]:
        """Yield the findings in the order of the page, each with the numbers of its fault, section and group."""
        for fault_number, listed in enumerate(self._listed):
            urgency = {id(finding): position for position, (_, finding) in enumerate(listed.members)}
            for section_number, section in enumerate(listed.sections):
                for group_number, group in enumerate(section.groups):
                    shared = {
                        "fault": fault_number,
                        "section": section_number,
                        "group": group_number,
                        "rule": section.rule.name,
                        "title": section.title,
                        "why": section.rule.why,
                        "owner": group.workload,
                        "marks": tuple(finding_view.marks_of(group.first)),
                    }
                    for host, finding in group.in_order:
                        yield {**shared, "urgency": urgency[id(finding)], **self._finding(host, finding)}

    def _finding(self, host: Host, finding: Finding) -> Record:
        container = self._verdicts[id(host)].container_of(finding)
        is_on_platform = container and RULES[finding.rule].shown.on_platform
        return {
            "host": self._host_index[id(host)],
            "anchor": self._anchors.of(finding),
            "standing": finding.standing,
            "isOpen": finding.is_open,
            "isPresent": finding.present,
            "gate": _gate_word(finding) if self._report.comparison else None,
            "pattern": sentences.pattern_of(host, finding),
            "namespace": finding.namespace,
            "workload": finding_view.workload_of(finding),
            "pod": finding_view.pod_of(finding) if finding_view.is_about_a_pod(finding) else None,
            "container": finding_view.container_of(finding) if finding.is_about_a_container else None,
            "id": finding.container_id,
            "uid": container.pod_uid if container else None,
            "namespaces": host.namespaces_of(finding),
            "message": finding.message,
            "cpusInWords": finding.cpus.in_words if finding.cpus else None,
            "cpus": _listed(finding.cpus if finding.present else None),
            "marked": _listed(marked_cpus(host, finding, container)),
            "used": _used(finding.cpu_seconds or None) if finding.present else None,
            "landing": timeline.landing_of(host, container) if container and is_on_platform else None,
            "boxes": boxes(host, container, finding) if container else (),
            "intruders": tuple(each.name for each in finding.members if not each.namespace),
            "covers": tuple(each.name for each in (*finding.members, *finding.victims) if each.namespace),
            "quotes": tuple((quote.place, quote.text) for quote in finding.evidence),
            "confirm": RULES[finding.rule].confirm.replace("CONTAINER_ID", _safe_id(finding)),
        }

    def _containers_of(self, host: Host) -> Iterator[Record]:
        verdicts = self._verdicts[id(host)]
        for each in host.containers:
            cpus = host_view.cpus_of(each)
            yield {
                "host": self._host_index[id(host)],
                "verdict": verdicts.word(each),
                "isJudged": verdicts.is_judged(each),
                "findings": tuple(map(self._anchors.of, verdicts.findings(each))),
                "namespace": each.namespace,
                "workload": each.workload,
                "pod": each.pod,
                "uid": each.pod_uid,
                "name": each.container,
                "id": each.id,
                "state": each.state,
                "pool": each.pool,
                "cpus": _listed(cpus),
                "cpusName": host_view.named_cpus(host, cpus) if cpus else None,
                "holds": _listed(_held_by(each)),
                "seconds": each.cpu_seconds,
                "used": _used(each.cpu_seconds),
                "why": each.why,
            }

    def _gaps(self) -> Iterator[Record]:
        for number, gap in enumerate((*gaps.of_unread(self._hosts), *gaps.of_read(self._hosts))):
            for host, text in zip(gap.hosts, gap.texts):
                yield {"cause": number, "host": self._host_index[id(host)], "text": text}

    def _outliers(self) -> Iterator[Record]:
        for each in self._report.outliers:
            yield {"usual": remarks.usual_in_words(each), "value": each.value, "labels": each.hosts}

    def _moves(self) -> Iterator[Record]:
        comparison = self._report.comparison
        if comparison is None:
            return
        for each in comparison.differences:
            yield {
                "subject": each.subject,
                "change": ages.change_in_words(each),
                "namespace": each.namespace,
                "system": each.system,
                "labels": tuple((comparison.moved_on or {}).get(each.subject, ())),
            }


def _fault(listed: ListedFault) -> Record:
    fault = listed.fault
    return {
        "id": listed.id,
        "opening": listed.opening,
        "cause": fault and fault.title,
        "distinction": listed.distinction,
        "sinceWhen": listed.since_when,
        "remedyOpening": fault and remedies.opening(fault),
        "procedures": tuple(remedies.procedures(fault)) if fault else (),
    }


def _gate_word(finding: Finding) -> str | None:
    """Label an error or a warning as failing or not. Under `check`, a known error need not fail."""
    if not finding.is_open:
        return None
    return "failing" if finding.fails else "not failing"


def _address_of(host: Host) -> str:
    """Return what to call a host in a command, or a harmless word if its name is no address."""
    name = host.source if host.method == "ssh" else host.name or ""
    return name if re.fullmatch(r"\w[\w@.:-]*", name) else "HOST"


def _evidence_of(host: Host) -> tuple[str, ...]:
    """The cells of a host's row under Evidence."""
    build = " ".join(filter(None, (host.release.get("sw_version"), host.release.get("build_id"))))
    return (
        f"{host.source} ({host.method})" if host.method else host.source,
        remarks.time_in_words(host.taken_at) if host.taken_at else "unknown",
        ", ".join(host.witnesses) or "none",
        build or "unknown",
        host.kubelet_version or "unknown",
        ", ".join((host.cpu_manager_policy or "unknown", *host.policy_options)),
        {True: "valid", False: "does not match", None: "not checked"}[host.checksum_valid],
    )


def _held_by(container: ContainerResult) -> CpuSet | None:
    return container.assigned if container.pool in PINNED_POOLS else None


def _listed(cpus: CpuSet | None) -> str | None:
    return str(cpus) if cpus else None


def _used(seconds: float | None) -> str | None:
    return None if seconds is None else duration(seconds)


def _safe_id(finding: Finding) -> str:
    """Return the container ID for a command that root will run, or a harmless word if it is not plain hex."""
    match = re.fullmatch(r"[0-9a-f]{6,64}", finding.container_id or "")
    return match[0][:13] if match else "kubepods"


def _shown(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, tuple):
        return list(map(_shown, value))
    return int(value) if isinstance(value, bool) else value  # True and 1 are one key, and an index must stay a number
