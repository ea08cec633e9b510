"""The Python API, for pytest suites. `cpuaudit.__all__` is its public surface."""

from cpuaudit.api.hosts import capacity, plan, scan, who
from cpuaudit.api.results import assert_passes, compare, load, load_history, record
from cpuaudit.errors import AuditError
from cpuaudit.model.capacity import CapacityResult
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.history import HistorySummary
from cpuaudit.model.report import Report
from cpuaudit.model.who import WhoResult

__all__ = [
    "AuditError",
    "CapacityResult",
    "CpuSet",
    "HistorySummary",
    "Report",
    "WhoResult",
    "assert_passes",
    "capacity",
    "compare",
    "load",
    "load_history",
    "plan",
    "record",
    "scan",
    "who",
]
