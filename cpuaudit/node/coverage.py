"""A pass must prove its coverage. This decides what a host's evidence accounts for."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from cpuaudit.model.containers import Container, Moment
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Gap, value_of
from cpuaudit.model.method import Method
from cpuaudit.node import pasted
from cpuaudit.node.node import Node
from cpuaudit.node.platform_cpus import PlatformSource
from cpuaudit.parsers import cgroups
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import listing, printable


def has_kubelet(node: Node) -> bool:
    seen = node.parsed
    denied = any(missing.kind in (Kind.STATE, Kind.CGROUPS) for missing in node.capture.missing)
    evidence = (node.capture.of(Kind.STATE), node.kubelet.seen, node.history.lines, seen.table, seen.log_names)
    return (
        denied
        or any(evidence)
        or node.capture.pasted
        or bool(node.api.pods and not node.capture.is_live)
        or node.index.has_cgroups
        or bool(node.containers)
    )


def why_not_applicable(node: Node) -> str | None:
    """Say why a host has no split between platform and application CPUs, if there is positive evidence of that."""
    if node.distribution.why_no_split:
        return node.distribution.why_no_split
    if node.platform:
        is_configured = node.platform_source is PlatformSource.WORKER_RESERVED
        if is_configured and node.online and node.online <= node.platform.value:
            return "every CPU of this host is a platform CPU"
    elif node.kubelet.fully_known and node.cpu_manager_policy == "none" and not node.distribution.defines_platform_cpus:
        return "this kubelet reserves no CPUs; give --platform-cpus if some are meant for the platform"
    return None


def root_cpus(node: Node) -> CpuSet:
    return cgroups.allowed_by(node.parsed.cgroups.roots)


def may_be_openstack_compute(node: Node) -> bool:
    """Whether every pod is on the platform CPUs, and the node's labels are unknown.

    Only the node's label tells that design from Launchpad 1851569, where the same thing was a bug.
    """
    if node.distribution.confines_every_pod is not None or not node.platform:
        return False
    unpinned = CpuSet.union(value_of(each.cgroup or each.runtime) for each in node.running)
    return (root_cpus(node) or unpinned).confined_to(node.platform.value)


def unmasked(node: Node) -> list[Container]:
    """Return the running containers whose thread masks are missing, other than those that have just started."""
    if node.cpu_manager_policy != "none" and not node.expects_kernel_evidence:
        return []
    return _in_both_samples(node, lambda each: not each.masks and not each.pod_masks)


def without_cgroup(node: Node) -> list[Container]:
    """The running containers whose cpuset is missing from evidence that has, or should have, the cgroups."""
    if not node.expects_kernel_evidence or (node.capture.method is Method.BUNDLE and not node.index.has_cgroups):
        return []
    return _in_both_samples(node, lambda each: not each.cgroup and not each.pod_masks)


def _in_both_samples(node: Node, lacks: Callable[[Container], bool]) -> list[Container]:
    def found(sample: Node) -> list[Container]:
        return [
            each for each in sample.containers if _runs(sample, each) and each.moment is Moment.SAME and lacks(each)
        ]

    before = {each.id for each in found(node.earlier)} if node.earlier else None
    return [each for each in found(node) if before is None or each.id in before]


def _runs(node: Node, container: Container) -> bool:
    """Whether a container runs. One with no cgroup and no process has just ended, unless the API disagrees."""
    if container.state != "unknown" or not container.id:
        return container.state == "running"
    spec = container.spec
    return node.index.has_cgroups and spec is not None and (spec.state, spec.id) == ("running", container.id)


def gaps(node: Node) -> Iterator[Gap]:
    """Yield all that could not be seen of a host. Less matters on one that has no application CPUs."""
    yield from node.gaps
    if why_not_applicable(node):
        return
    if not node.is_planned:
        yield from pasted.contradictions(node)
    if not node.platform:
        yield Gap("the platform CPUs are unknown; give them with --platform-cpus")
    if node.has_unknown_policy:
        yield Gap(f"the CPU manager policy {node.cpu_manager_policy!r} is not one that cpuaudit can judge")
    yield from _state_gaps(node)
    if not node.is_planned:
        yield from _kernel_gaps(node)
    if node.others_set_cpusets:
        yield Gap(
            "something other than kubelet, such as a DRA driver or an NRI plugin, sets cpusets here, "
            "so overlaps between them were not judged",
            vital=False,
        )
    for container in node.containers:
        if not str(container).isprintable():
            yield Gap(f"the name {printable(str(container))} holds control characters, so the evidence was altered")


def _state_gaps(node: Node) -> Iterator[Gap]:
    table, capture = node.parsed.table, node.capture
    if table and not table.whole:
        file = capture.of(Kind.KUBE_CPUSETS)[-1].path
        yield Gap(
            f"the kube-cpusets table in {file} is cut short, or lacks rows; paste all of it", vital=not node.state
        )
    already_told = capture.of(Kind.STATE) or any(missing.kind is Kind.STATE for missing in capture.missing)
    if not node.state and not already_told and not (table and table.whole):
        if not node.index.has_cgroups:
            yield Gap("no state file or cgroups account for the containers; add /var/lib/kubelet/cpu_manager_state")
        else:
            yield Gap("kubelet's state file is missing; look for /var/lib/kubelet/cpu_manager_state on the host")
    if node.platform and node.pool and node.pool.value.confined_to(node.platform.value) and not node.index.complete:
        yield Gap(
            "the shared pool holds only platform CPUs, and the containers in it are unknown; scan the host itself"
        )
    if node.expects_kernel_evidence and not node.kubelet.has_cpu_settings and node.cpu_manager_policy == "static":
        yield Gap("kubelet's configuration was not found, so its next start could not be checked")


def _kernel_gaps(node: Node) -> Iterator[Gap]:
    if may_be_openstack_compute(node):
        yield Gap(
            "every pod is confined to the platform CPUs, which is right only on an OpenStack compute; "
            "give --kubeconfig or --kube-json, so that the node's label can be read"
        )
    elif node.cpu_manager_policy == "none" and (node.capture.is_excerpt or not node.shows_masks):
        yield Gap("under policy none only the threads' masks show where containers run; scan the host itself")
    elif lacking := unmasked(node):
        yield Gap(f"no thread masks were read for {listing(map(str, lacking))}")
    if lacking := without_cgroup(node):
        yield Gap(f"no cpuset was read for {listing(map(str, lacking))}")
    if node.expects_kernel_evidence and node.hands_out_isolated and not value_of(node.topology.isolated):
        yield Gap("this host hands out isolated CPUs, but which they are is unknown")
    if node.cpu_manager_policy == "none" and node.index.has_cgroups and not node.parsed.cgroups.roots:
        yield Gap("no cpuset was read for the pods' root cgroup")
    if node.expects_kernel_evidence and not node.online:
        yield Gap("the online CPUs are unknown", vital=node.capture.method is not Method.BUNDLE)
