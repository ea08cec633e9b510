"""The view of a report as data, for the page's script to filter and lay out."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from cpuaudit.model.containers import PINNED_POOLS
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.faults import Fault
from cpuaudit.model.report import ContainerResult, Finding, Host
from cpuaudit.render import cpu_map
from cpuaudit.render.view import findings as finding_view
from cpuaudit.render.view import hosts as host_view
from cpuaudit.render.view import remedies
from cpuaudit.render.view.evidence_boxes import boxes
from cpuaudit.render.view.findings import Section
from cpuaudit.rules import RULES
from cpuaudit.text import duration, printable

Record = dict[str, Any]  # its values are text, numbers, None, or tuples of these


class PageData:
    """The hosts, findings and containers of one page, each with its anchor."""

    def __init__(self, hosts: list[Host], sections: list[Section], faults: Iterable[Fault], *, is_gate: bool) -> None:
        self._hosts, self._sections, self._faults, self._is_gate = hosts, sections, faults, is_gate
        self._host_index = {id(host): index for index, host in enumerate(hosts)}
        self._containers = {
            (id(host), each.namespace, each.pod, each.container, each.id): each
            for host in hosts
            for each in host.containers
        }
        self._slugs: Counter[str] = Counter()
        self._anchors = {id(host): self._unique(f"host-{host.label}") for host in hosts}
        self._anchors.update((id(each), self._unique(f"f-{each.id}")) for host in hosts for each in host.findings)

    def _unique(self, name: str) -> str:
        slug = re.sub(r"[^A-Za-z0-9.-]+", "-", name)
        self._slugs[slug] += 1
        return slug if self._slugs[slug] == 1 else f"{slug}_{self._slugs[slug]}"

    def anchor(self, subject: Host | Finding) -> str:
        return self._anchors[id(subject)]

    def packed(self) -> dict[str, Any]:
        """Tables whose cells are indexes into one list of values, since a fleet repeats nearly everything."""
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
            "sections": table(map(self._section, self._sections)),
            "faults": table(map(_fault, self._faults)),
            "findings": table(self._findings()),
            "containers": table(record for host in self._hosts for record in self._containers_of(host)),
        }
        return {"tables": tables, "values": list(map(_shown, values))}

    def _section(self, section: Section) -> Record:
        is_open = section.members[0].finding.is_open
        return {
            "rule": section.rule.name,
            "title": section.title,
            "why": section.rule.why,
            "standing": section.standing,
            "isOpen": is_open,
            "gate": finding_view.gate_word(section) if self._is_gate else "",
        }

    def _host(self, host: Host) -> Record:
        platform = f"platform CPUs {host.cpus.platform}, from {host.platform_source}" if host.cpus.platform else None
        placed = all(each.cpus for each in host.containers if each.state != "exited")
        return {
            "label": host.label,
            "system": host.system,
            "target": host.source if host.method == "ssh" and re.fullmatch(r"\w[\w@.:-]*", host.source) else "HOST",
            "anchor": self.anchor(host),
            "standing": host_view.standing_of(host),
            "status": host_view.status_of(host),
            "amounts": tuple(finding_view.amounts(host.findings).items()),
            "judged": host_view.judged_of([host]) if host.containers else None,
            "platform": platform,
            "gaps": tuple(host.gaps),
            "notes": tuple(host.notes),
            "skips": tuple(host_view.skips_of(host)),
            "followUp": host.follow_up,
            "areas": tuple((area.title, tuple(map(tuple, area.cores))) for area in cpu_map.areas(host)),
            "busy": tuple((host.busy_percent or {}).items()),
            "allPlaced": int(placed and not host.evidence_lost and host.has_kernel_evidence),
            "evidence": _evidence_of(host),
        }

    def _findings(self) -> Iterator[Record]:
        """Yield the findings in the order of the page, each with the numbers of its section, cause and group."""
        for section_number, section in enumerate(self._sections):
            for cause_number, cause in enumerate(section.causes):
                for group_number, group in enumerate(cause.groups):
                    marks = tuple(finding_view.marks_of(group.first))
                    place = {"section": section_number, "cause": cause_number, "group": group_number}
                    shared = {
                        **place,
                        "fault": cause.fault and cause.fault.id,
                        "workload": group.workload,
                        "marks": marks,
                    }
                    for host, finding in [each for pod in group.pods for each in pod] or group.members:
                        yield {**shared, **self._finding(host, finding)}

    def _finding(self, host: Host, finding: Finding) -> Record:
        key = (id(host), finding.namespace, finding.pod, finding.container, finding.container_id)
        container = self._containers.get(key) if finding.present and finding.is_about_a_container else None
        others = (*finding.members, *finding.victims)
        return {
            "host": self._host_index[id(host)],
            "anchor": self.anchor(finding),
            "pod": finding_view.pod_of(finding) if finding.is_about_a_container or finding.pod else None,
            "container": finding_view.container_of(finding) if finding.is_about_a_container else None,
            "id": finding.container_id,
            "uid": container.pod_uid if container else None,
            "namespaces": tuple(dict.fromkeys(filter(None, (finding.namespace, *(each.namespace for each in others))))),
            "message": finding.message,
            "cpus": _listed(finding.cpus if finding.present else None),
            "used": _used(finding.cpu_seconds if finding.present else None),
            "boxes": boxes(host, container, finding) if container else (),
            "intruders": tuple(each.name for each in finding.members if not each.namespace),
            "covers": tuple(each.name for each in others if each.namespace),
            "quotes": tuple((quote.place, quote.text) for quote in finding.evidence),
            "confirm": RULES[finding.rule].confirm.replace("CONTAINER_ID", _safe_id(finding)),
        }

    def _containers_of(self, host: Host) -> Iterator[Record]:
        verdicts = host_view.Verdicts(host)
        for each in host.containers:
            cpus = host_view.cpus_of(each)
            yield {
                "host": self._host_index[id(host)],
                "verdict": verdicts.word(each),
                "findings": tuple(map(self.anchor, verdicts.findings(each))),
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


def _fault(fault: Fault) -> Record:
    procedures = tuple(
        (procedure.hosts, procedure.heading, procedure.steps, procedure.is_proof)
        for procedure in remedies.procedures(fault)
    )
    return {"id": fault.id, "cause": remedies.cause_of(fault), "procedures": procedures}


def _evidence_of(host: Host) -> tuple[str, ...]:
    """The cells of a host's row under Evidence."""
    build = " ".join(filter(None, (host.release.get("sw_version"), host.release.get("build_id"))))
    return (
        f"{host.source} ({host.method})" if host.method else host.source,
        host.taken_at or "unknown",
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
