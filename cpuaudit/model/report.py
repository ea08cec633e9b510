"""The Report: everything that any output shows. Its fields are the JSON's keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Optional

from cpuaudit import __version__
from cpuaudit.errors import ParseError
from cpuaudit.model import identity
from cpuaudit.model.comparison import Comparison
from cpuaudit.model.containers import Pool, Role, State
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, EvidenceType, Severity
from cpuaudit.model.faults import Fault, Remedy, Rescan
from cpuaudit.model.history import Beginning, HostHistory
from cpuaudit.model.outliers import Outlier
from cpuaudit.model.plan import Plan, PlannedPod, Restart
from cpuaudit.model.slots import slotted

SCHEMA = 1
Status = Literal["audited", "partial", "not-applicable", "failed", "gone", "offline", "missing"]
Verdict = Literal["pass", "fail", "incomplete"]
Change = Literal["new", "unchanged", "fixed", "unchecked", "removed"]
RunOutcome = Literal["full", "partial", "inconclusive", "skipped", "not-applicable"]
FailOn = Literal["error", "warning", "never"]
EXIT_CODES = {"pass": 0, "fail": 1, "incomplete": 3}
_OMITTED_IF_NONE = {"omit_none": True}
_DAY = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])", re.ASCII)


@dataclass(frozen=True)
class Cpus:
    """A host's CPUs by pool. None is unknown."""

    platform: Optional[CpuSet] = None
    reserved: Optional[CpuSet] = None
    shared: Optional[CpuSet] = None
    isolated: Optional[CpuSet] = None
    online: Optional[CpuSet] = None
    exclusive: Optional[CpuSet] = None
    free: Optional[CpuSet] = None  # what kubelet can still hand out exclusively
    isolated_granted: Optional[CpuSet] = None  # by the device plugin, whether or not the holder runs on them


@dataclass(frozen=True)
class NumaNode:
    """A NUMA node, with the CPUs of each of its physical cores."""

    id: int
    cpus: CpuSet
    cores: list[CpuSet]


@slotted
@dataclass(frozen=True)
class ContainerResult:
    """One container, and where it runs."""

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
    cpus: Optional[CpuSet]  # where it runs, by the best source there is
    pool: Pool
    qos: Optional[str]
    shares: Optional[int]
    why: str
    placed_at: Optional[str]
    workload_guessed: bool = False  # from the shape of the pod's name
    cpu_seconds: Optional[float] = None  # used since it started


@dataclass(frozen=True)
class WaiverResult:
    """The waiver that covers a finding."""

    reason: str
    expires: Optional[str]

    def __post_init__(self) -> None:
        # Days are compared as text, so one in another spelling could keep an expired waiver in force.
        if self.expires is not None and not _DAY.fullmatch(self.expires):
            raise ParseError(f"'expires' is {self.expires[:40]!r}, not a date such as 2027-03-01")


@dataclass(frozen=True)
class Member:
    """One of several things that a finding covers: a container, or with no namespace, something of the host's."""

    name: str
    namespace: Optional[str] = None
    workload: Optional[str] = None
    workload_kind: Optional[str] = None
    workload_guessed: bool = False
    pod: Optional[str] = None
    container: Optional[str] = None


@slotted
@dataclass(frozen=True)
class Finding:
    """One thing that a rule found, after the policy has had its say."""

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
    witness: Optional[EvidenceType]  # the source that shows it
    fix: str = ""  # the part of the remedy that removes the cause
    eviction_helps: bool = False
    workload_guessed: bool = False
    cpu_seconds: Optional[float] = None  # that a container on the platform CPUs has used since it started
    members: tuple[Member, ...] = ()
    victims: tuple[Member, ...] = ()  # the holders of the CPUs that it disturbs
    title: Optional[str] = None  # where it says more than its rule's
    expired_waiver: Optional[WaiverResult] = None  # that would have covered it
    rests_on: tuple[str, ...] = ()  # the inputs without which its rule would have missed it
    is_outage: bool = False  # kubelet is down, which no baseline excuses
    waiver_lapsed: bool = False  # it was waived when its host was scanned, and no longer is
    rule_severity: Optional[Severity] = None  # what its rule gave it, where the policy has changed that
    fault: Optional[str] = None  # the ID of the fault that it is a sign of
    first_seen: Optional[str] = None  # by the history: since when it has been open without a break
    returned_after: Optional[str] = field(default=None, metadata=_OMITTED_IF_NONE)  # when it had ended before that
    began: Optional[Beginning] = field(default=None, metadata=_OMITTED_IF_NONE)  # how, if it began in this run
    change: Optional[Change] = field(default=None, metadata=_OMITTED_IF_NONE)

    @property
    def present(self) -> bool:
        """False for a finding that only the baseline has."""
        return self.change in (None, "new", "unchanged")

    @property
    def is_about_a_container(self) -> bool:
        return bool(self.container or self.container_id)

    @property
    def standing(self) -> str:
        """The finding's severity, or a word for why it does not count: it is waived, or only the baseline has it."""
        if self.change and not self.present:
            return self.change
        return "waived" if self.waiver else self.severity

    @property
    def is_open(self) -> bool:
        return self.standing in ("error", "warning")


