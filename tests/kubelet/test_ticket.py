"""`who --pod` on a real kernel: a quiet pod gets "Nothing disturbs", and each disturbance is named first."""

import re
from contextlib import contextmanager

import pytest

from tests.kubelet import device_plugin, faults
from tests.kubelet.cluster import SPIN, pod_spec
from tests.kubelet.operator import Operator
from tests.kubelet.shares import TOLERANCE, who_and_rates
from tests.support.command import problems
from tests.support.hosts import SECRET

pytestmark = pytest.mark.kubelet

POD = ("--pod", "telco/du")
RNG_INTERRUPT = "$(dirname /proc/irq/*/virtio1-input)"


@pytest.fixture(scope="module", autouse=True)
def _host_on_the_platform(guest):
    """As on a tuned host. Otherwise kubelet and sshd now and then do disturb the pod."""

    def allow(cpus):
        services = "$(systemctl list-units --type=service --state=running --plain --no-legend | cut -d' ' -f1)"
        units = f"user.slice init.scope {services}"
        guest.run(f"for unit in {units}; do systemctl set-property --runtime $unit AllowedCPUs={cpus}; done")

    allow(faults.PLATFORM_CPUS)
    yield
    allow("0-7")


def lines_of(found, status):
    return {line["check"]: line for line in found["checklist"] if line["status"] == status}


def ask(guest, **counters):
    """The answer, and by the kernel, how fast each of some counters went up in the same seconds."""
    found, rates = who_and_rates(guest, counters, *POD)
    print(f"\n{found['answer']}\nthe kernel: {rates}")
    return found, rates


def cpu_time(cgroup):
    return f"awk '/usage_usec/ {{print $2 / 1e6}}' {cgroup}/cpu.stat"


def waiting(container):
    """Of the thread that is its container's first."""
    return f"awk '{{print $2 / 1e9}}' /proc/$(head -n 1 {container.cgroup}/cgroup.procs)/schedstat"


def percent_in(text):
    return float(re.search(r"([\d.]+)%", text)[1])


def assert_near(text, rate):
    assert percent_in(text) == pytest.approx(100 * rate, abs=TOLERANCE)


@pytest.fixture(scope="class")
def du(guest, cluster):
    with faults.pinned_pod(guest, cluster) as container:
        guest.run(f"taskset -pc 4 $(cat {container.cgroup}/cgroup.procs)")
        yield container


