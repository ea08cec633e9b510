"""Says in one sentence who uses some CPUs, and what should not be on them."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from cpuaudit.accounting.attribution import Attribution
from cpuaudit.accounting.misplaced import Misplaced
from cpuaudit.accounting.use import Use
from cpuaudit.text import count, duration, listing, verb

_MOST_MISPLACED = 3


def sentence(subject: str, found: Attribution, misplaced: Misplaced) -> str:
    """Say how the CPUs are used, and then what is misplaced on them. `subject` is what to call them."""
    rules = {use.occupant.owner: rule for use in found.uses if (rule := misplaced.rule_for(use.occupant))}
    for each in found.interrupts:
        if rule := misplaced.rule_for_interrupt(each):
            rules[f"interrupt {each.key}"] = rule
    names = listing((f"{name} [{rule}]" for name, rule in rules.items()), _MOST_MISPLACED)
    return f"{_use(subject, found)}. Misplaced there: {names}" if names else _use(subject, found)


def _use(subject: str, found: Attribution) -> str:
    """Say how busy the CPUs are, or else who has used them most, or else who may."""
    ranked = [use for use in found.uses if found.is_sampled or not use.is_roaming]
    busiest = _busiest(ranked)
    if found.is_sampled and found.times and found.busy_percent is not None:
        busy = f"{subject} {verb(len(found.cpus), 'is', 'are')} {found.busy_percent:.0f}% busy"
        if found.unattributed and found.unattributed > busiest.seconds:
            return f"{busy}; {found.unattributed / found.times.busy:.0%} of that could not be attributed"
        if busiest.seconds:
            return f"{busy}; {busiest.owner} takes {busiest.about}{busiest.seconds / found.times.busy:.0%} of that"
        return busy
    if not busiest.seconds:
        return f"{subject}: {_occupants(found)} may run there; CPU time is unknown"
    used = f"{busiest.owner} has used the most since it started, {busiest.about}{duration(busiest.seconds)}"
    left_out = ". Host processes that can also use other CPUs are left out" if len(ranked) < len(found.uses) else ""
    return f"{subject}: {used}{left_out}"


def _occupants(found: Attribution) -> str:
    kinds = Counter(use.occupant.kind for use in found.uses)
    present = [count(number, kind) for kind, number in kinds.items()]
    if found.interrupts:
        present.append(count(len(found.interrupts), "interrupt"))
    return listing(present) or "nothing that the evidence shows"


class _Busiest(NamedTuple):
    """The workload, service or process that used the most CPU time."""

    owner: str
    seconds: float
    about: str  # "about ", if the figure is an estimate


def _busiest(uses: list[Use]) -> _Busiest:
    by_owner: dict[str, float] = {}
    for use in uses:
        by_owner[use.occupant.owner] = by_owner.get(use.occupant.owner, 0) + (use.seconds or 0)
    owner = max(by_owner, key=by_owner.__getitem__, default="")
    is_estimate = any(use.is_estimate for use in uses if use.occupant.owner == owner)
    return _Busiest(owner, by_owner.get(owner, 0), "about " if is_estimate else "")
