"""One self-contained page. The opening is markup; the script lays out the rest from data, as it is asked for."""

from __future__ import annotations

import base64
import hashlib
import json
from collections import Counter
from dataclasses import replace
from importlib.resources import files

import jinja2
from markupsafe import Markup

from cpuaudit.model.report import Host, Report
from cpuaudit.render import bug_text, cpu_map, table, timeline
from cpuaudit.render.page_data import PageData
from cpuaudit.render.view import findings, headline, hosts, plan
from cpuaudit.text import count, printable

_SCRIPTS = ("data.js", "elements.js", "findings.js", "map.js", "hosts.js", "containers.js", "page.js")
_FEW_HOSTS = 3  # without a script, more than these get only the terminal's summary


def render(report: Report) -> str:
    templates = files("cpuaudit.render").joinpath("templates")

    def read(name: str) -> str:
        return templates.joinpath(name).read_text("utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize,
    )
    script = '"use strict";\n' + "\n".join(map(read, _SCRIPTS))
    worst_first, sections = hosts.worst_first(report.hosts), findings.sections(report)
    data = PageData(worst_first, sections, report.faults, is_gate=report.comparison is not None)
    page = environment.get_template("page.html.j2").render(
        report=report,
        sections=sections,
        waivers=Counter((each.rule, each.waiver) for each in report.findings if each.standing == "waived"),
        landings=timeline.landings(report.hosts),
        anchor=data.anchor,
        findings=findings,
        headline=headline,
        hosts=hosts,
        plan=plan,
        areas=cpu_map.areas,
        before=_before_the_plan,
        count=count,
        bug_report=Markup.escape(bug_text.render(report)),
        as_text=Markup.escape(table.render(report, show_all=len(report.hosts) <= _FEW_HOSTS, width=120)),
        # With no "<" in it, no name can end the element that holds it.
        data=Markup(json.dumps(data.packed(), separators=(",", ":")).replace("<", "\\u003c")),
        style=Markup(read("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page + "\n"


def _before_the_plan(host: Host) -> Host:
    """Return as much of a planned host's present state as its map needs."""
    cpus = host.cpus_before or host.cpus
    return replace(host, cpus=cpus, cpu_manager_policy=host.policy_before, containers=[], findings=[])


def _finalize(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return "" if value is None else printable(str(value))
