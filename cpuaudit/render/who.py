"""`cpuaudit who` as text, JSON, CSV or a page."""

from __future__ import annotations

from cpuaudit.model.report import Host
from cpuaudit.model.table import Figures, Table, row_of
from cpuaudit.model.who import Answer, WhoResult
from cpuaudit.render import figures
from cpuaudit.render.layout import TextPage, aligned
from cpuaudit.render.view import who as view

_TONES = {"ok": "pass", "not ok": "fail", "not seen": "incomplete"}


def render(result: WhoResult, hosts: list[Host], format_name: str, page: TextPage) -> str:
    if format_name == "html":
        from cpuaudit.render import who_page

        return who_page.render(result, hosts)
    if format_name == "table":
        return _text(result, page)
    return figures.render(_figures(result), format_name)


def _usage_tables(result: WhoResult) -> list[Table]:
    return [view.users_table(result.who, result.answers), view.interrupts_table(result.interrupts, result.answers)]


def _figures(result: WhoResult) -> Figures:
    tables = [
        *_usage_tables(result),
        Table.of("answers", result.answers),
        Table.of("checklist", result.checklist),
        Table.of("tuning", result.tuning),
    ]
    elsewhere = (*(table.key for table in tables), "gaps", "notes")
    facts = {key: value for key, value in row_of(result).items() if key not in elsewhere}
    return Figures(result.answer, tables, facts, result.gaps, result.notes)


def _text(result: WhoResult, page: TextPage) -> str:
    page.verbatim(result.answer, tone=_TONES.get(result.verdict or ""))
    first, *others = result.answers
    if first.pod:
        _ticket(page, result, first)
    for answer in others:
        if answer.pod:
            page.heading(answer.answer)
            _ticket(page, result, answer, in_brief=True)
        else:
            page.say(f"{answer.host}: {answer.answer}", 2)
    figures.add_tables(page, _usage_tables(result), result.gaps, result.notes)
    return str(page)


def _ticket(page: TextPage, result: WhoResult, answer: Answer, *, in_brief: bool = False) -> None:
    page.say(f"On {answer.host}, {view.when(answer)}.")
    if not in_brief:
        page.heading(f"Checklist for {view.cpus_in_words(answer)}")
    lines = view.rows_of(answer, result.checklist)
    for line, start in zip(lines, aligned([[each.status, each.title, "|"] for each in lines])):
        if line.status == "not ok" or not in_brief:
            tone = None if line.status == "ok" else _TONES[line.status]
            page.say(start[:-1] + view.value_of(line), 2, hang=len(start) - 1, tone=tone)
    if in_brief:
        return
    page.heading("The kernel's settings for those CPUs")
    for fact in view.rows_of(answer, result.tuning):
        page.say(f"{fact.setting}: {fact.value or 'not seen'}", 2)
    if len(answer.placement) > 1 or answer.verdict != "ok":
        page.heading("Its containers")
        for sentence in answer.placement:
            page.say(sentence, 2)
