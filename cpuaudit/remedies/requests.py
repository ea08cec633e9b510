"""The causes that are in what a pod asks for, or in when kubelet admitted it."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.containers import ISOLATED_RESOURCE, Container
from cpuaudit.model.faults import Step
from cpuaudit.node import Node
from cpuaudit.remedies import pods, room
from cpuaudit.remedies.cause import Scene, cause
from cpuaudit.text import listing


@cause("admitted-earlier", "Kubelet admitted {} under other settings, or has lost its entry")
def admitted_earlier(scene: Scene) -> Iterator[Step]:
    node = scene.node

    def size_of(container: Container) -> int:
        owed = node.distribution.entitlement(container)
        return owed.cpus if owed.pool == "exclusive" else len(room.held_by(container))

    if room.is_enough(node, scene.containers, size_of):
        yield from pods.recreate(node, scene.containers)
    else:
        yield room.make_some(node, "Do not recreate the pod yet, since the node might refuse the new one.")


@cause("resized-in-place", "{} was resized, and this kubelet hands out CPUs only at admission")
def resized(scene: Scene) -> Iterator[Step]:
    first = scene.containers[0]
    yield from _resize(scene.node, scene.containers, first.spec.millicores if first.spec else 0)


@cause("refused-request", "Kubelet cannot grant the CPU request of {}")
def refused(scene: Scene) -> Iterator[Step]:
    node, first = scene.node, scene.containers[0]
    pod, millicores, core = first.api_pod, first.spec.millicores if first.spec else 0, 1000 * room.core_size(node)
    if pod and pod.refusal == "EmptyPodSharedPoolError":
        text = (
            "Raise the pod-level request above the sum of its exclusive containers' requests, so that its other "
            "containers have something to share."
        )
        yield pods.show(text, first)
    elif pod and pod.refusal == "SMTAlignmentError" and millicores % core:
        yield from _resize(node, [first], millicores + core - millicores % core)
    else:
        yield room.make_some(node, "The node lacked the CPUs, on whole cores or on one NUMA node.")
    if pod and pods.is_replaced(node, first):
        yield pods.delete_failed(scene.containers)


def _resize(node: Node, containers: list[Container], millicores: int) -> Iterator[Step]:
    """Yield the steps that give a container a new CPU request and limit, if the node has room for that."""
    first, size = containers[0], f"{millicores / 1000:g}"
    if not room.is_enough(node, [first], lambda _: 0 if millicores % 1000 else millicores // 1000):
        yield room.make_some(node, f"Its container {first.name} needs {size} CPUs, which this node might refuse.")
        return
    key = "containers" if first.spec is None or first.spec.kind == "app" else "initContainers"
    resources = {"requests": {"cpu": size}, "limits": {"cpu": size}}
    patch = {"spec": {key: [{"name": first.name, "resources": resources}]}}
    yield from pods.change(node, containers, f"set the CPU request and limit of {first.name} to {size}", patch)


@cause("pool-exhausted", "Pinned pods hold every application CPU, and leave none to share")
def pool_exhausted(scene: Scene) -> Iterator[Step]:
    holders = (f"{each.namespace}/{each.pod}" for each in scene.node.pinned if each.pool == "exclusive" and each.pod)
    yield room.show_the_node(
        scene.node,
        f"Lower the CPU request of a pinned pod, or move one to another node: {listing(holders) or 'none is named'}. "
        "Which one is your choice. Deleting it is not enough, since its replacement takes the same CPUs.",
    )


@cause("not-guaranteed", "The requests of {} do not qualify it for exclusive CPUs")
def not_guaranteed(scene: Scene) -> Iterator[Step]:
    text = "Give every container of the pod limits that equal its requests, and this one a whole number of CPUs."
    yield pods.show(text, scene.containers[0], pods.RESOURCES)


@cause("isolated-request", "The requests of {} do not qualify it for isolated CPUs")
def isolated_request(scene: Scene) -> Iterator[Step]:
    text = (
        f"Kubelet puts a container on its {ISOLATED_RESOURCE} only if the pod is neither Guaranteed nor platform, and "
        "the CPU request is a whole number or absent. Change the requests in its manifest, or drop the isolated CPUs."
    )
    yield pods.show(text, scene.containers[0], pods.RESOURCES)


@cause("large-init-container", "An init container of {} asks for more CPUs than the pod goes on to use")
def large_init_container(scene: Scene) -> Iterator[Step]:
    text = "They return when the pod ends. Request no more CPUs for it than for the pod's other containers."
    yield pods.show(text, scene.containers[0])


@cause("sidecar-cpus-reused", "This kubelet hands on a sidecar's CPUs, as if it had finished")
def sidecar_reused(scene: Scene) -> Iterator[Step]:
    text = (
        "Upgrade kubelet, or make the sidecar an ordinary container in the pod's manifest. Recreating the pod as it is "
        "does not help."
    )
    yield pods.show(text, scene.containers[0])
