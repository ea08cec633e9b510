"""Says what is missing from a result that proves nothing, and the one thing to do next."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.model.report import Report
from cpuaudit.render.view import gaps
from cpuaudit.render.view.hosts import is_unproved
from cpuaudit.text import count, distinct, listing


class Shortfall(NamedTuple):
    """Why a result is incomplete."""

    missing: str
    step: str
    hosts: str = ""  # those that the step is for, and their cause, if others have gaps too

    @property
    def next_step(self) -> str:
        return f"Next, for {self.hosts}: {self.step}." if self.hosts else f"Next: {self.step}."


def shortfall(report: Report) -> Shortfall:
    if report.problems:
        cause, step = gaps.cause_and_step(report.problems[0])
        return Shortfall(cause, step or "run it again")
    unproved = list(filter(is_unproved, report.hosts))
    if gap := gaps.most_pressing(unproved):
        first = gap.hosts[0]
        cause, step = gaps.cause_and_step(first.gaps[0])[0], gaps.step_for(first)
        if len(unproved) == 1:
            return Shortfall(gaps.with_label(first, cause), step)
        how = "audited in full" if any(host.was_read for host in unproved) else "read"
        missing = f"{len(unproved)} of {len(report.hosts)} hosts could not be {how}"
        return Shortfall(missing, step, f"{listing(gap.labels, 1)} ({cause})")
    if unchecked := sum(finding.change == "unchecked" for finding in report.findings):
        cause = f"{count(unchecked, 'finding')} of the baseline could not be checked again"
        return Shortfall(cause, "check again while those pods run, with the evidence that the baseline had")
    reasons = distinct(filter(None, (host.not_applicable_because for host in report.hosts)))
    cause, step = gaps.cause_and_step(reasons[0] if reasons else "each is offline or gone")
    return Shortfall(f"no host was audited: {cause}", step or "scan a host that runs applications")
