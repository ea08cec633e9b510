"""What disturbs a pinned container, and the healthy things that look like it."""

import json

import pytest

import cpuaudit
from cpuaudit.parsers import counters
from tests.support.hosts import Container, Host
from tests.support.kernel import LOW_LATENCY, cgroup_file, interrupt, kernel_thread, process, service, throttling

C = Container
DU = C("ran/du-0", entry="4-7", limit="4")
L1 = C("ran/l1-0", request="2", isolcpus="14-15", entry="14-15")
WEB = C("shop/web-0")
NO_INTERRUPTS = C("ran/du-0", entry="4-7", limit="4", annotations={"irq-load-balancing.crio.io": "disable"})
STOCK = {"release": None}
CRIO = {**STOCK, "runtime": "crio", "cgroup_version": 2, "driver": "systemd"}
OPENSHIFT = {"etc/kubernetes/openshift-workload-pinning": '{"management": {"cpuset": "0-1"}}'}
CONFINED = {"etc/systemd/system.conf": "[Manager]\nCPUAffinity=0 1\n"}


@pytest.fixture
def found(tmp_path):
    """The findings of one rule, which must have run."""

    def run(rule, host, more_objects=()):
        (tmp_path / "api.json").write_text(
            json.dumps({"kind": "List", "items": [*host.objects()["items"], *more_objects]})
        )
        (result,) = cpuaudit.scan(host.write(tmp_path / "host"), kube_json=[tmp_path / "api.json"]).hosts
        assert [each.reason for each in result.skipped if each.rule == rule] == []
        return [each for each in result.findings if each.rule == rule]

    return run


def ran(files):
    return Host([DU, L1, WEB], isolated="14-15", files=files)


def members(finding):
    return [each.name for each in finding.members]


def queues(name, allowed=range(16)):
    """A device with an interrupt for each of these lists of CPUs."""
    lists = enumerate(map(str, allowed))
    each = (interrupt(100 + n, name.format(n), cpus.partition("-")[0], cpus) for n, cpus in lists)
    return {path: text for files in each for path, text in files.items()}


INTRUDERS = {
    "a NIC's queue for each CPU": (ran(queues("ice-ens1f0-TxRx-{}")), "l1-0", "14-15", ["TxRx-14", "TxRx-15"]),
    "queues on only some CPUs": (ran(queues("qla2xxx{}", [0, 1, 14])), "l1-0", "14", ["qla2xxx2"]),
    "a process": (ran(process(500, "stress-ng", "5")), "du-0", "5", ["stress-ng"]),
    "one thread of a service": (ran(service(500, "ptp4l", "0-1", "6")), "du-0", "6", ["ptp4l (ptp4l.service)"]),
    "a driver's thread": (ran(kernel_thread(500, "ice-ptp-0000:51", "7")), "du-0", "7", ["kernel thread ice-ptp"]),
    "an interrupt on isolated CPUs": (ran(interrupt(201, "ice-TxRx-3", "15")), "l1-0", "15", ["ice-TxRx-3"]),
    "one that is about to move there": (ran(interrupt(201, "ice-TxRx-3", "0", "14")), "l1-0", "14", ["ice-TxRx-3"]),
    "one that may go nowhere else": (ran(interrupt(201, "ice-TxRx-3", allowed="14")), "l1-0", "14", ["ice-TxRx-3"]),
    "one that the pod asked to be spared": (
        Host([NO_INTERRUPTS], **CRIO, files=interrupt(201, "ice-TxRx-3", "4")),
        *("du-0", "4", ["ice-TxRx-3"]),
    ),
    "several": (
        ran({**process(500, "stress-ng", "14"), **interrupt(201, "ice-TxRx-3", "15")}),
        *("l1-0", "14-15", ["stress-ng", "ice-TxRx-3"]),
    ),
}
NO_INTRUDERS = {
    "per-CPU kernel threads": {
        path: text
        for pid, name in enumerate(("ksoftirqd/5", "kworker/5:1H", "migration/5", "rcuc/5", "idle_inject/5"), 500)
        for path, text in kernel_thread(pid, name, "5").items()
    },
    "a workqueue's rescuer": {
        path: text.replace("PPid", "State:\tI (idle)\nPPid")
        for path, text in kernel_thread(11, "mm_percpu_wq", "4").items()
    },
    "a NUMA node's kernel thread": kernel_thread(500, "kswapd0", "0-7"),
    "a process that may run anywhere": service(500, "sshd", "0-15"),
    "managed interrupts": {**interrupt(60, "nvme0q15", "14"), **interrupt(61, "virtio1-req.3", "15")},
    "any driver's queue for each CPU": queues("lpfc:{}"),
    "fewer managed queues than CPUs": queues("hisi_sas_v3_hw cq", ["0-7", "8-13", "14-15"]),
    "a managed interrupt's thread": {**interrupt(60, "nvme0q15", "14"), **kernel_thread(500, "irq/60-nvme0q15", "14")},
    "an interrupt on CPUs that are only exclusive": interrupt(201, "ice-TxRx-3", "5"),
    "an idle interrupt that was moved away, and has not fired since": interrupt(1, "i8042", "15", "0-1"),
    "an interrupt that is allowed everywhere": interrupt(201, "ice-TxRx-3"),
    "a virtual machine's own kernel threads": kernel_thread(500, "vhost-1001", "4-7"),
}


