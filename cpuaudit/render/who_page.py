"""`cpuaudit who` as one page with no script, which makes sense to someone who has nothing else."""

from __future__ import annotations

from markupsafe import Markup

from cpuaudit import __version__
from cpuaudit.model.report import Host
from cpuaudit.model.who import WhoResult
from cpuaudit.render import cpu_map, figures, templating
from cpuaudit.render.view import who as view


def render(result: WhoResult, hosts: list[Host]) -> str:
    return templating.fill(
        "who.html.j2",
        result=result,
        hosts={host.label: host for host in hosts},
        view=view,
        cpu_map=cpu_map,
        shown_rows=figures.shown_rows,
        version=__version__,
        style=Markup(templating.read("report.css") + templating.read("who.css")),
    )
