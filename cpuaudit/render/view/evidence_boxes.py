"""A container's CPUs by each of the four sources, and which of them a finding says is wrong."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import ContainerResult, Finding, Host
from cpuaudit.render.view.hosts import named_cpus
from cpuaudit.rules import RULES


class Box(NamedTuple):
    """What one source says."""

    label: str
    source: str
    text: str | None  # None: it is not in the evidence
    is_wrong: bool


def boxes(host: Host, container: ContainerResult, finding: Finding) -> tuple[Box, ...]:
    """Make a box for what each source says, and mark the wrong ones. If none is wrong, a fifth names the fault."""
    rule = RULES[finding.rule]
    mask, mask_source = container.affinity, "main thread"
    if rule.pod_headline and finding.witness == "masks" and not (mask and mask <= (finding.cpus or NO_CPUS)):
        mask, mask_source = finding.cpus, "some threads"
    state = container.assigned or (host.cpus.shared if container.pool == "shared" else None)
    said = {"State": state, "Cgroup": container.cgroup, "Mask": mask}
    wrong = set() if rule.culprit else _wrong(said, finding)
    sources = {"State": "kubelet", "Cgroup": "kernel", "Mask": mask_source}
    found = [Box("Intent", "policy", _intent(host, container), is_wrong=False)]
    found += (
        Box(label, sources[label], named_cpus(host, cpus) if cpus else None, label in wrong)
        for label, cpus in said.items()
    )
    if not wrong:
        found.append(Box(rule.culprit or "Fault", finding.rule, finding.message, is_wrong=True))
    return tuple(found)


def _intent(host: Host, container: ContainerResult) -> str | None:
    if not host.cpus.platform or container.role == "unknown":
        return None
    intent = "allowed on" if container.role == "platform" else "keep off"
    return f"{intent} platform {host.cpus.platform.in_words}"


def _wrong(said: dict[str, CpuSet | None], finding: Finding) -> set[str]:
    """Return the boxes to mark: the source that the finding rests on, and any that has the same CPUs."""
    known = {label: cpus for label, cpus in said.items() if cpus}
    blamed = {"cgroups": "Cgroup", "kube-cpusets": "Cgroup", "masks": "Mask"}.get(finding.witness or "")
    if blamed:
        return {label for label, cpus in known.items() if cpus == known.get(blamed)}
    # If no source has the finding's CPUs, the fault is that the container is not on them.
    return {label for label, cpus in known.items() if cpus & (finding.cpus or cpus)} or set(known)
