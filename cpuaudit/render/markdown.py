"""The bug report as Markdown, for a tracker that renders it. A plan is its table, as a block of code."""

from __future__ import annotations

import re
import textwrap

from cpuaudit.model.report import Report
from cpuaudit.render import bug_text, table

_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#+=-]|(?<=^\d)[.)](?= )")


def render(report: Report) -> str:
    if report.plan:  # it goes into a review, and is no bug yet
        return textwrap.indent(table.render(report, width=110), "    ")
    return bug_text.compose(report, _escaped)


def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