@dataclass(frozen=True)
class Skipped:
    """A rule that did not run on a host, and why."""

    rule: str
    reason: str


@slotted
@dataclass(frozen=True)
class RuleRun:
    """How much of one rule was checked on one host.

    full: it read all that it asks for.
    partial: something that it reads is absent, so it could find only what the rest shows.
    inconclusive: evidence was lost, so it may have missed anything. What it found still stands.
    skipped: something that it needs is absent.
    not-applicable: it has nothing to find on such a host.
    """

    outcome: RunOutcome
    reason: Optional[str] = field(default=None, metadata=_OMITTED_IF_NONE)

    @property
    def is_full(self) -> bool:
        return self.outcome == "full"

    @property
    def is_blind(self) -> bool:
        """Whether the rule was not checked at all, so that its lack of findings proves nothing."""
        return self.outcome in ("inconclusive", "skipped")


@dataclass(frozen=True)
class Host:
    """The result for one host."""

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
    witnesses: list[EvidenceType] = field(default_factory=list)
    method: Optional[str] = None
    taken_at: Optional[str] = None
    not_applicable_because: Optional[str] = None
    unreachable: bool = False  # it failed because it was tried and did not answer
    busy_percent: Optional[dict[str, int]] = None  # of each CPU since boot, by its number
    follow_up: tuple[str, ...] = ()  # read-only commands whose output would complete a copy of its evidence
    rule_runs: Optional[dict[str, RuleRun]] = None  # by rule; None if the host was not read
    inputs: tuple[str, ...] = ()  # those of the rules' inputs that it had
    pending_pods: tuple[Member, ...] = ()  # on this node, or on none yet
    via: Optional[str] = None  # the controller through which it was reached
    remedies: tuple[Remedy, ...] = ()  # one for each fault that its findings name
    findings_left_out: int = 0  # its errors and warnings outside the part that the result was cut down to
    # Only from `check`, if the baseline read this host: the IDs of the faults that it had then.
    faults_before: Optional[tuple[str, ...]] = field(default=None, metadata=_OMITTED_IF_NONE)
    history: Optional[HostHistory] = field(default=None, metadata=_OMITTED_IF_NONE)  # only with --history
    # Only in a plan, whose other fields describe the host as it would be.
    planned: Optional[list[PlannedPod]] = field(default=None, metadata=_OMITTED_IF_NONE)
    cpus_before: Optional[Cpus] = field(default=None, metadata=_OMITTED_IF_NONE)
    policy_before: Optional[str] = field(default=None, metadata=_OMITTED_IF_NONE)
    restart: Optional[Restart] = field(default=None, metadata=_OMITTED_IF_NONE)

    def run_of(self, rule: str) -> RuleRun:
        """Say how much of a rule was checked here. With no record of it, nothing was."""
        if self.rule_runs is None:
            return RuleRun("skipped", f"the host was not scanned: {self.status}")
        return self.rule_runs.get(rule) or RuleRun("skipped", "the release that scanned the host lacked this rule")

    def would_show(self, finding: Finding) -> bool:
        """Return whether an earlier finding would have been found again, if it were still true."""
        has_run = self.run_of(finding.rule).outcome in ("full", "partial")
        return has_run and set(finding.rests_on).issubset(self.inputs)

    def namespaces_of(self, finding: Finding) -> tuple[str, ...]:
        """Return the namespaces that a finding is about, or that it disturbs. A kubelet that is down disturbs all."""
        names = [finding.namespace, *(each.namespace for each in (*finding.members, *finding.victims))]
        if finding.is_outage:
            names += (each.namespace for each in self.containers)
        return tuple(dict.fromkeys(filter(None, names)))

    @property
    def system_or_label(self) -> str:
        """The name by which `--system` chooses it."""
        return self.system or self.label

    @property
    def label(self) -> str:
        return identity.label(self.system, self.name, self.source)

    @property
    def is_gone_or_offline(self) -> bool:
        """Whether it was not even tried."""
        return self.status in ("gone", "offline", "missing")

    @property
    def was_read(self) -> bool:
        return self.status != "failed" and not self.is_gone_or_offline

    @property
    def has_kernel_evidence(self) -> bool:
        """Whether cgroups or thread masks were read, and not only what kubelet assigned."""
        return "cgroups" in self.witnesses or "masks" in self.witnesses

    @cached_property
    def reading(self) -> identity.Reading:
        """What was recorded that can tell this host from others."""
        # A static pod's UID is a hash of its manifest, which two hosts may share.
        uids = (each.pod_uid for each in self.containers if each.workload_kind != "StaticPod")
        pods = identity.pod_keys(uids, (each.id for each in self.containers))
        address = None if self.source in (identity.LOCAL_TARGET, identity.STANDARD_INPUT) else self.source
        return identity.Reading(self.name, self.system, pods, address, self.via, self.was_read)

    @property
    def unnamed(self) -> list[ContainerResult]:
        return [each for each in self.containers if each.namespace is None and each.state != "exited"]

    @cached_property
    def judged(self) -> list[ContainerResult]:
        """The containers whose placement could be judged. An unnamed one counts if it is off the platform CPUs."""
        if self.status == "not-applicable" or not self.cpus.platform:
            return []
        placed = (each for each in self.containers if each.state != "exited" and each.cpus)
        return [each for each in placed if each.namespace or not self.is_on_platform(each)]

    @property
    def on_platform(self) -> list[ContainerResult]:
        """The named containers that hold a platform CPU or are confined to them, rightly or not."""
        return [each for each in self.judged if self.is_on_platform(each)]

    def is_on_platform(self, container: ContainerResult) -> bool:
        platform, assigned, cpus = self.cpus.platform or NO_CPUS, container.assigned, container.cpus
        return (assigned is not None and assigned.overlaps(platform)) or (
            cpus is not None and cpus.confined_to(platform)
        )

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
class Report:
    """The result of a run. After any change to it, `rules.verdict.decide` gives its verdict."""

    schema: int
    verdict: Verdict
    hosts: list[Host]
    fail_on: FailOn = "error"
    problems: list[str] = field(default_factory=list)  # each of them rules out a pass
    notes: list[str] = field(default_factory=list)
    version: str = __version__
    comparison: Optional[Comparison] = field(default=None, metadata=_OMITTED_IF_NONE)
    rules: Optional[list[str]] = None  # those that the release which scanned had
    allow_unreachable: int = 0
    namespaces: Optional[list[str]] = None  # if the report is about these alone
    unused_waivers: tuple[str, ...] = ()  # those of the notes that say so
    unused_policy_entries: tuple[str, ...] = ()  # the same, for the policy's other entries
    api_nodes: Optional[dict[str, list[str]]] = None  # the nodes that each system's API listed; "" is no system
    placement_policy: tuple[str, ...] = ()  # the policy's entries that only a new scan can change
    narrower_rules: tuple[str, ...] = ()  # those of `rules` that found less in that release than they do now
    lists_members: bool = True  # whether that release recorded a finding's `members`
    faults: tuple[Fault, ...] = ()  # the worst first
    rescans: Optional[dict[str, Rescan]] = None  # for each host that was read, by its label
    plan: Optional[Plan] = field(default=None, metadata=_OMITTED_IF_NONE)
    systems: Optional[list[str]] = None  # if the report is about these alone
    chosen_faults: Optional[list[str]] = None  # the same, by their IDs
    outliers: tuple[Outlier, ...] = ()
    dated_waivers: tuple[WaiverResult, ...] = ()  # all of the policy's that have an end, whether or not they are used
    expiring_waivers: tuple[WaiverResult, ...] = ()  # those that end within two weeks, the soonest first

    @property
    def is_part(self) -> bool:
        """Whether this was cut down from a whole result."""
        return bool(self.systems or not self.has_whole_hosts)

    @property
    def has_whole_hosts(self) -> bool:
        """Whether its hosts still have all their containers and findings."""
        return not (self.namespaces or self.chosen_faults)

    def covers_the_same_as(self, other: "Report") -> bool:
        """Return whether two results were cut down to the same namespaces and faults, or neither was."""
        pairs = (self.namespaces, other.namespaces), (self.chosen_faults, other.chosen_faults)
        return all(set(own or ()) == set(others or ()) for own, others in pairs)

    def decided(self) -> "Report":
        """Return this report with the verdict that follows from its hosts, and from which of their findings fail."""
        if any(finding.fails for _, finding in self.located_findings()):
            return replace(self, verdict="fail")
        is_allowed = sum(host.unreachable for host in self.hosts) <= self.allow_unreachable
        counted = [host for host in self.hosts if not (host.is_gone_or_offline or (host.unreachable and is_allowed))]
        statuses = {host.status for host in counted}
        unchecked = any(finding.change == "unchecked" for host in counted for finding in host.findings)
        unproved = self.problems or statuses & {"partial", "failed"} or unchecked
        return replace(self, verdict="pass" if "audited" in statuses and not unproved else "incomplete")

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def findings(self) -> list[Finding]:
        return [finding for host in self.hosts for finding in host.findings]

    def located_findings(self) -> Iterator[tuple[Host, Finding]]:
        return ((host, finding) for host in self.hosts for finding in host.findings)
