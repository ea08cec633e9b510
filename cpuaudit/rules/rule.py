"""What a rule is. `cpuaudit explain`, the reports and docs/rules.md all take a rule's text from its definition."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Union

from cpuaudit.model.facts import Gap, Severity
from cpuaudit.model.report import ContainerResult, Host
from cpuaudit.node import Node
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.symptom import Symptom

# A check yields what is wrong, and a Gap for whatever it had to leave unjudged.
Check = Callable[[Node], Iterator[Union[Symptom, Gap]]]


class Placement(NamedTuple):
    """Where one pod's containers were."""

    pinned: frozenset[str | None]  # the names of those that had exclusive or isolated CPUs
    on_platform: bool


# A change check takes a host, one pod's containers, and the placements that its workload had in the baseline.
ChangeCheck = Callable[[Host, list[ContainerResult], Collection[Placement]], Iterator[tuple[ContainerResult, str]]]

# Commands that confirm a finding by hand. Reports replace CONTAINER_ID.
SHOW_STATE = "sudo cat /var/lib/kubelet/cpu_manager_state"
SHOW_CGROUP = "sudo find /sys/fs/cgroup -path '*CONTAINER_ID*' -name 'cpuset.*effective*' -exec grep -H . {} +"
SHOW_MASKS = (
    "for p in $(grep -l CONTAINER_ID /proc/[0-9]*/cgroup); do grep Cpus_allowed_list ${p%/*}/task/*/status; done"
)
SHOW_TOPOLOGY = f"lscpu -e=CPU,NODE,CORE; {SHOW_STATE}"


class Shown(NamedTuple):
    """How reports put a rule's findings. `wrong` and `mended` follow a workload's name, and start with `is`."""

    wrong: str = ""  # empty for a rule about the host itself, whose title says it
    mended: str = ""  # once the finding is gone; a whole sentence if `wrong` is empty
    on_platform: bool = False  # the workload is on the platform CPUs, which `wrong` names as {cpus}
    culprit: str = ""  # what is wrong, where the container's own CPUs are right
    # The CPUs that a map marks: the finding's, those in which they differ from what kubelet assigned, or none.
    marks: Literal["all", "difference", "none"] = "all"


_BY_TITLE = Shown()


@dataclass(frozen=True)
class Rule:
    """What every rule has: its name, its default severity and its text."""

    name: str
    severity: Severity
    title: str  # a sentence
    meaning: str
    why: str
    confirm: str
    remedy: str
    shown: Shown
    is_urgent: bool  # its findings come before all others of their severity


@dataclass(frozen=True)
class HostRule(Rule):
    """A rule about one host, with what it reads and its check."""

    check: Check
    needs: Sequence[Input]  # without one of these it is skipped
    reads: Sequence[Input]  # without one of these it runs in part
    helped_by: Sequence[Input]  # a host can be judged in full without these, but some findings rest on them

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.needs, *self.reads, *self.helped_by)


@dataclass(frozen=True)
class ChangeRule(Rule):
    """A rule of `check` alone, about what changed for one workload since the baseline."""

    check: ChangeCheck


def rule(
    name: str,
    *,
    severity: Severity,
    title: str,
    meaning: str,
    why: str,
    confirm: str,
    remedy: str,
    needs: Sequence[Input],
    reads: Sequence[Input] = (),
    helped_by: Sequence[Input] = (),
    shown: Shown = _BY_TITLE,
    is_urgent: bool = False,
) -> Callable[[Check], HostRule]:
    """Turn a check into a rule about one host."""
    return lambda check: HostRule(
        name, severity, title, meaning, why, confirm, remedy, shown, is_urgent, check, needs, reads, helped_by
    )


def change_rule(
    name: str, *, severity: Severity, title: str, meaning: str, why: str, confirm: str, remedy: str, shown: Shown
) -> Callable[[ChangeCheck], ChangeRule]:
    """Turn a check into a rule about a change."""
    return lambda check: ChangeRule(
        name, severity, title, meaning, why, confirm, remedy, shown, is_urgent=False, check=check
    )
