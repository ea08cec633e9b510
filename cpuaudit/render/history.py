"""`cpuaudit history` as a table, JSON or CSV. Its page is in history_page.py."""

from __future__ import annotations

from dataclasses import fields

from cpuaudit.model import codec
from cpuaudit.model.history import Day, DaysChange, HistorySummary, HostRecord, OpenFault, OpenFinding
from cpuaudit.render.csv_rows import as_csv
from cpuaudit.render.layout import TextPage
from cpuaudit.render.view import history as view
from cpuaudit.render.view.sentences import MOST_HOSTS, hosts_in_words
from cpuaudit.text import count, grouped

_TABLES = {"faults": OpenFault, "findings": OpenFinding, "changes": DaysChange, "hosts": HostRecord, "trend": Day}
_MOST_CHANGES = 20
_MOST_HOSTS = 10
_MOST_DAYS = 14


def render(history: HistorySummary, format_name: str, page: TextPage) -> str:
    """Return a history in a format. A table is written on `page`."""
    if format_name == "html":
        from cpuaudit.render import history_page

        return history_page.render(history)
    if format_name == "table":
        return _table(history, page)
    return _json(history) if format_name == "json" else _csv(history)


def _json(history: HistorySummary) -> str:
    """Write a line for each row."""
    entries = []
    for key, value in codec.plain(history).items():
        text = codec.dumps(value)
        if key in _TABLES and value:
            text = "[\n  " + ",\n  ".join(map(codec.dumps, value)) + "\n ]"
        entries.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _csv(history: HistorySummary) -> str:
    """Write all the tables as one file, whose first column names the table."""
    keys = list(dict.fromkeys(field.name for kind in _TABLES.values() for field in fields(kind)))
    rows = [
        [table, *(_cell(key, vars(row).get(key)) for key in keys)]
        for table in _TABLES
        for row in getattr(history, table)
    ]
    return as_csv([["table", *keys], *rows])


def _cell(key: str, value: object) -> object:
    if isinstance(value, list):
        return ("; " if key == "began_with" else " ").join(value)
    return value


def _table(history: HistorySummary, page: TextPage) -> str:
    page.say(view.OPENING + view.headline(history), tone="")
    for line in view.about_the_period(history):
        page.say(line)
    _add_faults(page, history)
    _add_changes(page, history)
    _add_hosts(page, history)
    _add_trend(page, history.trend)
    page.blank()
    for note in history.notes:
        page.say(f"Note: {note}")
    return str(page)


def _hosts(page: TextPage, labels: list[str]) -> str:
    return hosts_in_words(labels, len(labels) if page.show_all else MOST_HOSTS)


def _add_faults(page: TextPage, history: HistorySummary) -> None:
    page.blank()
    width = max((len(view.standing_of(each)) for each in history.faults), default=0)
    for fault in history.faults:
        standing = view.standing_of(fault)
        page.tagged(f"{standing:<{width}} {fault.id}  {fault.title}", standing, 4)
        for line in (
            f"{view.workloads_of(fault)} on {_hosts(page, fault.hosts)}".lstrip(),
            *view.about_fault(fault, history),
        ):
            page.say(line, 4)


def _add_changes(page: TextPage, history: HistorySummary) -> None:
    period = f" since {history.since}" if history.since else ""
    page.heading(f"What changed{period}" if history.changes else f"Nothing changed{period}")
    shown = history.changes if page.show_all else history.changes[:_MOST_CHANGES]
    for of_a_day in grouped(shown, lambda each: each.day):
        page.say(of_a_day[0].day, 2)
        for change in of_a_day:
            what = f"{view.subject_of(change)}, on " if change.title else ""
            page.say(f"{change.kind}: {what}{_hosts(page, change.hosts)}", 4)
    if rest := len(history.changes) - len(shown):
        page.say(f"and {count(rest, 'more change')}; --all lists them", 2)


def _add_hosts(page: TextPage, history: HistorySummary) -> None:
    if hosts := view.overdue(history):
        page.heading("Hosts that have not been read for longest")
    for host in page.first(hosts, _MOST_HOSTS, "host"):
        page.say(f"{host.host}, {'last read on ' + view.last_read(host) if host.last_read else 'never read'}", 2)
        page.say(view.last_attempt(host), 4)


def _add_trend(page: TextPage, trend: list[Day]) -> None:
    if not trend:
        return
    page.heading(f"Trend. {view.CARRIED_FORWARD}")
    shown = trend if page.show_all else trend[-_MOST_DAYS:]
    rows = [[str(getattr(day, key)) for key in view.TREND_COLUMNS] for day in shown]
    page.columns([[title.upper() for title in view.TREND_COLUMNS.values()], *rows])
    if rest := len(trend) - len(shown):
        page.say(f"and {count(rest, 'earlier day')}; --all lists them", 2)
