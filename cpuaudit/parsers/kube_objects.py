"""Reads Kubernetes objects, as the API and `kubectl get` give them, and keeps only the keys that cpuaudit needs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import PLATFORM_LABEL
from cpuaudit.parsers.names import crio_requests_in

Json = dict[str, Any]

CONFIG_HASH = "kubernetes.io/config.hash"
MANAGED = "target.workload.openshift.io/management"
FORCE_EVICT = "descheduler.alpha.kubernetes.io/evict"
# The labels that can name a workload's Helm release or chart. Flux sets the first, on the workload alone.
HELM_LABELS = ("helm.toolkit.fluxcd.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/name", "release")
WORKLOAD_KINDS = ("Deployment", "DaemonSet", "StatefulSet", "CronJob", "Job")
_CPU_REFUSAL = re.compile(
    r"SMT Alignment Error: [\w\s=,:]+|Resources cannot be allocated with Topology locality"
    r"|not enough cpus available to satisfy request[\w\s:=,]*?(?=, which|$)"
    r"|sum of exclusive container \w+ requests[\w ,]+"
)


def _only(*keys: str, **nested: Any) -> Json:
    return {**dict.fromkeys(keys), **nested}


# Objects hold environment values and free-form annotations, so only these keys are ever kept.
_RESOURCES = _only("requests", "limits")
_CONTAINER = _only("name", "restartPolicy", resources=_RESOURCES)
_STATUS = _only(
    "name",
    "containerID",
    "allocatedResources",
    state=_only(running={}, terminated={}, waiting={}),
    resources=_RESOURCES,
)
_QUOTA = _only("cpu", "requests.cpu")
_KEPT = _only(
    "kind",
    metadata=_only(
        *("name", "namespace", "uid", "deletionTimestamp"),
        labels=_only(PLATFORM_LABEL, "pod-template-hash", "openstack-compute-node", *HELM_LABELS),
        annotations=_only(CONFIG_HASH, "kubernetes.io/config.mirror", MANAGED, FORCE_EVICT),
        ownerReferences=_only("kind", "name", "controller"),
    ),
    spec=_only(
        *("nodeName", "priority", "unschedulable", "scopes", "overhead"),
        containers=_CONTAINER,
        initContainers=_CONTAINER,
        resources=_RESOURCES,
        volumes=_only(hostPath={}, emptyDir={}),
        taints=_only("key", "value", "effect"),
        hard=_QUOTA,
        scopeSelector={},
    ),
    status=_only(
        *("phase", "reason", "qosClass", "resize", "allocatable"),
        conditions=_only("type", "status", "reason"),
        containerStatuses=_STATUS,
        initContainerStatuses=_STATUS,
        addresses=_only("type", "address"),
        nodeInfo=_only("kubeletVersion"),
    ),
)
_KEPT_OF_A_NODE = {**_KEPT, "metadata": {**_KEPT["metadata"], "labels": None}}  # a pod may select by any of them


def objects_in(text: str) -> list[Json]:
    """The kept part of each object in one or more JSON or YAML documents."""
    if not text.strip():
        raise ParseError("it is empty")
    if not text.lstrip().startswith(("{", "[")):
        return _objects_in_yaml(text)
    decoder = json.JSONDecoder()
    found: list[Json] = []
    try:
        while text := text.lstrip():
            document, end = decoder.raw_decode(text)
            found += redact_objects(document)
            text = text[end:]
    except (ValueError, RecursionError):
        raise ParseError("it is not whole JSON, as `kubectl get -o json` prints") from None
    return found


def _objects_in_yaml(text: str) -> list[Json]:
    import yaml  # here, since it costs a tenth of the time that a paste takes

    if re.search(r"(?m)^\s*(?:- )?[\w-]+: \*\w+$|\[{100}", text):
        raise ParseError("it has YAML aliases or deep nesting, which kubectl never prints")
    try:
        documents = filter(None, yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        found = [each for document in documents for each in redact_objects(document)]
    except (yaml.YAMLError, RecursionError, ValueError):
        raise ParseError("it is neither JSON nor YAML, as `kubectl get -o json` or `-o yaml` prints") from None
    # The status comes last, and its QoS class near the end of that. A pod that kubelet refused may have none.
    pods = (each.get("status", {}) for each in found if each["kind"] == "Pod")
    if not all("qosClass" in status or status.get("phase") == "Failed" for status in pods):
        raise ParseError("a pod in it has no status, so it is a manifest, or is cut short")
    return list(json.loads(json.dumps(found, default=str)))  # YAML turns timestamps into objects


def redact_objects(document: Any) -> Iterator[Json]:
    if not isinstance(document, dict) or not isinstance(document.get("kind"), str):
        raise ParseError("it is not a Kubernetes object or list")
    if document["kind"].endswith("List") and "items" not in document:
        raise ParseError("it is a list without its items, so it is cut short")
    members = document.get("items", [document]) or []
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise ParseError("its items are not Kubernetes objects")
    for member in members:
        # The API itself names the kind on the list alone.
        kind = member.get("kind") or document["kind"].removesuffix("List")
        if kind in ("Pod", "Namespace", "Node", "ResourceQuota", *WORKLOAD_KINDS):
            yield {
                **_prune(member, _KEPT_OF_A_NODE if kind == "Node" else _KEPT),
                "kind": kind,
                **_derived_keys(member),
            }


def _derived_keys(member: Json) -> Json:
    """What is kept beyond the listed keys: CRI-O's annotations, kubelet's words for a refusal, and a pod's age."""
    metadata = member.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    pairs = annotations.items() if isinstance(annotations, dict) else ()
    requests = member.get("crio") or crio_requests_in(
        json.dumps({str(key): str(value) for key, value in pairs if ".crio.io" in str(key)})
    )
    status = member.get("status")
    refusal = (
        _CPU_REFUSAL.search(str(status.get("message") or member.get("cpuRefusal")))
        if isinstance(status, dict)
        else None
    )
    created = member.get("created") or (metadata.get("creationTimestamp") if isinstance(metadata, dict) else None)
    derived = {"crio": requests, "cpuRefusal": refusal and refusal[0], "created": created and str(created)}
    return {key: value for key, value in derived.items() if value}


def _prune(value: Any, kept: Json | None) -> Any:
    if kept is None:
        return value
    if isinstance(value, list):
        return [_prune(member, kept) for member in value]
    return {
        key: _prune(value[key], kept[key]) for key in kept if isinstance(value, dict) and value.get(key) is not None
    }
