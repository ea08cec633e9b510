"""What each rule means. `cpuaudit explain`, the HTML report and docs/rules.md all say it from here."""

from __future__ import annotations

from typing import NamedTuple

from cpuaudit.model import Severity

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")  # the worst first
_STATE = "sudo cat /var/lib/kubelet/cpu_manager_state"
_CGROUP = "sudo find /sys/fs/cgroup -path '*CONTAINER_ID*' -name 'cpuset.*effective*' -exec grep -H . {} +"
_MASKS = "for p in $(grep -l CONTAINER_ID /proc/[0-9]*/cgroup); do grep Cpus_allowed_list ${p%/*}/task/*/status; done"
_TOPOLOGY = f"lscpu -e=CPU,NODE,CORE; {_STATE}"


class Rule(NamedTuple):
    name: str
    severity: Severity
    title: str
    meaning: str
    why: str
    confirm: str  # CONTAINER_ID stands for the container's ID
    remedy: str
    about_placement: bool = False  # off on a host that has no platform/application split


_RULES = (
    Rule(
        "workload-on-platform",
        "error",
        "Application workloads on platform CPUs",
        "An application container's entry in kubelet's state includes a platform CPU, or its cgroup or all its "
        "threads are confined to platform CPUs. If only some threads are, it is a warning. On a kubelet that "
        "does not pin platform pods, any container's entry counts. A container that has exited does not.",
        "A few CPUs run etcd, the API server and the host's own services. An application there starves "
        "them, and is starved in turn, while the application CPUs stand idle.",
        f"{_STATE}; {_MASKS}",
        "Find which witness puts it there. If kubelet does, take the namespace or label out of what kubelet "
        "treats as platform, then recreate the pods. If the process pins itself, change its own CPU settings.",
        about_placement=True,
    ),
    Rule(
        "platform-by-label",
        "warning",
        "Workloads that put themselves on platform CPUs by label",
        "A workload is on platform CPUs only by the app.starlingx.io/component=platform label, on itself or "
        "its namespace, and the policy does not list the namespace.",
        "Any chart can set this label, and kubelet obeys it. Whether the workload belongs there is a "
        "decision that someone has to make.",
        "kubectl get pods,namespaces -A -l app.starlingx.io/component=platform",
        "If it is part of the platform, add its namespace to platform_namespaces in the policy file. If not, "
        "set the label to application and recreate the pods.",
        about_placement=True,
    ),
    Rule(
        "platform-off-platform",
        "warning",
        "Platform workloads on application CPUs",
        "A platform container runs on application CPUs, though this kubelet pins platform pods.",
        "It takes time from the applications that those CPUs were sized for, and escapes platform accounting.",
        f"{_STATE}; {_MASKS}",
        "Label the namespace app.starlingx.io/component=platform (StarlingX 24.09 and later), then restart "
        "the pods: kubelet decides at admission. Earlier releases need a kubelet that lists the namespace.",
        about_placement=True,
    ),
    Rule(
        "shared-pool-on-platform",
        "info",
        "Unpinned containers may use platform CPUs",
        "The shared pool includes platform CPUs: a stock kubelet without strict-cpu-reservation, or policy none.",
        "This is how Kubernetes behaves by default, but a busy unpinned pod competes with the platform.",
        _STATE,
        "To keep them off, use the static policy with strict-cpu-reservation (Kubernetes 1.32 and later). "
        "Drain the node and delete the state file as you change it, or kubelet will not start.",
        about_placement=True,
    ),
    Rule(
        "cpuset-drift",
        "error",
        "Cgroups that differ from kubelet's state",
        "Under the static policy, a running container's cgroup differs from its entry, or from the shared pool "
        "if it has none. Shared containers follow the pool a reconcile late, so they are one finding a host, "
        "and a warning unless a second sample confirms it.",
        "Kubelet compares with its own memory, not with the cgroup, so it never repairs an outside change.",
        f"{_STATE}; {_CGROUP}",
        "Restart kubelet, which rewrites every cpuset and leaves the pods running. Then find what wrote to the cgroup.",
    ),
    Rule(
        "exclusive-overlap",
        "error",
        "Exclusive CPUs that another pod uses",
        "Another pod's entry or running container has a CPU that a running container holds exclusively. "
        "Shared containers are one finding a host, and a warning unless a second sample confirms it.",
        "The holder was promised those CPUs alone. Kubelet never checks that two entries are disjoint.",
        f"{_STATE}; {_CGROUP}",
        "If a cgroup is at fault, restart kubelet. If two entries overlap, recreate one of the two pods.",
    ),
    Rule(
        "not-pinned",
        "error",
        "Containers that should be pinned and are not",
        "Under the static policy, a running container qualifies for exclusive or isolated CPUs, by that "
        "kubelet's own rules, and has none.",
        "It runs in the shared pool, with the jitter that it asked to be spared, and Kubernetes does not say so.",
        _STATE,
        "Recreate the pod: CPUs are handed out only at admission.",
    ),
    Rule(
        "stranded-cpus",
        "warning",
        "Exclusive CPUs that nothing uses",
        "Exclusive CPUs are held for a pod that is gone. Info where only a finished init container or a "
        "finished pod holds them.",
        "The scheduler counts them as free, so it sends pods that kubelet must then refuse.",
        _STATE,
        "Kubelet drops stale entries when it next admits a pod. If they stay, restart kubelet.",
    ),
    Rule(
        "kubelet-will-not-restart",
        "error",
        "Kubelet will not start with this state file",
        "Kubelet's start-up validation would refuse this state file, or its latest start was refused.",
        "A running kubelet does not check again, so the node fails at the next restart, reboot or upgrade. "
        "Pods keep running meanwhile, and systemd may still call kubelet active.",
        f"{_STATE}; sudo grep -h 'cpu manager' /var/log/daemon.log | tail -n 1",
        "Undo the configuration change. To keep it: drain the node, stop kubelet, delete cpu_manager_state, "
        "start kubelet. On StarlingX, lock and unlock the host.",
    ),
    Rule(
        "state-checksum",
        "warning",
        "A pasted state file that may have been edited",
        "A pasted state file does not match its checksum. On a host that is kubelet-will-not-restart.",
        "The findings are only as true as the paste.",
        _STATE,
        "Ask for the file as it is on the host, or for a `cpuaudit capture`.",
    ),
    Rule(
        "platform-config-mismatch",
        "error",
        "CPU settings that contradict each other",
        "The platform CPUs are not all reserved, or the reserved CPUs are not all online, or the pods' root "
        "cgroup contradicts them.",
        "Kubelet can hand a platform CPU to an application, or fail to start, or confine every pod to the wrong CPUs.",
        "grep PLATFORM_CPU_LIST /etc/platform/worker_reserved.conf; cat /sys/devices/system/cpu/online; "
        "sudo grep -si reserved /etc/default/kubelet /etc/sysconfig/kubelet /var/lib/kubelet/config.yaml",
        "Make the settings agree. On StarlingX, check `system host-cpu-list`, then lock and unlock the host "
        "so that they are written again.",
    ),
    Rule(
        "isolated-cpu-misuse",
        "warning",
        "Isolated CPUs in the wrong hands",
        "On a node that hands out windriver.com/isolcpus, a container uses isolated CPUs that it did not ask "
        "for, or that its QoS class does not get. On any node, the shared pool includes them.",
        "The kernel does not balance load on isolated CPUs: threads that land there pile up, and disturb "
        "the workload that the CPUs were set aside for.",
        f"cat /sys/devices/system/cpu/isolated; {_STATE}",
        "Stock kubelets ignore isolcpus: reserve those CPUs with strict-cpu-reservation, or stop isolating "
        "them. On StarlingX, lock and unlock the host so that kubelet's reservation covers them.",
    ),
    Rule(
        "split-core",
        "info",
        "Physical cores with two owners",
        "An exclusive set shares a physical core with another owner. An error under full-pcpus-only.",
        "Sibling threads share caches and execution units, so the neighbour's load shows as jitter.",
        _TOPOLOGY,
        "Request whole cores, and turn on the full-pcpus-only policy option.",
    ),
    Rule(
        "split-numa",
        "info",
        "Exclusive sets across NUMA nodes",
        "An exclusive set spans NUMA nodes.",
        "Some of its memory and devices are then remote, which costs latency.",
        _TOPOLOGY,
        "Use the single-numa-node topology manager policy, and recreate the pod.",
    ),
    Rule(
        "host-work-on-exclusive",
        "info",
        "Host work on exclusive CPUs",
        "Host processes or device interrupts may run on exclusive CPUs.",
        "Kubelet keeps other pods away from those CPUs, but not the host itself.",
        "grep Cpus_allowed_list /proc/[0-9]*/status; grep . /proc/irq/*/effective_affinity_list",
        "Set CPUAffinity= in systemd's system.conf, and irqaffinity= on the kernel command line, to the platform CPUs.",
    ),
)
RULES = {rule.name: rule for rule in _RULES}


def rank(severity: Severity) -> int:
    """Lower is worse."""
    return SEVERITIES.index(severity)
