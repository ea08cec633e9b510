"""What a check finds, before the policy has its say."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from cpuaudit.cpuset import CpuSet
from cpuaudit.model import Container, Evidence, Fact, Severity, Witness

REPLACEMENT_IS_THE_SAME = "Evicting the pod would not help: its replacement is placed the same way."
REPLACEMENT_IS_FRESH = "Evicting the pod would help: its replacement is placed afresh."


@dataclass(frozen=True)
class Fault:
    message: str
    evidence: list[Evidence]
    cpus: CpuSet | None = None
    container: Container | None = None  # None: the fault is the host's own
    witness: Witness | None = None
    severity: Severity | None = None  # None: the rule's default
    remedy: str | None = None  # None: the rule's general one
    eviction_helps: bool = False
    may_mend: bool = False  # kubelet's next reconcile could make it go away


def quotes(*facts: Fact[CpuSet] | Fact[str] | Fact[bool] | Fact[str | None] | None) -> list[Evidence]:
    return list(dict.fromkeys(fact.evidence for fact in facts if fact))


def first_quotes(facts: Iterable[Fact[CpuSet] | None]) -> list[Evidence]:
    """Enough to confirm a fault that many containers share."""
    return quotes(*facts)[:5]


def eviction_advice(fault: Fault) -> str:
    container = fault.container
    if container is None:
        return "Evicting a pod would help." if fault.eviction_helps else "Evicting pods would not help."
    advice = REPLACEMENT_IS_FRESH if fault.eviction_helps else REPLACEMENT_IS_THE_SAME
    if container.api_pod:
        spared = container.api_pod.spared_because
        return f"{advice}\nThe descheduler would " + (f"spare it: {spared}." if spared else "not spare it.")
    kind = container.workload.kind if container.workload else None
    spared = {"DaemonSet": "it looks like a DaemonSet's", "StaticPod": "it is a static pod"}.get(kind or "")
    if spared:
        return f"{advice}\nThe descheduler would spare it: {spared}."
    return f"{advice}\nOnly the API can say whether the descheduler would spare it."
