"""Checks that the parts of a paste agree."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Gap, Item, value_of
from cpuaudit.node.node import Node
from cpuaudit.sources.evidence import TOP_CGROUP, Kind
from cpuaudit.text import listing


def contradictions(node: Node) -> Iterator[Gap]:
    """Pasted cgroups and masks that disagree with the state file, where no rule can say whose they are."""
    if not node.capture.is_excerpt:
        return
    for container in node.containers:
        if container.assigned and not container.cgroup and container.state != "exited":
            leaves = (leaf for leaf in node.parsed.cgroups.leaves.values() if leaf.place.pod_uid == container.pod_uid)
            nameless = [
                str(leaf.cpus.value)
                for leaf in leaves
                if leaf.cpus and not node.index.by_id[leaf.place.container_id].name
            ]
            if nameless and str(container.assigned.value) not in nameless:
                yield Gap(
                    f"kubelet's entry gives {container} {container.assigned.value.in_words}, but the pasted cgroups "
                    f"of its pod have {listing(nameless)}"
                )
        if container.assigned and container.runtime and container.runtime.value != container.assigned.value:
            yield Gap(
                f"kubelet's entry gives {container} {container.assigned.value.in_words}, but its kube-cpusets row "
                f"has {container.runtime.value}"
            )
    for item in node.capture.of(Kind.LOOSE_MASK):
        if _may_be_the_root_cgroup(node, item):
            why = "a privileged pod sees the host's root cgroup there, so it says nothing of the pod"
            yield Gap(f"line {item.line} of {item.path} shows every CPU, but {why}", vital=False)
        elif doubt := _doubt_about(node, item):
            yield Gap(f"line {item.line} of {item.path} shows {doubt}")


def _may_be_the_root_cgroup(node: Node, item: Item) -> bool:
    """Return whether a list is from the top of the cgroups, and has more than the pool: all that kubelet knows."""
    listed, source, _ = item.text.split(" ")
    if source != TOP_CGROUP or node.state is None:
        return False
    with suppress(ParseError):
        cpus = CpuSet.parse(listed)
        return node.state.pool_and_entries <= cpus and cpus != value_of(node.pool)
    return False


def _doubt_about(node: Node, item: Item) -> str | None:
    """Say why a pasted CPU list that belongs to no known container looks wrong. None if it does not."""
    listed, _, pod = item.text.split(" ")
    try:
        cpus = CpuSet.parse(listed)
    except ParseError as error:
        return f"a list that cannot be read: {error}"
    expected = [allowed.value for each in node.containers if each.pod == pod and (allowed := node.cpus_of(each))]
    if expected:
        is_right = cpus in expected
        return None if is_right else f"{pod} on {cpus.in_words}, but kubelet gave it {listing(map(str, expected))}"
    if node.platform and cpus.confined_to(node.platform.value):
        return f"a process on platform {cpus.in_words}, and nothing says whose it is"
    given = {value_of(node.pool), *(entry.cpus.value for entry in node.parsed.entries)}
    if node.state and cpus not in given:
        return f"a process on {cpus.in_words}, which is neither the shared pool nor an entry of the state file"
    return None