@pytest.mark.parametrize(("host", "victim", "cpus", "names"), INTRUDERS.values(), ids=INTRUDERS)
def test_an_intruder_is_named_with_its_victim(found, host, victim, cpus, names):
    (finding,) = found("exclusive-intruder", host)
    assert (finding.severity, finding.pod, str(finding.cpus)) == ("warning", victim, cpus)
    assert len(finding.members) == len(names) and all(name in each for name, each in zip(names, members(finding)))
    assert all(name in finding.message for name in names)


@pytest.mark.parametrize(
    "name", ["em1-{}", "p1p1-{}", "data0-{}", "oam0-{}", "ib0-{}", "0000:3b:00.0-{}", "irdma-ceq-{}", "bnxt_re-nq-{}"]
)
def test_a_nics_queue_for_each_cpu_can_be_moved(found, name):
    (finding,) = found("exclusive-intruder", ran(queues(name)))
    assert str(finding.cpus) == "14-15"


@pytest.mark.parametrize("files", NO_INTRUDERS.values(), ids=NO_INTRUDERS)
def test_no_intruder(found, files):
    assert found("exclusive-intruder", ran(files)) == []


@pytest.mark.parametrize(
    ("value", "runtime", "protected"),
    [
        ("disable", "crio", "4-7"),
        ("true", "crio", "4-7"),
        ("housekeeping", "crio", "6-7"),
        ("enable", "crio", None),
        ("disable", "containerd", None),
    ],
)
@pytest.mark.parametrize("key", ["irq-load-balancing.crio.io", "irq-load-balancing.crio.io/main"])
def test_the_annotation_for_interrupts_counts_as_crio_reads_it(found, key, value, runtime, protected):
    du = C("ran/du-0", entry="4-7", limit="4", annotations={key: value})
    host = Host([du], **{**CRIO, "runtime": runtime}, files=queues("ice-TxRx-{}"))
    assert [str(each.cpus) for each in found("exclusive-intruder", host)] == ([protected] if protected else [])


def test_an_application_that_pins_its_own_threads_beside_a_vswitch_is_healthy(tmp_path):
    du = C("ran/du-0", entry="4-7", limit="4", threads=["4", "5", "6", "7"])
    files = {**service(500, "ovs-vswitchd", "0-1", "2", "3"), **service(600, "containerd", "0-1")}
    report = cpuaudit.scan(Host([du, WEB], reserved="0-3", files=files).write(tmp_path / "host"))
    assert [each.rule for each in report.findings if each.severity != "info"] == []


def test_all_host_work_on_exclusive_cpus_is_listed(found):
    files = {path: text for n in range(40) for path, text in process(500 + n, f"agent{n}", "0-15").items()}
    (finding,) = found("host-work-on-exclusive", ran(files))
    assert set(members(finding)) == {f"agent{n}" for n in range(40)}


@pytest.mark.parametrize("cgroup_version", [1, 2])
@pytest.mark.parametrize(
    ("container", "own", "pods", "expected"),
    [
        pytest.param(DU, (2100, 5000), None, "its CFS quota throttled it in 42%", id="its own"),
        pytest.param(L1, (2100, 5000), None, "42%", id="isolated"),
        pytest.param(DU, None, (500, 5000), "its pod's CFS quota throttled it in 10%", id="its pod's alone"),
        pytest.param(DU, (0, 5000), (500, 5000), "its pod's", id="its pod's, with a sidecar"),
        pytest.param(DU, (2100, 5000), (2100, 5000), "42%", id="both, told once"),
        pytest.param(DU, (0, 5000), (0, 5000), None, id="never"),
        pytest.param(DU, (5, 12), None, None, id="as it started"),
        pytest.param(DU, (0, 13), (37, 124), None, id="its sandbox, before it started"),
        pytest.param(DU, (30, 5_000_000), None, None, id="long ago"),
        pytest.param(WEB, (2100, 5000), None, None, id="in the shared pool"),
    ],
)
def test_throttling(found, cgroup_version, container, own, pods, expected):
    host = Host([DU, L1, WEB], isolated="14-15", cgroup_version=cgroup_version)
    host.files = throttling(host, container, *(own or (0, 0)), has_quota=bool(own))
    host.files.update(throttling(host, container, *pods, of_pod=True) if pods else {})
    findings = found("cpu-throttled", host)
    assert [each.pod for each in findings] == ([container.pod_name] if expected else [])
    assert all(expected in each.message for each in findings)


