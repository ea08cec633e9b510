"""Says what to change in a manifest or a setting. A scan's remedies act on a live host, and nothing is applied yet."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cpuaudit.distributions.interface import PlatformMark
from cpuaudit.model.containers import ISOLATED_RESOURCE, PLATFORM_LABEL, Container
from cpuaudit.model.facts import Evidence
from cpuaudit.model.faults import Step
from cpuaudit.node import Node
from cpuaudit.planning.host import Arrival, PlannedHost
from cpuaudit.planning.manifests import spec_path
from cpuaudit.remedies import alignment, kubelet_settings, labels, requests
from cpuaudit.remedies.cause import Cause, Scene
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import count, listing


@dataclass(frozen=True)
class _Edits:
    """The steps of a planned cause. Each is an edit, so none has a command."""

    texts: tuple[str, ...] = ()

    def __call__(self, scene: Scene) -> list[Step]:
        return [Step(text, "", "workstation") for text in self.texts]


NO_NODE = Cause("no-node", "No node can take the pods of {}", _Edits())
NO_ROOM_TO_ROLL = Cause("no-room-to-roll", "The update of {} starts a new pod before it stops an old one", _Edits())
UNPINNED = Cause("unpinned", "{} would no longer qualify for CPUs of its own", _Edits())


class _Case(NamedTuple):
    """One symptom's container, with what is needed to point into its manifest."""

    host: PlannedHost
    node: Node
    container: Container
    arrival: Arrival | None
    namespaces: Mapping[str, Evidence]  # where the manifests define each

    @property
    def in_manifest(self) -> str:
        """The opening of a sentence about the workload's manifest."""
        if self.arrival and self.arrival.manifest:
            return _in(self.arrival.manifest.place)
        workload = self.container.workload
        return f"In the manifest of {self.container.namespace}/{workload.name}" if workload else "In the pod's manifest"

    @property
    def spec(self) -> str:
        return spec_path(self.container.workload.kind if self.container.workload else "Pod")

    @property
    def resources(self) -> str:
        spec = self.container.spec
        key = "initContainers" if spec and spec.kind != "app" else "containers"
        return f"{self.spec}.{key}[{self.container.name}].resources"

    @property
    def pod_labels(self) -> str:
        return f"{self.spec.removesuffix('spec')}metadata.labels"


def _in(place: Evidence) -> str:
    return f"In {place.text} ({place.place})"


def with_advice(
    host: PlannedHost, node: Node, symptoms: Sequence[Symptom], namespaces: Mapping[str, Evidence]
) -> list[Symptom]:
    """Give the symptoms' causes steps in terms of the manifests. Their titles and IDs stay those that a scan gives."""
    arrivals = {each.hosted.subject.pod_key: each for each in host.arrivals} if symptoms else {}
    texts: dict[Cause, dict[str, None]] = {}
    for symptom in symptoms:
        container = symptom.container or Container()
        case = _Case(host, node, container, arrivals.get(container.pod_key), namespaces)
        texts.setdefault(symptom.cause, {})[_ADVICE.get(symptom.cause.name, _other_settings)(case)] = None
    return [replace(each, cause=replace(each.cause, steps=_Edits(tuple(texts[each.cause])))) for each in symptoms]


def _off_the_platform(case: _Case) -> str:
    namespace, mark = case.container.namespace or "", case.node.distribution.platform_mark(case.container)
    label, unless = f"{PLATFORM_LABEL} to application", ""
    if case.container.by_label:
        unless = " If it is part of the platform, list it in the policy file instead."
    if mark is PlatformMark.POD_LABEL:
        return f"{case.in_manifest}, set the label {label}, in {case.pod_labels}.{unless}"
    if mark is not PlatformMark.NAMESPACE_LABEL:
        return f"Install it in another namespace than {namespace}, whose pods this kubelet treats as platform."
    has_own_label = case.container.api_pod and case.container.api_pod.labels.get(PLATFORM_LABEL) == "platform"
    too = f" Set the same in its workloads' {case.pod_labels}, which have the label too." if has_own_label else ""
    if place := case.namespaces.get(namespace):
        return f"{_in(place)}, set the label {label}, in metadata.labels.{too}{unless}"
    return (
        f"The namespace {namespace} has the platform label in the cluster. Install this in another one, or if no "
        f"platform pod runs there, add a Namespace to the manifests that sets {label}.{too}{unless}"
    )


def _onto_the_platform(case: _Case) -> str:
    distribution = case.node.distribution
    if distribution.platform_mark(case.container) is PlatformMark.FIXED_LIST:
        return f"{distribution.how_to_mark_as_platform}."
    if place := case.namespaces.get(case.container.namespace or ""):
        return f"{_in(place)}, set the label {PLATFORM_LABEL} to platform, in metadata.labels."
    return f"{case.in_manifest}, set the label {PLATFORM_LABEL} to platform, in {case.pod_labels}."


