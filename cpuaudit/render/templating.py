"""Fills the pages' templates. Every value is escaped, unless it is `Markup`."""

from __future__ import annotations

from importlib.resources import files

import jinja2
from markupsafe import Markup

from cpuaudit.text import printable


def read(name: str) -> str:
    return files("cpuaudit.render").joinpath("templates").joinpath(name).read_text("utf-8")


def fill(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize,
    )
    return environment.get_template(template).render(**values) + "\n"


def _finalize(value: object) -> object:
    if isinstance(value, Markup):
        return value
    return "" if value is None else printable(str(value))
