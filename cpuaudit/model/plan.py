"""What `cpuaudit plan` adds to a result."""

from dataclasses import dataclass
from typing import Literal, Optional

from cpuaudit.model.containers import ContainerKind, Pool
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.slots import slotted

UNSCHEDULABLE = "Unschedulable"
# new: it comes from a manifest. moved: it changes pool, or gets other CPUs of its own. unpinned: it loses those.
PodOutcome = Literal["refused", "unknown", "unpinned", "moved", "new", "unchanged"]


@dataclass(frozen=True)
class Plan:
    """The change that a result is about. It has not been made."""

    manifests: tuple[str, ...]
    settings: dict[str, str]
    readmits: bool  # each host's own pods were admitted again


@slotted
@dataclass(frozen=True)
class PlannedContainer:
    """Where one container would run, and where it or its predecessor runs now."""

    name: Optional[str]
    pool: Pool
    cpus: Optional[CpuSet]  # None if its pod would not start, or they are unknown
    kind: ContainerKind
    pool_before: Optional[Pool]
    cpus_before: Optional[CpuSet]


@slotted
@dataclass(frozen=True)
class PlannedPod:
    """What would become of one pod."""

    namespace: Optional[str]
    name: Optional[str]
    workload: Optional[str]
    refusal: Optional[str]  # kubelet's own reason, or Unschedulable
    containers: tuple[PlannedContainer, ...]
    outcome: PodOutcome
    why: Optional[str]  # it is refused, or the answer is unknown
    uncertain: tuple[str, ...]  # what could change the answer


@dataclass(frozen=True)
class Restart:
    """Whether kubelet would start under new settings, with the state file that it has now."""

    starts: Optional[bool]
    why: Optional[str]  # it would not, or that is unknown
