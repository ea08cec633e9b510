"""More of the kernel's files, for a described host's `files`: host processes, interrupts and counters."""

import json

from tests.support.hosts import SECRET, cpus

TICKS_A_SECOND = 100
CHECKPOINT = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
LOW_LATENCY = {
    "etc/platform/platform.conf": "nodetype=controller\nsubfunction=controller,worker,lowlatency\nsw_version=22.12\n"
}


def process(pid, name, *masks, unit=None, cgroup=None, parent=1):
    """A process of the host, with one thread for each mask."""
    cgroup = cgroup or (f"/system.slice/{unit}" if unit else "/user.slice/user-0.slice/session-1.scope")

    def status(mask):
        return f"Name:\t{name}\nPPid:\t{parent}\nCpus_allowed_list:\t{mask}\n"

    return {
        f"proc/{pid}/cgroup": f"0::{cgroup}\n",
        f"proc/{pid}/status": status(masks[0]),
        **{f"proc/{pid}/task/{tid}/status": status(mask) for tid, mask in enumerate(masks, pid)},
    }


def service(pid, name, *masks):
    return process(pid, name, *masks, unit=f"{name}.service")


def runtime_without_kubelet():
    return {**service(400, "containerd", "0-1"), **process(401, "containerd-shim", "0-1")}


def kernel_thread(pid, name, mask):
    return process(pid, name, mask, cgroup="/", parent=2)


def interrupt(number, device, effective=None, allowed="0-15"):
    lists = {"smp_affinity_list": allowed, "effective_affinity_list": effective}
    return {
        f"proc/irq/{number}/{device}/.keep": "",
        **{f"proc/irq/{number}/{name}": f"{value}\n" for name, value in lists.items() if value},
    }


def cgroup_file(host, container, name, text, *, of_pod=False):
    """A file in a container's cgroup, or in its pod's."""
    path = host.cgroup_of(container, container.id)[1]
    hierarchy = "/" + name.partition(".")[0] if host.cgroup_version == 1 else ""
    return {f"sys/fs/cgroup{hierarchy}{path.rpartition('/')[0] if of_pod else path}/{name}": f"{text}\n"}


def throttling(host, container, throttled, periods, *, has_quota=True, of_pod=False):
    name, unlimited = ("cpu.cfs_quota_us", "-1") if host.cgroup_version == 1 else ("cpu.max", "max 100000")
    return {
        **cgroup_file(host, container, name, 400000 if has_quota else unlimited, of_pod=of_pod),
        **cgroup_file(host, container, "cpu.stat", f"nr_periods {periods}\nnr_throttled {throttled}", of_pod=of_pod),
    }


def task_stat(pid, name, seconds, *, tid=None, parent=1, last_cpu=0, rt_priority=0, children_seconds=0):
    """A process's stat file, and one thread's. The fields are numbered as in proc(5)."""
    times = {14: round(seconds * TICKS_A_SECOND), 16: round(children_seconds * TICKS_A_SECOND)}
    fields = {4: parent, **times, 39: last_cpu, 40: rt_priority}
    text = f"{tid or pid} ({name}) S {' '.join(str(fields.get(number, 0)) for number in range(4, 53))}\n"
    return {f"proc/{pid}/task/{tid or pid}/stat": text, **({} if tid else {f"proc/{pid}/stat": text})}


def cpu_times(host, uptime, busy):
    """/proc/stat, from the busy seconds of some CPUs."""
    ticks = {cpu: round(busy.get(cpu, 0) * TICKS_A_SECOND) for cpu in cpus(host.online)}
    rows = (f"cpu{cpu} {used} 0 0 {uptime * TICKS_A_SECOND - used} 0 0 0 0 0 0\n" for cpu, used in ticks.items())
    return {"proc/stat": "cpu  0 0 0 0 0 0 0 0 0 0\n" + "".join(rows)}


def interrupt_counts(host, counts):
    """/proc/interrupts, from each (number, device)'s count on some CPUs."""
    online = list(cpus(host.online))
    rows = (
        f"{number:4}:{''.join(f' {by_cpu.get(cpu, 0):10}' for cpu in online)}  IR-PCI-MSI 42-edge      {device}\n"
        for (number, device), by_cpu in counts.items()
    )
    return {"proc/interrupts": "     " + "".join(f"       CPU{cpu}" for cpu in online) + "\n" + "".join(rows)}


def devices(*grants):
    """Kubelet's device checkpoint, from each grant's container, resource and IDs."""
    entries = [
        {
            "PodUID": holder.uid,
            "ContainerName": holder.name,
            "ResourceName": name,
            "DeviceIDs": ids,
            "AllocResp": SECRET,
        }
        for holder, name, ids in grants
    ]
    return {CHECKPOINT: json.dumps({"Data": {"PodDeviceEntries": entries, "RegisteredDevices": {}}})}


def pci_device(address, numa_node):
    return {f"sys/bus/pci/devices/{address}/numa_node": f"{numa_node}\n"}


def l3_caches(*lists):
    files = "sys/devices/system/cpu/cpu{}/cache/index3/shared_cpu_list"
    return {files.format(cpu): f"{listed}\n" for listed in lists for cpu in cpus(listed)}


def usage(host, container, by_cpu):
    """A container's counter of CPU time, from its seconds on some CPUs."""
    if host.cgroup_version == 2:
        return cgroup_file(host, container, "cpu.stat", f"usage_usec {int(sum(by_cpu.values()) * 1e6)}")
    numbers = " ".join(str(int(by_cpu.get(cpu, 0) * 1e9)) for cpu in range(16))
    return cgroup_file(host, container, "cpuacct.usage_percpu", numbers)


def schedstat(pid, running, waiting, *, tid=None):
    return {f"proc/{pid}/task/{tid or pid}/schedstat": f"{int(running * 1e9)} {int(waiting * 1e9)} 7\n"}


def service_usage(name, seconds):
    """Under cgroup v2."""
    return {f"sys/fs/cgroup/system.slice/{name}.service/cpu.stat": f"usage_usec {int(seconds * 1e6)}\n"}
