"""Steps that recreate or change pods, each in the way that its owner allows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from cpuaudit.model.containers import Container
from cpuaudit.model.faults import Step
from cpuaudit.node import Node, startup
from cpuaudit.text import listing, shell_word

_ROLLED_OUT = ("Deployment", "DaemonSet", "StatefulSet")  # `kubectl rollout` knows these
REPLACES_ITS_PODS = (*_ROLLED_OUT, "ReplicaSet", "ReplicationController")
_HELM_RELEASE_LABELS = ("app.kubernetes.io/instance", "release")
RESOURCES = "'custom-columns=CONTAINERS:.spec.containers[*].name,RESOURCES:.spec.containers[*].resources'"
_WAIT = "--timeout=10m"


def is_replaced(node: Node, container: Container) -> bool:
    """Return whether something is known to replace a container's pod, if that is deleted now."""
    pod = container.api_pod
    return pod is not None and pod.workload.kind in REPLACES_ITS_PODS and not startup.is_down(node)


def kubectl(container: Container, verb: str, arguments: str = "") -> str:
    """Return the kubectl command that does something to a container's pod."""
    return f"kubectl -n {shell_word(container.namespace)} {verb} pod {shell_word(container.pod)} {arguments}".rstrip()


def show(text: str, container: Container, output: str = "yaml") -> Step:
    """Make a step that only shows a container's pod."""
    if not (container.namespace and container.pod):
        return Step(f"{text} The evidence does not name the pod; this lists them all.", "sudo crictl pods")
    return Step(text, kubectl(container, "get", f"-o {output}"), "cluster")


def recreate(node: Node, containers: Iterable[Container], *, everywhere: bool = False) -> Iterator[Step]:
    """Yield the steps that replace these containers' pods, or with `everywhere`, all the pods of their workloads."""
    if startup.is_down(node):
        yield kubelet_comes_first(node)
    else:
        yield from recreate_once_kubelet_runs(containers, everywhere=everywhere)


def recreate_once_kubelet_runs(containers: Iterable[Container], *, everywhere: bool = False) -> Iterator[Step]:
    rolled_out: dict[str, set[str]] = {}  # by namespace
    for container in one_of_each_pod(containers):
        owner = container.workload
        if owner is None or container.namespace is None:
            yield show("Recreate the pod, in the way that its owner allows.", container)
        # Where the owner is a guess, a rollout is still safe: if there is no such workload, it does nothing.
        elif owner.kind in _ROLLED_OUT and (everywhere or owner.is_guess):
            rolled_out.setdefault(container.namespace, set()).add(f"{owner.kind.lower()}/{owner.name}")
        else:
            yield _recreate_one(container, owner.kind, is_known=not owner.is_guess)
    for namespace, workloads in rolled_out.items():
        restart = f"kubectl -n {shell_word(namespace)} rollout restart {' '.join(map(shell_word, sorted(workloads)))}"
        yield Step(
            f"Restart {listing(sorted(workloads))}, since kubelet places a pod only when it admits it.",
            " && ".join((restart, *(_wait_for(namespace, each) for each in sorted(workloads)))),
            "cluster",
            interrupts_service=True,
        )


def _wait_for(namespace: str | None, workload: str) -> str:
    """Return the command that waits until a workload is ready. An older kubectl takes only one at a time."""
    return f"kubectl -n {shell_word(namespace)} rollout status {shell_word(workload)} {_WAIT}"


def _recreate_one(container: Container, kind: str, *, is_known: bool) -> Step:
    name = f"{container.namespace}/{container.pod}"
    if kind == "StaticPod":
        return Step(
            f"{name} is a static pod, so deleting it in the API does nothing. Kubelet recreates it when its manifest "
            "is moved away and back, or at a reboot; plan that for a maintenance window. This finds the manifest.",
            f"sudo grep -rlF -e {shell_word(container.name or container.pod)} /etc/kubernetes/manifests",
        )
    if not is_known:
        text = f"{name} has to be recreated, but only the API says whether anything would replace it. Find its owner."
        return show(text, container, "'jsonpath={.metadata.ownerReferences}'")
    if kind in REPLACES_ITS_PODS:
        # Several replicas must never be down at once.
        text = f"Delete {name}, and wait until its {kind} has replaced it. Kubelet places a pod only when it admits it."
        command = kubectl(container, "delete")
        if kind in _ROLLED_OUT and container.workload:
            command += f" && {_wait_for(container.namespace, f'{kind.lower()}/{container.workload.name}')}"
        return Step(text, command, "cluster", interrupts_service=True)
    if kind == "Pod":
        return _from_saved_manifest(
            container, "and recreate the pod from that", f"kubectl replace --force -f {manifest_file(container)}"
        )
    if kind in ("Job", "CronJob"):
        return show(
            f"Let {name} finish, or its {kind} loses its work. The next pod is placed afresh.", container, "wide"
        )
    return show(f"Have the {kind} that owns {name} restart it. It may not replace a pod that is deleted.", container)


