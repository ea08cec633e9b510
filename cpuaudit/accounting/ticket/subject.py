"""The pod that a checklist is about, with all that is known of its host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from cpuaudit.accounting.attribution import Attribution
from cpuaudit.accounting.misplaced import Sign, signs_of
from cpuaudit.accounting.readings import Readings
from cpuaudit.accounting.use import Use
from cpuaudit.model.containers import PINNED_POOLS, Container, Moment
from cpuaudit.model.cpuset import NO_CPUS, CpuSet
from cpuaudit.model.facts import value_of
from cpuaudit.node import Node
from cpuaudit.rules.engine import Judgement
from cpuaudit.rules.inputs import Input
from cpuaudit.rules.rule import HostRule
from cpuaudit.text import grouped, listing

Attributor = Callable[[CpuSet], Attribution]


def judged_containers(pod: list[Container]) -> list[Container]:
    """Return a pod's pinned containers, or else all. A sidecar in the shared pool would bring in the whole host."""
    return [each for each in pod if each.pool in PINNED_POOLS] or pod


def cpus_of(node: Node, containers: list[Container]) -> CpuSet:
    """Return the CPUs that some containers have now, whatever kubelet meant them to have."""
    return CpuSet.union(
        CpuSet.union((value_of(node.cpus_of(each)), node.runs_on(each))) - each.crio_shared for each in containers
    )


class Subject:
    """One pod on one host."""

    def __init__(self, judgement: Judgement, pod: list[Container], readings: Readings, attribute: Attributor) -> None:
        self.judgement, self.node, self.readings = judgement, judgement.node, readings
        self.name = f"{pod[0].namespace}/{pod[0].pod}"
        self.all_containers, self.containers = pod, judged_containers(pod)
        self.cpus = cpus_of(self.node, self.containers)
        self.found = attribute(self.cpus | self.node.topology.siblings_of(self.cpus))

    @property
    def is_pinned(self) -> bool:
        return self.containers[0].pool in PINNED_POOLS

    @cached_property
    def own_uses(self) -> list[Use]:
        return [use for use in self.found.uses if use.occupant.container in self.containers]

    @property
    def stopped(self) -> list[Container]:
        """Its containers that hold pinned CPUs and should be running, but are not."""
        own_key, running = self.containers[0].pod_key, {each.name for each in self.all_containers}
        ended = (each for each in self.node.pinned if each.pod_key == own_key and each.name not in running)
        return [each for each in ended if each.spec and each.spec.kind != "init"]

    @property
    def has_left_its_cpus(self) -> bool:
        return not self.cpus <= CpuSet.union(value_of(each.assigned) for each in self.containers)

    def signs_about_it(self, *rules: HostRule) -> list[Sign]:
        return [sign for sign in signs_of(self.judgement, *rules) if sign.is_about(self.containers)]

    def signs_that_touch_it(self, *rules: HostRule) -> list[Sign]:
        return [sign for sign in signs_of(self.judgement, *rules) if sign.touches(self.containers)]

    def why_unseen(self, *rules: HostRule, reads: Sequence[Input] | None = None) -> str | None:
        """Say why the silence of some rules proves nothing of this pod.

        A rule that was checked in part will do if the host has all of `reads`.
        """
        for rule in rules:
            run = self.judgement.runs[rule.name]
            if run.is_blind or (run.outcome == "partial" and reads is None):
                return run.reason
        if lacking := next((each for each in reads or () if each not in self.judgement.inputs), None):
            return lacking.why_missing(self.node)
        for container in self.containers:
            if container.state != "running" or container.moment is not Moment.SAME:
                return f"nothing shows that its container {container.name} was running when the host was read"
        return None

    def of_each(self, describe: Callable[[Container, CpuSet], str]) -> str:
        """Say something of each container and the CPUs that kubelet gave it."""
        given = ((each, value_of(each.assigned) or self.node.runs_on(each) or NO_CPUS) for each in self.containers)
        return self._clauses([(each, describe(each, cpus)) for each, cpus in given])

    def in_words(self, signs: Sequence[Sign]) -> str:
        return self._clauses([(sign.symptom.container, sign.symptom.message) for sign in signs])

    def _clauses(self, said: list[tuple[Container | None, str]]) -> str:
        """Join what is said of some containers. Each clause names those that it is about, unless that is the pod."""
        clauses = []
        for alike in grouped(said, lambda pair: pair[1]):
            text, about = alike[0][1], [container for container, _ in alike if container]
            if not about or (all(each in about for each in self.all_containers) and not self.stopped):
                clauses.append(text)
            else:
                names = (each.name if each.name and each in self.all_containers else str(each) for each in about)
                clauses.append(f"{listing(names)}: {text}")
        return "; ".join(clauses)
