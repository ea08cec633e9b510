"""Asks the Kubernetes API through kubectl on a controller, or on the scanned host itself."""

from __future__ import annotations

from shlex import quote
from urllib.parse import quote as url_quote

from cpuaudit.distributions import every_distribution
from cpuaudit.errors import AuditError, ParseError, Unreachable
from cpuaudit.parsers import kube, kube_objects
from cpuaudit.parsers.kube import Cluster
from cpuaudit.parsers.kube_objects import Json
from cpuaudit.sources.api.listers import REQUEST_SECONDS, SHARED_WORKLOADS, Lister
from cpuaudit.text import decode
from cpuaudit.transports.kube_client import ADMIN_KUBECONFIG
from cpuaudit.transports.shell import Shell

_NODE_KUBECONFIGS = every_distribution("kubeconfig").split()
_KUBECTL_FOLDERS = ":".join(every_distribution("kubectl").split())


def _raw(path: str, base: str = "/api/v1/") -> str:
    """The kubectl command that gets a path. `--raw` skips discovery, whose cache would be a file left on the host."""
    return f'kubectl --kubeconfig "$KUBECONFIG" get --request-timeout={REQUEST_SECONDS}s --raw {quote(base + path)}'


def _choose_kubeconfig(candidates: str) -> str:
    """Shell that sets KUBECONFIG, or fails. Without a real one, kubectl would try localhost:8080."""
    loop = f"""for KUBECONFIG in {candidates} ''; do ! grep -qs server "$KUBECONFIG" || break; done"""
    return f'{loop}; [ -n "$KUBECONFIG" ]'


def controller_environment(root: str) -> str:
    """Shell that sets KUBECONFIG. A StarlingX controller exports KUBECONFIG only in interactive shells."""
    export = '[ -n "$KUBECONFIG" ] || [ -z "$found" ] || export KUBECONFIG="$found"'
    return f"{first_readable(root, ADMIN_KUBECONFIG)}; {export}"


def first_readable(root: str, path: str) -> str:
    """Shell that sets $found. --root may be meant for the nodes alone, so the controller's own file serves too."""
    return f'for found in {quote(root.rstrip("/") + path)} {path} ""; do [ ! -r "$found" ] || break; done'


def kubectl_lister(shell: Shell, root: str, timeout: float) -> Lister:
    def list_all(resource: str, selector: str | None) -> list[Json]:
        query = f"?labelSelector={url_quote(selector)}" if selector else ""
        group = SHARED_WORKLOADS.get(resource)
        base = f"/apis/{group}/v1/namespaces/kube-system/" if group else "/api/v1/"
        candidates = (
            f'"${{KUBECONFIG%%:*}}" {quote(root.rstrip("/") + ADMIN_KUBECONFIG)} {ADMIN_KUBECONFIG} ~/.kube/config'
        )
        missing = quote(f"{ADMIN_KUBECONFIG} is missing or unreadable; is this a controller?")
        script = (
            f"{_choose_kubeconfig(candidates)} || {{ echo {missing} >&2; exit 1; }}\n{_raw(resource + query, base)}"
        )
        output = shell.run(script, timeout=timeout)
        if output.status:
            kind = AuditError if b"Forbidden" in output.stderr else Unreachable
            raise kind(f"kubectl on the controller could not list {resource}: {output.complaint}")
        return kube_objects.objects_in(decode(output.stdout))

    return list_all


def from_host(shell: Shell, root: str, node: str, kubeconfig: str | None, timeout: float) -> Cluster | None:
    """Ask with kubelet's own credentials, which may read this node and its pods. None if the host has no way to ask."""
    candidates = " ".join(quote(root.rstrip("/") + path) for path in filter(None, (kubeconfig, *_NODE_KUBECONFIGS)))
    name = url_quote(node.lower(), safe="")
    script = f"""
        PATH=$PATH:{_KUBECTL_FOLDERS}
        command -v kubectl >/dev/null || exit 0
        {_choose_kubeconfig(candidates)} || exit 0
        {_raw(f"pods?fieldSelector=spec.nodeName%3D{name}")} || exit
        {_raw(f"nodes/{name}")}
        {_raw("namespaces")}
        exit 0
    """
    output = shell.run(script, timeout=timeout, low_priority=True)
    if output.status:
        return Cluster(problem=f"the host's kubectl could not list pods: {output.complaint}")
    try:
        return kube.parse(kube_objects.objects_in(decode(output.stdout))) if output.stdout else None
    except ParseError as error:
        return Cluster(problem=f"cannot use what the host's kubectl printed: {error}")
