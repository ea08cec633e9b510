"""Packs a host's last good reading, which is kept whole. That is most of the cost of recording a run."""

from __future__ import annotations

import json
import zlib
from dataclasses import fields
from operator import attrgetter

from cpuaudit.errors import UsageError
from cpuaudit.model import codec
from cpuaudit.model.report import ContainerResult, Finding, Host
from cpuaudit.rules import RULES

# These lists are written as a row of keys and a row for each item, which is twice as quick.
_KEYS = {
    "containers": [each.name for each in fields(ContainerResult)],
    "findings": [each.name for each in fields(Finding)],
}


def packed(host: Host) -> bytes:
    record = codec.plain(host)
    for name, keys in _KEYS.items():
        record[name] = [keys, *map(attrgetter(*keys), record[name])]
    return zlib.compress(codec.dumps(record).encode(), 1)


def unpacked(body: bytes) -> Host:
    record = json.loads(zlib.decompress(body))
    for name in _KEYS:
        keys, *rows = record[name]
        record[name] = [dict(zip(keys, row)) for row in rows]
    host = codec.read(Host, record)
    refuse_unknown_rules(host)
    return host


def refuse_unknown_rules(host: Host) -> None:
    if unknown := {finding.rule for finding in host.findings} - RULES.keys():
        raise UsageError(f"a newer cpuaudit recorded the rule {min(unknown)!r} in the history; upgrade this one")
