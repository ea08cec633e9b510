"""Finds the entries of a policy file that match nothing. A misspelt one would otherwise turn a check off."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Host


def notes(policy: Policy, hosts: list[Host]) -> Iterator[str]:
    """Yield a note for each namespace, workload or host in the policy that none of these hosts has."""
    lists = {
        "platform_namespaces": ("namespace", policy.platform_namespaces),
        "application_namespaces": ("namespace", policy.application_namespaces),
        "platform_workloads": ("workload", policy.platform_workloads),
        "application_workloads": ("workload", policy.application_workloads),
        "pinned_workloads": ("workload", policy.pinned_workloads),
        "platform_cpus": ("host", tuple(policy.platform_cpus)),
    }
    if not any(patterns for _, patterns in lists.values()):
        return
    workloads = set(_workloads_by_pod(hosts).values())
    names = {
        "workload": workloads,
        "namespace": {workload.partition("/")[0] for workload in workloads},
        "host": {host.name or "" for host in hosts},
    }
    for key, (noun, patterns) in lists.items():
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names[noun]):
                yield f"the policy's entry {pattern} in {key} matches no {noun} that was scanned"


def hints(policy: Policy, hosts: list[Host]) -> Iterator[str]:
    """Yield a note for each entry that names a pod, where its workload's name belongs."""
    entries = (*policy.platform_workloads, *policy.application_workloads, *policy.pinned_workloads)
    workload_of = _workloads_by_pod(hosts) if entries else {}
    for pattern in entries:
        meant = [workload for pod, workload in workload_of.items() if fnmatchcase(pod, pattern)]
        if meant and not any(fnmatchcase(workload, pattern) for workload in workload_of.values()):
            yield f"the policy's entry {pattern} names a pod; write its workload, {meant[0]}"


def _workloads_by_pod(hosts: list[Host]) -> dict[str, str]:
    containers = (each for host in hosts for each in host.containers if each.namespace)
    return {f"{each.namespace}/{each.pod}": f"{each.namespace}/{each.workload or ''}" for each in containers}
