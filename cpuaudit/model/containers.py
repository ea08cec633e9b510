"""Containers, their pods and their processes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Literal, NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact

State = Literal["running", "exited", "unknown"]
Role = Literal["platform", "application", "unknown"]
ContainerKind = Literal["app", "init", "sidecar"]
Pool = Literal["platform", "exclusive", "isolated", "shared", "unknown"]
PINNED_POOLS: tuple[Pool, ...] = ("exclusive", "isolated")  # a container in one of these has CPUs of its own

PLATFORM_LABEL = "app.starlingx.io/component"
ISOLATED_RESOURCE = "windriver.com/isolcpus"


class CrioRequest(Enum):
    """What a pod can ask of CRI-O by an annotation. The values are in saved captures."""

    SHARED_CPUS = "cpu-shared.crio.io"
    NO_INTERRUPTS = "irq-load-balancing.crio.io"
    INTERRUPTS_ON_FIRST_CORE = "housekeeping.irq-load-balancing.crio.io"


class Workload(NamedTuple):
    """A pod's owner, such as a Deployment."""

    name: str
    kind: str
    is_guess: bool = False  # from the shape of the pod's name, without the API


class ContainerIdentity(NamedTuple):
    """What one source knows of which container this is. Any field may be missing."""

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
    crio_requests: frozenset[str] = frozenset()  # what its annotations ask of CRI-O


class Process(NamedTuple):
    """A process, with its threads' affinity masks."""

    pid: int
    name: str
    cgroup: str
    masks: dict[str, list[int]]  # CPU list -> the threads that have it
    file: str  # where a thread's mask stands, with {pid} and {tid} to fill in
    line: int | None
    shim_id: str | None = None  # where no cgroup is known: the container or pod whose shim started it
    unit: str | None = None  # the systemd service or scope that it belongs to
    is_kernel_thread: bool = False
    other_main_mask: str | None = None  # from the process's status file, where that differs from the main thread's
    parent: int = 0  # 0: unknown

    @property
    def in_pod(self) -> bool:
        return "kubepods" in self.cgroup or self.shim_id is not None

    def mask(self, cpus: str, tid: int) -> Fact[CpuSet]:
        where = self.file.replace("{pid}", str(self.pid)).replace("{tid}", str(tid))
        return Fact(CpuSet.parse(cpus), Evidence(where, self.line, f"Cpus_allowed_list: {cpus}"))

    def all_masks(self) -> list[Fact[CpuSet]]:
        return [self.mask(cpus, tids[0]) for cpus, tids in self.masks.items()]

    @property
    def cpus(self) -> CpuSet:
        """Where any of its threads may run."""
        return CpuSet.union(map(CpuSet.parse, self.masks))

    def main_mask(self) -> Fact[CpuSet] | None:
        return next((self.mask(cpus, self.pid) for cpus, tids in self.masks.items() if self.pid in tids), None)


@dataclass(frozen=True)
class ContainerSpec:
    """A container as the API describes it."""

    name: str
    kind: ContainerKind
    millicores: int  # requested
    isolated: int
    not_guaranteed: str | None  # why this container keeps its pod out of the Guaranteed class
    id: str | None
    state: State
    requests: dict[str, int]  # of each resource, in thousandths, as the scheduler counts them during a resize too
    is_resizable: bool  # its status says what it was allocated, as it does where pods can be resized in place


@dataclass(frozen=True)
class Pod:
    """A pod as the API describes it. `uid` is the one that its node knows it by."""

    uid: str | None
    namespace: str
    name: str
    node: str | None
    phase: str
    refusal: str | None  # why kubelet would not admit it
    cpu_refusal: str | None  # kubelet's words, if it was its CPU or topology manager that refused
    qos: str
    workload: Workload
    labels: dict[str, str]
    containers: tuple[ContainerSpec, ...]
    ready: bool
    deleted: bool
    managed: bool
    crio_requests: frozenset[str]
    pod_level_requests: dict[str, int]
    has_pod_level_resources: bool
    overhead: dict[str, int]
    spared_because: str | None  # why the descheduler would leave it alone
    created: str | None

    @cached_property
    def requests(self) -> dict[str, int]:
        """What the scheduler and kubelet set aside for it of each resource, in thousandths."""
        amounts = {"pods": 1000}
        for name in {name: None for spec in self.containers for name in spec.requests}:
            amounts[name] = peak([(spec.kind, spec.requests.get(name, 0)) for spec in self.containers])
        amounts.update(self.pod_level_requests)
        for name, overhead in self.overhead.items():
            amounts[name] = amounts.get(name, 0) + overhead
        return amounts

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def container(self, name: str | None) -> ContainerSpec | None:
        for spec in self.containers:  # a generator would take twice as long, and a fleet asks millions of times
            if spec.name == name:
                return spec
        return None