class TestOneBusyThread:
    def test_nothing_disturbs_it_while_the_platform_is_busy(self, guest, du):
        with faults.busy_service(guest, "backup", faults.PLATFORM_CPUS, 30, "while :; do /bin/true; done"):
            found, rates = ask(guest, waiting=waiting(du))
        assert (found["answer"], found["verdict"]) == ("Nothing disturbs telco/du", "ok")
        assert len(lines_of(found, "ok")) == len(found["checklist"]) == 14 and rates["waiting"] < 0.01
        assert [each["value"] for each in found["tuning"]] == ["no", "no", "no", None]

    def test_a_host_process(self, guest, du):
        with faults.busy_service(guest, "poller", "4", 30) as poller:
            found, rates = ask(guest, poller=cpu_time(poller), waiting=waiting(du))
            pid = guest.run(f"cat {poller}/cgroup.procs").strip()
        assert found["answer"].startswith(f"telco/du is disturbed: poller.service (sh, PID {pid}) took ")
        assert list(lines_of(found, "not ok")) == ["processes", "waiting"]
        assert_near(found["answer"], rates["poller"])
        assert_near(lines_of(found, "not ok")["waiting"]["value"], rates["waiting"])
        assert (found["who"][0]["name"], found["who"][0]["misplaced"]) == ("poller.service", "exclusive-intruder")

    def test_children_that_pin_themselves_and_exit(self, guest, du):
        script = "while :; do taskset -c 5 timeout 0.8 sh -c 'while :; do :; done'; done"
        with faults.busy_service(guest, "nightly", faults.PLATFORM_CPUS, 100, script):
            found, rates = ask(guest, nightly="awk '/^cpu5/ {print ($2 + $3 + $4) / 100}' /proc/stat")
        assert found["answer"].startswith("telco/du is disturbed: short-lived processes of nightly.service ")
        assert_near(found["answer"], rates["nightly"])

    def test_another_container(self, guest, cluster, du):
        with faults.busy_pod_on(guest, cluster, "5") as other:
            found, rates = ask(guest, other=cpu_time(other))
        assert found["answer"].startswith("telco/du is disturbed: container monitor/logstash/main took ")
        assert lines_of(found, "not ok")["containers"]["rules"] == ["exclusive-overlap"]
        assert_near(found["answer"], rates["other"])

    def test_an_interrupt(self, guest, du):
        reads = "while :; do dd if=/dev/hwrng of=/dev/null bs=64 count=40 2>&-; sleep 0.5; done"
        count = "awk '/virtio1-input/ {print $7}' /proc/interrupts"  # on CPU 5
        with routed(guest, "5"), faults.busy_service(guest, "keys", faults.PLATFORM_CPUS, 50, reads):
            found, rates = ask(guest, fired=count)
        rate = re.fullmatch(
            r"telco/du is disturbed: interrupt \d+ \(virtio1-input\) fired (\d+)/s on CPU 5", found["answer"]
        )
        assert rate and int(rate[1]) == pytest.approx(rates["fired"], rel=0.25)

    def test_a_kernel_thread(self, guest, du):
        pid = guest.run("pgrep -x kauditd").strip()
        with faults.moved(guest, pid, "5", afterwards="0-7"):
            found, _ = ask(guest)
        assert found["answer"].startswith(f"telco/du can be disturbed: kernel thread kauditd (PID {pid}) ")

    def test_kswapd_on_a_low_latency_host_and_its_remedy(self, guest, cluster, du, tmp_path):
        operator, title = Operator(guest, cluster, tmp_path), "The kernel's memory threads are not confined"
        guest.write("/etc/platform/platform.conf", "nodetype=worker\nsubfunction=worker,lowlatency\n")
        try:
            found, _ = ask(guest)
            (fault,) = (fault for name, fault in operator.faults().items() if name.startswith(title))
            operator.follow(fault)
            mended, _ = ask(guest)
        finally:
            guest.run(
                "rm -r /etc/platform; for p in $(pgrep '^k(swapd|compactd|sm|huge)'); do taskset -pc 0-7 $p; done"
            )
        assert found["answer"].startswith("telco/du can be disturbed: kernel thread k") and "kswapd1" in found["answer"]
        assert mended["answer"] == "Nothing disturbs telco/du"

    def test_memory_on_another_numa_node(self, guest, du):
        with faults.remote_memory(guest, du):
            found, _ = ask(guest)
        assert found["answer"].startswith("telco/du is denied local memory: it runs on NUMA node 1, and may use only")

    def test_a_quota(self, guest, du):
        def counter(name):
            return f"awk '/{name}/ {{print $2}}' {du.cgroup}/cpu.stat"

        with faults.throttled(guest, du):
            found, rates = ask(guest, throttled=counter("nr_throttled"), periods=counter("nr_periods"))
        assert found["answer"].startswith("telco/du is throttled: a CFS quota stopped it in ")
        assert_near(found["answer"], rates["throttled"] / rates["periods"])

    def test_a_rewritten_cpuset(self, guest, du):
        with faults.rewritten(guest, f"{du.cgroup}/cpuset.cpus", faults.PLATFORM_CPUS, "4-5"):
            found, _ = ask(guest)
        assert found["answer"].startswith("telco/du is misplaced: its cgroup is confined to platform CPUs 0-1; ")
        assert "kubelet's entry says 4-5" in found["answer"]


@contextmanager
def routed(guest, cpus):
    guest.run(f"echo {cpus} > {RNG_INTERRUPT}/smp_affinity_list")
    try:
        yield
    finally:
        guest.run(f"echo 0-7 > {RNG_INTERRUPT}/smp_affinity_list")


def test_its_own_exec_probe(guest, cluster):
    spec = pod_spec("2", f"exec taskset -c 4 sh -c '{SPIN}'")
    probe = ["taskset", "-c", "4", "sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done"]
    spec["containers"][0]["readinessProbe"] = {"exec": {"command": probe}, "periodSeconds": 2, "timeoutSeconds": 30}
    with faults.pinned_pod(guest, cluster, spec) as du:
        found, rates = ask(guest, waiting=waiting(du))
    assert found["answer"].startswith("telco/du waits for its CPUs: ") and "such as exec probes" in found["answer"]
    assert_near(found["answer"], rates["waiting"])


@pytest.mark.parametrize(("numa_node", "is_remote"), [(0, True), (1, False), (None, False)])
def test_a_device_from_a_real_plugin(guest, cluster, numa_node, is_remote):
    resource, spec = f"example.com/gpu-{numa_node}".lower(), pod_spec("2", SPIN)
    spec["containers"][0]["resources"]["limits"][resource] = "1"
    with (
        device_plugin.offering(guest, cluster, resource, {"GPU-1": numa_node}),
        faults.pinned_pod(guest, cluster, spec),
    ):
        found, _ = ask(guest)
        scanned = guest.audit("scan", "-f", "json")
    assert SECRET not in scanned.stdout
    assert problems(scanned.host) == ["warning remote-device telco/du"] * is_remote
    remote = (
        f"telco/du has a device on another NUMA node: device {resource} GPU-1 is on NUMA node 0, but it has CPUs 4-5 "
        "on NUMA node 1; the default topology manager policy, none, allows that"
    )
    assert found["answer"] == (remote if is_remote else "Nothing disturbs telco/du")
