"""What a rollout changed for the worse, where no rule about the host alone can tell."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import lru_cache

from cpuaudit.model.containers import PINNED_POOLS
from cpuaudit.model.cpuset import NO_CPUS
from cpuaudit.model.report import ContainerResult, Host
from cpuaudit.rules.rule import SHOW_STATE, Placement, Shown, change_rule

_placement = lru_cache(maxsize=1024)(Placement)  # a fleet's pods have few different ones, so they share them


def placement_of(host: Host, pod: list[ContainerResult]) -> Placement:
    """Where a pod's running containers are."""
    running = _running(pod)
    pinned = frozenset(each.container for each in running if each.pool in PINNED_POOLS)
    return _placement(pinned, any(map(host.is_on_platform, running)))


def _running(pod: list[ContainerResult]) -> list[ContainerResult]:
    return [each for each in pod if each.state != "exited"]


@change_rule(
    "lost-pinning",
    severity="warning",
    title="Workloads have lost their pinned CPUs",
    shown=Shown("is no longer pinned", marks="none"),
    meaning="A workload had exclusive or isolated CPUs in the baseline, and a pod of it now has none.",
    why="One sidecar without limits makes a pod Burstable. It then runs in the shared pool, and nothing says so.",
    confirm=f"kubectl get pods -A -o custom-columns=NAME:.metadata.name,QOS:.status.qosClass; {SHOW_STATE}",
    remedy="Give every container of the pod limits that equal its requests, and a whole number of CPUs to the one "
    "that should be pinned. If the change was meant, take a new baseline.",
)
def lost_pinning(
    host: Host, pod: list[ContainerResult], before: Collection[Placement]
) -> Iterator[tuple[ContainerResult, str]]:
    was_always_pinned = before and all(each.pinned for each in before)
    # A container that is between two restarts has exited, and still holds its CPUs.
    restarting = [each for each in pod if each.assigned and any(each.container in old.pinned for old in before)]
    if was_always_pinned and all(each.pool in ("shared", "platform") for each in (*_running(pod), *restarting)):
        container = _running(pod)[0]
        yield container, f"it had CPUs of its own, and now has none ({container.why})"


@change_rule(
    "new-on-platform",
    severity="info",
    title="Workloads are new on the platform CPUs",
    shown=Shown("is new on the platform CPUs"),
    meaning="A workload is on the platform CPUs that was not there in the baseline, even if it is allowed there.",
    why="Any chart that installs into kube-system lands on the platform CPUs, which were sized without it.",
    confirm=SHOW_STATE,
    remedy="If it is not part of the platform, install it in a namespace of its own.",
)
def new_on_platform(
    host: Host, pod: list[ContainerResult], before: Collection[Placement]
) -> Iterator[tuple[ContainerResult, str]]:
    if not any(each.on_platform for each in before):
        for container in filter(host.is_on_platform, _running(pod)):
            yield container, f"it is new on platform {(host.cpus.platform or NO_CPUS).in_words}"