def _refused(case: _Case) -> str:
    if case.arrival is None or case.arrival.admission.refusal is None:
        return _other_settings(case)
    refusal, allocator, spec = case.arrival.admission.refusal, case.arrival.admission.after, case.container.spec
    threads = allocator.machine.threads_per_core
    if refusal.reason == "SMTAlignmentError" and spec and spec.millicores % (1000 * threads):
        return f"{case.in_manifest}, make the CPU request and limit in {case.resources} a multiple of {threads}."
    other_way = "free some on the node" if case.arrival.manifest else "choose other settings"
    text = f"{case.in_manifest}, request less in {case.resources}, or {other_way}."
    is_about_exclusive_cpus = not refusal.reason.startswith("OutOf") and not (spec and spec.isolated)
    if is_about_exclusive_cpus and (largest := allocator.largest_pod()):
        text += f" When it arrives, the node has room for a pod of {count(largest, 'exclusive CPU')}."
    return text


def _no_node(case: _Case) -> str:
    manifest, node = case.arrival.manifest if case.arrival else None, case.node.api.node
    if manifest is None:
        return _other_settings(case)
    if manifest.nodes.objection(case.host.name, case.host.api_node):
        return f"{case.in_manifest}, check nodeName, nodeSelector, affinity and tolerations in {case.spec}."
    offered = node.allocatable if node else {}
    if "pods" in offered and (absent := [name for name in manifest.template.requests if name not in offered]):
        return f"{case.in_manifest}, check the requests for {listing(absent)}. The node offers none at all."
    fewer = ", or run fewer replicas" if (manifest.replicas or 0) > 1 else ""
    return f"{case.in_manifest}, request less in {case.resources}{fewer}, or make room on a node."


def _no_room_to_roll(case: _Case) -> str:
    is_daemon = case.container.workload and case.container.workload.kind == "DaemonSet"
    edit = "set spec.strategy to {type: Recreate}"
    if is_daemon:
        edit = "set spec.updateStrategy.rollingUpdate to {maxSurge: 0, maxUnavailable: 1}"
    return f"{case.in_manifest}, {edit}. It is then down while it is replaced. If that will not do, make room first."


def _not_guaranteed(case: _Case) -> str:
    if case.node.cpu_manager_policy == "none":
        return _policy_none(case)
    if case.node.distribution.entitlement(case.container).pool == "platform":
        return _off_the_platform(case)
    return (
        f"{case.in_manifest}, give every container CPU and memory limits that equal its requests, and a whole number "
        f"of CPUs in {case.resources}."
    )


def _unpinned(case: _Case) -> str:
    return _isolated_request(case) if case.container.spec and case.container.spec.isolated else _not_guaranteed(case)


def _policy_none(case: _Case) -> str:
    return "Only the CPU manager's static policy pins pods. Plan with --set cpu-manager-policy=static."


def _isolated_request(case: _Case) -> str:
    if case.node.cpu_manager_policy == "none":
        return _policy_none(case)
    if case.container.pool == "platform":
        return _off_the_platform(case)
    return (
        f"{case.in_manifest}, change {case.resources}: kubelet puts a container on its {ISOLATED_RESOURCE} only if "
        "the pod is neither Guaranteed nor platform, and the CPU request is a whole number or absent."
    )


def _large_init_container(case: _Case) -> str:
    return f"{case.in_manifest}, request no more CPUs in {case.resources} than the pod's other containers use."


def _part_of_a_core(case: _Case) -> str:
    threads = case.host.allocator.machine.threads_per_core
    return f"{case.in_manifest}, request whole cores, of {threads} CPUs each, in {case.resources}."


def _across_numa_nodes(case: _Case) -> str:
    return f"{case.in_manifest}, request no more CPUs in {case.resources} than one NUMA node has free."


def _pool_exhausted(case: _Case) -> str:
    return "Request fewer exclusive CPUs, or reserve fewer, so that some application CPUs are left to share."


def _isolated_cpus_ignored(case: _Case) -> str:
    return (
        "This kubelet hands out the kernel's isolated CPUs like any others. Add them to its reserved CPUs, or take "
        "them out of isolcpus. No change to the manifest avoids them."
    )


def _reserved_in_pool(case: _Case) -> str:
    return "To keep unpinned pods off them, plan the static policy with the option strict-cpu-reservation."


def _other_settings(case: _Case) -> str:
    return "This follows from kubelet's settings. Choose others, or see `cpuaudit explain` for the rule."


_ADVICE: dict[str, Callable[[_Case], str]] = {
    cause.name: advice
    for cause, advice in (
        (labels.platform_namespace, _off_the_platform),
        (labels.platform_pod_label, _off_the_platform),
        (labels.relabelled, _off_the_platform),
        (labels.not_marked, _onto_the_platform),
        (requests.refused, _refused),
        (requests.not_guaranteed, _not_guaranteed),
        (requests.isolated_request, _isolated_request),
        (requests.large_init_container, _large_init_container),
        (alignment.part_of_a_core, _part_of_a_core),
        (requests.admitted_earlier, _part_of_a_core),  # a planned pod has this cause only for a split core
        (alignment.across_numa_nodes, _across_numa_nodes),
        (requests.pool_exhausted, _pool_exhausted),
        (kubelet_settings.policy_none, _policy_none),
        (kubelet_settings.isolcpus_ignored, _isolated_cpus_ignored),
        (kubelet_settings.reserved_in_pool, _reserved_in_pool),
        (NO_NODE, _no_node),
        (NO_ROOM_TO_ROLL, _no_room_to_roll),
        (UNPINNED, _unpinned),
    )
}
