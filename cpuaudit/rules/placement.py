"""Are applications off the platform CPUs, and the platform's own pods on them?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cpuaudit.distributions.interface import PlatformPods
from cpuaudit.model.containers import PLATFORM_LABEL, Container, Moment, ThreadMask
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Fact, Gap, evidence_of
from cpuaudit.node import Node, coverage
from cpuaudit.node.platform_cpus import PlatformSource
from cpuaudit.remedies import affinity, cgroups, kubelet_settings, kubelet_state, labels, requests
from cpuaudit.remedies.cause import Cause
from cpuaudit.remedies.kubelet_state import why_not_set_aside
from cpuaudit.rules import inputs
from cpuaudit.rules.cgroup_causes import cause_above, why_misplaced
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import SHOW_MASKS, SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom
from cpuaudit.text import count, listing, verb


@rule(
    "workload-on-platform",
    severity="error",
    title="Application workloads are on platform CPUs",
    shown=Shown("is pinned to platform {cpus}", "is off the platform CPUs", on_platform=True),
    meaning="An application container's entry in kubelet's state includes a platform CPU, or its cgroup or all its "
    "threads are confined to platform CPUs. If only some threads are, it is a warning. On a kubelet that does"
    " not pin platform pods, any container's entry counts. A container that has exited does not.",
    why="A few CPUs run etcd, the API server and the host's own services. An application there starves them, and "
    "is starved in turn, while the application CPUs stand idle.",
    confirm=f"{SHOW_STATE}; {SHOW_MASKS}",
    remedy="Find what puts it there. If kubelet does, take the namespace or label out of what kubelet treats as "
    "platform, then recreate the pods. If the process pins itself, change its own CPU settings.",
    needs=[inputs.PLATFORM_SPLIT, inputs.PLATFORM_CPUS, inputs.NODE_LABELS],
    reads=[inputs.ASSIGNMENTS, inputs.MASKS],
    helped_by=[inputs.CGROUPS],
)
def workload_on_platform(node: Node) -> Iterator[Symptom | Gap]:
    for container in node.containers:
        entry_is_never_right = node.distribution.platform_pods is PlatformPods.NOT_PINNED and container.assigned
        if container.role == "application" or entry_is_never_right:
            symptom = _on_platform(node, container, by_entry_only=container.role != "application")
            if symptom and container.moment is Moment.MAYBE_LATER:
                yield Gap(
                    f"the log puts {container} on platform {symptom.cpus and symptom.cpus.in_words}, and the state "
                    "file has no entry for it; if the log is the newer, take the state file again"
                )
            elif symptom:
                yield symptom
    if unnamed := sum(1 for each in node.containers if each.namespace is None and _on_platform(node, each)):
        yield Gap(
            f"{count(unnamed, 'container')} on platform CPUs {verb(unnamed, 'has', 'have')} no name", names_only=True
        )


def _on_platform(node: Node, container: Container, *, by_entry_only: bool = False) -> Symptom | None:
    if container.state == "exited" or not node.platform:
        return None
    platform, entry = node.platform.value, container.assigned
    if entry and entry.value & platform and not node.has_unknown_policy:
        return _by_entry(node, container, entry, node.platform)
    if by_entry_only:
        return None
    allowed = container.cgroup or container.runtime or (None if node.has_unknown_policy else node.cpus_of(container))
    if allowed and allowed.value.confined_to(platform):
        return _by_cgroup(node, container, allowed, node.platform)
    masks = container.masks or container.pod_masks
    confined = [mask for mask in masks if mask.cpus.value.confined_to(platform - container.crio_shared)]
    return _by_masks(node, container, confined, node.platform) if confined else None


def _by_entry(node: Node, container: Container, entry: Fact[CpuSet], platform: Fact[CpuSet]) -> Symptom:
    cpus = entry.value & platform.value
    cause = why_not_set_aside(node, cpus)
    if container.pool == "platform":
        cause = labels.why_treated_as_platform(node, container)
    return Symptom(
        cause,
        f"kubelet {'would pin' if node.is_planned else 'pinned'} it to platform {cpus.in_words}",
        evidence_of(container.logged, entry)
        + (evidence_of(platform) if node.platform_source is not PlatformSource.LOG else []),
        cpus,
        container,
        rests_on=(inputs.STATE_FILE if node.state else inputs.ASSIGNMENTS,),
        eviction_helps=cause.name == labels.relabelled.name,
        lacks_log_line=container.pool == "platform" and not container.logged,
    )


def _by_cgroup(node: Node, container: Container, allowed: Fact[CpuSet], platform: Fact[CpuSet]) -> Symptom:
    source = inputs.STATE_FILE
    if container.cgroup:
        source = inputs.CGROUPS
    elif container.runtime:
        source = inputs.KUBE_CPUSETS
    symptom = Symptom(
        cgroups.rewritten,
        f"its cgroup is confined to platform {allowed.value.in_words}",
        evidence_of(allowed, platform),
        allowed.value,
        container,
        rests_on=(source,),
    )
    if container.pool == "shared" and node.pool and node.pool.value == allowed.value:
        return replace(
            symptom,
            message=f"the shared pool that it runs in has shrunk to platform {allowed.value.in_words}",
            evidence=evidence_of(allowed, node.pool, platform),
            cause=requests.pool_exhausted,
        )
    if coverage.root_cpus(node).confined_to(platform.value):
        evidence = evidence_of(allowed, *node.parsed.cgroups.roots, platform)
        return replace(symptom, cause=cgroups.narrow_root, evidence=evidence)
    if above := cause_above(node, container):
        evidence = evidence_of(allowed, above.parent, platform)
        return replace(symptom, cause=above.cause, message=f"{symptom.message}, since {above.text}", evidence=evidence)
    return replace(symptom, eviction_helps=True)


def _by_masks(node: Node, container: Container, confined: list[ThreadMask], platform: Fact[CpuSet]) -> Symptom:
    cpus = CpuSet.union(mask.cpus.value for mask in confined)
    some = sum(mask.threads for mask in confined)
    total = sum(mask.threads for mask in container.masks or container.pod_masks)
    whose = "its" if container.masks else "its pod's"
    which = (
        f"all {whose} threads are" if some == total else f"{some} of {whose} {total} threads {verb(some, 'is', 'are')}"
    )
    return Symptom(
        _why_masked(node, container, has_all_platform_cpus=cpus == platform.value),
        f"{which} confined to platform {cpus.in_words}",
        evidence_of(*(mask.cpus for mask in confined[:3]), container.cgroup, platform),
        cpus,
        container,
        rests_on=(inputs.MASKS,),
        severity=None if some == total else "warning",
    )


def _why_masked(node: Node, container: Container, *, has_all_platform_cpus: bool) -> Cause:
    own = affinity.confined_threads.about_workload_of(container)
    if not has_all_platform_cpus:
        own = affinity.pins_itself.about_workload_of(container)
    elif container.cgroup or node.cpu_manager_policy == "none":
        own = affinity.inherited_mask
    # A mask cannot leave its cpuset, so where the cgroup is wrong, mending that mends the mask too.
    return why_misplaced(node, container, otherwise=own)


@rule(
    "platform-by-label",
    severity="warning",
    title="Workloads have put themselves on platform CPUs by label",
    shown=Shown("is pinned to platform {cpus} by label", "is off the platform CPUs", on_platform=True),
    meaning="A workload is on platform CPUs only by the app.starlingx.io/component=platform label, on itself or its "
    "namespace, and the policy does not list the namespace.",
    why="Any chart can set this label, and kubelet obeys it. Whether the workload belongs there is a decision "
    "that someone has to make.",
    confirm="kubectl get pods,namespaces -A -l app.starlingx.io/component=platform",
    remedy="If it is part of the platform, add its namespace to platform_namespaces in the policy file. If not, set "
    "the label to application and recreate the pods.",
    needs=[inputs.PLATFORM_SPLIT, inputs.PLATFORM_CPUS],
    reads=[inputs.ASSIGNMENTS],
)
def platform_by_label(node: Node) -> Iterator[Symptom]:
    for container in node.containers:
        if container.by_label and container.assigned and container.state != "exited":
            is_label_seen = node.distribution.entitlement(container).pool == "platform"
            how = " by" if is_label_seen else ", where kubelet puts only pods that have"
            yield Symptom(
                labels.why_treated_as_platform(node, container),
                f"it is on platform {container.assigned.value.in_words}{how} the label {PLATFORM_LABEL}=platform",
                evidence_of(container.logged, container.assigned),
                container.assigned.value,
                container,
            )


@rule(
    "platform-off-platform",
    severity="warning",
    title="Platform workloads are on application CPUs",
    shown=Shown("is part of the platform, yet on application CPUs", "is no longer misplaced on application CPUs"),
    meaning="A platform container runs on application CPUs, though this kubelet pins platform pods. "
    "One of StarlingX's own applications that is labelled `application` is there by choice, and does not count. "
    "On OpenShift with workload partitioning, a platform pod that lacks its management annotation counts.",
    why="It takes time from the applications that those CPUs were sized for, and escapes platform accounting.",
    confirm=f"{SHOW_STATE}; {SHOW_MASKS}",
    remedy="Label the namespace app.starlingx.io/component=platform (StarlingX 24.09 and later), then restart the "
    "pods: kubelet decides at admission. Earlier releases need a kubelet that lists the namespace.",
    needs=[inputs.PLATFORM_SPLIT, inputs.PLATFORM_CPUS, inputs.KNOWN_KUBELET, inputs.RUNNING_CONTAINERS],
    reads=[inputs.ASSIGNMENTS],
    helped_by=[inputs.PODS, inputs.CGROUPS],
)
def platform_off_platform(node: Node) -> Iterator[Symptom | Gap]:
    if not node.distribution.pins_platform_pods:
        return
    undecided = []
    for container in node.containers:
        allowed = node.cpus_of(container)
        if container.role != "platform" or container.state == "exited" or not allowed:
            continue
        outside = allowed.value - node.platform_share - node.isolated
        if not outside:
            continue
        belongs = node.distribution.should_pin(container, is_in_policy=bool(node.policy.role_of(container)))
        if belongs is None:
            undecided.append(container)
        elif belongs:
            cause = _why_off_platform(node, container)
            yield Symptom(
                cause,
                f"it is a platform container, and runs on application {outside.in_words}",
                evidence_of(allowed, node.platform),
                outside,
                container,
                rests_on=_inputs_for_off_platform(node, container),
                eviction_helps=cause.name == labels.relabelled.name,
                transient=container.pool == "platform",
            )
    if undecided:
        names = listing(map(str, undecided))
        yield Gap(f"only the API can say whether these are on application CPUs by choice: {names}", vital=False)


def _why_off_platform(node: Node, container: Container) -> Cause:
    if container.pool == "platform" and container.assigned:
        return why_misplaced(node, container, otherwise=kubelet_state.stale_state)
    return labels.why_not_treated_as_platform(node, container)


def _inputs_for_off_platform(node: Node, container: Container) -> tuple[Input, ...]:
    needed = [inputs.ASSIGNMENTS]
    if container.pool == "platform":  # its entry is right, so only its cgroup shows the symptom
        needed.append(inputs.CGROUPS)
    without_api = container._replace(api_pod=None, namespace_labels=None)
    if not node.distribution.should_pin(without_api, is_in_policy=bool(node.policy.role_of(container))):
        needed.append(inputs.PODS)
    return tuple(needed)


@rule(
    "shared-pool-on-platform",
    severity="info",
    title="Unpinned containers may use platform CPUs",
    shown=Shown(mended="the shared pool is off the platform CPUs"),
    meaning="The shared pool includes platform CPUs: a stock kubelet without strict-cpu-reservation, or policy none. "
    "On StarlingX's own kubelet, which never allows that when healthy, it is an error.",
    why="A busy unpinned pod competes with the platform. A stock kubelet allows that by default; StarlingX's does not.",
    confirm=SHOW_STATE,
    remedy="To keep them off, use the static policy with strict-cpu-reservation (Kubernetes 1.32 and later). Drain "
    "the node and delete the state file as you change it, or kubelet will not start.",
    needs=[inputs.PLATFORM_SPLIT, inputs.PLATFORM_CPUS, inputs.KNOWN_POLICY, inputs.SHARED_POOL],
)
def shared_pool_on_platform(node: Node) -> Iterator[Symptom]:
    if not node.platform:
        return
    platform = node.platform
    if node.cpu_manager_policy == "none":
        policy = node.state.policy if node.state else node.kubelet.policy
        who = "any container that nothing else pins" if node.others_set_cpusets else "every container"
        message = f"under policy none {who} may use platform {platform.value.in_words}"
        yield Symptom(
            kubelet_settings.reserved_in_pool,
            message,
            evidence_of(policy, platform),
            platform.value,
        )
    elif node.pool and (cpus := node.pool.value & platform.value):
        is_error = node.distribution.platform_pods is PlatformPods.BY_ENTRY
        keeps_them_out = is_error or node.kubelet.has("strict-cpu-reservation")
        yield Symptom(
            why_not_set_aside(node, cpus) if keeps_them_out else kubelet_settings.reserved_in_pool,
            f"the shared pool includes platform {cpus.in_words}",
            evidence_of(node.pool, platform),
            cpus,
            severity="error" if is_error else None,
            members=tuple(each for each in node.running if each.pool == "shared") if is_error else (),
        )
