"""The part of a cluster that is about one host, and the proof that it is this host's cluster."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from cpuaudit.model.containers import Pod
from cpuaudit.model.facts import Gap
from cpuaudit.model.identity import short_name
from cpuaudit.node.parsed import ParsedEvidence
from cpuaudit.parsers.kube import ApiNode, Cluster

NO_API = "it needs the Kubernetes API; give --kubeconfig or --kube-json"


@dataclass(frozen=True)
class ApiView:
    """What the API says about one host."""

    node_name: str | None = None
    node: ApiNode | None = None
    pods: list[Pod] = field(default_factory=list)
    namespace_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    why_no_pods: str | None = NO_API
    gaps: tuple[Gap, ...] = ()
    pending_pods: tuple[Pod, ...] = ()  # on this node, or on none yet
    lists_namespaces: bool = False
    cluster_id: str | None = None


def view_of(cluster: Cluster | None, parsed: ParsedEvidence, host: str | None) -> ApiView:
    """Find a host in a cluster, by its pods or else by its name."""
    if cluster is None:
        return ApiView()
    # Every subcloud has a controller-0, so a name proves nothing. A pod's UID does.
    keys = _pod_keys(parsed)
    votes = Counter(cluster.node_of[key] for key in keys if cluster.node_of.get(key))
    name = votes.most_common(1)[0][0] if votes else _by_name(cluster, host)
    pods = cluster.pods_by_node.get(name, []) if name else []
    is_foreign = not votes and (cluster.pods or cluster.nodes) and (name is None or _should_have_met(keys, pods))
    problem = cluster.problem
    if is_foreign:
        problem = (
            "the API describes another cluster: it knows none of this host's pods; check the kubeconfig or context"
        )
    gaps = (Gap(problem, vital=False),) if problem else ()
    if is_foreign:
        return ApiView(why_no_pods=problem, gaps=gaps)
    why_no_pods = None if pods else problem or "the API data holds no pod of this host"
    pending = (
        pod for pod in (*pods, *cluster.pods_by_node.get(None, ())) if pod.phase == "Pending" and not pod.deleted
    )
    node = cluster.nodes.get(name or "")
    labels = cluster.namespace_labels
    return ApiView(name, node, pods, labels, why_no_pods, gaps, tuple(pending), bool(labels), cluster.id)


def _pod_keys(parsed: ParsedEvidence) -> set[str]:
    identities = (*parsed.records, *parsed.log_names)
    entries = parsed.entries
    keys = {key for identity in identities for key in (identity.pod_uid, identity.id)}
    keys.update(entry.pod_uid or entry.container_id for entry in entries)
    keys.update(leaf.place.pod_uid for leaf in parsed.cgroups.leaves.values())
    return {key for key in keys if key and len(key) != 32}  # 32 digits: a static pod's hash


def _should_have_met(keys: set[str], pods: list[Pod]) -> bool:
    """Return whether the host's evidence and the API's pods would share a UID, if this is the host's own node.

    A listing without UIDs, as `kubectl describe` gives, cannot be expected to share any.
    """
    return bool(keys) and any(pod.uid and pod.workload.kind != "StaticPod" for pod in pods)


def _by_name(cluster: Cluster, host: str | None) -> str | None:
    names = [name for name in {*cluster.nodes, *cluster.pods_by_node} if name]
    if host is None:
        return names[0] if len(names) == 1 else None
    alike = [name for name in names if name.partition(".")[0] == short_name(host)]
    if host in names:
        return host
    return alike[0] if len(alike) == 1 else None
