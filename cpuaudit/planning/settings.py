"""Reads the values of --set, and gives a host those settings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from cpuaudit.allocator import hints
from cpuaudit.allocator.behaviour import OPTIONS_SINCE
from cpuaudit.distributions.starlingx import KUBERNETES_OF_RELEASE
from cpuaudit.distributions.stock import Distribution
from cpuaudit.errors import AuditError, ParseError, UsageError
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Evidence, Fact, value_of
from cpuaudit.node import Node
from cpuaudit.node.platform_cpus import PlatformSource
from cpuaudit.parsers import kubelet_config
from cpuaudit.text import unknown_name

_CHOICES: dict[str, Sequence[str]] = {
    "cpu-manager-policy": ("static", "none"),
    "topology-manager-policy": hints.POLICIES,
    "topology-manager-scope": hints.SCOPES,
    "release": tuple(KUBERNETES_OF_RELEASE),
}
KEYS = ("platform-cpus", "isolated-cpus", "cpu-manager-policy-options", *_CHOICES)
_STRICT = "strict-cpu-reservation"
_INCOMPATIBLE_OPTIONS = (
    {"distribute-cpus-across-cores", "full-pcpus-only"},
    {"distribute-cpus-across-cores", "distribute-cpus-across-numa"},
    {"prefer-align-cpus-by-uncorecache", "distribute-cpus-across-cores"},
    {"prefer-align-cpus-by-uncorecache", "distribute-cpus-across-numa"},
)


class Impossible(AuditError):
    """One host cannot have a setting, though another may."""


@dataclass(frozen=True)
class NewSettings:
    """The values of --set. None leaves a host's own."""

    given: dict[str, str]
    platform: CpuSet | None
    isolated: CpuSet | None
    options: frozenset[str] | None

    def evidence(self, key: str) -> Evidence:
        return Evidence("--set", None, f"{key}={self.given[key]}")

    def impossible(self, key: str, why: str) -> Impossible:
        return Impossible(f"--set {key}={self.given[key]} is impossible: {why}")


def parse(assignments: Sequence[str]) -> NewSettings:
    given: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if key not in KEYS:
            raise UsageError(f"--set: {unknown_name('key', key, KEYS)}")
        if not equals or given.get(key, value) != value:
            raise UsageError(f"--set takes one value for {key}, as in {key}=VALUE")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise UsageError(f"--set {key}: {unknown_name('value', value, _CHOICES[key])}")
        given[key] = value
    settings = NewSettings(given, _cpus(given, "platform-cpus"), _cpus(given, "isolated-cpus"), _options(given))
    if settings.platform == NO_CPUS:
        raise UsageError("--set platform-cpus is empty; give a list such as 0-1,32-33")
    return settings


def _cpus(given: dict[str, str], key: str) -> CpuSet | None:
    try:
        return CpuSet.parse(given[key]) if key in given else None
    except ParseError as error:
        raise UsageError(f"--set {key}: {error}") from None


def _options(given: dict[str, str]) -> frozenset[str] | None:
    """Read `a=true,b=false`, as kubelet's flag has it. A name alone turns that option on."""
    key = "cpu-manager-policy-options"
    if key not in given:
        return None
    pairs = kubelet_config.pairs(given[key].replace(" ", ""))
    for name, value in pairs.items():
        if name not in OPTIONS_SINCE:
            raise UsageError(f"--set {key}: {unknown_name('option', name, OPTIONS_SINCE)}")
        if value.lower() not in ("", "true", "false"):
            raise UsageError(f"--set {key}: {name} is true or false, not {value!r}")
    options = frozenset(name for name, value in pairs.items() if value.lower() != "false")
    for pair in _INCOMPATIBLE_OPTIONS:
        if pair <= options:
            raise UsageError(f"--set {key}: kubelet refuses {' with '.join(sorted(pair))}")
    return options


def applied(node: Node, settings: NewSettings, all_cpus: CpuSet) -> Node:
    """Return a host as it would be once kubelet has started afresh under some settings.

    Its `pool` is the empty host's. Its `state` is still the old file, so that the two can be held against each other.
    """
    distribution = _in_release(node, settings)
    policy = _policy(node, settings, distribution)
    platform, isolated = node.platform, node.topology.isolated
    if settings.platform is not None:
        platform = Fact(settings.platform, settings.evidence("platform-cpus"))
    if settings.isolated is not None:
        isolated = Fact(settings.isolated, settings.evidence("isolated-cpus"))
    isolated_cpus = node.isolated if settings.isolated is None else settings.isolated
    reserved = _reserved(node, settings, platform, isolated_cpus, value_of(policy))
    options = node.kubelet.options if settings.options is None else settings.options
    kubelet = replace(
        node.kubelet,
        policy=policy,
        reserved=reserved,
        reserved_is_estimate=node.kubelet.reserved_is_estimate and reserved is node.kubelet.reserved,
        reserves_nothing=node.kubelet.reserves_nothing and reserved is None,
        options=frozenset() if value_of(policy) == "none" else options,
        topology_policy=settings.given.get("topology-manager-policy", node.kubelet.topology_policy),
        topology_scope=settings.given.get("topology-manager-scope", node.kubelet.topology_scope),
    )

    pool = None
    if policy and policy.value == "static" and reserved and (node.pool or node.cpu_manager_policy == "none"):
        is_set_aside = kubelet.has(_STRICT) or distribution.keeps_reserved_cpus_out_of_pool
        pool = Fact(all_cpus - reserved.value if is_set_aside else all_cpus, reserved.evidence)
    changed = replace(
        node,
        parsed=replace(node.parsed, topology=replace(node.topology, isolated=isolated)),
        kubelet=kubelet,
        distribution=distribution.with_traces(
            policy=value_of(policy), is_strict=kubelet.has(_STRICT), pool=value_of(pool), platform=value_of(platform)
        ),
        cpu_manager_policy=value_of(policy),
        platform=platform,
        platform_source=PlatformSource.PLANNED if settings.platform else node.platform_source,
        pool=pool,
        isolated=isolated_cpus,
    )
    if objection := next(_objections(changed, settings), None):
        raise settings.impossible(*objection)
    return replace(changed, notes=(*node.notes, *_notes(node, changed)))


