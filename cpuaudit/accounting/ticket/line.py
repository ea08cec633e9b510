"""One line of a pod's checklist, and how urgent it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import NamedTuple

from cpuaudit.accounting.attribution import InterruptUse
from cpuaudit.accounting.misplaced import Sign
from cpuaudit.accounting.use import Use
from cpuaudit.model.who import CheckStatus
from cpuaudit.text import distinct, precise_duration

NEEDS_A_SAMPLE = "it needs a sample of the running host"
MOST_NAMED = 3  # intruders, in one line


def with_share(seconds: float, period: float) -> str:
    """Write a time with its share of the sample, such as `3.00 s (30% of a CPU)`."""
    share = f"{seconds / period:.0%}" if seconds >= 0.01 * period else "under 1%"
    return f"{precise_duration(seconds)} ({share} of a CPU)"


class Urgency(IntEnum):
    """The order in which lines make the answer."""

    MISPLACED = auto()  # the pod is not on the CPUs that it should have
    MEASURED = auto()  # it lost time during the sample
    WARNING = auto()
    RISK = auto()  # an intruder that was not seen at work
    WAITING = auto()  # usually the effect of one of those above
    INFO = auto()
    NOT_SEEN = auto()
    NOT_SAMPLED = auto()  # files cannot show it, however complete they are
    FINE = auto()


class Check(NamedTuple):
    """One thing that could disturb a pod."""

    name: str  # in the JSON
    title: str
    trouble: str  # follows the pod's name in the answer

    def ok(self, value: str) -> Line:
        return Line(self, value, Urgency.FINE)

    def not_seen(self, reason: str) -> Line:
        return Line(self, reason, Urgency.NOT_SEEN)

    def not_sampled(self, value: str = NEEDS_A_SAMPLE) -> Line:
        return Line(self, value, Urgency.NOT_SAMPLED)

    def not_ok(self, value: str, signs: Sequence[Sign] = (), lost_seconds: float = 0) -> Line:
        """Make a line from the rules' findings, from the time that the pod lost in the sample, or from both."""
        urgency = Urgency.WARNING
        if lost_seconds:
            urgency = Urgency.MEASURED
        elif signs and all(sign.severity == "info" for sign in signs):
            urgency = Urgency.INFO
        return Line(self, value, urgency, lost_seconds, tuple(distinct(sign.rule.name for sign in signs)))

    def intruded(
        self,
        value: str,
        signs: Sequence[Sign],
        lost_seconds: float,
        intruders: Sequence[Use | InterruptUse],
        *,
        was_felt: bool,
    ) -> Line:
        """Make a line on some intruders. Unless the sample shows them at work, they are only a risk."""
        if was_felt:
            line = self.not_ok(value, signs, lost_seconds)
            return replace(line, urgency=min(line.urgency, Urgency.WARNING), intruders=intruders)
        line = self._replace(trouble="can be disturbed").not_ok(value, signs)
        return replace(line, urgency=max(line.urgency, Urgency.RISK), intruders=intruders)


@dataclass(frozen=True)
class Line:
    """What one check showed."""

    check: Check
    value: str
    urgency: Urgency
    lost_seconds: float = 0
    rules: tuple[str, ...] = ()
    intruders: Sequence[Use | InterruptUse] = ()

    @property
    def status(self) -> CheckStatus:
        if self.urgency is Urgency.FINE:
            return "ok"
        return "not ok" if self.urgency < Urgency.NOT_SEEN else "not seen"

    @property
    def worst_first(self) -> tuple[Urgency, float]:
        """A sort key."""
        return self.urgency, -self.lost_seconds
