"""One self-contained page. The verdict and the faults are markup too; the script lays out the rest from data."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from dataclasses import replace

from markupsafe import Markup

from cpuaudit.model.report import Host, Report
from cpuaudit.render import bug_text, cpu_map, table, table_faults
from cpuaudit.render.layout import TextPage
from cpuaudit.render.page_data import PageData
from cpuaudit.render.templating import fill, read
from cpuaudit.render.view import faults, gate, headline, hosts, nights, plan, remarks
from cpuaudit.text import count

_SCRIPTS = (
    *("data.js", "words.js", "elements.js", "faults.js", "findings.js", "overview.js"),
    *("map.js", "hosts.js", "containers.js", "bug.js", "address.js", "page.js"),
)
_TEXT_WIDTH = 120
_LONG_RUN = re.compile(r".*?\S{36}|.+", re.DOTALL)  # text, up to 36 characters into a word


def render(report: Report) -> str:
    script = '"use strict";\n' + "\n".join(map(read, _SCRIPTS))
    listed = faults.listed(report)
    return fill(
        "page.html.j2",
        report=report,
        listed=listed,
        in_full=lambda fault: _in_full(fault, report),
        gate=gate,
        nights=nights,
        remarks=remarks,
        headline=headline,
        hosts=hosts,
        plan=plan,
        cpu_map=cpu_map,
        before=_before_the_plan,
        count=count,
        bug_report=Markup.escape(bug_text.render(report)),
        on_hosts=_breakable(table.on_hosts(report, _TEXT_WIDTH)),
        # With no "<" in it, no name can end the element that holds it.
        data=Markup(json.dumps(PageData(report, listed).packed(), separators=(",", ":")).replace("<", "\\u003c")),
        style=Markup(read("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _in_full(fault: faults.ListedFault, report: Report) -> Markup:
    """Return a fault as the terminal shows it, for a page whose script is blocked."""
    page = TextPage(_TEXT_WIDTH)
    table_faults.add_in_full(page, fault, report)
    return _breakable(str(page))


def _breakable(text: str) -> Markup:
    """Let long paths wrap on a phone, which no style can do where styles are blocked."""
    return Markup("<wbr>").join(_LONG_RUN.findall(text))


def _before_the_plan(host: Host) -> Host:
    """Return as much of a planned host's present state as its map needs."""
    cpus = host.cpus_before or host.cpus
    return replace(host, cpus=cpus, cpu_manager_policy=host.policy_before, containers=[], findings=[])
