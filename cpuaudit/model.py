"""What the witnesses say about a host, kept apart, each value with the place it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, Optional, TypeVar

from cpuaudit.cpuset import CpuSet

T = TypeVar("T")
State = Literal["running", "exited", "unknown"]
Role = Literal["platform", "application", "unknown"]
Pool = Literal["platform", "exclusive", "isolated", "shared", "unknown"]
Severity = Literal["error", "warning", "info"]
Witness = Literal["state", "log", "cgroups", "masks", "kube-cpusets", "api"]

PLATFORM_LABEL = "app.starlingx.io/component"
ISOLATED_RESOURCE = "windriver.com/isolcpus"


@dataclass(frozen=True)
class Evidence:
    file: str
    line: Optional[int]  # noqa: UP045 (evaluated on Python 3.9, when a saved result is read)
    text: str


@dataclass(frozen=True)
class Fact(Generic[T]):
    value: T
    evidence: Evidence


def value_of(fact: Fact[T] | None) -> T | None:
    return None if fact is None else fact.value


class Gap(NamedTuple):
    """Something that could not be seen."""

    text: str
    vital: bool = True  # a pass would be a guess without it


class Workload(NamedTuple):
    name: str
    kind: str


class Sighting(NamedTuple):
    """One witness's partial idea of who a container is."""

    id: str | None = None  # may be a prefix
    pod_uid: str | None = None
    namespace: str | None = None
    pod: str | None = None
    name: str | None = None
    state: State = "unknown"
    sandbox: bool = False
    pid: int | None = None
    managed: bool = False  # OpenShift places the pod itself
    shares: int | None = None


class Process(NamedTuple):
    pid: int
    name: str
    cgroup: str
    masks: dict[str, list[int]]  # CPU list -> the threads that have it
    file: str  # where a thread's mask stands, with {pid} and {tid} to fill in
    line: int

    def mask(self, cpus: str, tid: int) -> Fact[CpuSet]:
        where = self.file.replace("{pid}", str(self.pid)).replace("{tid}", str(tid))
        return Fact(CpuSet.parse(cpus), Evidence(where, self.line, f"Cpus_allowed_list: {cpus}"))

    def main_mask(self) -> Fact[CpuSet] | None:
        return next((self.mask(cpus, self.pid) for cpus, tids in self.masks.items() if self.pid in tids), None)


@dataclass(frozen=True)
class ContainerSpec:
    name: str
    kind: Literal["app", "init", "sidecar"]
    millicores: int  # requested
    isolated: int
    not_guaranteed: str | None  # why this container keeps its pod out of the Guaranteed class
    id: str | None
    state: State
    resized_millicores: int


@dataclass(frozen=True)
class Pod:
    """A pod as the API describes it. `uid` is the one that its node knows it by."""

    uid: str | None
    namespace: str
    name: str
    node: str | None
    phase: str
    refusal: str | None  # why kubelet would not admit it
    qos: str
    workload: Workload
    labels: dict[str, str]
    containers: tuple[ContainerSpec, ...]
    ready: bool
    deleted: bool
    managed: bool
    pod_level_millicores: int | None
    has_pod_level_resources: bool
    overhead_millicores: int
    spared_because: str | None  # why the descheduler would leave it alone

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def container(self, name: str | None) -> ContainerSpec | None:
        return next((spec for spec in self.containers if spec.name == name), None)

    def exclusive_cpus(self, spec: ContainerSpec) -> int:
        """How many CPUs the static policy owes this container."""
        qualifies = self.qos == "Guaranteed" and not self.has_pod_level_resources
        return spec.millicores // 1000 if qualifies and spec.millicores % 1000 == 0 else 0


@dataclass
class Container:
    namespace: str | None = None
    pod: str | None = None
    name: str | None = None
    id: str | None = None
    pod_uid: str | None = None
    state: State = "unknown"
    qos: str | None = None
    shares: int | None = None
    workload: Workload | None = None
    managed: bool = False
    api_pod: Pod | None = None
    assigned: Fact[CpuSet] | None = None
    cgroup: Fact[CpuSet] | None = None
    runtime: Fact[CpuSet] | None = None  # what the runtime was told, where no cgroup was read
    affinity: Fact[CpuSet] | None = None
    threads: list[tuple[Fact[CpuSet], int]] = field(default_factory=list)  # each mask, and how many have it
    logged: Fact[str | None] | None = None  # the line that gave it its entry; the value is the time
    role: Role = "unknown"
    by_label: bool = False  # on platform CPUs only because it labelled itself
    pool: Pool = "unknown"

    @property
    def pod_key(self) -> str | None:
        """The same for the containers of one pod, or None if the pod is not known."""
        return self.pod_uid or (f"{self.namespace}/{self.pod}" if self.pod else None)

    @property
    def spec(self) -> ContainerSpec | None:
        return self.api_pod.container(self.name) if self.api_pod else None

    def __str__(self) -> str:
        names = [name for name in (self.namespace, self.pod or self.pod_uid, self.name) if name]
        return "/".join(names) or (self.id or "")[:13]
