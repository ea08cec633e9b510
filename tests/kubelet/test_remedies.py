"""Each test causes a fault, runs the commands that cpuaudit prints for it, and scans again."""

import json
from contextlib import contextmanager

import pytest

from tests.kubelet import faults
from tests.kubelet.cluster import pod_spec
from tests.kubelet.operator import Operator
from tests.support.tools import eventually

pytestmark = pytest.mark.kubelet

PODS = "/sys/fs/cgroup/kubepods.slice"
CONFIG = "/var/lib/kubelet/config.yaml"
STATE = "/var/lib/kubelet/cpu_manager_state"
REWRITTEN = "Something other than kubelet has written containers' cpusets"
STALE_STATE = "Kubelet's state file is damaged or out of date"


@pytest.fixture
def operator(guest, cluster, tmp_path):
    yield Operator(guest, cluster, tmp_path)
    assert list(tmp_path.iterdir()) == []  # no saved manifest is left behind
    cluster.wait_for("telco", "upf")
    cluster.wait_for("shop", "web")


@pytest.fixture
def use_policy(operator, tmp_path_factory):
    def use(text):
        path = tmp_path_factory.mktemp("policy") / "policy.yaml"
        path.write_text(text)
        operator.options += ("--policy", path)

    return use


def cgroup_of(guest, cluster, namespace, name):
    identity = cluster.wait_for(namespace, name)["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    return guest.run(f"find /sys/fs/cgroup -type d -name '*{identity}*'").strip()


def edit_config(guest, **changes):
    config = {**json.loads(guest.run(f"cat {CONFIG}")), **changes}
    guest.write(CONFIG, json.dumps({key: value for key, value in config.items() if value is not None}, indent=1))


def restart_and_be_refused(guest):
    refusals = "grep -cE 'start cpu manager error|Failed to initialize cpu manager' /var/log/daemon.log || true"
    before = guest.run(refusals)
    guest.run("systemctl restart kubelet")
    eventually(lambda: guest.run(refusals) != before, 200)


@contextmanager
def settings_restored(guest, cluster):
    """Afterwards kubelet has its usual settings again, and telco/upf its usual CPUs."""
    try:
        yield
    finally:
        cluster.kubectl("-n", "telco", "delete", "pod", "upf", "--ignore-not-found")
        guest.run(f"systemctl stop kubelet; rm -f {STATE} {CONFIG}.old")
        guest.restart_kubelet("0-1")
        cluster.add_pod("telco", "upf", pod_spec("2"))
        cluster.wait_for("telco", "upf")
        faults.wait_for_shared_pool(guest, "4-7")


@contextmanager
def deployment(cluster, namespace, name, spec, *, starts=True):
    cluster.start_controllers("deployment,replicaset")
    labels = {"app": name}
    manifest = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    try:
        if starts:
            cluster.kubectl("-n", namespace, "rollout", "status", f"deployment/{name}")
        yield
    finally:
        cluster.kubectl("-n", namespace, "delete", "deployment,replicaset", "--all")
        cluster.kubectl("-n", namespace, "delete", "pod", "-l", f"app={name}")


def test_a_rewritten_cgroup(guest, cluster, operator):
    def stays_rewritten():
        guest.write(f"{cgroup_of(guest, cluster, 'telco', 'upf')}/cpuset.cpus", "0-1")
        return operator.faults()

    eventually(stays_rewritten, 200)  # a kubelet that has just started writes every cpuset once
    operator.mends(REWRITTEN)


def test_a_rewritten_cgroup_while_kubelet_would_not_start_again(guest, cluster, operator):
    guest.write(f"{cgroup_of(guest, cluster, 'telco', 'upf')}/cpuset.cpus", "0-1")
    guest.configure_kubelet("0-1,7")
    kubelet = guest.run("pgrep -x kubelet")
    operator.follow(operator.faults()[REWRITTEN])
    assert guest.run("pgrep -x kubelet") == kubelet
    assert REWRITTEN not in operator.faults()
    guest.configure_kubelet("0-1")
    operator.proves()


def test_a_narrow_root_cgroup(guest, operator):
    guest.run("systemctl set-property --runtime kubepods.slice AllowedCPUs=0-1")
    operator.mends("The pods' root cgroup lacks CPUs that they need")


def test_a_narrow_cgroup_of_a_pod(guest, cluster, operator):
    guest.write(f"{cgroup_of(guest, cluster, 'shop', 'web').rpartition('/')[0]}/cpuset.cpus", "0-1")
    operator.mends("The cgroup of a pod lacks CPUs that its containers need")


def test_the_cpuset_controller_turned_off(guest, cluster, operator):
    guest.write(f"{cgroup_of(guest, cluster, 'telco', 'upf').rpartition('/')[0]}/cgroup.subtree_control", "-cpuset")
    operator.mends("The cpuset controller is off above the containers")


def test_a_cpu_that_went_offline(guest, operator):
    guest.write("/sys/devices/system/cpu/cpu3/online", "0")
    operator.mends("CPUs that kubelet counts on are offline")


def test_a_stopped_kubelet(guest, operator):
    guest.run("systemctl stop kubelet")
    operator.mends("Kubelet has stopped")


def test_a_host_process_on_an_exclusive_cpu(guest, operator):
    with faults.busy_service(guest, "poller", "3", 10):
        operator.mends("Something has pinned sh (poller.service) to CPUs that are meant for pods")


def test_an_interrupt_on_an_isolated_cpu(guest, operator):
    # Only a reboot would really isolate it.
    isolated, title = (
        "/sys/devices/system/cpu/isolated",
        "Interrupts are routed to CPUs that containers have to themselves",
    )
    number = guest.run("grep -m1 'virtio.*-input' /proc/interrupts").split(":")[0].strip()
    guest.run(f"echo 2-3 > /run/isolated && mount --bind /run/isolated {isolated}")
    try:
        guest.write(f"/proc/irq/{number}/smp_affinity_list", "3")
        operator.follow(operator.faults()[title])
        assert title not in operator.faults()
    finally:
        guest.run(f"umount {isolated}")
    operator.proves()


def test_a_quota_and_remote_memory(guest, cluster, operator):
    with faults.pinned_pod(guest, cluster) as du, faults.throttled(guest, du), faults.remote_memory(guest, du):
        operator.mends(
            "Containers' cpuset.mems leave out their own NUMA node",
            "A CFS quota throttles telco/du, which has CPUs of its own",
        )


def test_a_refused_pod_with_no_owner_is_resized_and_not_lost(guest, cluster, operator):
    with faults.refused_pod(cluster):
        operator.mends("Kubelet cannot grant the CPU request of telco/odd")
        cluster.wait_for("telco", "odd")
    faults.wait_for_shared_pool(guest, "4-7")


def test_a_deployment_whose_pods_are_refused_is_resized(guest, cluster, operator):
    with deployment(cluster, "telco", "odd", pod_spec("1"), starts=False):
        eventually(lambda: "SMTAlignmentError" in cluster.kubectl("-n", "telco", "get", "pods"), 200)
        operator.mends("Kubelet cannot grant the CPU request of telco/odd")
    faults.wait_for_shared_pool(guest, "4-7")


def test_the_policy_none_under_pods_with_and_without_an_owner(guest, cluster, operator, use_policy):
    use_policy("pinned_workloads: [telco/upf, telco/cu]")
    with settings_restored(guest, cluster), deployment(cluster, "telco", "cu", pod_spec("2")):
        edit_config(guest, cpuManagerPolicy="none", cpuManagerPolicyOptions=None)
        guest.run(f"systemctl stop kubelet; rm {STATE}; systemctl start kubelet")
        eventually(lambda: guest.run(f"grep none {STATE}"), 200)
        operator.mends("The CPU manager's policy is none, so kubelet pins nothing")


def test_a_reservation_that_leaves_out_platform_cpus(guest, cluster, operator, use_policy):
    use_policy("platform_cpus: {controller-0: '0-1,6-7'}")
    with settings_restored(guest, cluster):
        operator.mends("Kubelet's reservation leaves out CPUs that are set aside")


def test_a_changed_reservation_before_kubelet_restarts(guest, cluster, operator):
    with settings_restored(guest, cluster):
        guest.configure_kubelet("0-1,6-7")
        operator.mends(STALE_STATE)


def test_a_corrupt_state_file_that_kubelet_has_refused(guest, cluster, operator):
    with settings_restored(guest, cluster), deployment(cluster, "telco", "cu", pod_spec("2")):
        faults.wait_for_shared_pool(guest, "6-7")  # or shop/web would be left on the new pod's CPUs, a second fault
        guest.run(f"""sed -i 's/"checksum":[0-9]*/"checksum":1/' {STATE}""")
        restart_and_be_refused(guest)
        operator.mends(STALE_STATE)


def test_a_static_policy_with_no_reservation(guest, cluster, operator):
    with settings_restored(guest, cluster):
        edit_config(guest, reservedSystemCPUs=None)
        restart_and_be_refused(guest)
        operator.mends("Kubelet's static policy has no reserved CPUs")
