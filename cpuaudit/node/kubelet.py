"""Works out kubelet's CPU settings from what it would be given at its next start. Its log fills in the rest."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap, value_of
from cpuaudit.node.kubelet_files import CPU_FLAGS, NextStart, Settings, next_start, value_in
from cpuaudit.node.parsed import GapRecorder, ParsedEvidence
from cpuaudit.parsers import kubelet_config
from cpuaudit.parsers.kubelet_log import EventKind
from cpuaudit.parsers.quantity import milli
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind

_AMOUNTS = ("kube-reserved", "system-reserved")
_LOGGED_OPTIONS = {
    "FullPhysicalCPUsOnly": "full-pcpus-only",
    "StrictCPUReservation": "strict-cpu-reservation",
    "DistributeCPUsAcrossNUMA": "distribute-cpus-across-numa",
    "DistributeCPUsAcrossCores": "distribute-cpus-across-cores",
    "AlignBySocket": "align-by-socket",
}
DEFAULT_RECONCILE_SECONDS = 10


@dataclass(frozen=True)
class KubeletSettings:
    """The settings that bear on CPUs."""

    seen: bool
    has_cpu_settings: bool
    fully_known: bool  # all its configuration was read, so a setting that is absent has its default
    policy: Fact[str] | None  # the one that its next start would use
    reserved: Fact[CpuSet] | None
    reserved_is_estimate: bool  # worked out from a count, by kubelet's own method
    running_reserved: Fact[CpuSet] | None  # on its present command line, which its next start may not have
    reserves_nothing: bool  # known to have neither a list nor a count
    options: frozenset[str] | None
    topology_policy: str | None  # the topology manager's; None if no setting was seen
    topology_scope: str | None  # the same
    topology_options: frozenset[str]
    memory_policy: str | None  # the memory manager's
    config_file: str | None  # the one file that gives all its CPU settings, if no flag or drop-in gives any
    reconcile_seconds: int
    node_name: str | None
    state_removal: Fact[str] | None  # the line of its unit that deletes the state file before each start
    gaps: tuple[Gap, ...]

    def has(self, option: str) -> bool:
        return option in (self.options or ())


def read_settings(parsed: ParsedEvidence, distribution: Distribution) -> KubeletSettings:
    """Work out kubelet's settings from its flags, its files and its log."""
    start = next_start(parsed, distribution)
    found, parser = start.settings, GapRecorder(parsed.capture)
    policy, options = _policy(start), _options(start, parsed)
    listed = parser.attempt(Kind.KUBELET_CONFIG, "kubelet's reservation", lambda: _listed_reservation(found))
    count = parser.attempt(Kind.KUBELET_CONFIG, "kubelet's reservation", lambda: _counted_reservation(found))
    logged = parsed.history.cpus(EventKind.RESERVED)
    if start.is_whole and value_of(policy) == "none":
        logged = None  # that line is from before the policy was changed
    is_estimate = not listed and count is not None and not (logged and len(logged.value) == count.value)
    if count and is_estimate:
        reserved = _estimate_reserved(count, parsed, distribution, options or frozenset())
    else:
        reserved = listed or logged
    has_no_cpus = not (listed or count or parser.gaps)
    return KubeletSettings(
        seen=bool(found),
        has_cpu_settings=start.is_whole or not found.keys().isdisjoint(CPU_FLAGS),
        fully_known=start.is_whole,
        policy=policy,
        reserved=reserved,
        reserved_is_estimate=is_estimate and reserved is not None,
        running_reserved=None if reserved else _running_reservation(parsed.capture, parser),
        reserves_nothing=start.is_whole and has_no_cpus,
        options=options,
        topology_policy=value_of(found.get("topology-manager-policy")),
        topology_scope=value_of(found.get("topology-manager-scope")),
        topology_options=kubelet_config.enabled_options(value_in(found, "topology-manager-policy-options")),
        memory_policy=value_of(found.get("memory-manager-policy")),
        config_file=_only_config_file(start),
        reconcile_seconds=_seconds(value_in(found, "cpu-manager-reconcile-period")) or DEFAULT_RECONCILE_SECONDS,
        node_name=value_in(found, "hostname-override") or None,
        state_removal=start.state_removal,
        gaps=(*parser.gaps, *start.gaps, *(_about_amounts(start) if has_no_cpus else ())),
    )


