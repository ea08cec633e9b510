"""Turns Kubernetes objects into pods, nodes, namespace labels and quotas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model import identity
from cpuaudit.model.containers import ISOLATED_RESOURCE, ContainerKind, ContainerSpec, Pod, State
from cpuaudit.parsers import workload
from cpuaudit.parsers.kube_objects import CONFIG_HASH, FORCE_EVICT, HELM_LABELS, MANAGED, WORKLOAD_KINDS, Json
from cpuaudit.parsers.quantity import milli

_CPU_REFUSALS = ("TopologyAffinityError", "SMTAlignmentError", "EmptyPodSharedPoolError")
_REFUSALS = (
    "UnexpectedAdmissionError",
    *_CPU_REFUSALS,
    "OutOfcpu",
    f"OutOf{ISOLATED_RESOURCE}",
)
_SYSTEM_CRITICAL = 2_000_000_000


class Taint(NamedTuple):
    """A node's taint. An old capture has only its key."""

    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class ApiNode:
    """A node as the API describes it."""

    name: str
    address: str | None
    version: str | None
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    cordoned: bool
    ready: bool
    allocatable: dict[str, int]  # of each resource, in thousandths

    @property
    def being_removed(self) -> bool:
        return any(taint.key == "ToBeDeletedByClusterAutoscaler" for taint in self.taints)


@dataclass
class Cluster:
    """All that one API said. `problem` says why some of it is missing."""

    objects: list[Json] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    pods_by_node: dict[str | None, list[Pod]] = field(default_factory=dict)
    node_of: dict[str, str | None] = field(default_factory=dict)  # by pod UID or container ID
    nodes: dict[str, ApiNode] = field(default_factory=dict)
    objects_by_node: dict[str | None, list[Json]] = field(default_factory=dict)  # None: those of no node
    namespace_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    quota_millicores: dict[str, int] = field(default_factory=dict)
    helm_names: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by namespace and workload
    problem: str | None = None
    id: str | None = None  # the UID of kube-system, which lasts as long as the cluster does

    @cached_property
    def node_readings(self) -> tuple[identity.Reading, ...]:
        """What can tell each node from its namesakes in other clusters."""
        uids = {name: [pod.uid for pod in self.pods_by_node.get(name, ())] for name in self.nodes}
        return tuple(identity.Reading(name, pods=identity.pod_keys(each, ())) for name, each in uids.items())


def parse(objects: Iterable[Json], problem: str | None = None) -> Cluster:
    cluster = Cluster(problem=problem)
    try:
        # Of two copies of an object, the later one counts.
        distinct = {(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]): o for o in objects}
        cluster.objects = list(distinct.values())
        for found in cluster.objects:
            _add(cluster, found)
    except (KeyError, TypeError, AttributeError) as error:
        raise ParseError(f"a Kubernetes object is malformed ({error})") from None
    return cluster


def _add(cluster: Cluster, found: Json) -> None:
    meta, spec, status = found["metadata"], found.get("spec", {}), found.get("status", {})
    if found["kind"] == "Pod":
        pod = _pod(found, meta, spec, status)
        cluster.pods.append(pod)
        _add_helm_names(cluster, meta, pod.workload.name)
        cluster.pods_by_node.setdefault(pod.node, []).append(pod)
        cluster.objects_by_node.setdefault(pod.node, []).append(found)
        # A static pod's hash can be the same in two clusters, so it proves nothing.
        uid = None if pod.workload.kind == "StaticPod" else pod.uid
        cluster.node_of.update((key, pod.node) for key in (uid, *(c.id for c in pod.containers)) if key)
    elif found["kind"] == "Namespace":
        cluster.namespace_labels[meta["name"]] = meta.get("labels", {})
        if meta["name"] == "kube-system":
            cluster.id = meta.get("uid")
        cluster.objects_by_node.setdefault(None, []).append(found)
    elif found["kind"] == "Node":
        cluster.nodes[meta["name"]] = _node(meta, spec, status)
        cluster.objects_by_node.setdefault(meta["name"], []).append(found)
    elif found["kind"] in WORKLOAD_KINDS:
        _add_helm_names(cluster, meta, meta["name"])
    elif spec.get("hard") and not spec.get("scopes") and "scopeSelector" not in spec:
        limits = [milli(str(amount)) for amount in spec["hard"].values()]
        known = cluster.quota_millicores.get(meta["namespace"], limits[0])
        cluster.quota_millicores[meta["namespace"]] = min(known, *limits)


def _add_helm_names(cluster: Cluster, meta: Json, owner: str) -> None:
    labels = meta.get("labels", {})
    if names := {labels[key] for key in HELM_LABELS if key in labels}:
        cluster.helm_names.setdefault((meta["namespace"], owner), set()).update(names)


