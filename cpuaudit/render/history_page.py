"""`cpuaudit history` as one page, with no script. Its plots are inline SVG."""

from __future__ import annotations

from typing import NamedTuple

from markupsafe import Markup

from cpuaudit import __version__
from cpuaudit.model.history import Day, HistorySummary
from cpuaudit.render import templating
from cpuaudit.render.view import history as view
from cpuaudit.render.view.ages import days_between
from cpuaudit.text import count, grouped

_THINNEST_BAR = 0.2  # percent of the plot's width


class Bar(NamedTuple):
    """One day in a plot. Its sizes are in percent of the plot."""

    left: float
    width: float
    until_the_next: float  # its width, and that of the days with no run that follow it
    height: float
    label: str


class Plot(NamedTuple):
    """One figure of the trend, day by day."""

    title: str
    key: str  # of its figure in a Day, and its class in the styles
    top: int  # the value at its upper edge
    bars: list[Bar]
    backdrop: list[Bar]  # what stays true until the next run: the same figure, or all the hosts


def render(history: HistorySummary) -> str:
    return templating.fill(
        "history.html.j2",
        history=history,
        view=view,
        plots=_plots(history.trend) if history.trend else [],
        by_day=grouped(history.changes, lambda each: each.day),
        count=count,
        version=__version__,
        style=Markup(templating.read("report.css") + templating.read("history.css")),
    )


def _plots(trend: list[Day]) -> list[Plot]:
    plots = []
    for title, key, key_of_backdrop in (
        ("Open faults", "faults", "faults"),
        ("Hosts with faults", "hosts_with_faults", "hosts_with_faults"),
        ("Hosts read", "hosts_read", "hosts"),
    ):
        top = max(1, *(getattr(day, each) for day in trend for each in (key, key_of_backdrop)))
        plots.append(Plot(title, key, top, _bars(trend, key, top), _bars(trend, key_of_backdrop, top)))
    return plots


def _bars(trend: list[Day], key: str, top: int) -> list[Bar]:
    """Lay out a bar for each day, on an axis of time."""
    days = days_between(trend[0].day, trend[-1].day) + 1
    width = max(100 / days, _THINNEST_BAR)
    lefts = [days_between(trend[0].day, each.day) / max(days - 1, 1) * (100 - width) for each in trend]
    return [
        Bar(
            round(left, 3),
            round(width, 3),
            round(right - left, 3),
            round(100 * getattr(day, key) / top, 2),
            _label(day),
        )
        for day, left, right in zip(trend, lefts, (*lefts[1:], 100))
    ]


def _label(day: Day) -> str:
    faults = f"{count(day.faults, 'fault')} on {count(day.hosts_with_faults, 'host')}"
    return f"{day.day}: {faults}; {day.hosts_read} of {count(day.hosts, 'host')} read"
