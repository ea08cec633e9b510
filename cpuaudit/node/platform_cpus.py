"""Decides which CPUs are the platform's, where several sources may say."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap
from cpuaudit.model.policy import Policy
from cpuaudit.node.kubelet import KubeletSettings
from cpuaudit.node.parsed import GapRecorder, ParsedEvidence
from cpuaudit.parsers.kubelet_log import EventKind
from cpuaudit.sources.evidence import Kind


class PlatformSource(Enum):
    """What can name the platform CPUs, in order of precedence. The values are the JSON's `platform_source`."""

    PLANNED = "--set"
    OPTION = "--platform-cpus"
    WORKER_RESERVED = "worker_reserved.conf"
    OPENSHIFT = "OpenShift's workload pinning"
    KUBE_CPUSETS = "kube-cpusets"
    HOST_CPU_LIST = "system host-cpu-list"
    POLICY_FILE = "the policy file"
    RESERVATION = "kubelet's reservation"
    LOG = "kubelet's log"
    ESTIMATE = "an estimate by kubelet's count of reserved CPUs"


@dataclass(frozen=True)
class PlatformCpus:
    """The platform CPUs, the source that decided, and a note for each source that disagrees."""

    cpus: Fact[CpuSet] | None
    source: PlatformSource | None
    notes: tuple[str, ...]
    gaps: tuple[Gap, ...]


_KUBELETS = (PlatformSource.RESERVATION, PlatformSource.LOG, PlatformSource.ESTIMATE)


def find_platform_cpus(
    parsed: ParsedEvidence,
    distribution: Distribution,
    kubelet: KubeletSettings,
    policy: Policy,
    host: str | None,
    isolated: CpuSet,
) -> PlatformCpus:
    """Ask every source, and take the first that names any CPUs."""
    parser = GapRecorder(parsed.capture)
    option, table = policy.platform_cpus_option, parsed.table
    answers = {
        PlatformSource.OPTION: Fact(option, Evidence("--platform-cpus", None, str(option))) if option else None,
        PlatformSource.WORKER_RESERVED: _in_worker_reserved(parsed, parser),
        PlatformSource.OPENSHIFT: parsed.management_cpus,
        PlatformSource.KUBE_CPUSETS: table.pools.get("Platform") or table.platform_row if table else None,
        PlatformSource.HOST_CPU_LIST: parsed.host_cpus.platform if parsed.host_cpus else None,
        PlatformSource.POLICY_FILE: policy.platform_cpus_of(host),
        **_by_kubelet(parsed, kubelet, isolated),
    }
    known = [(source, fact) for source in PlatformSource if (fact := answers.get(source)) and fact.value]
    if not known:
        return PlatformCpus(None, None, (), tuple(parser.gaps))
    (source, chosen), *others = known
    notes = []
    for other_source, other in others:
        may_be_wider = other_source in _KUBELETS and distribution.reserves_more_than_platform
        if other.value != chosen.value and not (may_be_wider and chosen.value <= other.value):
            notes.append(
                f"the platform CPUs are {chosen.value} by {source.value}, but {other.value} by {other_source.value}"
            )
    return PlatformCpus(chosen, source, tuple(notes), tuple(parser.gaps))


def _by_kubelet(
    parsed: ParsedEvidence, kubelet: KubeletSettings, isolated: CpuSet
) -> dict[PlatformSource, Fact[CpuSet] | None]:
    """Return what kubelet says: the CPUs that it logged for platform pods, and its reservation less isolated CPUs."""
    answers = {PlatformSource.LOG: logged_platform_entry(parsed)}
    if reserved := kubelet.reserved or kubelet.running_reserved:
        source = PlatformSource.ESTIMATE if kubelet.reserved_is_estimate else PlatformSource.RESERVATION
        if reserved == parsed.history.cpus(EventKind.RESERVED):
            source = PlatformSource.LOG
        answers[source] = answers.get(source) or Fact(reserved.value - isolated, reserved.evidence)
    return answers


def _in_worker_reserved(parsed: ParsedEvidence, parser: GapRecorder) -> Fact[CpuSet] | None:
    listed = parsed.platform_settings.get("platform_cpu_list")
    if listed is None:
        return None
    return parser.attempt(
        Kind.PLATFORM, listed.evidence.file, lambda: Fact(CpuSet.parse(listed.value), listed.evidence)
    )


def logged_platform_entry(parsed: ParsedEvidence) -> Fact[CpuSet] | None:
    """The CPUs that the log says platform pods get. A line can be cut, so the entry that it made is preferred."""
    line = parsed.history.latest.get(EventKind.PLATFORM)
    if line is None:
        return None
    logged = line.event.identity
    for entry in parsed.entries:
        same_name = logged.pod_uid and (entry.pod_uid, entry.container) == (logged.pod_uid, logged.name)
        if same_name or (logged.id and entry.container_id == logged.id):
            return Fact(entry.cpus.value, line.evidence)
    return parsed.history.cpus(EventKind.PLATFORM)
