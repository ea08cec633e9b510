"""The files that a must-gather's `gather_ppc` adds for each node.

cpu_affinities.json   [{"pid": 812, "tid": 815, "process": "crio", "thread": "crio", "affinity": [0, 1]}]
irq_affinities.json   [{"irq": 201, "source": "ice-ens1f0-TxRx-3", "affinity": [5]}]
podresources.json     {"pod_resources": [{"name": "du-0", "namespace": "ran", "containers": [{"name": "l1", ...}]}]}
"""

from __future__ import annotations

import json
import re

from cpuaudit.errors import ParseError
from cpuaudit.model.containers import Process
from cpuaudit.model.cpuset import CpuSet
from cpuaudit.model.facts import Evidence, Fact, Item
from cpuaudit.parsers import processes

PodResources = dict[tuple[str, str, str], Fact[CpuSet]]  # exclusive CPUs, by namespace, pod and container
_HOST_SERVICES = re.compile(
    r"systemd.*|crio|conmon|kubelet|kubenswrapper|NetworkManager|chronyd|irqbalance|auditd|dbus-.*|ovs.*|rpcbind|sshd"
)
_PAUSE = ("pod", "pause")


def redact_threads(text: str) -> str:
    """Rewrite cpu_affinities.json as rows of `ps-sched.sh`. Of a command line, only whether there is one is kept."""
    rows = []
    for thread in sorted(json.loads(text), key=lambda each: (each["pid"], each["tid"] != each["pid"])):
        parent = 1 if thread["process"] else processes.KTHREADD
        name = "_".join(thread["thread"].split()) or "?"
        rows.append(f"{thread['pid']:d} {thread['tid']:d} {parent} {_cpus(thread['affinity']).mask:x} {name} -")
    return "\n".join(rows)


def threads(item: Item) -> list[Process]:
    return [each._replace(line=None) for each in processes.parse_ps_sched(item, [])]


def is_on_the_host(process: Process) -> bool:
    """Return whether a process is a kernel thread or a well-known service. This evidence has no cgroups to go by."""
    return process.is_kernel_thread or bool(_HOST_SERVICES.fullmatch(process.name))


def straddling(everything: list[Process], pod_resources: PodResources) -> list[Process]:
    """Return the other processes that may run on a container's exclusive CPUs and beside them, as no pod's should."""
    entries = [cpus.value for cpus in pod_resources.values()]
    others = (each for each in everything if not is_on_the_host(each) and each.name not in _PAUSE)
    return [each for each in others if any(each.cpus & entry and each.cpus - entry for entry in entries)]


def interrupt_files(text: str) -> tuple[list[Item], list[Item]]:
    """Rewrite irq_affinities.json as what it was made from: the allowed lists and the names in /proc/irq."""
    lists, names = [], []
    for each in json.loads(text):
        folder = f"/proc/irq/{each['irq']:d}"
        lists.append(Item(f"{folder}/smp_affinity_list", str(_cpus(each["affinity"]))))
        if each["source"]:
            names.append(Item(f"{folder}/{each['source'].replace('/', '_')}", ""))
    return lists, names


def redact_pod_resources(text: str) -> str:
    """Reduce podresources.json to lines of `NAMESPACE/POD/CONTAINER CPUS`."""
    return "\n".join(
        f"{pod['namespace']}/{pod['name']}/{container['name']} {_cpus(container.get('cpu_ids', []))}"
        for pod in json.loads(text).get("pod_resources", [])
        for container in pod.get("containers", [])
    )


def pod_resources(item: Item) -> PodResources:
    found = {}
    for line in item.text.splitlines():
        row = re.fullmatch(r"([^/]+)/([^/]+)/([^/ ]+) (\S*)", line)
        if not row:
            raise ParseError("a container's name in it is malformed")
        found[row[1], row[2], row[3]] = Fact(CpuSet.parse(row[4]), Evidence(item.path, None, line))
    return found


def _cpus(numbers: list[int]) -> CpuSet:
    return CpuSet.parse(",".join(map(str, numbers)))
