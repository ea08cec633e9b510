"""Does kubelet hold CPUs for containers that are gone?"""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.model.containers import Container
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import Severity, evidence_of, value_of
from cpuaudit.node import Node
from cpuaudit.remedies import kubelet_state, requests
from cpuaudit.remedies.cause import Cause
from cpuaudit.rules import inputs
from cpuaudit.rules.rule import SHOW_STATE, Shown, rule
from cpuaudit.rules.symptom import Symptom


@rule(
    "stranded-cpus",
    severity="warning",
    title="Kubelet holds exclusive CPUs that nothing uses",
    shown=Shown("is holding unused exclusive CPUs", "is no longer holding unused exclusive CPUs"),
    meaning="Exclusive CPUs are held for a pod that is gone. Info where only a finished init container or a finished "
    "pod holds them.",
    why="The scheduler counts them as free, so it sends pods that kubelet must then refuse.",
    confirm=SHOW_STATE,
    remedy="Kubelet drops stale entries when it next admits a pod. If they stay, restart kubelet, unless "
    "kubelet-will-not-restart is reported too.",
    needs=[*inputs.EXCLUSIVE_ENTRIES, inputs.RUNNING_CONTAINERS],
)
def stranded_cpus(node: Node) -> Iterator[Symptom]:
    in_use = CpuSet.union(value_of(each.assigned) for each in node.pinned if each.state != "exited")
    running_pods = {each.pod_key for each in node.running}
    live_pods = {place.pod_uid for place in node.index.places.values()} | running_pods
    for container in node.pinned:
        is_absent = container.state == "unknown" and not container.api_pod and not node.api.why_no_pods
        if container.assigned is None or not (container.state == "exited" or (is_absent and not node.index.complete)):
            continue
        idle = container.assigned.value - (NO_CPUS if is_absent else in_use)
        found = _why_stranded(node, container, container.pod_key in live_pods, container.pod_key in running_pods)
        if idle and found:
            reason, severity, cause = found
            uid = f" (UID {container.pod_uid})" if container.pod_uid and not container.pod else ""
            yield Symptom(
                cause,
                f"kubelet holds {idle.in_words} for {reason}{uid}",
                evidence_of(container.assigned),
                idle,
                container,
                rests_on=(inputs.STATE_FILE,),
                severity=severity,
                transient=severity is None,
            )


def _why_stranded(
    node: Node, container: Container, pod_lives: bool, pod_runs: bool
) -> tuple[str, Severity | None, Cause] | None:
    pod, spec = container.api_pod, container.spec
    stale, large_init = kubelet_state.stale_entries, requests.large_init_container.about_workload_of(container)
    if pod and pod.finished:
        return "a pod that has finished", "info", stale
    if spec:
        if spec.kind == "init" and pod_runs:
            return "an init container that has finished", "info", large_init
        return None  # any other container is between restarts, and needs its CPUs back
    if pod_lives:
        if pod_runs:
            return "a container that has exited, probably an init container", "info", large_init
        return None
    if node.api.why_no_pods:
        # Kubelet keeps a pod's logs until it is deleted. Without cgroups, the pod may just be restarting.
        folders = {who.pod_uid for who in node.parsed.log_names if who.pod_uid}
        if container.pod_uid in folders:
            return ("a pod that has finished", "info", stale) if node.index.has_cgroups else None
        if not folders and not node.index.has_cgroups:
            return None
    return "a pod that is gone", None, stale
