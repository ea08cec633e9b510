"""How kubelet is configured: flags beat drop-ins, which beat its file; its log fills in the rest."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from cpuaudit.distributions.stock import Distribution
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, Gap
from cpuaudit.model.method import Method
from cpuaudit.node.parsed import GapRecorder, ParsedEvidence
from cpuaudit.parsers import kubelet_config
from cpuaudit.parsers.kubelet_log import EventKind
from cpuaudit.parsers.quantity import milli
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind

_MERGED_BY_KEY = ("cpu-manager-policy-options", "kube-reserved", "system-reserved")
_LOGGED_OPTIONS = {
    "FullPhysicalCPUsOnly": "full-pcpus-only",
    "StrictCPUReservation": "strict-cpu-reservation",
    "DistributeCPUsAcrossNUMA": "distribute-cpus-across-numa",
    "DistributeCPUsAcrossCores": "distribute-cpus-across-cores",
    "AlignBySocket": "align-by-socket",
}
_CPU_FLAGS = ("cpu-manager-policy", "reserved-cpus")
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
    reconcile_seconds: int
    node_name: str | None
    gaps: tuple[Gap, ...]

    def has(self, option: str) -> bool:
        return option in (self.options or ())


def read_settings(parsed: ParsedEvidence, distribution: Distribution) -> KubeletSettings:
    """Work out kubelet's settings from its flags, its files and its log."""
    capture, history = parsed.capture, parsed.history
    flags = kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS))
    from_files, files_are_whole = _from_files(capture, flags)
    found = {**from_files, **flags}
    lost = "lost" in (parsed.status(Kind.KUBELET_FLAGS).outcome, parsed.status(Kind.KUBELET_CONFIG).outcome)
    # StarlingX gives kubelet its CPU settings as flags, so without those the file says nothing.
    lacks_flags = distribution.sets_cpus_by_flags and not any(key in found for key in _CPU_FLAGS)
    fully_known = files_are_whole and not lost and not lacks_flags

    policy = found.get("cpu-manager-policy")
    if not (policy and policy.value) and fully_known:
        where = next(iter(found.values())).evidence.file
        policy = Fact("none", Evidence(where, None, "no CPU manager policy is set, so it is none"))

    options = None
    if "cpu-manager-policy-options" in found or fully_known:
        pairs = kubelet_config.pairs(_value(found, "cpu-manager-policy-options"))
        options = frozenset(name for name, value in pairs.items() if value.lower() in ("true", "t", "1"))
    elif printed := history.detail(EventKind.OPTIONS):
        options = frozenset(name for key, name in _LOGGED_OPTIONS.items() if re.search(f'{key}"?:true', printed.value))

    parser = GapRecorder(capture)
    reserved = parser.attempt(Kind.KUBELET_CONFIG, "kubelet's reservation", lambda: _listed_reservation(found))
    count = parser.attempt(Kind.KUBELET_CONFIG, "kubelet's reservation", lambda: _counted_reservation(found))
    logged = history.cpus(EventKind.RESERVED)
    estimate = None
    if not reserved and count and not (logged and len(logged.value) == count.value):
        reserved = estimate = _estimate_reserved(count, parsed, distribution, options or frozenset())
    elif not reserved and not (fully_known and policy and policy.value == "none"):
        reserved = logged
    flags_suffice = all(key in flags for key in _CPU_FLAGS)
    if "config" in flags and not files_are_whole and capture.method not in (Method.BUNDLE, Method.PASTE):
        parser.gaps.append(
            Gap(f"kubelet's configuration {flags['config'].value} is missing or empty", not flags_suffice)
        )
    # On StarlingX a file has these flags. If only the command line does, that file was lost.
    only_running = [key for key in _CPU_FLAGS if key in flags and flags[key].evidence.file.startswith("/proc/")]
    if distribution.sets_cpus_by_flags and only_running and _value(found, "cpu-manager-policy") == "static":
        parser.gaps.append(Gap(f"no file gives kubelet --{only_running[0]}, so its next start could not be checked"))

    running = kubelet_config.flags_in(
        [item for item in capture.of(Kind.KUBELET_FLAGS) if item.path.startswith("/proc/")]
    )
    period = re.fullmatch(r"(?:(\d{1,3})m)?(?:(\d{1,4})s)?", _value(found, "cpu-manager-reconcile-period"))
    return KubeletSettings(
        seen=bool(found),
        has_cpu_settings=fully_known or any(key in found for key in _CPU_FLAGS),
        fully_known=fully_known,
        policy=policy,
        reserved=reserved,
        reserved_is_estimate=estimate is not None,
        running_reserved=None
        if reserved
        else parser.attempt(Kind.KUBELET_FLAGS, "kubelet's command line", lambda: _listed_reservation(running)),
        reserves_nothing=fully_known and not parser.gaps and not count and not _value(found, "reserved-cpus"),
        options=options,
        reconcile_seconds=(period and int(period[1] or 0) * 60 + int(period[2] or 0)) or DEFAULT_RECONCILE_SECONDS,
        node_name=_value(found, "hostname-override") or None,
        gaps=tuple(parser.gaps),
    )


def _value(found: dict[str, Fact[str]], key: str) -> str:
    return found[key].value if key in found else ""


def _from_files(capture: Capture, flags: dict[str, Fact[str]]) -> tuple[dict[str, Fact[str]], bool]:
    """The settings in kubelet's file and drop-ins, and whether those are all that it reads."""
    if capture.pasted:  # a person may have left out any key
        return dict(each for item in capture.of(Kind.KUBELET_CONFIG) for each in kubelet_config.settings(item)), False
    files = {item.path: item for item in capture.of(Kind.KUBELET_CONFIG) if item.text}
    command_line_seen = any(
        item.path.startswith("/proc/") and "--kubeconfig" in item.text for item in capture.of(Kind.KUBELET_FLAGS)
    )
    main, folder = _value(flags, "config"), _value(flags, "config-dir").rstrip("/")
    drop_ins = sorted(path for path in files if ".d/" in path)
    if folder or command_line_seen:
        drop_ins = sorted(path for path in files if folder and path.startswith(folder + "/"))
    if not main and not command_line_seen:
        main = next((path for path in files if ".d/" not in path), "")
    found: dict[str, Fact[str]] = {}
    for path in (main, *drop_ins):
        for key, fact in kubelet_config.settings(files[path]) if path in files else ():
            both = f"{_value(found, key)},{fact.value}"
            found[key] = Fact(both, fact.evidence) if key in _MERGED_BY_KEY else fact
    return found, main in files if main else bool(command_line_seen or drop_ins)


def _listed_reservation(found: dict[str, Fact[str]]) -> Fact[CpuSet] | None:
    listed = found.get("reserved-cpus")
    return Fact(CpuSet.parse(listed.value), listed.evidence) if listed and listed.value else None


def _counted_reservation(found: dict[str, Fact[str]]) -> Fact[int] | None:
    """How many CPUs the static policy reserves, if kubelet is given amounts."""
    if _value(found, "cpu-manager-policy") != "static":
        return None
    amounts = [found[key] for key in ("kube-reserved", "system-reserved") if "cpu=" in _value(found, key)]
    count = math.ceil(sum(milli(kubelet_config.pairs(each.value).get("cpu", "0")) for each in amounts) / 1000)
    return Fact(count, amounts[0].evidence) if count else None


def _estimate_reserved(
    count: Fact[int], parsed: ParsedEvidence, distribution: Distribution, options: frozenset[str]
) -> Fact[CpuSet] | None:
    """The CPUs that kubelet would pick for a count: whole cores of the first NUMA node, lowest first.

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