def test_a_quota_that_has_been_lifted_is_history(found):
    host = Host([DU])
    host.files = throttling(host, DU, 2100, 5000, has_quota=False)
    assert found("cpu-throttled", host) == []


@pytest.mark.parametrize("name", ["cpuset.effective_mems", "cpuset.mems.effective"], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("entry", "mems", "with_memory", "is_remote"),
    [
        pytest.param("8-9", "0", "0-1", True, id="the other node"),
        pytest.param("7-8", "0", "0-1", True, id="one of its two nodes"),
        pytest.param("8-9", "1", "0-1", False, id="its own node"),
        pytest.param("8-9", "0-1", "0-1", False, id="every node"),
        pytest.param("8-9", "0", "0", False, id="its node has no memory"),
        pytest.param(None, "0", "0-1", False, id="a shared pool across both"),
    ],
)
def test_remote_memory(found, name, entry, mems, with_memory, is_remote):
    container = C("ran/du-0", entry=entry, limit=entry and "2")
    host = Host([container], cgroup_version=2 if name.endswith(".effective") else 1)
    host.files = {**cgroup_file(host, container, name, mems), "sys/devices/system/node/has_memory": with_memory}
    assert [each.pod for each in found("remote-memory", host)] == ["du-0"] * is_remote


@pytest.mark.parametrize(
    ("runtime", "masks", "heirs"),
    [
        pytest.param("0-3", ["0-3", "0-3"], ["web-0", "web-1"], id="all"),
        pytest.param("0-3", ["0-3", "0-3", None], ["web-0", "web-1"], id="those from before an upgrade"),
        pytest.param("0-3", [None, None], [], id="the runtime resets it"),
        pytest.param("0-3", ["0-3", None, None], [], id="one has pinned itself"),
        pytest.param("0-3", ["8", "9"], [], id="each has pinned itself"),
        pytest.param("0-15", [None, None], [], id="the runtime is not confined"),
    ],
)
def test_an_inherited_mask(found, runtime, masks, heirs):
    containers = [C(f"shop/web-{n}", threads=mask and [mask]) for n, mask in enumerate(masks)]
    findings = found("inherited-mask", Host([DU, *containers], **STOCK, files=service(500, "containerd", runtime)))
    assert [[each.pod for each in finding.members] for finding in findings] == ([heirs] if heirs else [])
    assert all("cannot use CPUs 8-15" in each.message for each in findings)


STRAY = service(500, "sysinv-agent", "0-15")
SERVICES = {
    "StarlingX": ({}, STRAY, ["sysinv-agent"]),
    "one thread": ({}, service(500, "collectd", "0-1", "9"), ["collectd"]),
    "OpenShift": ({**CRIO, "pool": "2-15"}, {**OPENSHIFT, **STRAY}, ["sysinv-agent"]),
    "CPUAffinity": (STOCK, {**CONFINED, **STRAY}, ["sysinv-agent"]),
    "within a wider CPUAffinity": (
        STOCK,
        {"etc/systemd/system.conf.d/cpus.conf": "CPUAffinity=0-3\n", **service(500, "sshd", "0-3")},
        [],
    ),
    "a host that confines nothing": (STOCK, {"etc/systemd/system.conf": "#CPUAffinity=1 2\n", **STRAY}, []),
    "on the platform CPUs": ({}, service(500, "sysinv-agent", "0-1"), []),
    "a vswitch": ({}, service(500, "ovs-vswitchd", "0-1", "8", "9"), []),
    "a virtual machine": ({}, process(500, "qemu-system-x86", "8-9", cgroup="/machine.slice/qemu-1.scope"), []),
    "a login session": ({}, process(500, "bash", "0-15"), []),
    "a kernel thread": ({}, kernel_thread(500, "kswapd1", "8-15"), []),
}


@pytest.mark.parametrize(("settings", "files", "strays"), SERVICES.values(), ids=SERVICES)
def test_services_off_the_platform(found, settings, files, strays):
    findings = found("host-off-platform", Host([WEB], **settings, files=files))
    assert list(map(members, findings)) == ([strays] if strays else [])


