"""What `cpuaudit who` answers with. The fields are the JSON's keys, and None is unknown."""

from dataclasses import dataclass
from typing import Literal, Optional

from cpuaudit.model.cpuset import CpuSet

CheckStatus = Literal["ok", "not ok", "not seen"]
UserKind = Literal["container", "service", "process", "kernel thread", "unattributed", "cpuaudit"]


@dataclass(frozen=True)
class Answer:
    """The answer for one host's CPUs, or for one pod."""

    host: str
    pod: Optional[str]  # as NAMESPACE/NAME
    answer: str
    verdict: Optional[CheckStatus]  # for a pod: the worst line of its checklist
    cpus: CpuSet  # those that were looked at
    pod_cpus: Optional[CpuSet]  # the same, without the sibling threads that are not the pod's
    taken_at: Optional[str]
    sample_seconds: Optional[float]  # None if the host was read from files
    busy_percent: Optional[float]
    busy_seconds: Optional[float]
    placement: list[str]  # why each of the pod's containers is where it is


@dataclass(frozen=True)
class ChecklistLine:
    """One thing that could disturb a pod, and whether it does."""

    host: str
    pod: str
    check: str
    title: str
    status: CheckStatus
    value: str
    rules: list[str]  # those of `scan` that have a finding on it


@dataclass(frozen=True)
class TuningFact:
    """One of the kernel's settings for a pod's CPUs. It is not judged."""

    host: str
    pod: str
    setting: str
    value: Optional[str]
    cpus: Optional[CpuSet]  # those of the pod's CPUs that it covers


@dataclass(frozen=True)
class CpuUser:
    """A container, a service, a process or a kernel thread, and its use of the CPUs."""

    host: str
    pod: Optional[str]  # the one that was asked about
    kind: UserKind
    name: str
    cpu_seconds: Optional[float]
    share_percent: Optional[float]
    estimated: bool
    pids: tuple[int, ...] = ()
    cpus: Optional[CpuSet] = None  # where it may run
    misplaced: Optional[str] = None  # the rule by which it should not be on these CPUs
    intruder: bool = False  # it disturbs the pod
    short_lived_seconds: Optional[float] = None  # the part of its time that processes used which have ended
    wait_seconds: Optional[float] = None  # that its threads spent on a run queue, added up
    rt_priority: Optional[int] = None
    involuntary_switches_per_second: Optional[float] = None
    throttled_percent: Optional[float] = None


@dataclass(frozen=True)
class InterruptLoad:
    """An interrupt that is routed to the CPUs, and how often it fired there."""

    host: str
    pod: Optional[str]
    irq: str
    device: Optional[str]
    cpus: CpuSet
    count: Optional[int]
    per_second: Optional[float]
    misplaced: Optional[str]
    intruder: bool


@dataclass(frozen=True)
class WhoResult:
    """The result of `who`. Where it has several answers, the fields up to `placement` are those of the first."""

    answer: str
    verdict: Optional[CheckStatus]  # None unless a pod was asked about
    cpus: CpuSet
    pod_cpus: Optional[CpuSet]
    sampled: bool
    taken_at: Optional[str]
    sample_seconds: Optional[float]
    busy_percent: Optional[float]
    busy_seconds: Optional[float]
    placement: list[str]
    answers: list[Answer]  # the worst pod first, or else the busiest host
    checklist: list[ChecklistLine]
    tuning: list[TuningFact]
    who: list[CpuUser]
    interrupts: list[InterruptLoad]
    gaps: list[str]
    notes: list[str]
