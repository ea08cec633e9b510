"""`cpuaudit history` as one page, with no script. Its plots are inline SVG."""

from __future__ import annotations

from typing import NamedTuple

from markupsafe import Markup

from cpuaudit import __version__
from cpuaudit.model.history import Day, History
from cpuaudit.render import templating
from cpuaudit.render.view import history as view
from cpuaudit.render.view.ages import days_between
from cpuaudit.text import count, grouped

_FEWEST_SLOTS = 14  # so that a first night's bar is not as wide as the page
_THINNEST_BAR = 0.2  # percent of the plot's width


class Bar(NamedTuple):
    """One day in a plot. Its sizes are in percent of the plot."""

    left: float
    width: float
    height: float
    whole: float  # the height of what it is a part of
    label: str


class Plot(NamedTuple):
    title: str
    kind: str  # the key of its figure, and its class in the styles
    top: int  # the value at its upper edge
    bars: list[Bar]


def render(history: History) -> str:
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
    return [
        _plot("Open faults", trend, "faults", "faults"),
        _plot("Hosts with faults", trend, "hosts_with_faults", "hosts_with_faults"),
        _plot("Hosts read", trend, "hosts_read", "hosts"),
    ]


def _plot(title: str, trend: list[Day], key: str, key_of_whole: str) -> Plot:
    """Lay out a bar for each day on an axis of time, so that a day with no run leaves a gap."""
    days = days_between(trend[0].day, trend[-1].day) + 1
    slot = max(100 / days, _THINNEST_BAR)
    width = min(slot * (0.8 if slot > 1 else 1), 100 / _FEWEST_SLOTS)
    top = max(1, *(max(getattr(day, key), getattr(day, key_of_whole)) for day in trend))
    bars = []
    for day in trend:
        left = days_between(trend[0].day, day.day) / max(days - 1, 1) * (100 - width)
        sizes = (left, width, 100 * getattr(day, key) / top, 100 * getattr(day, key_of_whole) / top)
        label = (
            f"{day.day}: {count(day.faults, 'fault')} on {count(day.hosts_with_faults, 'host')}; "
            f"{day.hosts_read} of {day.hosts} read"
        )
        left, width_shown, height, whole = (round(size, 2) for size in sizes)
        bars.append(Bar(left, width_shown, height, whole, label))
    return Plot(title, key, top, bars)