def _in_release(node: Node, settings: NewSettings) -> Distribution:
    if "release" not in settings.given:
        return node.distribution
    distribution = node.distribution.in_release(settings.given["release"])
    if distribution is None:
        raise settings.impossible("release", "the host does not run StarlingX")
    return distribution


def _policy(node: Node, settings: NewSettings, distribution: Distribution) -> Fact[str] | None:
    """Return the CPU manager's policy: the one that is set, or else the new release's, or else the configured one."""
    if "cpu-manager-policy" in settings.given:
        return Fact(settings.given["cpu-manager-policy"], settings.evidence("cpu-manager-policy"))
    policy = distribution.traces.policy
    if policy and policy != node.cpu_manager_policy:
        return Fact(policy, settings.evidence("release"))
    return node.kubelet.policy or (Fact(policy, Evidence(node.capture.source, None, policy)) if policy else None)


def _reserved(
    node: Node, settings: NewSettings, platform: Fact[CpuSet] | None, isolated: CpuSet, policy: str | None
) -> Fact[CpuSet] | None:
    """Return kubelet's new reservation. Any other CPUs in it, such as a vswitch's, stay."""
    old = node.kubelet.reserved
    is_unchanged = settings.platform is None and settings.isolated is None and policy == node.cpu_manager_policy
    if platform is None or (old and is_unchanged):
        return old
    cpus = (value_of(old) or NO_CPUS) - (value_of(node.platform) or NO_CPUS)
    if node.distribution.knows_isolated_cpus:
        cpus = cpus - node.isolated | (isolated if policy == "static" else NO_CPUS)
    return Fact(cpus | platform.value, platform.evidence)


def _objections(node: Node, settings: NewSettings) -> Iterator[tuple[str, str]]:
    """Yield each key whose value this host cannot have, with the reason."""
    return chain(_objections_to_cpus(node, settings), _objections_to_policies(node, settings))


def _objections_to_cpus(node: Node, settings: NewSettings) -> Iterator[tuple[str, str]]:
    platform = value_of(node.platform) or NO_CPUS
    for key, cpus in (("platform-cpus", settings.platform), ("isolated-cpus", settings.isolated)):
        if not cpus:
            continue
        if offline := cpus - node.online_of(cpus):
            yield key, f"the host has CPUs {node.online}, and not {offline}"
        if both := platform & node.isolated:
            yield key, f"{both.in_words} would be both platform and isolated; set platform-cpus and isolated-cpus"
        if node.online and node.online <= platform | node.isolated:
            yield key, "it leaves no CPU for applications"


def _objections_to_policies(node: Node, settings: NewSettings) -> Iterator[tuple[str, str]]:
    kubernetes = node.distribution.traces.kubernetes
    if settings.options and node.cpu_manager_policy == "none":
        yield "cpu-manager-policy-options", "the policy none takes no options; set cpu-manager-policy=static too"
    for option in sorted(settings.options or ()):
        if kubernetes and kubernetes < OPTIONS_SINCE[option]:
            yield "cpu-manager-policy-options", "kubelet {}.{} does not have {}".format(*kubernetes, option)
    if node.kubelet.has("align-by-socket") and node.kubelet.topology_policy == "single-numa-node":
        for key in settings.given.keys() & {"cpu-manager-policy-options", "topology-manager-policy"}:
            yield key, "kubelet refuses align-by-socket with single-numa-node"
    if settings.given.get("cpu-manager-policy") == "static" and node.kubelet.reserved is None:
        yield "cpu-manager-policy", "the static policy needs reserved CPUs; set platform-cpus too"


def _notes(old: Node, new: Node) -> Iterator[str]:
    kubernetes = new.distribution.traces.kubernetes
    if kubernetes and kubernetes != old.distribution.traces.kubernetes:
        yield (
            "the release was planned with its newest kubelet, {}.{}, and with today's labels; an upgrade may relabel "
            "StarlingX's own applications".format(*kubernetes)
        )
    if new.cpu_manager_policy != old.cpu_manager_policy:
        yield f"the CPU manager's policy would change from {old.cpu_manager_policy} to {new.cpu_manager_policy}"
    if old.kubelet.options and new.cpu_manager_policy == "none":
        yield "remove the CPU manager's options too, since kubelet refuses any under the policy none"
