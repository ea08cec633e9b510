"""The Report: everything that any output shows. Its fields are the JSON's keys."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Optional

from cpuaudit import __version__
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Evidence, Pool, Role, Severity, State, Witness

SCHEMA = 1
Status = Literal["audited", "partial", "not-applicable", "failed", "gone"]
Verdict = Literal["pass", "fail", "incomplete"]
Change = Literal["new", "unchanged", "fixed", "unchecked"]
FailOn = Literal["error", "warning", "never"]
EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}
_ONLY_IN_CHECK = {"omit_none": True}


@dataclass(frozen=True)
class Cpus:
    platform: Optional[CpuSet] = None
    reserved: Optional[CpuSet] = None
    shared: Optional[CpuSet] = None
    isolated: Optional[CpuSet] = None
    online: Optional[CpuSet] = None
    exclusive: Optional[CpuSet] = None
    free: Optional[CpuSet] = None  # what kubelet can still hand out exclusively


@dataclass(frozen=True)
class NumaNode:
    id: int
    cpus: CpuSet
    cores: list[CpuSet]


@dataclass(frozen=True)
class ContainerResult:
    namespace: Optional[str]
    pod: Optional[str]
    container: Optional[str]
    id: Optional[str]
    pod_uid: Optional[str]
    workload: Optional[str]
    workload_kind: Optional[str]
    state: State
    role: Role
    assigned: Optional[CpuSet]
    cgroup: Optional[CpuSet]
    affinity: Optional[CpuSet]
    cpus: Optional[CpuSet]  # where it runs, by the best witness there is
    pool: Pool
    qos: Optional[str]
    shares: Optional[int]
    why: str
    placed_at: Optional[str]


@dataclass(frozen=True)
class WaiverResult:
    reason: str
    expires: Optional[str]


@dataclass(frozen=True)
class Finding:
    id: str
    rule: str
    severity: Severity
    fails: bool
    waiver: Optional[WaiverResult]
    namespace: Optional[str]
    workload: Optional[str]
    workload_kind: Optional[str]
    pod: Optional[str]
    container: Optional[str]
    container_id: Optional[str]
    cpus: Optional[CpuSet]
    message: str
    remedy: str
    evidence: list[Evidence]
    witness: Optional[Witness]  # without it, the finding's absence proves nothing
    change: Optional[Change] = field(default=None, metadata=_ONLY_IN_CHECK)

    @property
    def present(self) -> bool:
        """False for a finding that only the baseline has."""
        return self.change not in ("fixed", "unchecked")

    @property
    def standing(self) -> str:
        return "waived" if self.waiver else self.severity


@dataclass(frozen=True)
class Skipped:
    rule: str
    reason: str


@dataclass(frozen=True)
class Host:
    name: Optional[str]
    system: Optional[str]
    source: str
    status: Status
    cpu_manager_policy: Optional[str] = None
    cpus: Cpus = Cpus()
    containers: list[ContainerResult] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    evidence_lost: bool = False  # more than names is missing, so even a count of zero is not to be trusted
    policy_options: list[str] = field(default_factory=list)
    platform_source: Optional[str] = None
    checksum_valid: Optional[bool] = None
    kubelet_version: Optional[str] = None
    node_name: Optional[str] = None  # in the API
    release: dict[str, str] = field(default_factory=dict)
    numa: list[NumaNode] = field(default_factory=list)
    witnesses: list[Witness] = field(default_factory=list)
    method: Optional[str] = None
    taken_at: Optional[str] = None

    @property
    def label(self) -> str:
        name = self.name or self.source
        return f"{self.system}/{name}" if self.system and self.system != name else name

    @property
    def unnamed(self) -> list[ContainerResult]:
        return [each for each in self.containers if each.namespace is None and each.state != "exited"]

    @property
    def judged(self) -> list[ContainerResult]:
        """The containers whose placement was settled. One that is off the platform CPUs needs no name for that."""
        if self.status == "not-applicable" or not self.cpus.platform:
            return []
        placed = (each for each in self.containers if each.state != "exited" and each.cpus)
        return [each for each in placed if each.namespace or not self._is_on_platform(each)]

    @property
    def on_platform(self) -> list[ContainerResult]:
        """The named containers that hold a platform CPU or are confined to them, rightly or not."""
        return [each for each in self.judged if self._is_on_platform(each)]

    def _is_on_platform(self, container: ContainerResult) -> bool:
        platform = self.cpus.platform or NO_CPUS
        return bool((container.assigned or NO_CPUS) & platform) or (container.cpus or NO_CPUS).confined_to(platform)

    @property
    def known_cpus(self) -> CpuSet:
        return CpuSet.union((self.cpus.online, *self.pools().values()))

    def pools(self) -> dict[Pool, CpuSet]:
        cpus = self.cpus
        return {
            "platform": cpus.platform or NO_CPUS,
            "exclusive": cpus.exclusive or NO_CPUS,
            "isolated": cpus.isolated or NO_CPUS,
            "shared": cpus.shared or NO_CPUS,
        }


@dataclass(frozen=True)
class Difference:
    subject: str
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Comparison:
    baseline: Optional[str]
    differences: list[Difference]
    proved: Optional[str]


@dataclass(frozen=True)
class Report:
    schema: int
    verdict: Verdict
    hosts: list[Host]
    fail_on: FailOn = "error"
    problems: list[str] = field(default_factory=list)  # each of them rules out a pass
    notes: list[str] = field(default_factory=list)
    version: str = __version__
    comparison: Optional[Comparison] = field(default=None, metadata=_ONLY_IN_CHECK)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def findings(self) -> list[Finding]:
        return [finding for host in self.hosts for finding in host.findings]

    def located_findings(self) -> Iterator[tuple[Host, Finding]]:
        return ((host, finding) for host in self.hosts for finding in host.findings)


def verdict_of(hosts: list[Host], problems: list[str]) -> Verdict:
    findings = [finding for host in hosts for finding in host.findings]
    if any(finding.fails for finding in findings):
        return "fail"
    statuses = {host.status for host in hosts}
    unproved = problems or statuses & {"partial", "failed"} or any(f.change == "unchecked" for f in findings)
    return "pass" if "audited" in statuses and not unproved else "incomplete"


def reaches(severity: Severity, fail_on: FailOn) -> bool:
    return severity == fail_on or (severity, fail_on) == ("error", "warning")
