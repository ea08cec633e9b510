"""What a paste needs beyond a host's own files: a check that its parts agree, and commands that would complete it."""

from __future__ import annotations

from collections.abc import Iterator

from cpuaudit.errors import ParseError
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Gap, Item, value_of
from cpuaudit.node.node import Node
from cpuaudit.sources.capture import END_MARK
from cpuaudit.sources.evidence import Kind
from cpuaudit.text import listing

# They only read, and print no key, token or environment value. Together they are one moment, so none is left out.
FOLLOW_UP = (
    "sudo grep -sH '' /etc/hostname /var/lib/kubelet/cpu_manager_state /sys/devices/system/cpu/{online,isolated} "
    "/etc/kubernetes/openshift-workload-pinning",
    "sudo grep -shE '^(PLATFORM_CPU_LIST|nodetype|subfunction|sw_version)=' "
    "/etc/platform/{platform,worker_reserved}.conf",
    "sudo grep -shoE -e '--(cpu-manager-|reserved-cpus|[a-z]+-reserved)[a-z-]*[= ][^ ]+' "
    "/var/lib/kubelet/kubeadm-flags.env /etc/{default,sysconfig}/kubelet",
    "sudo grep -shE -A2 '^ *\"?(cpuManager|reservedSystemCPUs|[a-z]+Reserved)' "
    "/var/lib/kubelet/config.yaml /etc/kubernetes/kubelet.conf",
    "sudo find /sys/fs/cgroup/ -path '*kubepods*' -name 'cpuset.*effective*' ! -name '*mems*' ! -name '*exclusive*' "
    "-exec grep -H . {} +",
    "for p in $(grep -sl kubepods /proc/[0-9]*/cgroup); do grep -sHE 'cpuset:|^0::|^Name:' $p ${p%/*}/status; "
    "grep -sH Cpus_allowed_list ${p%/*}/task/*/status | sort -uk2; done",
    "sudo find /var/log/containers /var/log/pods -maxdepth 2",
    f"echo {END_MARK}",
)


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
        if doubt := _doubt_about(node, item):
            yield Gap(f"line {item.line} of {item.path} shows {doubt}")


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
