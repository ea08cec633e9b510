"""Lists a cluster's objects, and does so through the Python client."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from cpuaudit.errors import AuditError, Unreachable, UsageError
from cpuaudit.parsers import kube, kube_objects
from cpuaudit.parsers.kube import Cluster
from cpuaudit.parsers.kube_objects import Json
from cpuaudit.transports.kube_client import ApiError, KubeClient

Lister = Callable[[str, "str | None"], list[Json]]  # (resource, label selector) -> objects
RESOURCES = ("nodes", "namespaces", "pods")
# The workloads of kube-system, each with its API group. Only `check --app` lists them.
SHARED_WORKLOADS = {"deployments": "apps", "daemonsets": "apps", "statefulsets": "apps", "cronjobs": "batch"}
_CLIENT_METHODS = {
    "nodes": ("CoreV1Api", "list_node"),
    "namespaces": ("CoreV1Api", "list_namespace"),
    "pods": ("CoreV1Api", "list_pod_for_all_namespaces"),
    "resourcequotas": ("CoreV1Api", "list_resource_quota_for_all_namespaces"),
    "deployments": ("AppsV1Api", "list_namespaced_deployment"),
    "daemonsets": ("AppsV1Api", "list_namespaced_daemon_set"),
    "statefulsets": ("AppsV1Api", "list_namespaced_stateful_set"),
    "cronjobs": ("BatchV1Api", "list_namespaced_cron_job"),
}
_PAGE = 500
REQUEST_SECONDS = 10


def fetch(lister: Lister, resources: Sequence[str] = RESOURCES) -> Cluster:
    """List some resources. What is forbidden or down becomes the cluster's `problem`, and the rest is kept."""
    objects, problem = [], None
    for resource in resources:
        try:
            objects += lister(resource, None)
        except UsageError:
            raise
        except AuditError as error:
            problem = str(error)
            if isinstance(error, Unreachable):
                break
    return kube.parse(objects, problem)


def client_lister(api: KubeClient, timeout: float = REQUEST_SECONDS) -> Lister:
    """List through the Python client."""

    def method_of(resource: str) -> Any:
        group, name = _CLIENT_METHODS[resource]
        method = getattr(api.group(group), name)
        return partial(method, "kube-system") if resource in SHARED_WORKLOADS else method

    def get_page(resource: str, selector: str | None, token: str | None) -> Any:
        response = method_of(resource)(
            limit=_PAGE,
            _continue=token,
            label_selector=selector,
            _preload_content=False,
            _request_timeout=(min(timeout, REQUEST_SECONDS),) * 2,
        )
        return json.loads(response.data)

    def pages(resource: str, selector: str | None) -> Iterator[Json]:
        token = None
        while token != "":
            page = api.call(f"list {resource}", partial(get_page, resource, selector, token))
            yield from kube_objects.redact_objects(page)
            token = page.get("metadata", {}).get("continue") or ""

    def list_all(resource: str, selector: str | None) -> list[Json]:
        try:
            return list(pages(resource, selector))
        except ApiError as error:
            if error.status != 410:
                raise
        return list(pages(resource, selector))  # the paging token expired

    return list_all
