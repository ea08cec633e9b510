"""Says which occupants of some CPUs should not be there. The rules decide that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cpuaudit.accounting.attribution import InterruptUse
from cpuaudit.accounting.occupants import Occupant
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Severity, rank
from cpuaudit.rules import drift, host_affinity, interference, isolation, overlap, placement
from cpuaudit.rules.engine import Judgement
from cpuaudit.rules.rule import Rule
from cpuaudit.rules.symptom import Symptom

# A finding of one of these says that its container is on the wrong CPUs.
CONTAINER_RULES = (
    placement.workload_on_platform,
    placement.platform_by_label,
    placement.platform_off_platform,
    drift.cpuset_drift,
    isolation.isolated_cpu_misuse,
    host_affinity.inherited_mask,
)
# And a finding of one of these says so of the host's processes and interrupts that it names.
_HOST_RULES = (interference.exclusive_intruder, interference.reclaim_on_exclusive, host_affinity.host_off_platform)


class Sign(NamedTuple):
    """A symptom, with the rule that found it."""

    rule: Rule
    symptom: Symptom

    @property
    def severity(self) -> Severity:
        return self.symptom.severity or self.rule.severity

    def is_about(self, containers: Sequence[Container]) -> bool:
        return any(each == self.symptom.container or each in self.symptom.members for each in containers)

    def touches(self, containers: Sequence[Container]) -> bool:
        """Return whether this is about one of some containers, or disturbs one."""
        return self.is_about(containers) or any(each in self.symptom.victims for each in containers)

    def pids_in(self, occupant: Occupant, cpus: CpuSet) -> list[int]:
        """Return those of an occupant's processes that this names, and that may run on some CPUs."""
        return [each.pid for each in self.symptom.processes if each.pid in occupant.processes and each.cpus & cpus]

    def names(self, interrupt: InterruptUse) -> bool:
        return any(str(each.number) == interrupt.key for each in self.symptom.interrupts)


def signs_of(judgement: Judgement, *rules: Rule) -> list[Sign]:
    """Return what some rules found, the worst first."""
    signs = (Sign(rule, symptom) for rule, symptom in judgement.symptoms if rule in rules)
    return sorted(signs, key=lambda sign: rank(sign.severity))


class Misplaced:
    """The errors and warnings by which something should not be on some CPUs."""

    def __init__(self, judgement: Judgement, cpus: CpuSet) -> None:
        def on_these_cpus(*rules: Rule) -> list[Sign]:
            serious = (sign for sign in signs_of(judgement, *rules) if sign.severity != "info")
            return [sign for sign in serious if sign.symptom.cpus and sign.symptom.cpus & cpus]

        self._cpus = cpus
        self._of_containers = on_these_cpus(*CONTAINER_RULES, overlap.exclusive_overlap)
        self._of_the_host = on_these_cpus(*_HOST_RULES)

    def rule_for(self, occupant: Occupant) -> str | None:
        if occupant.container:
            signs = (sign for sign in self._of_containers if sign.is_about([occupant.container]))
        else:
            signs = (sign for sign in self._of_the_host if sign.pids_in(occupant, self._cpus))
        return next((sign.rule.name for sign in signs), None)

    def rule_for_interrupt(self, interrupt: InterruptUse) -> str | None:
        return next((sign.rule.name for sign in self._of_the_host if sign.names(interrupt)), None)
