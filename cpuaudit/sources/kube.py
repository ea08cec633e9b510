"""Three ways to the Kubernetes API: the Python client, a host's own kubectl, and saved JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from shlex import quote
from urllib.parse import quote as url_quote

from cpuaudit.capture import Capture, Item, Kind
from cpuaudit.errors import AuditError, ParseError, Unreachable, UsageError
from cpuaudit.parsers import kube
from cpuaudit.parsers.kube import Cluster, Json
from cpuaudit.sources.shell import Shell
from cpuaudit.text import decode

Lister = Callable[[str, "str | None"], list[Json]]  # (resource, label selector) -> objects
RESOURCES = ("nodes", "namespaces", "pods")
ADMIN_KUBECONFIG = "/etc/kubernetes/admin.conf"
_NODE_KUBECONFIGS = (
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "/var/snap/microk8s/current/credentials/kubelet.config",
)
_KUBECTL_FOLDERS = "/usr/local/bin:/var/lib/rancher/rke2/bin:/snap/microk8s/current"
_PAGE = 500
_REQUEST_SECONDS = 10


def fetch(lister: Lister, resources: Sequence[str] = RESOURCES) -> Cluster:
    """What is forbidden or down becomes the cluster's `problem`, and the rest is kept."""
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


def from_files(paths: Sequence[str]) -> Cluster:
    objects: list[Json] = []
    for path in paths:
        try:
            objects += kube.objects_in(decode(Path(path).read_bytes()))
        except (OSError, ParseError) as error:
            raise AuditError(f"cannot use --kube-json {path}: {getattr(error, 'strerror', error)}") from None
    try:
        return kube.parse(objects)
    except ParseError as error:
        raise AuditError(f"cannot use --kube-json {', '.join(paths)}: {error}") from None


def client_lister(kubeconfig: str | None, context: str | None, timeout: float = _REQUEST_SECONDS) -> Lister:
    from kubernetes import client, config
    from urllib3.exceptions import HTTPError

    path = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    if not kubeconfig and "KUBECONFIG" not in os.environ and not os.path.exists(path):
        path = ADMIN_KUBECONFIG
    if not any(os.access(os.path.expanduser(each), os.R_OK) for each in path.split(os.pathsep)):
        raise UsageError(f"the kubeconfig {path} is missing or unreadable; give --kubeconfig FILE or --via CONTROLLER")
    settings = client.Configuration()
    try:
        config.load_kube_config(path, context, settings, persist_config=False)
    except Exception as error:  # the loader raises whatever a malformed file leads to
        cause = str(error).split("\n")[0] if isinstance(error, config.ConfigException) else "it is not a kubeconfig"
        raise UsageError(f"cannot use the kubeconfig {path}: {cause}") from None
    settings.retries = 0
    core = client.CoreV1Api(client.ApiClient(settings))
    methods = {
        "nodes": core.list_node,
        "namespaces": core.list_namespace,
        "pods": core.list_pod_for_all_namespaces,
        "resourcequotas": core.list_resource_quota_for_all_namespaces,
    }

    def pages(resource: str, selector: str | None) -> Iterator[Json]:
        token = None
        while token != "":
            response = methods[resource](
                limit=_PAGE,
                _continue=token,
                label_selector=selector,
                _preload_content=False,
                _request_timeout=(min(timeout, _REQUEST_SECONDS),) * 2,
            )
            page = json.loads(response.data)
            yield from kube.keep_objects(page)
            token = page.get("metadata", {}).get("continue") or ""

    def list_all(resource: str, selector: str | None, may_restart: bool = True) -> list[Json]:
        try:
            return list(pages(resource, selector))
        except client.ApiException as error:
            if error.status == 410 and may_restart:  # the paging token expired
                return list_all(resource, selector, may_restart=False)
            refusal = f"the API answered {error.status} {error.reason} when asked to list {resource}"
            raise AuditError(f"{refusal}; docs/kubernetes.md has the RBAC that it needs") from None
        except (HTTPError, OSError, ValueError) as error:
            cause = str(getattr(error, "reason", None) or error).rpartition(">: ")[2].rpartition("): ")[2]
            raise Unreachable(f"cannot reach the API at {settings.host}: {cause}") from None

    return list_all