def peak(needs: Iterable[tuple[ContainerKind, int]]) -> int:
    """Return the most of a resource that a pod needs at any one time, from what each of its containers needs.

    Kubernetes' own formula: sidecars run beside every later init container, and beside the application.
    """
    lasting = highest = 0
    for kind, need in needs:
        if kind == "init":
            highest = max(highest, lasting + need)
        else:
            lasting += need
    return max(highest, lasting)


class Moment(Enum):
    """When a container was seen, against the rest of the evidence."""

    SAME = auto()
    EARLIER = auto()  # it ended while the evidence was being taken
    LATER = auto()  # it started then, or afterwards
    MAYBE_LATER = auto()  # only the log has it, and may be older or newer than the state file


class Interrupt(NamedTuple):
    """A device's interrupt, and the CPUs that it is delivered to."""

    number: int
    device: str | None
    cpus: Fact[CpuSet]
    allowed: CpuSet | None
    is_effective: bool  # False: the kernel has no current effective list, so `cpus` is only where it may go

    def __str__(self) -> str:
        return f"interrupt {self.number} ({self.device})" if self.device else f"interrupt {self.number}"


class Device(NamedTuple):
    """A device that a device plugin gave to a container, such as an SR-IOV function or a GPU."""

    resource: str
    id: str
    numa_nodes: Fact[CpuSet]  # node numbers are written as CPU lists are; empty if it has none

    def __str__(self) -> str:
        return f"{self.resource} {self.id}"


def device_resources(requested: Iterable[str]) -> list[str]:
    """Pick the extended resources, such as SR-IOV functions, out of some names. Isolated CPUs do not count."""
    return [name for name in requested if "/" in name and name != ISOLATED_RESOURCE]


class ThreadMask(NamedTuple):
    """One affinity mask, and how many of a container's threads have it."""

    cpus: Fact[CpuSet]
    threads: int


class Container(NamedTuple):
    """One container, with what each source says about its CPUs."""

    namespace: str | None = None
    pod: str | None = None
    name: str | None = None
    id: str | None = None
    pod_uid: str | None = None
    state: State = "unknown"
    qos: str | None = None
    shares: int | None = None
    workload: Workload | None = None
    managed: bool = False  # OpenShift's workload partitioning places it
    api_pod: Pod | None = None
    assigned: Fact[CpuSet] | None = None  # its entry in kubelet's state file
    cgroup: Fact[CpuSet] | None = None
    runtime: Fact[CpuSet] | None = None  # what the runtime was told, where no cgroup was read
    affinity: Fact[CpuSet] | None = None  # its main process's mask
    masks: tuple[ThreadMask, ...] = ()
    pod_masks: tuple[ThreadMask, ...] = ()  # where threads can be tied only to its pod
    crio_requests: frozenset[str] = frozenset()
    crio_shared: CpuSet = NO_CPUS  # the CPUs that CRI-O lends it beside its exclusive ones
    moment: Moment = Moment.SAME
    logged: Fact[str | None] | None = None  # the log line that gave it its entry; the value is the time
    namespace_labels: dict[str, str] | None = None  # None: the API did not list its namespace
    role: Role = "unknown"
    by_label: bool = False  # on platform CPUs only because it labelled itself
    pool: Pool = "unknown"

    @staticmethod
    def of(
        pod: Pod, name: str | None, namespace_labels: dict[str, str] | None = None, state: State = "unknown"
    ) -> Container:
        """Describe a container that only the API knows of."""
        return Container(
            pod.namespace,
            pod.name,
            name,
            pod_uid=pod.uid,
            state=state,
            qos=pod.qos,
            workload=pod.workload,
            managed=pod.managed,
            api_pod=pod,
            namespace_labels=namespace_labels,
        )

    def asked_crio_for(self, request: CrioRequest) -> bool:
        """Return whether an annotation for this container, or for its whole pod, makes a request of CRI-O."""
        return bool({request.value, f"{request.value}/{self.name}"} & self.crio_requests)

    @property
    def pod_key(self) -> str | None:
        """A key by which to group a pod's containers. None if the pod is unknown."""
        return self.pod_uid or (f"{self.namespace}/{self.pod}" if self.pod else None)

    @property
    def spec(self) -> ContainerSpec | None:
        return self.api_pod.container(self.name) if self.api_pod else None

    def __str__(self) -> str:
        names = [name for name in (self.namespace, self.pod or self.pod_uid, self.name) if name]
        return "/".join(names) or (self.id or "")[:13]