def _node(meta: Json, spec: Json, status: Json) -> ApiNode:
    addresses = (each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP")
    return ApiNode(
        name=meta["name"],
        address=next(addresses, None),
        version=status.get("nodeInfo", {}).get("kubeletVersion"),
        labels=meta.get("labels", {}),
        taints=tuple(
            Taint(each["key"], each.get("value", ""), each.get("effect", "")) for each in spec.get("taints", ())
        ),
        cordoned=bool(spec.get("unschedulable")),
        ready=all(each.get("status") == "True" for each in status.get("conditions", ()) if each["type"] == "Ready"),
        allocatable=_amounts(status.get("allocatable", {})),
    )


def _amount(amounts: Json, resource: str) -> int:
    return milli(str(amounts.get(resource, 0)))


def _amounts(amounts: Json) -> dict[str, int]:
    """Return each amount that is not zero, in thousandths."""
    return {name: amount for name, text in amounts.items() if (amount := milli(str(text or 0)))}


def _pod(found: Json, meta: Json, spec: Json, status: Json) -> Pod:
    annotations, labels = meta.get("annotations", {}), meta.get("labels", {})
    mirror_of = annotations.get("kubernetes.io/config.mirror") or annotations.get(CONFIG_HASH)
    owners = sorted(meta.get("ownerReferences", ()), key=lambda owner: not owner.get("controller"))
    owner = {"kind": "Node"} if mirror_of else next(iter(owners), {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    resizing = conditions.get("PodResizePending", {}).get("reason") or status.get("resize")  # the latter up to 1.32
    containers = _containers(spec, status, resizing)
    pod_level = spec.get("resources", {})
    phase, reason = status.get("phase", "Pending"), status.get("reason", "")
    refusal = reason if phase == "Failed" and reason in _REFUSALS else None
    cpu_refusal = found.get("cpuRefusal") or (reason if reason in _CPU_REFUSALS else None)
    return Pod(
        uid=mirror_of or meta.get("uid"),
        namespace=meta["namespace"],
        name=meta["name"],
        node=spec.get("nodeName") or None,
        phase=phase,
        refusal=refusal,
        cpu_refusal=refusal and cpu_refusal,
        qos=status.get("qosClass") or _qos(containers),
        workload=workload.from_owner(
            meta["name"],
            spec.get("nodeName"),
            owner.get("kind"),
            owner.get("name", ""),
            labels.get("pod-template-hash"),
        ),
        labels=labels,
        containers=containers,
        ready=conditions.get("Ready", {}).get("status") == "True",
        deleted="deletionTimestamp" in meta,
        managed=MANAGED in annotations,
        crio_requests=frozenset(found.get("crio", ())),
        pod_level_requests=_amounts(pod_level.get("requests", {})),
        has_pod_level_resources=any(pod_level.values()),
        overhead=_amounts(spec.get("overhead", {})),
        spared_because=None if FORCE_EVICT in annotations else _spared_because(meta, spec, owner.get("kind")),
        created=found.get("created"),
    )


def _qos(containers: tuple[ContainerSpec, ...]) -> str:
    if not any(each.not_guaranteed for each in containers):
        return "Guaranteed"
    has_requests = any(name in each.requests for each in containers for name in ("cpu", "memory"))
    return "Burstable" if has_requests else "BestEffort"


def _containers(spec: Json, status: Json, resizing: str | None) -> tuple[ContainerSpec, ...]:
    statuses = {s["name"]: s for s in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])}
    return tuple(
        _container(container, key, statuses.get(container["name"], {}), resizing)
        for key in ("initContainers", "containers")
        for container in spec.get(key, ())
    )


def _container(container: Json, key: str, status: Json, resizing: str | None) -> ContainerSpec:
    limits = container.get("resources", {}).get("limits", {})
    requests = {**limits, **container.get("resources", {}).get("requests", {})}
    kind: ContainerKind = "app"
    if key == "initContainers":
        kind = "sidecar" if container.get("restartPolicy") == "Always" else "init"
    now = status.get("state", {})
    has_run = "terminated" in now or ("waiting" in now and "containerID" in status)
    state: State = "unknown"
    if "running" in now:
        state = "running"
    elif has_run:
        state = "exited"
    granted = [status.get("allocatedResources", {}), status.get("resources", {}).get("requests", {})]
    sizes = granted if resizing == "Infeasible" else [requests, *granted]
    counted = max(_amount(amounts, "cpu") for amounts in sizes)
    allocated = _amount(granted[0], "cpu") or _amount(granted[1], "cpu")
    return ContainerSpec(
        name=container["name"],
        kind=kind,
        # Until a resize is granted, kubelet goes by what it allocated.
        millicores=allocated or _amount(requests, "cpu"),
        isolated=_amount(requests, ISOLATED_RESOURCE) // 1000,
        not_guaranteed=_not_guaranteed(requests, limits),
        id=status.get("containerID", "").rpartition("/")[2] or None,
        state=state,
        requests=_amounts(requests) | ({"cpu": counted} if counted else {}),
        is_resizable=bool(allocated),
    )


def _not_guaranteed(requests: Json, limits: Json) -> str | None:
    for resource, word in (("cpu", "CPU"), ("memory", "memory")):
        if not _amount(limits, resource):
            return f"has no {word} limit"
        if _amount(limits, resource) != _amount(requests, resource):
            return f"requests less {word} than its limit"
    return None


def _spared_because(meta: Json, spec: Json, owner_kind: str | None) -> str | None:
    reasons = {
        "it is a static pod": owner_kind == "Node",
        "it belongs to a DaemonSet": owner_kind == "DaemonSet",
        "it has no owner": owner_kind is None,
        "it is system-critical": spec.get("priority", 0) >= _SYSTEM_CRITICAL,
        "it has local storage": any(spec.get("volumes", ())),
        "it is terminating": "deletionTimestamp" in meta,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
