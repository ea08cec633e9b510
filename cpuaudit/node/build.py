"""Builds a Node from a Capture, one step at a time. Each step uses only those before it."""

from __future__ import annotations

from dataclasses import replace

from cpuaudit import distributions
from cpuaudit.distributions.interface import Traces, version_in
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Fact, value_of
from cpuaudit.model.policy import Policy
from cpuaudit.node import moments
from cpuaudit.node.api_view import ApiView, view_of
from cpuaudit.node.classify import classify
from cpuaudit.node.container_index import ContainerIndex
from cpuaudit.node.containers import build_containers
from cpuaudit.node.kubelet import KubeletSettings, read_settings
from cpuaudit.node.node import Node
from cpuaudit.node.parsed import ParsedEvidence, parse_evidence
from cpuaudit.node.platform_cpus import find_platform_cpus
from cpuaudit.parsers.kube import Cluster
from cpuaudit.parsers.kubelet_log import ALLOCATIONS, EventKind
from cpuaudit.sources.capture import Capture
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import listing


def build_node(
    capture: Capture,
    policy: Policy,
    cluster: Cluster | None = None,
    *,
    earlier: Node | None = None,
    with_rotated_logs: bool = False,
) -> Node:
    """Parse a host's evidence, work out the facts of the host, then list and classify its containers."""
    parsed = parse_evidence(capture, with_rotated_logs=with_rotated_logs)
    traces = _traces_in_files(parsed)
    installed = distributions.identify(traces)
    kubelet = read_settings(parsed, installed)
    name = _host_name(parsed)
    api = view_of(cluster, parsed, kubelet.node_name or name)
    isolated = value_of(parsed.topology.isolated or parsed.history.isolated()) or NO_CPUS
    platform = find_platform_cpus(parsed, installed, kubelet, policy, name, isolated)
    cpu_manager_policy = _policy_in_force(parsed, kubelet)
    pool = None if cpu_manager_policy == "none" else _shared_pool(parsed)
    version = _kubelet_version(parsed, api)
    set_aside = CpuSet.union((value_of(platform.cpus), value_of(kubelet.reserved)))
    traces = replace(
        traces,
        kubernetes=version_in(version),
        policy=cpu_manager_policy,
        is_strict=kubelet.has("strict-cpu-reservation"),
        has_all_settings=kubelet.fully_known,
        node_labels=api.node.labels if api.node else None,
        pool=value_of(pool),
        platform=value_of(platform.cpus),
        platform_entries=tuple(cpus for cpus in parsed.repeated_entries if cpus & set_aside),
    )
    index = ContainerIndex(parsed, api.pods)
    host = Node(
        name=name,
        parsed=parsed,
        policy=policy,
        api=api,
        kubelet=kubelet,
        kubelet_version=version,
        distribution=distributions.identify(traces),
        cpu_manager_policy=cpu_manager_policy,
        platform=platform.cpus,
        platform_source=platform.source,
        pool=pool,
        isolated=isolated,
        index=index,
        gaps=(*parsed.gaps, *kubelet.gaps, *api.gaps, *platform.gaps),
        notes=(*capture.notes, *platform.notes, *_logged_pool(parsed), *_leftover_tasks(index)),
        earlier=replace(earlier, earlier=None) if earlier else None,  # or each sample would keep all before it alive
    )
    containers = build_containers(parsed, index, api.pods, api.node_name or name, value_of(platform.cpus))
    others = (each for each in containers if capture.own_pod_uid is None or each.pod_uid != capture.own_pod_uid)
    classified = tuple(classify(host, container) for container in others)
    return replace(host, containers=classified, notes=(*host.notes, *moments.changes(parsed, classified)))


def _traces_in_files(parsed: ParsedEvidence) -> Traces:
    """Gather what shows a host's distribution before kubelet's settings are known."""
    capture = parsed.capture
    kubelets_files = (*capture.of(Kind.STATE), *capture.of(Kind.KUBELET_FLAGS), *capture.of(Kind.KUBELET_CONFIG))
    cgroup_roots = (item.path.rpartition("kubepods")[0] or item.path for item in capture.of(Kind.CGROUPS))
    has_patched_log = any(kind in parsed.history.latest for kind in ALLOCATIONS)
    return Traces(
        paths=frozenset((*(item.path for item in kubelets_files), *cgroup_roots)),
        kinds=frozenset(kind.value for kind, items in capture.items.items() if items),
        settings=parsed.settings,
        has_patched_output=has_patched_log or bool(parsed.table and parsed.table.platform_row),
    )


def _host_name(parsed: ParsedEvidence) -> str | None:
    """The name in the host's own files, or else in a kube-cpusets table, or else in the log's prefix."""
    return parsed.capture.hostname or parsed.settings.get("host") or parsed.history.host


def _kubelet_version(parsed: ParsedEvidence, api: ApiView) -> str | None:
    if api.node and api.node.version:
        return api.node.version
    logged = parsed.history.detail(EventKind.VERSION)
    return f"v{logged.value}" if logged else None


def _policy_in_force(parsed: ParsedEvidence, kubelet: KubeletSettings) -> str | None:
    """The CPU manager policy that placed the containers. The state file's beats the configured one."""
    if parsed.state:
        return parsed.state.policy.value
    history = parsed.history
    only_static_logs = (*ALLOCATIONS, EventKind.ENTRY, EventKind.RESERVED)
    return (
        parsed.settings.get("cpumanager_policy")
        or value_of(kubelet.policy)
        or value_of(history.detail(EventKind.STARTED))
        or ("static" if any(kind in history.latest for kind in only_static_logs) else None)
    )


def _logged_pool(parsed: ParsedEvidence) -> list[str]:
    """A note on the pool, if only the log has it. No rule goes by that, since later lines may be missing."""
    logged = None if _shared_pool(parsed) else parsed.history.cpus(EventKind.POOL)
    return [f"the log last set the shared pool to {logged.value}"] if logged else []


def _leftover_tasks(index: ContainerIndex) -> list[str]:
    tasks = (index.by_id[container_id] for container_id in index.leftover_tasks)
    names = sorted(f"{each.namespace}/{each.pod}" if each.pod else (each.id or "")[:13] for each in tasks)
    pods = listing(dict.fromkeys(names))
    return [f"containerd has task folders with no cgroup or process, which are not judged: {pods}"] if pods else []


def _shared_pool(parsed: ParsedEvidence) -> Fact[CpuSet] | None:
    if parsed.state:
        return parsed.state.pool
    return parsed.table.pools.get("Default") if parsed.table else None