def delete_failed(containers: list[Container]) -> Step:
    """Make the step that deletes one workload's failed pods, with those that its Deployment has made since the scan."""
    names = {each.pod or "" for each in containers}
    if containers[0].workload and containers[0].workload.kind == "Deployment":
        names = {f"{name[:-5]}....." for name in names}  # a ReplicaSet's pods differ in their last five characters
    patterns = " ".join(f"-e {shell_word(f'pod/{name}')}" for name in sorted(names))
    in_namespace = f"kubectl -n {shell_word(containers[0].namespace)}"
    return Step(
        "Delete its pods that have failed. They run nothing.",
        f"{in_namespace} get pods --field-selector status.phase=Failed -o name | grep -x {patterns} | "
        f"xargs -r {in_namespace} delete --ignore-not-found",
        "cluster",
    )


def change(node: Node, containers: list[Container], what: str, patch: dict[str, Any]) -> Iterator[Step]:
    """Yield the steps that apply a patch to these containers' pods where it lasts. `what` says what the patch does."""
    if startup.is_down(node):
        yield kubelet_comes_first(node)
        return
    steps = check_what_would_undo_it(node, containers)
    for container in one_of_each_pod(containers):
        steps += _change_one(container, what, patch)
    yield from dict.fromkeys(steps)


def check_what_would_undo_it(node: Node, containers: list[Container]) -> list[Step]:
    """Return the step to take before an edit to these pods, if the distribution's own packages may own them."""
    are_hand_made = all(each.api_pod and each.api_pod.workload.kind == "Pod" for each in containers)
    return [] if are_hand_made else list(node.distribution.find_owning_package)


def _change_one(container: Container, what: str, patch: dict[str, Any]) -> Iterator[Step]:
    pod, namespace = container.api_pod, shell_word(container.namespace)
    release = next(filter(None, map(pod.labels.get, _HELM_RELEASE_LABELS)), None) if pod else None
    if release:
        yield Step(
            f"Its labels name the Helm release {release}, whose next upgrade would undo an edit. Find the value with "
            f"which to {what}, and change it there.",
            f"helm -n {namespace} get values {shell_word(release)} --all",
            "cluster",
        )
    elif pod and pod.workload.kind in _ROLLED_OUT:
        owner = f"{pod.workload.kind.lower()}/{pod.workload.name}"
        yield Step(
            f"In {owner}, {what}, which recreates its pods. Do the same in the manifest that it came from.",
            f"kubectl -n {namespace} patch {shell_word(owner)} -p {as_word({'spec': {'template': patch}})} && "
            + _wait_for(container.namespace, owner),
            "cluster",
            interrupts_service=True,
        )
    elif pod and pod.workload.kind == "Pod":
        patched = f"kubectl patch --local -f {manifest_file(container)} -p {as_word(patch)} -o yaml"
        yield _from_saved_manifest(
            container, f"{what}, and create it again", f"{patched} | kubectl replace --force -f -"
        )
    else:
        yield show(f"In the manifest that {container.namespace}/{container.pod} comes from, {what}.", container)


def node_name(node: Node) -> str | None:
    """Return the name by which the API knows a host. Kubelet registers its hostname in lower case."""
    return node.api.node_name or node.kubelet.node_name or (node.name and node.name.lower())


def one_of_each_pod(containers: Iterable[Container]) -> list[Container]:
    return sorted({each.pod_key or each.id: each for each in containers}.values(), key=str)


def as_word(patch: dict[str, Any]) -> str:
    return shell_word(json.dumps(patch, separators=(",", ":")))


def _from_saved_manifest(container: Container, what: str, command: str) -> Step:
    return Step(
        f"{container.namespace}/{container.pod} has no owner, so nothing would replace it. Save its manifest, {what}.",
        f"{save(container)} && {command} && rm {manifest_file(container)}",
        "cluster",
        interrupts_service=True,
    )


def save(container: Container) -> str:
    # A manifest can hold secrets. With -C, a second attempt cannot overwrite the only copy.
    return f"(umask 077; set -C; {kubectl(container, 'get', '-o yaml')} > {manifest_file(container)})"


def manifest_file(container: Container) -> str:
    return shell_word(f"{container.namespace}.{container.pod}.yaml".replace("/", "_"))


def kubelet_comes_first(node: Node) -> Step:
    return Step(
        "The pods have to be recreated, but kubelet is down, so nothing would replace them. Mend that fault first.",
        node.distribution.show_kubelet_log,
    )
