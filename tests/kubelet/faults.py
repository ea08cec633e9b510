"""Faults and loads in the guest. Each is a context manager that undoes what it did."""

from contextlib import ExitStack, contextmanager
from shlex import quote
from typing import NamedTuple

from tests.kubelet.cluster import SPIN, pod_spec
from tests.support.tools import eventually

PLATFORM_CPUS = "0-1"


class Container(NamedTuple):
    id: str
    cgroup: str


@contextmanager
def running(guest, cluster, namespace, name, spec):
    with cluster.pod(namespace, name, spec) as status:
        identity = status["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        yield Container(identity, guest.run(f"find /sys/fs/cgroup -type d -name '*{identity}*'").strip())


def wait_for_shared_pool(guest, cpus):
    """Kubelet resizes the running containers up to ten seconds after it changes its state file."""
    files = "/sys/fs/cgroup/kubepods.slice/kubepods-besteffort.slice/*/*.scope/cpuset.cpus"
    eventually(lambda: set(guest.run(f"cat {files}").split()) == {cpus}, 200)


@contextmanager
def pinned_pod(guest, cluster, spec=None):
    """telco/du, by default with one busy thread. It gets CPUs 4-5, on NUMA node 1."""
    with running(guest, cluster, "telco", "du", spec or pod_spec("2", SPIN)) as container:
        wait_for_shared_pool(guest, "6-7")
        yield container
    wait_for_shared_pool(guest, "4-7")


@contextmanager
def rewritten(guest, path, value, afterwards):
    guest.write(path, value)
    try:
        yield
    finally:
        guest.write(path, afterwards)


@contextmanager
def busy_service(guest, name, cpus, percent, script=SPIN):
    """A systemd unit that takes a share of one CPU. Yields its cgroup."""
    limits = f"-p CPUAffinity={cpus} -p CPUQuota={percent}%"
    guest.run(f"systemd-run --collect --unit {name} {limits} /bin/sh -c {quote(script)}")
    try:
        yield f"/sys/fs/cgroup/system.slice/{name}.service"
    finally:
        guest.run(f"systemctl stop {name}")


@contextmanager
def moved(guest, pid, cpus, afterwards):
    guest.run(f"taskset -pc {cpus} {pid}")
    try:
        yield
    finally:
        guest.run(f"taskset -pc {afterwards} {pid}")


def busy_pod_on_platform(guest, cluster):
    return busy_pod_on(guest, cluster, PLATFORM_CPUS)


@contextmanager
def busy_pod_on(guest, cluster, cpus):
    """monitor/logstash, with one busy thread and a rewritten cpuset. Yields its cgroup."""
    with running(guest, cluster, "monitor", "logstash", pod_spec(script=SPIN)) as container:
        # Kubelet writes the cpuset once more after the start, which would undo this.
        updated = f"grep 'UpdateContainerResources.*{container.id}.*returns' /var/log/daemon.log"
        eventually(lambda: guest.run(updated), 200)
        guest.write(f"{container.cgroup}/cpuset.cpus", cpus)
        yield container.cgroup


@contextmanager
def throttled(guest, container):
    """Kubelet 1.33 and later give a pinned container no quota, so one is written: a fifth of a CPU."""
    with rewritten(guest, f"{container.cgroup}/cpu.max", "20000 100000", "max"):
        eventually(lambda: int(guest.run(f"grep nr_throttled {container.cgroup}/cpu.stat").split()[1]) >= 50, 200)
        yield


def remote_memory(guest, container):
    return rewritten(guest, f"{container.cgroup}/cpuset.mems", "0", "0-1")


def refused_pod(cluster):
    """telco/odd asks for half a core, which full-pcpus-only refuses. Yields its status."""
    return cluster.pod("telco", "odd", pod_spec("1"), "Failed")


@contextmanager
def all_at_once(guest, cluster):
    """telco/du is throttled, has remote memory and an intruder; a pod is on the platform CPUs; a pod was refused."""
    with ExitStack() as stack:
        du = stack.enter_context(pinned_pod(guest, cluster))
        stack.enter_context(refused_pod(cluster))
        stack.enter_context(busy_service(guest, "poller", "5", 30))
        stack.enter_context(throttled(guest, du))
        stack.enter_context(remote_memory(guest, du))
        stack.enter_context(busy_pod_on_platform(guest, cluster))
        yield
