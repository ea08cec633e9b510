"""What `cpuaudit capacity` answers with. The fields are the JSON's keys, and None is unknown."""

from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class SiteRoom:
    """What is left in one system."""

    system: Optional[str]
    nodes: int
    free_exclusive: Optional[int]
    free_isolated: Optional[int]
    largest_pinned_pod: Optional[int]
    waiting: Optional[int]
    note: Optional[str]


@dataclass(frozen=True)
class PoolSizes:
    """How many CPUs are in each pool, on a node or on one of its NUMA nodes."""

    node: str
    numa: str  # its number, or `all`
    platform: int
    shared: int
    exclusive: int
    isolated: int
    largest_pinned_pod: Optional[int]
    note: Optional[str]  # why the node offers nothing


@dataclass(frozen=True)
class PinnedCpus:
    """The exclusive or the isolated CPUs of a node, or of one of its NUMA nodes."""

    node: str
    numa: str
    pool: str
    held: int
    stranded: int
    free: int


@dataclass(frozen=True)
class NamespaceCpus:
    """The CPUs that one namespace requests, holds and is allowed."""

    system: Optional[str]
    namespace: str
    requested: Optional[float]
    pending: Optional[float]
    exclusive: Optional[int]
    quota: Optional[float]
    finished: Optional[float]
    kube_state_metrics: Optional[float]


@dataclass(frozen=True)
class WaitingPod:
    """A pod that waits for pinned CPUs, and the nodes whose kubelet would admit it."""

    system: Optional[str]
    pod: str
    state: str
    exclusive: int
    isolated: int
    fits_on: Optional[list[str]]


@dataclass(frozen=True)
class CapacityResult:
    """The result of `capacity`."""

    answer: str
    free_exclusive: Optional[int]  # on all the nodes that could be read
    largest_pinned_pod: Optional[int]
    sites: list[SiteRoom]  # only for a fleet
    nodes: list[PoolSizes]
    pinned: list[PinnedCpus]
    namespaces: list[NamespaceCpus]
    waiting: list[WaitingPod]
    gaps: list[str]
    notes: list[str]