ALLOCATE = "Pod was rejected: Allocate failed due to {}, which is unexpected"
REFUSALS = {
    "cores": ("SMTAlignmentError", "SMT Alignment Error: requested 3 cpus not multiple cpus per core = 2", True),
    "topology": ("TopologyAffinityError", "Resources cannot be allocated with Topology locality", True),
    "too few": ("UnexpectedAdmissionError", ALLOCATE.format("not enough cpus available to satisfy request"), True),
    "a device": ("UnexpectedAdmissionError", ALLOCATE.format("no healthy devices present"), False),
    "an eviction": ("Evicted", "The node was low on resource: memory.", False),
}


@pytest.mark.parametrize(("reason", "message", "is_for_cpus"), REFUSALS.values(), ids=REFUSALS)
def test_a_refused_pod(found, reason, message, is_for_cpus):
    (pod,) = Host([C("media/mix-0", limit="3", state="pending")]).pod_objects()
    pod["status"] = {"phase": "Failed", "reason": reason, "message": message}
    findings = found("admission-refused", Host([DU]), [pod])
    assert [each.pod for each in findings] == ["mix-0"] * is_for_cpus
    assert all("asked for 3 CPUs; 10 are free now (2 on NUMA node 0, 8 on" in each.message for each in findings)
    pod["spec"]["nodeName"] = "another"
    assert found("admission-refused", Host([DU]), [pod]) == []


@pytest.mark.parametrize(("entry", "pods"), [("14-15", ["enc-0"]), ("13-14", ["enc-0"]), ("14", []), ("4-5", [])])
def test_a_stock_kubelet_hands_out_isolated_cpus(found, entry, pods):
    host = Host([C("video/enc-0", entry=entry, limit="2" if "-" in entry else "1")], **STOCK, isolated="14-15")
    assert [each.pod for each in found("isolated-cpu-misuse", host) if each.pod] == pods


def test_an_openshift_pod_without_its_annotation(found):
    containers = [C("openshift-dns/dns-0"), C("openshift-operators/added-0"), WEB]
    host = Host(containers, **CRIO, pool="2-15", files=OPENSHIFT)
    assert [each.pod for each in found("platform-off-platform", host)] == ["dns-0"]


@pytest.mark.parametrize(("uptime", "is_judged"), [("300.1 900.0", False), ("7300.5 9000.0", True)])
def test_a_host_is_excused_only_while_it_may_be_booting(judge, uptime, is_judged):
    files = {**STRAY, **service(600, "affine-tasks.sh", "0-1"), "proc/uptime": uptime}
    (host,) = judge(Host([WEB], files=files)).hosts
    stuck = [each.message.rpartition("; ")[2] for each in host.findings]
    skipped = [each.reason for each in host.skipped if each.rule == "host-off-platform"]
    assert stuck == (["affine-tasks.sh has not ended, 2 hours after the boot"] if is_judged else [])
    assert skipped == ([] if is_judged else ["affine-tasks.sh is running, so the host may still be booting"])


def test_without_its_uptime_a_host_is_not_excused_in_silence(judge):
    report = judge(Host([WEB], files={**STRAY, **service(600, "affine-tasks.sh", "0-1")}))
    (host,) = report.hosts
    assert (host.findings, host.run_of("host-off-platform").outcome) == ([], "partial")
    assert [gap.rpartition("; ")[2] for gap in host.gaps] == [
        "that is right only while the host boots, so add /proc/uptime"
    ]
    compared = cpuaudit.compare(judge(Host([WEB], files=STRAY)), report)
    assert [each.change for each in compared.findings] == ["unchecked"]


@pytest.mark.parametrize(
    ("printed", "seconds"),
    [("up 5 min,", "300"), ("up  3:02,", "10920"), ("up 9 days,  3:02,", "788520"), ("up 1 day, 4 min,", "86640")],
)
def test_a_bundles_uptime(printed, seconds):
    assert counters.redact_uptime(f" 10:15:00 {printed}  1 user,  load average: 1.00, 1.00, 1.00") == seconds


@pytest.mark.parametrize(
    ("files", "name", "mask", "severities"),
    [
        (LOW_LATENCY, "kswapd0", "0-7", ["warning"]),
        (LOW_LATENCY, "kcompactd1", "8-15", ["info"]),
        (LOW_LATENCY, "kswapd0", "0-1", []),
        (LOW_LATENCY, "kswapd0", "4", []),  # an exclusive-intruder
        (LOW_LATENCY, "kauditd", "0-15", []),
        ({}, "kswapd0", "0-7", []),
    ],
)
def test_on_a_low_latency_host_the_memory_threads_belong_on_the_platform(found, files, name, mask, severities):
    findings = found("reclaim-on-exclusive", ran({**files, **kernel_thread(90, name, mask)}))
    assert [(each.severity, members(each)) for each in findings] == [(severity, [name]) for severity in severities]
    assert all(len(each.victims) == 1 for each in findings)