def _policy(start: NextStart) -> Fact[str] | None:
    policy = start.settings.get("cpu-manager-policy")
    if (policy and policy.value) or not start.is_whole:
        return policy
    where = next(iter(start.settings.values())).evidence.file
    return Fact("none", Evidence(where, None, "no CPU manager policy is set, so it is none"))


def _options(start: NextStart, parsed: ParsedEvidence) -> frozenset[str] | None:
    if "cpu-manager-policy-options" in start.settings or start.is_whole:
        return kubelet_config.enabled_options(value_in(start.settings, "cpu-manager-policy-options"))
    if printed := parsed.history.detail(EventKind.OPTIONS):
        return frozenset(name for key, name in _LOGGED_OPTIONS.items() if re.search(f'{key}"?:true', printed.value))
    return None


def _only_config_file(start: NextStart) -> str | None:
    cpu_keys = ("kind", *kubelet_config.FLAG_OF_KEY.values())
    quotes = [setting.evidence for key, setting in start.settings.items() if key in cpu_keys]
    files, has_flags = {quote.file for quote in quotes}, any(quote.text.startswith("--") for quote in quotes)
    return files.pop() if start.is_whole and len(files) == 1 and not has_flags else None


def _seconds(duration: str) -> int | None:
    match = re.fullmatch(r"(?:(\d{1,3})m)?(?:(\d{1,4})s)?", duration)
    return int(match[1] or 0) * 60 + int(match[2] or 0) if match else None


def _running_reservation(capture: Capture, parser: GapRecorder) -> Fact[CpuSet] | None:
    flags = kubelet_config.flags_in([item for item in capture.of(Kind.KUBELET_FLAGS) if item.path.startswith("/proc/")])
    return parser.attempt(Kind.KUBELET_FLAGS, "kubelet's command line", lambda: _listed_reservation(flags))


def _about_amounts(start: NextStart) -> list[Gap]:
    """Doubt a reservation that has no CPU in it, where some of kubelet's settings were not read."""
    amounts = [start.settings[key] for key in _AMOUNTS if key in start.settings]
    if start.is_whole or not amounts or value_in(start.settings, "cpu-manager-policy") != "static":
        return []
    return [
        Gap(
            f"the reservation at {amounts[0].evidence.place} has no CPU in it, so unless another setting reserves "
            "some, kubelet refuses the static policy"
        )
    ]


def _listed_reservation(found: Settings) -> Fact[CpuSet] | None:
    listed = found.get("reserved-cpus")
    return Fact(CpuSet.parse(listed.value), listed.evidence) if listed and listed.value else None


def _counted_reservation(found: Settings) -> Fact[int] | None:
    """Return how many CPUs the static policy reserves, if kubelet is given amounts."""
    if value_in(found, "cpu-manager-policy") != "static":
        return None
    amounts = [found[key] for key in _AMOUNTS if "cpu=" in value_in(found, key)]
    count = math.ceil(sum(milli(kubelet_config.pairs(each.value).get("cpu", "0")) for each in amounts) / 1000)
    return Fact(count, amounts[0].evidence) if count else None


def _estimate_reserved(
    count: Fact[int], parsed: ParsedEvidence, distribution: Distribution, options: frozenset[str]
) -> Fact[CpuSet] | None:
    """Return the CPUs that kubelet would pick for a count: whole cores of the first NUMA node, lowest first.

    None where it picks otherwise: if the cores or nodes differ in size, or an option spreads CPUs out.
    """
    cores, nodes = parsed.topology.cores, list(parsed.topology.numa.values()) or [NO_CPUS]
    is_regular = len(set(map(len, cores))) == 1 and len(set(map(len, nodes))) == 1
    if not is_regular or any(option.startswith(("distribute-", "prefer-align")) for option in options):
        return None
    in_order = sorted(cores, key=lambda core: [not core & node for node in nodes])
    cpus = CpuSet.of([cpu for core in in_order for cpu in core][: count.value])
    # A stock kubelet never hands out a reserved CPU, so an entry on one shows that the estimate is wrong.
    is_disproved = not distribution.defines_platform_cpus and any(entry.cpus.value & cpus for entry in parsed.entries)
    return None if is_disproved else Fact(cpus, count.evidence)
