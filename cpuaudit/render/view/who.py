"""The tables and sentences of `cpuaudit who`, for the text and the page alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from cpuaudit.model.table import Row, Table, row_of
from cpuaudit.model.who import Answer, ChecklistLine, CpuUser, InterruptLoad, TuningFact
from cpuaudit.render.view.remarks import time_in_words
from cpuaudit.text import listing

R = TypeVar("R", ChecklistLine, TuningFact, CpuUser, InterruptLoad)
_MOST_IDLE = 8
_LEAST_SECONDS = 0.01
_USER_COLUMNS = {
    "host": "HOST",
    "pod": "ASKED ABOUT",
    "share_percent": "SHARE%",
    "cpu_seconds": "SECONDS",
    "estimated": "ESTIMATE",
    "kind": "KIND",
    "name": "NAME",
    "cpus": "MAY USE",
    "rt_priority": "RT",
    "involuntary_switches_per_second": "PREEMPTED/S",
    "throttled_percent": "THROTTLED%",
    "short_lived_seconds": "SHORT-LIVED",
    "wait_seconds": "WAITED",
    "pids": "PID",
    "intruder": "INTRUDER",
    "misplaced": "MISPLACED",
}
_INTERRUPT_COLUMNS = {
    "host": "HOST",
    "pod": "ASKED ABOUT",
    "per_second": "PER SECOND",
    "count": "COUNT",
    "irq": "IRQ",
    "device": "DEVICE",
    "cpus": "ON",
    "intruder": "INTRUDER",
    "misplaced": "MISPLACED",
}


def rows_of(answer: Answer, rows: Iterable[R]) -> list[R]:
    """Pick the rows that belong to one answer."""
    return [row for row in rows if (row.host, row.pod) == (answer.host, answer.pod)]


def when(answer: Answer) -> str:
    """Say when the host was read, and for how long."""
    if answer.sample_seconds is None:
        return f"from files read at {date_of(answer)}" if answer.taken_at else "from files that have no date"
    return f"sampled for {answer.sample_seconds:.1f} s at {date_of(answer)}"


def date_of(answer: Answer) -> str | None:
    return time_in_words(answer.taken_at, with_seconds=True) if answer.taken_at else None


def cpus_in_words(answer: Answer) -> str:
    own = answer.pod_cpus or answer.cpus
    siblings = answer.cpus - own
    return f"{own.in_words} and sibling {siblings.in_words}" if siblings else own.in_words


def value_of(line: ChecklistLine) -> str:
    return f"{line.value} [{', '.join(line.rules)}]" if line.rules else line.value


def users_table(users: list[CpuUser], answers: list[Answer]) -> Table:
    """Make the table of occupants. What took almost no time is only named, unless it is misplaced or pinned there."""
    looked_at = {(each.host, each.pod): each.cpus for each in answers}

    def is_idle(user: CpuUser) -> bool:
        if (user.cpu_seconds or 0) >= _LEAST_SECONDS or user.misplaced or user.intruder or not user.pids:
            return False
        may_run_elsewhere = not (user.cpus and user.cpus <= looked_at[user.host, user.pod])
        if user.cpu_seconds is None:
            has_ended = user.kind == "process" and answers[0].sample_seconds is not None
            return has_ended or (may_run_elsewhere and user.kind in ("process", "kernel thread"))
        return may_run_elsewhere or user.kind == "kernel thread"

    rows = list(map(row_of, users))
    idle = [row for row, user in zip(rows, users) if is_idle(user)]
    names = listing((str(row["name"]) for row in idle), _MOST_IDLE)
    seconds = answers[0].sample_seconds
    return Table(
        "who",
        f"CPU time on those CPUs, {f'in {seconds:.1f} s' if seconds else 'since each started'}",
        _USER_COLUMNS,
        rows,
        _unused(_USER_COLUMNS, rows, answers),
        idle,
        f"Also allowed there, with little or no time seen: {names}.",
    )


def interrupts_table(interrupts: list[InterruptLoad], answers: list[Answer]) -> Table:
    rows = list(map(row_of, interrupts))
    quiet = [row for row in rows if row["count"] == 0 and not (row["misplaced"] or row["intruder"])]
    names = listing((str(row["device"] or row["irq"]) for row in quiet), 3 * _MOST_IDLE)
    unused = _unused(_INTERRUPT_COLUMNS, rows, answers)
    footer = f"Routed there, and quiet: {names}."
    return Table("interrupts", "Interrupts", _INTERRUPT_COLUMNS, rows, unused, quiet, footer)


def _unused(columns: dict[str, str], rows: list[Row], answers: list[Answer]) -> tuple[str, ...]:
    """Return the columns to hide: the empty ones, and the host and the pod if there is only one."""
    empty = [key for key in columns if all(row[key] is None or row[key] is False or row[key] == () for row in rows)]
    alike = [key for key in ("host", "pod") if len({getattr(each, key) for each in answers}) == 1]
    return (*empty, *alike)
