"""Did pods get the CPUs that they asked for?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.allocator import Allocator, Demand, allocator_of
from cpuaudit.model.containers import PINNED_POOLS, Container, Moment, Pod
from cpuaudit.model.facts import Evidence, Gap, evidence_of, value_of
from cpuaudit.node import Node, reasons
from cpuaudit.remedies import kubelet_settings, requests
from cpuaudit.rules import inputs
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import count


def _why_nothing_is_owed(node: Node) -> str | None:
    return None if node.policy.pinned_workloads else inputs.STATIC_POLICY.why_missing(node)


def _why_requests_are_unknown(node: Node) -> str | None:
    """Say why nothing shows which containers should be pinned. The policy file can, where the API does not."""
    if node.policy.pinned_workloads:
        return None
    return inputs.KNOWN_POLICY.why_missing(node) or inputs.ASSIGNMENTS.why_missing(node) or node.api.why_no_pods


@rule(
    "not-pinned",
    severity="error",
    title="Containers that should be pinned have no CPUs of their own",
    shown=Shown("is not pinned, and should be", "is no longer short of exclusive or isolated CPUs", marks="none"),
    meaning="Under the static policy, a running container qualifies for exclusive or isolated CPUs, by that kubelet's "
    "own rules, and has none. Or a pod of one of the policy file's pinned_workloads has none. Or a container was "
    "resized in place, and its entry no longer fits; that is a warning if the entry is the larger.",
    why="It runs in the shared pool, with the jitter that it asked to be spared, and Kubernetes does not say so.",
    confirm=SHOW_STATE,
    remedy="Recreate the pod, since CPUs are handed out only at admission. If it has no owner, save its manifest "
    "first: nothing else would bring it back.",
    needs=[
        Input("pinning-owed", _why_nothing_is_owed, is_precondition=True),
        Input("requests", _why_requests_are_unknown),
    ],
    reads=[inputs.ASSIGNMENTS, inputs.PODS],
)
def not_pinned(node: Node) -> Iterator[Symptom | Gap]:
    if node.api.why_no_pods and node.cpu_manager_policy != "none":
        yield Gap(f"not-pinned judged only the policy's pinned_workloads: {node.api.why_no_pods}", vital=False)
    if node.policy.pinned_workloads and not _names_every_unpinned_container(node):
        yield Gap("the policy's pinned_workloads cannot be judged, since the evidence does not name every container")
    symptoms = list(_qualified_without_cpus(node))
    yield from symptoms
    yield from _resized(node)
    yield from _required_without_cpus(node, {symptom.container.pod_key for symptom in symptoms if symptom.container})


def _names_every_unpinned_container(node: Node) -> bool:
    has_unnamed = any(each.namespace is None and each.pool not in PINNED_POOLS for each in node.running)
    return bool(node.index.complete or node.api.pods) and not has_unnamed


def _required_without_cpus(node: Node, already_found: set[str | None]) -> Iterator[Symptom | Gap]:
    pods: dict[str | None, list[Container]] = {}
    for each in node.containers:
        if each.state != "exited" and each.pod_key not in already_found and node.policy.must_be_pinned(each):
            pods.setdefault(each.pod_key, []).append(each)
    for members in pods.values():
        pools = {each.pool for each in members}
        largest = max(members, key=lambda each: each.spec.millicores if each.spec else 0)
        if pools.intersection(PINNED_POOLS):
            continue
        if "unknown" in pools:
            yield Gap(f"{largest} must be pinned, and the evidence does not show whether it is")
            continue
        not_guaranteed = requests.not_guaranteed.about_workload_of(largest)
        yield Symptom(
            kubelet_settings.policy_none if node.cpu_manager_policy == "none" else not_guaranteed,
            f"the policy file says that it must be pinned, and it is not ({reasons.why(node, largest)})",
            evidence_of(node.cpus_of(largest)),
            value_of(node.cpus_of(largest)),
            largest,
            rests_on=(inputs.ASSIGNMENTS,),
        )


def _qualified_without_cpus(node: Node) -> Iterator[Symptom]:
    for container in node.running:
        pod = container.api_pod
        if container.pool != "shared" or not pod or pod.deleted or pod.finished or container.moment is not Moment.SAME:
            continue
        entitlement = node.distribution.entitlement(container)
        if entitlement.pool in PINNED_POOLS:
            owed = count(entitlement.cpus, f"{entitlement.pool} CPU")
            request = Evidence(
                "Kubernetes API", None, f"pod {pod.namespace}/{pod.name} is {pod.qos}; {container.name} requests {owed}"
            )
            yield Symptom(
                requests.admitted_earlier.about_workload_of(container),
                f"it qualifies for {owed}, but has no entry and runs in the shared pool",
                [request, *evidence_of(node.pool, container.cgroup)],
                value_of(node.cpus_of(container)),
                container,
                rests_on=(inputs.PODS,),
                eviction_helps=True,
                transient=True,
            )


def _resized(node: Node) -> Iterator[Symptom]:
    for container in node.pinned:
        pod, spec, entry = container.api_pod, container.spec, container.assigned
        if not (pod and spec and entry and spec.is_resizable) or pod.has_pod_level_resources:
            continue
        owed, held = node.distribution.entitlement(container), len(entry.value)
        is_comparable = container.pool == "exclusive" and owed.pool in ("exclusive", "shared")
        if is_comparable and container.state == "running" and owed.cpus != held:
            size = f"{spec.millicores / 1000:g}"
            yield Symptom(
                requests.resized.about_workload_of(container),
                f"it was resized to {size} CPU{'' if size == '1' else 's'}, but its entry still has {held}",
                [Evidence("Kubernetes API", None, f"{container} is allocated {spec.millicores}m"), entry.evidence],
                entry.value,
                container,
                rests_on=(inputs.PODS,),
                severity=None if spec.millicores > 1000 * held else "warning",
                title="Entries no longer fit containers that were resized",
                eviction_helps=False,  # a new pod has the size in its workload's template
                transient=True,
            )


@rule(
    "admission-refused",
    severity="warning",
    title="Kubelet refused pods their CPUs",
    shown=Shown("is refused by kubelet", "is no longer refused by kubelet"),
    meaning="Kubelet's CPU or topology manager refused a pod that the scheduler had sent here, and the failed pod is "
    "still in the API.",
    why="The scheduler counts millicores, and knows nothing of cores or NUMA nodes. It may send the replacement to "
    "the same node, again and again.",
    confirm="kubectl get pods -A --field-selector status.phase=Failed -o wide",
    remedy="Ask for whole cores that fit on one NUMA node, or free some: `cpuaudit capacity` shows where the pod "
    "fits. Then delete the failed pod.",
    needs=[inputs.PODS],
)
def admission_refused(node: Node) -> Iterator[Symptom]:
    refused = [pod for pod in node.api.pods if pod.cpu_refusal]
    if not refused:
        return
    allocator = allocator_of(node).by_count()
    for pod in refused:
        largest = max(pod.containers, key=lambda spec: spec.millicores, default=None)
        container = Container.of(pod, largest.name if largest else None)
        asked = sum(spec.millicores for spec in pod.containers if spec.kind != "init") / 1000
        request = f"It asked for {asked:g} CPU{'' if asked == 1 else 's'}" if asked else "What it asked for is unknown"
        yield Symptom(
            requests.refused.about_workload_of(container),
            f"kubelet refused it: {(pod.cpu_refusal or '').strip()}. {request}; {_free_now(node)}"
            + _answer_now(node, allocator, pod),
            [
                Evidence("Kubernetes API", None, f"pod {pod.namespace}/{pod.name} is Failed: {pod.refusal}"),
                *evidence_of(node.pool),
            ],
            container=container,
            rests_on=(inputs.PODS,),
        )


def _answer_now(node: Node, allocator: Allocator, pod: Pod) -> str:
    """Return a sentence on what kubelet would do with the same pod now. Empty if that is in doubt."""
    demand = Demand.of(pod, node.distribution, node.api.namespace_labels.get(pod.namespace))
    admission = allocator.admit(demand)
    if admission.refusal:
        return f". It would be refused again: {admission.refusal.why}"
    return ". It would be admitted now" if admission.is_surely_admitted and demand.pinned_claims else ""


def _free_now(node: Node) -> str:
    if node.free is None:
        return "what is free is unknown"
    by_node = ", ".join(f"{len(node.free & cpus)} on NUMA node {number}" for number, cpus in node.topology.numa.items())
    whole_cores = sum(core <= node.free for core in node.topology.cores)
    details = f" ({by_node}; {count(whole_cores, 'whole core')})" if by_node and node.topology.cores else ""
    return f"{len(node.free)} {'is' if len(node.free) == 1 else 'are'} free now{details}"
