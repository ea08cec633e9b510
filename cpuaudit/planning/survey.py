"""Reads a host for a plan. Only kubelet's settings and state are kept, since no plan can predict cgroups or masks."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit.allocator import Allocator
from cpuaudit.allocator.build import of_live_pods
from cpuaudit.distributions.interface import PlatformMark
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS
from cpuaudit.model.facts import Gap
from cpuaudit.model.method import Method
from cpuaudit.model.policy import Policy
from cpuaudit.node import Node, startup
from cpuaudit.node.container_index import ContainerIndex
from cpuaudit.node.parsed import parse_evidence
from cpuaudit.parsers.devices import DeviceCheckpoint
from cpuaudit.parsers.kube import Cluster
from cpuaudit.rules.engine import Judgement, judge
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind

_NO_EVIDENCE = parse_evidence(Capture("", Method.FOLDER), with_rotated_logs=False)
_ONLY_FOR_RULES = (Kind.CPU_STATS, Kind.CPU_QUOTA, Kind.MEMORY_NODES, Kind.INTERRUPTS, Kind.CPU_TIMES, Kind.PCI_NODES)


def survey(capture: Capture, policy: Policy, cluster: Cluster | None) -> Judgement:
    """Find a host's settings and containers. No rule is run, so what only the rules need is not parsed."""
    items = {kind: found for kind, found in capture.items.items() if kind not in _ONLY_FOR_RULES}
    if capture.of(Kind.CGROUPS) and capture.of(Kind.RUNTIME):  # those say which containers run
        items[Kind.PROCESSES] = [each for each in capture.of(Kind.PROCESSES) if "kubepods" not in each.text]
    return judge(replace(capture, items=items, earlier=None), policy, cluster, rules=())


def without_kernel_evidence(node: Node, allocator: Allocator) -> Node:
    """Return a host with only its settings, its state file, and its live pods as kubelet placed them."""
    old = node.capture
    capture = Capture(old.source, old.method, old.taken_at, old.system, {Kind.OLD_FORMAT: old.of(Kind.OLD_FORMAT)})
    held = node.parsed.devices.isolated if node.parsed.devices else {}
    parsed = replace(
        _NO_EVIDENCE,
        capture=capture,
        state=node.state,
        unreadable_state=node.parsed.unreadable_state,
        platform_settings=node.parsed.platform_settings,
        topology=node.topology,
        devices=DeviceCheckpoint(bool(allocator.isolated), held),
    )
    index = ContainerIndex(_NO_EVIDENCE, [])
    index.complete = node.index.complete
    gaps = node.gaps
    if startup.is_down(node):
        gaps += (Gap("kubelet is down, and admits no pod until it runs; see `cpuaudit scan`"),)
    return replace(
        node,
        parsed=parsed,
        index=index,
        api=replace(node.api, pods=[pod for pod in node.api.pods if not pod.finished], pending_pods=()),
        distribution=node.distribution.with_traces(platform_namespaces=_seen_as_platform(node)),
        containers=tuple(map(_as_kubelet_placed_it, of_live_pods(node))),
        gaps=gaps,
        earlier=None,
        is_planned=True,
    )


def _as_kubelet_placed_it(container: Container) -> Container:
    return container._replace(
        cgroup=None, runtime=None, affinity=None, masks=(), pod_masks=(), logged=None, crio_shared=NO_CPUS
    )


def _seen_as_platform(node: Node) -> frozenset[str]:
    """Return the namespaces whose every pod kubelet treats as platform, for a reason that is not in the evidence."""
    distribution = node.distribution
    live = [each for each in node.containers if each.state != "exited"]
    on_platform = {each.namespace: each for each in live if each.pool == "platform" and each.assigned}
    mixed = {each.namespace for each in live if each.pool not in ("platform", "unknown")}
    return frozenset(
        namespace
        for namespace, sample in on_platform.items()
        if namespace and namespace not in mixed and distribution.entitlement(sample).pool != "platform"
        if distribution.platform_mark(sample) is not PlatformMark.NO_LABEL
    )
