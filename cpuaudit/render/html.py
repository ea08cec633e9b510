"""One self-contained page. All its content is in the markup; the script only adds ways to explore it."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from importlib.resources import files

import jinja2
from markupsafe import Markup

from cpuaudit.render import cpu_map, markdown, summary, timeline
from cpuaudit.render.summary import Section
from cpuaudit.result import ContainerResult, Finding, Host, Report
from cpuaudit.rules import RULES
from cpuaudit.text import count, printable

_MOST_IN_FULL = 600  # findings; the rest get one line each, which keeps a fleet's page small
_MOST_HOSTS = 5  # whose maps are listed before the findings; the rest are folded away
_MOST_LANDINGS = 60


class _Index:
    """Anchors, and the joins that the templates need."""

    def __init__(self, report: Report, sections: list[Section]) -> None:
        self._used: Counter[str] = Counter()
        self._anchors = {id(host): self._unique(f"host-{host.label}") for host in report.hosts}
        self._anchors.update((id(finding), self._unique(f"f-{finding.id}")) for finding in report.findings)
        self._containers = {
            (id(host), each.namespace, each.pod, each.container, each.id): each
            for host in report.hosts
            for each in host.containers
        }
        # Each workload's first finding comes before any workload's second.
        members = [(n, finding) for s in sections for group in s.groups for n, (_, finding) in enumerate(group.members)]
        self._in_full = {id(finding) for _, finding in sorted(members, key=lambda pair: pair[0])[:_MOST_IN_FULL]}

    def _unique(self, name: str) -> str:
        slug = re.sub(r"[^A-Za-z0-9.-]+", "-", name)
        self._used[slug] += 1
        return slug if self._used[slug] == 1 else f"{slug}_{self._used[slug]}"

    def anchor(self, subject: Host | Finding) -> str:
        return self._anchors[id(subject)]

    def in_full(self, finding: Finding) -> bool:
        return id(finding) in self._in_full

    def container(self, host: Host, finding: Finding) -> ContainerResult | None:
        key = (id(host), finding.namespace, finding.pod, finding.container, finding.container_id)
        return self._containers.get(key) if finding.present else None


def _confirm(finding: Finding) -> str:
    """The command is meant to be pasted into a root shell, so only an ID that is surely an ID goes into it."""
    command = RULES[finding.rule].confirm
    is_safe = re.fullmatch(r"[0-9a-f]{6,64}", finding.container_id or "")
    return command.replace("CONTAINER_ID", is_safe[0][:13] if is_safe else "kubepods")


def _notable(host: Host) -> list[tuple[str, str]]:
    """The workloads worth lighting on the map, each with its verdict: the faulty, then the pinned."""
    verdicts = summary.Verdicts(host)
    order = ["error", "warning", "waived", "info", "ok", "not judged"]
    found = [
        (f"{each.namespace}/{each.workload}", verdicts.word(each))
        for each in host.containers
        if each.namespace
        and each.state != "exited"
        and (verdicts.findings(each) or each.pool in ("exclusive", "isolated"))
    ]
    worst: dict[str, str] = {}
    for name, verdict in sorted(found, key=lambda pair: order.index(pair[1])):
        worst.setdefault(name, verdict)
    return list(worst.items())[:24]


def _finalize(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return "" if value is None else printable(str(value))


def render(report: Report) -> str:
    templates = files("cpuaudit.render").joinpath("templates")
    script = templates.joinpath("report.js").read_text("utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: templates.joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize,
    )
    sections = summary.sections(report)
    environment.globals.update(
        report=report,
        hosts=summary.worst_first(report.hosts),
        sections=sections,
        index=_Index(report, sections),
        landings=timeline.landings(report.hosts),
        summary=summary,
        cpu_map=cpu_map,
        count=count,
        confirm=_confirm,
        notable=_notable,
        most_hosts=_MOST_HOSTS,
        most_landings=_MOST_LANDINGS,
    )
    page = environment.get_template("page.html.j2").render(
        bug_report=Markup.escape(markdown.render(report)),
        style=Markup(templates.joinpath("report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page + "\n"
