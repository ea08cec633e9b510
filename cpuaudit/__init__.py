"""Find Kubernetes workloads that run on the wrong CPUs. docs/python.md describes this API."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cpuaudit.api import (
        AuditError,
        CapacityResult,
        CpuSet,
        HistorySummary,
        Report,
        WhoResult,
        assert_passes,
        capacity,
        compare,
        load,
        load_history,
        plan,
        record,
        scan,
        who,
    )

__version__ = "1.2.0"
__all__ = [
    "AuditError",
    "HistorySummary",
    "Report",
    "CapacityResult",
    "CpuSet",
    "WhoResult",
    "capacity",
    "plan",
    "who",
    "assert_passes",
    "compare",
    "load",
    "load_history",
    "record",
    "scan",
]


def __getattr__(name: str) -> object:
    # Loaded on first use: collectd imports this package on hosts that lack the API's dependencies.
    if name in __all__:
        return getattr(import_module("cpuaudit.api"), name)
    raise AttributeError(name)
