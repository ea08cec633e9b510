"""Cuts a scanned host down to kubelet's books. A plan changes those, and cannot know what the kernel would show."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from cpuaudit.allocator import Allocator, allocator_of
from cpuaudit.allocator.build import of_live_pods
from cpuaudit.distributions.interface import PlatformMark
from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS
from cpuaudit.model.facts import Gap
from cpuaudit.node import Node, startup
from cpuaudit.node.container_index import ContainerIndex
from cpuaudit.node.parsed import parse_evidence
from cpuaudit.parsers.devices import IsolatedDevices
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.sources.source import HostEvidence


class Snapshot(NamedTuple):
    """All that planning needs of one host. It is small, since a fleet's are held at once."""

    node: Node
    allocator: Allocator
    cluster_id: str | None  # tells apart clusters that nothing names


def take(evidence: HostEvidence, node: Node) -> Snapshot:
    allocator, old = allocator_of(node), node.capture
    capture = Capture(old.source, old.method, old.taken_at, old.system, {Kind.OLD_FORMAT: old.of(Kind.OLD_FORMAT)})
    held = node.parsed.devices.held if node.parsed.devices else {}
    parsed = replace(
        parse_evidence(capture, with_rotated_logs=False),
        state=node.state,
        unreadable_state=node.parsed.unreadable_state,
        platform_settings=node.parsed.platform_settings,
        topology=node.topology,
        devices=IsolatedDevices(bool(allocator.isolated), held),
    )
    index = ContainerIndex(replace(parsed, state=None), [])
    index.complete = node.index.complete
    down = [Gap("kubelet is down, and admits no pod until it runs; see `cpuaudit scan`")] * startup.is_down(node)
    books = replace(
        node,
        parsed=parsed,
        index=index,
        api=replace(node.api, pods=[pod for pod in node.api.pods if not pod.finished], pending_pods=()),
        distribution=node.distribution.with_traces(platform_namespaces=_seen_as_platform(node)),
        containers=tuple(map(_by_kubelets_books, of_live_pods(node))),
        gaps=(*node.gaps, *down),
        earlier=None,
        is_planned=True,
    )
    return Snapshot(books, allocator, node.api.cluster_id)


def _by_kubelets_books(container: Container) -> Container:
    return container._replace(
        cgroup=None, runtime=None, affinity=None, masks=(), pod_masks=(), logged=None, crio_shared=NO_CPUS
    )


def _seen_as_platform(node: Node) -> frozenset[str]:
    """Return the namespaces whose every pod kubelet treats as platform, for a reason that is not in the evidence."""
    distribution = node.distribution
    live = [each for each in node.containers if each.state != "exited"]
    unexplained = {
        each.namespace
        for each in live
        if each.namespace and each.pool == "platform" and each.assigned
        if distribution.entitlement(each).pool != "platform"
        if distribution.platform_mark(each) is not PlatformMark.NO_LABEL
    }
    return frozenset(unexplained - {each.namespace for each in live if each.pool not in ("platform", "unknown")})
