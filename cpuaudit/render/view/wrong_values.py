"""Which values a finding shows to be wrong: the CPUs to mark on a map, and the sources that are at fault."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.report import ContainerResult, Finding, Host
from cpuaudit.render.view.hosts import named_cpus
from cpuaudit.rules import RULES
from cpuaudit.rules.isolation import isolated_cpu_misuse


class Box(NamedTuple):
    """What one source says of a container's CPUs."""

    label: str
    source: str
    text: str | None  # None: it is not in the evidence
    is_wrong: bool


def marked_cpus(host: Host, finding: Finding, container: ContainerResult | None) -> CpuSet:
    """Return the CPUs that are wrong by an error or a warning. Those that a container rightly has are not."""
    marks = RULES[finding.rule].shown.marks
    if not finding.is_open or not finding.cpus or marks == "none":
        return NO_CPUS
    assigned = container.assigned if container else host.cpus.shared
    # A finding that has a title of its own is about something else, such as CPUs that are offline.
    if marks == "difference" and assigned and not finding.title:
        return (finding.cpus - assigned) | (assigned - finding.cpus)
    return finding.cpus


def boxes(host: Host, container: ContainerResult, finding: Finding) -> tuple[Box, ...]:
    """Make a box for what each source says, and mark the wrong ones. If none is wrong, a fifth names what is."""
    shown = RULES[finding.rule].shown
    mask, mask_source = container.affinity, "main thread"
    if shown.on_platform and finding.witness == "masks" and not (mask and mask <= (finding.cpus or NO_CPUS)):
        mask, mask_source = finding.cpus, "some threads"
    state = container.assigned or (host.cpus.shared if container.pool == "shared" else None)
    said = {"State": state, "Cgroup": container.cgroup, "Mask": mask}
    is_a_fault = finding.severity != "info"
    wrong = _wrong(said, container, finding) if is_a_fault and not shown.culprit else set()
    sources = {"State": "kubelet", "Cgroup": "kernel", "Mask": mask_source}
    found = [Box("Intent", "policy", _intent(host, container), is_wrong=False)]
    found += (
        Box(label, sources[label], named_cpus(host, cpus) if cpus else None, label in wrong)
        for label, cpus in said.items()
    )
    if is_a_fault and not wrong:
        found.append(Box(shown.culprit or "Fault", finding.rule, finding.message, is_wrong=True))
    return tuple(found)


def _intent(host: Host, container: ContainerResult) -> str | None:
    if not host.cpus.platform or container.role == "unknown":
        return None
    intent = "allowed on" if container.role == "platform" else "keep off"
    return f"{intent} platform {host.cpus.platform.in_words}"


def _wrong(said: dict[str, CpuSet | None], container: ContainerResult, finding: Finding) -> set[str]:
    """Return the boxes to mark: the source that the finding rests on, and any that repeats its mistake."""
    known = {label: cpus for label, cpus in said.items() if cpus}
    at_fault = finding.cpus or NO_CPUS
    if finding.rule == isolated_cpu_misuse.name and not at_fault.overlaps(container.cpus or NO_CPUS):
        # It was granted these CPUs, and runs elsewhere.
        return {label for label, cpus in known.items() if not cpus.overlaps(at_fault)}
    blamed = {"cgroups": "Cgroup", "kube-cpusets": "Cgroup", "masks": "Mask"}.get(finding.witness or "")
    if blamed:
        return {label for label, cpus in known.items() if cpus == known.get(blamed)}
    return {label for label, cpus in known.items() if cpus.overlaps(at_fault)}
