"""Reads the value of --since."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone

from cpuaudit.errors import UsageError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def duration(text: str, examples: str = "12h or 30d", units: str = "smhdw") -> timedelta:
    match = re.fullmatch(f"([1-9][0-9]{{0,3}})([{units}])", text)
    if not match:
        raise UsageError(f"--since takes a duration such as {examples}, not {text!r}")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def first_day(text: str) -> str:
    """Return the day in UTC on which a period starts. The period is a duration up to now, or that date."""
    with suppress(ValueError):
        return date.fromisoformat(text).isoformat()
    length = duration(text, "30d or 4w, or a date such as 2027-03-01", "hdw")  # 1m would be taken for a month
    return (datetime.now(timezone.utc) - length).date().isoformat()
