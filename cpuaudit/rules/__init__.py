"""The rules, grouped by subject. engine.py runs them."""

from cpuaudit.rules import (
    admission,
    alignment,
    changes,
    drift,
    host_affinity,
    interference,
    isolation,
    overlap,
    placement,
    settings,
    startup,
    stranded,
)
from cpuaudit.rules.rule import ChangeRule, HostRule, Rule

_SUBJECTS = (
    placement,
    drift,
    overlap,
    stranded,
    admission,
    startup,
    settings,
    isolation,
    alignment,
    interference,
    host_affinity,
    changes,
)

# By name, in the order in which they are defined, which is also the order of reports.
RULES = {each.name: each for module in _SUBJECTS for each in vars(module).values() if isinstance(each, Rule)}
RULE_ORDER = {name: position for position, name in enumerate(RULES)}
HOST_RULES = [each for each in RULES.values() if isinstance(each, HostRule)]
CHANGE_RULES = [each for each in RULES.values() if isinstance(each, ChangeRule)]

# The rule that a pass is about: what keeps it from judging a container keeps the host from being `audited`.
MAIN_RULE = placement.workload_on_platform
