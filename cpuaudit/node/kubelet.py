"""How kubelet is configured: flags beat drop-ins, which beat its file; its log fills in the rest."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from cpuaudit.capture import Capture, Kind
from cpuaudit.cpuset import NO_CPUS, CpuSet
from cpuaudit.model import Evidence, Fact, Gap
from cpuaudit.node.witnesses import Witnesses
from cpuaudit.parsers import kubelet_config
from cpuaudit.parsers.quantity import milli

_MERGED_BY_KEY = ("cpu-manager-policy-options", "kube-reserved", "system-reserved")
_LOGGED_OPTIONS = {
    "FullPhysicalCPUsOnly": "full-pcpus-only",
    "StrictCPUReservation": "strict-cpu-reservation",
    "DistributeCPUsAcrossNUMA": "distribute-cpus-across-numa",
    "DistributeCPUsAcrossCores": "distribute-cpus-across-cores",
    "AlignBySocket": "align-by-socket",
}
DEFAULT_RECONCILE_SECONDS = 10


@dataclass(frozen=True)
class Kubelet:
    seen: bool
    fully_known: bool  # all its configuration was read, so a setting that is absent has its default
    policy: Fact[str] | None  # the one that its next start would use
    reserved: Fact[CpuSet] | None
    options: frozenset[str] | None
    reconcile_seconds: int
    node_name: str | None

    def has(self, option: str) -> bool:
        return option in (self.options or ())


def read(witnesses: Witnesses) -> Kubelet:
    capture, history = witnesses.capture, witnesses.history
    flags = kubelet_config.flags_in(capture.of(Kind.KUBELET_FLAGS))
    from_files, files_are_whole = _from_files(capture, flags)
    found = {**from_files, **flags}
    lost = any(missing.kind in (None, Kind.KUBELET_FLAGS, Kind.KUBELET_CONFIG) for missing in capture.missing)
    fully_known = files_are_whole and not lost

    policy = found.get("cpu-manager-policy")
    if not (policy and policy.value) and fully_known:
        where = next(iter(found.values())).evidence.file
        policy = Fact("none", Evidence(where, None, "no CPU manager policy is set, so it is none"))

    options = None
    if "cpu-manager-policy-options" in found or fully_known:
        pairs = kubelet_config.pairs(_value(found, "cpu-manager-policy-options"))
        options = frozenset(name for name, value in pairs.items() if value.lower() in ("true", "t", "1"))
    elif logged := history.detail("options"):
        options = frozenset(name for key, name in _LOGGED_OPTIONS.items() if re.search(f'{key}"?:true', logged.value))

    reserved = witnesses.attempt(Kind.KUBELET_CONFIG, "kubelet's reservation", lambda: _reserved(found, witnesses))
    if not reserved and not (fully_known and policy and policy.value == "none"):
        reserved = history.cpus("reserved")
    if "config" in flags and not files_are_whole and capture.method != "bundle":
        witnesses.gaps.append(Gap(f"kubelet's configuration {flags['config'].value} was not found", vital=False))

    period = re.fullmatch(r"(?:(\d{1,3})m)?(?:(\d{1,4})s)?", _value(found, "cpu-manager-reconcile-period"))
    return Kubelet(
        seen=bool(found),
        fully_known=fully_known,
        policy=policy,
        reserved=reserved,
        options=options,
        reconcile_seconds=(period and int(period[1] or 0) * 60 + int(period[2] or 0)) or DEFAULT_RECONCILE_SECONDS,
        node_name=_value(found, "hostname-override") or None,
    )


def _value(found: dict[str, Fact[str]], key: str) -> str:
    return found[key].value if key in found else ""


def _from_files(capture: Capture, flags: dict[str, Fact[str]]) -> tuple[dict[str, Fact[str]], bool]:
    """The settings in kubelet's file and drop-ins, and whether those are all that it reads."""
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


def _reserved(found: dict[str, Fact[str]], witnesses: Witnesses) -> Fact[CpuSet] | None:
    if _value(found, "reserved-cpus"):
        listed = found["reserved-cpus"]
        return Fact(CpuSet.parse(listed.value), listed.evidence)
    if _value(found, "cpu-manager-policy") != "static":
        return None
    counts = [found[key] for key in ("kube-reserved", "system-reserved") if "cpu=" in _value(found, key)]
    wanted = math.ceil(sum(milli(kubelet_config.pairs(each.value).get("cpu", "0")) for each in counts) / 1000)
    logged = witnesses.history.cpus("reserved")
    if not wanted or not witnesses.topology.cores or (logged and len(logged.value) == wanted):
        return None
    # Given only a count, kubelet takes whole cores from the first socket, lowest first.
    nodes = list(witnesses.topology.numa.values()) or [NO_CPUS]
    cores = sorted(witnesses.topology.cores, key=lambda core: [not core & node for node in nodes])
    return Fact(CpuSet.of([cpu for core in cores for cpu in core][:wanted]), counts[0].evidence)
