"""One module a format. Each has `render(report) -> str`, and is imported only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cpuaudit.result import Report

# format -> module, and the suffixes that choose it
FORMATS = {
    "table": ("table", (".txt",)),
    "json": ("json_result", (".json",)),
    "html": ("html", (".html", ".htm")),
    "markdown": ("markdown", (".md", ".markdown")),
    "junit": ("junit", (".xml",)),
    "csv": ("csv_rows", (".csv",)),
    "prometheus": ("prometheus", (".prom",)),
}


def render(report: Report, format_name: str) -> str:
    return str(import_module(f"{__name__}.{FORMATS[format_name][0]}").render(report))
