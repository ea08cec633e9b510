"""Pods, namespaces, nodes and quotas, as the API and `kubectl get -o json` give them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from cpuaudit.errors import ParseError
from cpuaudit.model import ISOLATED_RESOURCE, PLATFORM_LABEL, ContainerSpec, Pod, State
from cpuaudit.parsers import workload
from cpuaudit.parsers.quantity import milli

Json = dict[str, Any]

_CONFIG_HASH = "kubernetes.io/config.hash"
_MANAGED = "target.workload.openshift.io/management"
_FORCE_EVICT = "descheduler.alpha.kubernetes.io/evict"
_REFUSALS = (
    "UnexpectedAdmissionError",
    "TopologyAffinityError",
    "SMTAlignmentError",
    "OutOfcpu",
    f"OutOf{ISOLATED_RESOURCE}",
)
_SYSTEM_CRITICAL = 2_000_000_000


def _only(*keys: str, **nested: Any) -> Json:
    return {**dict.fromkeys(keys), **nested}


# Objects hold environment values and free-form annotations, so only these keys are ever kept.
_AMOUNTS = _only("cpu", "memory", ISOLATED_RESOURCE)
_RESOURCES = _only(requests=_AMOUNTS, limits=_AMOUNTS)
_CONTAINER = _only("name", "restartPolicy", resources=_RESOURCES)
_STATUS = _only(
    "name",
    "containerID",
    state=_only(running={}, terminated={}, waiting={}),
    allocatedResources=_AMOUNTS,
    resources=_RESOURCES,
)
_QUOTA = _only("cpu", "requests.cpu")
_KEPT = _only(
    "kind",
    metadata=_only(
        *("name", "namespace", "uid", "deletionTimestamp"),
        labels=_only(PLATFORM_LABEL, "pod-template-hash", "openstack-compute-node"),
        annotations=_only(_CONFIG_HASH, "kubernetes.io/config.mirror", _MANAGED, _FORCE_EVICT),
        ownerReferences=_only("kind", "name", "controller"),
    ),
    spec=_only(
        *("nodeName", "priority", "unschedulable", "scopes"),
        containers=_CONTAINER,
        initContainers=_CONTAINER,
        resources=_RESOURCES,
        overhead=_AMOUNTS,
        volumes=_only(hostPath={}, emptyDir={}),
        taints=_only("key"),
        hard=_QUOTA,
        scopeSelector={},
    ),
    status=_only(
        *("phase", "reason", "qosClass"),
        conditions=_only("type", "status", "reason"),
        containerStatuses=_STATUS,
        initContainerStatuses=_STATUS,
        addresses=_only("type", "address"),
        allocatable=_AMOUNTS,
        nodeInfo=_only("kubeletVersion"),
    ),
)


@dataclass(frozen=True)
class ApiNode:
    name: str
    address: str | None
    version: str | None
    openstack_compute: bool
    being_removed: bool
    cordoned: bool
    offers_isolated: bool
    millicores: int  # allocatable


@dataclass
class Cluster:
    """All that one API said. `problem` says why some of it is missing."""

    objects: list[Json] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    pods_by_node: dict[str | None, list[Pod]] = field(default_factory=dict)
    node_of: dict[str, str | None] = field(default_factory=dict)  # by pod UID or container ID
    nodes: dict[str, ApiNode] = field(default_factory=dict)
    namespace_is_platform: dict[str, bool] = field(default_factory=dict)
    quota_millicores: dict[str, int] = field(default_factory=dict)
    problem: str | None = None


def objects_in(text: str) -> list[Json]:
    """The kept part of each object in one or more JSON documents."""
    if not text.strip():
        raise ParseError("it is empty")
    decoder = json.JSONDecoder()
    found: list[Json] = []
    try:
        while text := text.lstrip():
            document, end = decoder.raw_decode(text)
            found += keep_objects(document)
            text = text[end:]
    except (ValueError, RecursionError):
        raise ParseError("it is not whole JSON, as `kubectl get -o json` prints") from None
    return found


def keep_objects(document: Any) -> Iterator[Json]:
    if not isinstance(document, dict) or not isinstance(document.get("kind"), str):
        raise ParseError("it is not a Kubernetes object or list")
    members = document.get("items", [document]) or []
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise ParseError("its items are not Kubernetes objects")
    for member in members:
        # The API itself names the kind on the list alone.
        kind = member.get("kind") or document["kind"].removesuffix("List")
        if kind in ("Pod", "Namespace", "Node", "ResourceQuota"):
            yield {**_prune(member, _KEPT), "kind": kind}


def _prune(value: Any, kept: Json | None) -> Any:
    if kept is None:
        return value
    if isinstance(value, list):
        return [_prune(member, kept) for member in value]
    return {
        key: _prune(value[key], kept[key]) for key in kept if isinstance(value, dict) and value.get(key) is not None
    }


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
        pod = _pod(meta, spec, status)
        cluster.pods.append(pod)
        cluster.pods_by_node.setdefault(pod.node, []).append(pod)
        # A static pod's hash can be the same in two clusters, so it proves nothing.
        uid = None if pod.workload.kind == "StaticPod" else pod.uid
        cluster.node_of.update((key, pod.node) for key in (uid, *(c.id for c in pod.containers)) if key)
    elif found["kind"] == "Namespace":
        cluster.namespace_is_platform[meta["name"]] = meta.get("labels", {}).get(PLATFORM_LABEL) == "platform"
    elif found["kind"] == "Node":
        cluster.nodes[meta["name"]] = _node(meta, spec, status)
    elif spec.get("hard") and not spec.get("scopes") and "scopeSelector" not in spec:
        limits = [milli(str(amount)) for amount in spec["hard"].values()]
        known = cluster.quota_millicores.get(meta["namespace"], limits[0])
        cluster.quota_millicores[meta["namespace"]] = min(known, *limits)


def _node(meta: Json, spec: Json, status: Json) -> ApiNode:
    addresses = (each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP")
    return ApiNode(
        name=meta["name"],
        address=next(addresses, None),
        version=status.get("nodeInfo", {}).get("kubeletVersion"),
        openstack_compute=meta.get("labels", {}).get("openstack-compute-node", "disabled") != "disabled",
        being_removed=any(taint["key"] == "ToBeDeletedByClusterAutoscaler" for taint in spec.get("taints", ())),
        cordoned=bool(spec.get("unschedulable")),
        offers_isolated=_amount(status.get("allocatable", {}), ISOLATED_RESOURCE) > 0,
        millicores=_amount(status.get("allocatable", {}), "cpu"),
    )


def _amount(amounts: Json, resource: str) -> int:
    return milli(str(amounts.get(resource, 0)))


def _pod(meta: Json, spec: Json, status: Json) -> Pod:
    annotations, labels = meta.get("annotations", {}), meta.get("labels", {})
    owners = sorted(meta.get("ownerReferences", ()), key=lambda owner: not owner.get("controller"))
    mirror_of = annotations.get("kubernetes.io/config.mirror") or annotations.get(_CONFIG_HASH)
    owner = {"kind": "Node"} if mirror_of else owners[0] if owners else {}
    statuses = {s["name"]: s for s in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])}
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    resizing = conditions.get("PodResizePending", {}).get("reason")
    containers = tuple(
        _container(container, key, statuses.get(container["name"], {}), resizing == "Infeasible")
        for key in ("initContainers", "containers")
        for container in spec.get(key, ())
    )
    pod_level = spec.get("resources", {})
    phase, reason = status.get("phase", "Pending"), status.get("reason", "")
    refused = phase == "Failed" and reason in _REFUSALS
    return Pod(
        uid=mirror_of or meta.get("uid"),
        namespace=meta["namespace"],
        name=meta["name"],
        node=spec.get("nodeName"),
        phase=phase,
        refusal=reason if refused else None,
        qos=status.get("qosClass") or ("Burstable" if any(c.not_guaranteed for c in containers) else "Guaranteed"),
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
        managed=_MANAGED in annotations,
        pod_level_millicores=_amount(pod_level.get("requests", {}), "cpu") or None,
        has_pod_level_resources=any(pod_level.values()),
        overhead_millicores=_amount(spec.get("overhead", {}), "cpu"),
        spared_because=None if _FORCE_EVICT in annotations else _spared_because(meta, spec, owner.get("kind")),
    )


def _container(container: Json, key: str, status: Json, resize_is_infeasible: bool) -> ContainerSpec:
    limits = container.get("resources", {}).get("limits", {})
    requests = {**limits, **container.get("resources", {}).get("requests", {})}
    kind: Literal["app", "init", "sidecar"] = "app"
    if key == "initContainers":
        kind = "sidecar" if container.get("restartPolicy") == "Always" else "init"
    now = status.get("state", {})
    has_run = "terminated" in now or ("waiting" in now and "containerID" in status)
    state: State = "running" if "running" in now else "exited" if has_run else "unknown"
    granted = [status.get("allocatedResources", {}), status.get("resources", {}).get("requests", {})]
    sizes = granted if resize_is_infeasible else [requests, *granted]
    return ContainerSpec(
        name=container["name"],
        kind=kind,
        millicores=_amount(requests, "cpu"),
        isolated=_amount(requests, ISOLATED_RESOURCE) // 1000,
        not_guaranteed=_not_guaranteed(requests, limits),
        id=status.get("containerID", "").rpartition("/")[2] or None,
        state=state,
        resized_millicores=max(_amount(amounts, "cpu") for amounts in sizes),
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
