"""The tables of `cpuaudit capacity`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cpuaudit.model.capacity import CapacityResult
from cpuaudit.model.table import Figures, Row, Table, row_of

_SITE_COLUMNS = {
    "system": "SYSTEM",
    "nodes": "NODES",
    "free_exclusive": "FREE EXCLUSIVE",
    "free_isolated": "FREE ISOLATED",
    "largest_pinned_pod": "FITS",
    "waiting": "WAITING PODS",
    "note": "NOTE",
}
_POOL_COLUMNS = {
    "node": "NODE",
    "numa": "NUMA",
    "platform": "PLATFORM",
    "shared": "SHARED",
    "exclusive": "EXCLUSIVE",
    "isolated": "ISOLATED",
    "largest_pinned_pod": "FITS",
    "note": "NOTE",
}
_HOLDING_COLUMNS = {
    "node": "NODE",
    "numa": "NUMA",
    "pool": "POOL",
    "held": "HELD",
    "stranded": "STRANDED",
    "free": "FREE",
}
_NAMESPACE_COLUMNS = {
    "namespace": "NAMESPACE",
    "requested": "REQUESTED",
    "pending": "PENDING",
    "exclusive": "PINNED",
    "quota": "QUOTA",
    "finished": "FINISHED",
    "kube_state_metrics": "DASHBOARD",
}
_PENDING_COLUMNS = {
    "pod": "POD",
    "state": "STATE",
    "exclusive": "EXCLUSIVE",
    "isolated": "ISOLATED",
    "fits_on": "FITS ON",
}


def figures_of(result: CapacityResult) -> Figures:
    system = {"system": "SYSTEM"} if result.sites else {}
    return Figures(
        result.answer,
        [
            Table("sites", "Systems, those with the least room first", _SITE_COLUMNS, _rows(result.sites)),
            Table(
                "nodes", "CPUs in each pool, and the largest pinned pod that fits", _POOL_COLUMNS, _rows(result.nodes)
            ),
            Table("pinned", "Exclusive and isolated CPUs", _HOLDING_COLUMNS, _rows(result.pinned)),
            Table(
                "namespaces",
                "CPUs by namespace",
                {**system, **_NAMESPACE_COLUMNS},
                _rows(result.namespaces),
                data_only=("finished", "kube_state_metrics"),
            ),
            Table("waiting", "Pods that wait for pinned CPUs", {**system, **_PENDING_COLUMNS}, _rows(result.waiting)),
        ],
        {key: getattr(result, key) for key in ("answer", "free_exclusive", "largest_pinned_pod")},
        result.gaps,
        result.notes,
    )


def _rows(records: Sequence[Any]) -> list[Row]:
    return list(map(row_of, records))