def _raw(path: str) -> str:
    """`--raw` skips discovery, whose cache would be a file left on the host."""
    return f"kubectl get --request-timeout={_REQUEST_SECONDS}s --raw {quote('/api/v1/' + path)}"


def controller_environment(root: str) -> str:
    """A StarlingX controller exports KUBECONFIG only in interactive shells."""
    export = '[ -n "$KUBECONFIG" ] || [ -z "$found" ] || export KUBECONFIG="$found"'
    return f"{first_readable(root, ADMIN_KUBECONFIG)}; {export}"


def first_readable(root: str, path: str) -> str:
    """Shell that sets $found. --root may be meant for the nodes alone, so the controller's own file serves too."""
    return f'for found in {quote(root.rstrip("/") + path)} {path} ""; do [ ! -r "$found" ] || break; done'


def kubectl_lister(shell: Shell, root: str, timeout: float) -> Lister:
    def list_all(resource: str, selector: str | None) -> list[Json]:
        query = f"?labelSelector={url_quote(selector)}" if selector else ""
        output = shell.run(f"{controller_environment(root)}\n{_raw(resource + query)}", timeout=timeout)
        if output.status:
            kind = AuditError if b"Forbidden" in output.stderr else Unreachable
            raise kind(f"kubectl on the controller could not list {resource}: {output.complaint}")
        return kube.objects_in(decode(output.stdout))

    return list_all


def from_host(shell: Shell, root: str, node: str, kubeconfig: str | None, timeout: float) -> Cluster | None:
    """Ask with kubelet's own credentials, which may read this node and its pods. None if the host has no way to ask."""
    candidates = " ".join(quote(root.rstrip("/") + path) for path in filter(None, (kubeconfig, *_NODE_KUBECONFIGS)))
    name = url_quote(node.lower(), safe="")
    script = f"""
        PATH=$PATH:{_KUBECTL_FOLDERS}
        command -v kubectl >/dev/null || exit 0
        for KUBECONFIG in {candidates} ''; do ! grep -qs 'clusters' "$KUBECONFIG" || break; done
        [ -n "$KUBECONFIG" ] || exit 0
        export KUBECONFIG
        {_raw(f"pods?fieldSelector=spec.nodeName%3D{name}")} || exit
        {_raw(f"nodes/{name}")}
        {_raw("namespaces")}
        exit 0
    """
    output = shell.run(script, timeout=timeout, gently=True)
    if output.status:
        return Cluster(problem=f"the host's kubectl could not list pods: {output.complaint}")
    try:
        return kube.parse(kube.objects_in(decode(output.stdout))) if output.stdout else None
    except ParseError as error:
        return Cluster(problem=f"cannot use what the host's kubectl printed: {error}")


def as_item(cluster: Cluster, node: str | None) -> Item:
    """One node's part, for a saved capture."""

    def belongs(found: Json) -> bool:
        owner = {"Pod": found.get("spec", {}).get("nodeName"), "Node": found["metadata"]["name"]}
        return found["kind"] == "Namespace" or (node is not None and owner.get(found["kind"]) == node)

    listed = {"kind": "List", "items": list(filter(belongs, cluster.objects)), "problem": cluster.problem}
    return Item("Kubernetes API", json.dumps(listed))


def in_capture(capture: Capture) -> Cluster | None:
    return _parse_items(tuple(capture.of(Kind.API))) if capture.of(Kind.API) else None


@lru_cache(maxsize=2)  # the hosts of a bundle share their controller's listings
def _parse_items(items: tuple[Item, ...]) -> Cluster:
    try:
        lists = [json.loads(item.text) for item in items]
        return kube.parse([found for each in lists for found in kube.keep_objects(each)], lists[-1].get("problem"))
    except (ParseError, ValueError) as error:
        return Cluster(problem=f"cannot use the saved pod listings: {error}")
