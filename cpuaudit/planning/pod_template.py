"""Makes the pod that the API would make of a manifest's template. Only what bears on CPUs is read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import PLATFORM_LABEL, Pod
from cpuaudit.parsers import kube
from cpuaudit.parsers.kube_objects import MANAGED, Json
from cpuaudit.parsers.quantity import milli
from cpuaudit.planning.documents import Field

_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-\w+|[\w.-]+/[\w.-]+")
Amounts = dict[str, str]


class Defaults(NamedTuple):
    """What a namespace's LimitRange gives a container that sets no limit or request."""

    limits: Amounts
    requests: Amounts


def name_in(field: Field, default: str = "") -> str:
    """Return the name of an object, a namespace or a container."""
    if not (name := field.text() or default):
        raise field.error("is missing")
    if not _NAME.fullmatch(name):
        raise field.error("may hold only a-z, 0-9, - and dots; if it has a variable, substitute that first")
    return name


def platform_label_in(metadata: Field) -> dict[str, str]:
    """Return the only label that bears on CPUs, if an object has it."""
    label = metadata["labels"][PLATFORM_LABEL]
    if not _LABEL_VALUE.fullmatch(label.text()):
        raise label.error("is not a valid value for a label")
    return {PLATFORM_LABEL: label.text()} if label else {}


def defaults_in(limit_ranges: Sequence[Field]) -> Defaults:
    """Merge the defaults of a namespace's LimitRanges. Of two for one resource, the first is taken."""
    limits: Amounts = {}
    requests: Amounts = {}
    for each in (each for found in limit_ranges for each in found["spec"]["limits"].elements()):
        if each["type"].text() == "Container":
            own_limits = _amounts(each["max"]) | _amounts(each["default"])
            limits = own_limits | limits
            requests = _amounts(each["min"]) | own_limits | _amounts(each["defaultRequest"]) | requests
    return Defaults(limits, requests)


def pod_of(template: Field, namespace: str, name: str, defaults: Defaults) -> Pod:
    metadata, spec = template["metadata"], template["spec"]
    if not spec["containers"].elements():
        raise spec["containers"].error("is missing or empty; is the file cut short?")
    containers = {
        key: [_container(each, defaults) for each in spec[key].elements()] for key in ("initContainers", "containers")
    }
    names = [each["name"] for listed in containers.values() for each in listed]
    if len(set(names)) < len(names):
        raise spec["containers"].error("has two containers of one name")
    found = {
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": platform_label_in(metadata),
            "annotations": {MANAGED: ""} if metadata["annotations"][MANAGED] else {},
        },
        "spec": {
            **containers,
            "resources": _resources(spec["resources"], Defaults({}, {})),
            "overhead": _amounts(spec["overhead"]),
        },
    }
    return kube.parse([found]).pods[0]


def _container(field: Field, defaults: Defaults) -> Json:
    field["image"].text()  # a template that is valid YAML usually shows here
    for key, member in field.members().items():
        if key != "resources" and key.lower().startswith(("resource", "ressource", "limits", "requests")):
            raise member.error("is not a field of a container; its requests and limits go under `resources`")
    return {
        "name": name_in(field["name"]),
        "restartPolicy": field["restartPolicy"].text(),
        "resources": _resources(field["resources"], defaults),
    }


def _resources(field: Field, defaults: Defaults) -> Json:
    """Apply the API's defaults in its own order: requests from limits, and then those of a LimitRange."""
    for key, member in field.members().items():
        if key not in ("limits", "requests", "claims"):
            raise member.error("is not a field of resources, which has limits and requests")
    own_limits = _amounts(field["limits"])
    limits = defaults.limits | own_limits
    requests = defaults.requests | own_limits | _amounts(field["requests"])
    for name, limit in limits.items():
        if milli(requests.get(name, "0")) > milli(limit):
            raise field["requests"][name].error("is more than its limit, which the API refuses")
    return {"limits": limits, "requests": requests}


def _amounts(field: Field) -> Amounts:
    amounts = {}
    for name, member in field.members().items():
        if not _RESOURCE.fullmatch(name):
            raise member.error("is not a resource, such as cpu, memory or windriver.com/isolcpus")
        amounts[name] = member.text().strip()
        try:
            milli(amounts[name])
        except ParseError:
            raise member.error("is not a quantity, such as 2, 500m or 1Gi") from None
    return amounts
