"""A fault is one cause, with the findings that it explains and the steps that mend it."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, Optional

from cpuaudit.model.facts import Severity

# Where a step's command runs: on the faulty host, where kubectl and `system` work, or where the scan ran.
Where = Literal["host", "cluster", "workstation"]


@dataclass(frozen=True)
class Step:
    """One thing to do, with a command that can be pasted as it stands. A plan's steps are edits, and have none."""

    text: str
    command: str
    where: Where = "host"
    interrupts_service: bool = False


@dataclass(frozen=True)
class Remedy:
    """The steps that mend one fault on one host."""

    fault: str  # its ID
    title: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class FaultStep(Step):
    """A step, with the hosts that its values are right for."""

    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fault:
    """One cause, on any number of hosts."""

    id: str
    title: str
    severity: Severity  # of its worst finding
    findings: tuple[str, ...]  # their IDs
    hosts: tuple[str, ...]  # their labels
    steps: tuple[FaultStep, ...]  # all of one host's come before the next host's; the last proves the fix
    first_seen: Optional[str] = None  # that of its oldest finding
    # Only from `check` with a baseline: the hosts that had it then.
    hosts_before: Optional[tuple[str, ...]] = field(default=None, metadata={"omit_none": True})


@dataclass(frozen=True)
class Rescan:
    """The arguments with which `cpuaudit scan` reads a host again, quoted for the shell."""

    target: Optional[str]  # None if the options find the host, or if only its files were read
    options: str
    found_by: Optional[str] = None  # those of the arguments that led to a live host, unless its cluster's API did


def stable_id(*parts: Optional[str]) -> str:
    """Make the ID of a finding or a fault from what identifies it, so that every run gives the same."""
    return hashlib.sha256("\0".join(part or "" for part in parts).encode(errors="replace")).hexdigest()[:12]
