"""The causes that make kubelet treat an application as platform, or a platform pod as an application."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.distributions.interface import PlatformMark
from cpuaudit.model.containers import PLATFORM_LABEL, Container
from cpuaudit.model.faults import Step
from cpuaudit.node import Node, startup
from cpuaudit.remedies import pods, room
from cpuaudit.remedies.cause import Cause, Scene, cause
from cpuaudit.text import shell_word

_MIGHT_BE_REFUSED = "Do not move the pods yet: off the platform CPUs they need exclusive ones, and might be refused."


def why_treated_as_platform(node: Node, container: Container) -> Cause:
    mark = node.distribution.platform_mark(container)
    if mark is PlatformMark.POD_LABEL:
        return platform_pod_label.about_workload_of(container)
    return (relabelled if mark is PlatformMark.NO_LABEL else platform_namespace).about(container.namespace)


def why_not_treated_as_platform(node: Node, container: Container) -> Cause:
    if node.distribution.entitlement(container).pool == "platform" and not container.managed:
        return relabelled.about(container.namespace)
    return not_marked.about(container.namespace)


@cause("platform-namespace", "Kubelet treats the pods in namespace {} as platform")
def platform_namespace(scene: Scene) -> Iterator[Step]:
    node, namespace = scene.node, scene.subject
    marks = set(map(node.distribution.platform_mark, scene.containers))
    yield from _decide_first(scene)
    if PlatformMark.FIXED_LIST in marks or _has_role(node, namespace, "platform"):
        why = f"The namespace {namespace} also has pods that belong on the platform CPUs"
        if PlatformMark.FIXED_LIST in marks:
            why = f"This kubelet goes by the name of the namespace {namespace}, whatever the labels say"
        text = f"{why}. Install these workloads in another one, and then remove them here."
        yield Step(text, f"kubectl -n {shell_word(namespace)} get pods -o wide", "cluster")
    elif PlatformMark.NAMESPACE_LABEL in marks:
        yield from _set_label(scene, "application", on_namespace=True)
    else:
        yield _find_the_label(
            namespace,
            f"The reason is not known. From StarlingX 24.09 it is the label {PLATFORM_LABEL}=platform, on the "
            "namespace or the pods; before, it is a list inside kubelet. Look for the label. With the API, a scan "
            "gives the steps.",
        )


@cause("platform-pod-label", "{} has given its pods the platform label")
def platform_pod_label(scene: Scene) -> Iterator[Step]:
    yield from _decide_first(scene)
    yield from _set_label(scene, "application", on_namespace=False)


@cause("relabelled", "The platform label was changed after the pods in namespace {} started")
def relabelled(scene: Scene) -> Iterator[Step]:
    node = scene.node
    if room.is_enough(node, scene.containers, lambda each: node.distribution.entitlement(each).cpus):
        yield from pods.recreate(node, scene.containers, everywhere=True)
    else:
        yield room.make_some(node, _MIGHT_BE_REFUSED)


@cause("not-marked-as-platform", "Kubelet does not treat the platform pods in namespace {} as platform")
def not_marked(scene: Scene) -> Iterator[Step]:
    node, namespace, first = scene.node, scene.subject, scene.containers[0]
    if node.distribution.platform_mark(first) is PlatformMark.FIXED_LIST:
        yield pods.show(f"{node.distribution.how_to_mark_as_platform}. Then recreate the pods.", first)
    elif node.distribution.platform_mark(first) is PlatformMark.UNKNOWN:
        yield _find_the_label(
            namespace,
            f"From StarlingX 24.09, the namespace or the pods need the label {PLATFORM_LABEL}=platform from before "
            "they start. Look for it. With the API, a scan gives the steps.",
        )
    else:
        yield from _set_label(scene, "platform", on_namespace=_is_all_platform(node, namespace))


def _set_label(scene: Scene, value: str, *, on_namespace: bool) -> Iterator[Step]:
    """Yield the steps that set the platform label where it lasts, and that recreate the pods."""
    node, containers = scene.node, scene.containers
    namespace, label = containers[0].namespace or "", f"{PLATFORM_LABEL}={value}"
    by_request = node.distribution.entitlement_by_request
    if value == "application" and not room.is_enough(node, containers, lambda each: by_request(each).cpus):
        yield room.make_some(node, _MIGHT_BE_REFUSED)
        return
    if startup.is_down(node):
        yield pods.kubelet_comes_first(node)
        return
    # An override holds for a whole application, so it must not move pods that are where they belong.
    is_for_all = not _has_role(node, namespace, "platform" if value == "application" else "application")
    if is_for_all and (steps := node.distribution.override_platform_label(namespace, value)):
        yield from steps
        return
    steps = pods.check_what_would_undo_it(node, containers)
    by_pod = containers
    if on_namespace:
        # One platform label is enough, on a pod or on its namespace.
        by_pod = [each for each in containers if each.api_pod and each.api_pod.labels.get(PLATFORM_LABEL) == "platform"]
        text, command = (
            f"Label the namespace {namespace} as {value}.",
            f"kubectl label namespace {shell_word(namespace)}",
        )
        restarts_pods = node.distribution.relabelling_restarts_pods
        steps.append(Step(text, f"{command} {label} --overwrite", "cluster", interrupts_service=restarts_pods))
    if by_pod:
        steps += pods.change(
            node, by_pod, f"set the pods' label {label}", {"metadata": {"labels": {PLATFORM_LABEL: value}}}
        )
    if others := [each for each in containers if each not in by_pod]:
        steps += pods.recreate(node, others, everywhere=True)
    yield from dict.fromkeys(steps)


def _decide_first(scene: Scene) -> Iterator[Step]:
    if any(each.by_label for each in scene.containers):
        yield _find_the_label(
            scene.containers[0].namespace or "",
            "Decide whether these pods are part of the platform. If they are, list them under platform_namespaces or "
            "platform_workloads in the policy file, and go to the last step.",
        )


def _find_the_label(namespace: str, text: str) -> Step:
    name = shell_word(namespace)
    command = f"kubectl get namespace {name} -L {PLATFORM_LABEL} && kubectl -n {name} get pods -L {PLATFORM_LABEL}"
    return Step(text, command, "cluster")


def _has_role(node: Node, namespace: str, role: str) -> bool:
    """Return whether a namespace has pods of some role, on this host or by the policy file's list of workloads."""
    listed = node.policy.platform_workloads if role == "platform" else node.policy.application_workloads
    is_listed = any(pattern.startswith(f"{namespace}/") for pattern in listed)
    return is_listed or any((each.namespace, each.role) == (namespace, role) for each in node.containers)


def _is_all_platform(node: Node, namespace: str) -> bool:
    any_pod = Container(namespace=namespace)
    role = node.policy.role_of(any_pod) or node.distribution.role_of(any_pod)
    return role == "platform" and not _has_role(node, namespace, "application")
