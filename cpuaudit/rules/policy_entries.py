"""Holds a policy's namespaces, workloads and platform CPUs against the hosts of a result."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from cpuaudit.errors import UsageError
from cpuaudit.model.containers import Container, Workload
from cpuaudit.model.policy import Policy
from cpuaudit.model.report import Host, Report
from cpuaudit.node.platform_cpus import PlatformSource
from cpuaudit.text import listing

NOTE_OPENING = "the policy's entry "
_NOUN_OF_ENDING = {"namespaces": "namespace", "workloads": "workload", "cpus": "host"}
_SOURCES = [source.value for source in PlatformSource]
_ABOVE_THE_POLICY = _SOURCES[: _SOURCES.index(PlatformSource.POLICY_FILE.value)]


def unused_notes(policy: Policy, hosts: list[Host]) -> Iterator[str]:
    """Yield a note for each entry that matches nothing. A misspelt one would otherwise turn a check off."""
    for key, pattern, is_used in _entries(policy, hosts):
        if not is_used:
            yield f"{NOTE_OPENING}{pattern} in {key} matches no {_noun_of(key)} that was scanned"


def recorded(policy: Policy, hosts: list[Host]) -> tuple[str, ...]:
    """Return the entries that these hosts' findings depend on, as `KEY: PATTERN`."""
    return tuple(f"{key}: {pattern}" for key, pattern, is_used in _entries(policy, hosts) if is_used)


def refuse_if_unlike(policy: Policy, saved: Report) -> None:
    """Refuse a policy by which a scan would have found other faults. A saved result lacks the evidence for those."""
    given = {f"{key}: {pattern}" for key, pattern in policy.placement_entries}
    differences = [f"it lacks `{entry}`" for entry in saved.placement_policy if entry not in given]
    differences += (difference for host in saved.hosts for difference in _differences(policy, host))
    if differences:
        raise UsageError(
            f"the saved result was judged by another policy than this one: {listing(differences, 3)}; "
            "only waivers and severities can change without a new scan"
        )


def _differences(policy: Policy, host: Host) -> Iterator[str]:
    platform = None if host.platform_source in _ABOVE_THE_POLICY else policy.platform_cpus_of(host.name)
    if host.was_read and platform and platform.value != host.cpus.platform:
        yield f"it gives {host.label} the platform CPUs {platform.value}"
    pinned = {(each.namespace, each.pod) for each in host.containers if each.pool in ("exclusive", "isolated")}
    reported = {(each.namespace, each.pod) for each in host.findings if each.rule == "not-pinned"}
    accounted_for = pinned | reported
    for each in host.containers:
        if each.namespace is None or each.state == "exited":
            continue
        container = Container(namespace=each.namespace, workload=Workload(each.workload or "", ""))
        if (role := policy.role_of(container)) and role != each.role:
            yield f"it gives {each.namespace}/{each.workload} the role {role}"
        if policy.must_be_pinned(container) and (each.namespace, each.pod) not in accounted_for:
            yield f"it wants {each.namespace}/{each.workload} pinned"


def _entries(policy: Policy, hosts: list[Host]) -> Iterator[tuple[str, str, bool]]:
    """Yield each entry's key and pattern, and whether it matches anything on these hosts."""
    workloads = set(_workloads_by_pod(hosts).values()) if policy.placement_entries else set()
    names = {
        "workload": workloads,
        "namespace": {workload.partition("/")[0] for workload in workloads},
        "host": {host.name or "" for host in hosts},
    }
    for key, pattern in policy.placement_entries:
        yield key, pattern, any(fnmatchcase(name, pattern) for name in names[_noun_of(key)])


def _noun_of(key: str) -> str:
    return _NOUN_OF_ENDING[key.partition("_")[2]]


def hints(policy: Policy, hosts: list[Host]) -> Iterator[str]:
    """Yield a note for each entry that names a pod, where its workload's name belongs."""
    entries = (*policy.platform_workloads, *policy.application_workloads, *policy.pinned_workloads)
    workload_of = _workloads_by_pod(hosts) if entries else {}
    for pattern in entries:
        meant = [workload for pod, workload in workload_of.items() if fnmatchcase(pod, pattern)]
        if meant and not any(fnmatchcase(workload, pattern) for workload in workload_of.values()):
            yield f"{NOTE_OPENING}{pattern} names a pod; write its workload, {meant[0]}"


def _workloads_by_pod(hosts: list[Host]) -> dict[str, str]:
    containers = (each for host in hosts for each in host.containers if each.namespace)
    return {f"{each.namespace}/{each.pod}": f"{each.namespace}/{each.workload or ''}" for each in containers}
