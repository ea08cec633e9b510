"""Devices on another NUMA node, split L3 caches, and host work on a sibling thread."""

import json
import tarfile

import pytest

import cpuaudit
from tests.support import command
from tests.support.hosts import SECRET, Container, Host
from tests.support.kernel import CHECKPOINT, devices, interrupt, l3_caches, pci_device, process

DU = Container("ran/du-0", entry="4-7", limit="4")
NIC, VF = "intel.com/sriov", "0000:af:02.1"


@pytest.fixture
def scanned(tmp_path):
    return lambda host: cpuaudit.scan(host.write(tmp_path / "host")).hosts[0]


def messages(host, rule):
    assert host.run_of(rule).is_full
    return [each.message for each in host.findings if each.rule == rule]


@pytest.mark.parametrize(
    ("ids", "in_sysfs", "kubernetes", "is_remote"),
    [
        ({"1": [VF]}, None, "1.24.4", True),
        ({"0": [VF]}, None, "1.24.4", False),
        ({"-1": [VF]}, None, "1.24.4", False),
        ({"-2": [VF]}, None, "1.24.4", False),
        ({"0": [VF], "1": [VF]}, None, "1.24.4", False),
        ({"7": [VF]}, None, "1.24.4", False),  # a node with no CPUs
        ({"-1": [VF]}, 1, "1.24.4", True),
        ({"1": [VF]}, -1, "1.24.4", False),
        ([VF], 1, "1.18.1", True),
        ([VF], None, "1.18.1", False),
    ],
)
def test_a_device_is_remote_by_sysfs_or_else_by_the_checkpoint(scanned, ids, in_sysfs, kubernetes, is_remote):
    files = {**devices((DU, NIC, ids)), **({} if in_sysfs is None else pci_device(VF, in_sysfs))}
    assert bool(messages(scanned(Host([DU], kubernetes=kubernetes, files=files)), "remote-device")) == is_remote


@pytest.mark.parametrize(("kubernetes", "is_remote"), [("1.21.8", False), ("1.23.1", True)])
def test_an_old_kubelets_node_0_may_mean_none(scanned, kubernetes, is_remote):
    du = Container("ran/du-0", entry="8-9", limit="2")
    host = Host([du], kubernetes=kubernetes, files=devices((du, "devices.kubevirt.io/kvm", {"0": ["kvm3"]})))
    assert bool(messages(scanned(host), "remote-device")) == is_remote


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (None, "the default topology manager policy, none, allows that"),
        ("best-effort", "the topology manager policy best-effort allows that"),
        ("restricted", "the topology manager policy is restricted now, which should have prevented that"),
    ],
)
def test_the_finding_names_the_device_both_nodes_and_the_policy(scanned, policy, words):
    files = devices((DU, NIC, {"0": ["near"], "1": [VF]}))
    host = scanned(Host([DU], release=None, topology_policy=policy, files=files))
    assert messages(host, "remote-device") == [
        f"device {NIC} {VF} is on NUMA node 1, but it has CPUs 4-7 on NUMA node 0; {words}"
    ]
    assert not any(step.interrupts_service for remedy in host.remedies for step in remedy.steps)


def test_only_a_pinned_container_with_no_cpu_on_the_devices_node_counts(scanned):
    wide, web = Container("ran/wide-0", entry="6-9", limit="4"), Container("shop/web-0")
    l1, done = Container("ran/l1-0", request="2", entry="14-15"), Container("ran/job", entry="2-3", state="exited")
    grants = [(each, NIC, {node: [each.pod]}) for each, node in ((wide, "1"), (web, "1"), (l1, "0"), (done, "1"))]
    host = scanned(Host([wide, web, l1, done], isolated="14-15", files=devices(*grants)))
    assert [each.pod for each in host.findings if each.rule == "remote-device"] == ["l1-0"]


def test_what_a_plugin_told_the_container_is_never_kept(tmp_path):
    root = Host([DU], files=devices((DU, NIC, {"1": [VF]}))).write(tmp_path / "host")
    assert SECRET in (root / CHECKPOINT).read_text()
    assert command.cpuaudit("capture", root, "-o", tmp_path / "saved.tar.gz").status == 0
    with tarfile.open(tmp_path / "saved.tar.gz") as archive:
        assert SECRET.encode() not in archive.extractfile(archive.next()).read()
    assert VF in messages(cpuaudit.scan(tmp_path / "saved.tar.gz").hosts[0], "remote-device")[0]


def test_a_pci_address_is_read_over_ssh(sshd):
    sshd.add("host", Host([DU], files={**devices((DU, NIC, {"-1": [VF]})), **pci_device(VF, 1)}), sshd.start())
    assert command.problems(command.scan("host", *sshd.options, "--no-api").host) == ["warning remote-device ran/du-0"]


def test_without_the_checkpoint_a_pod_that_asked_for_a_device_is_not_cleared(tmp_path):
    host = Host([DU], files={CHECKPOINT: None})
    objects = host.objects()
    objects["items"][-1]["spec"]["containers"][0]["resources"]["requests"][NIC] = "1"
    (tmp_path / "api.json").write_text(json.dumps(objects))
    (result,) = cpuaudit.scan(host.write(tmp_path / "host"), kube_json=[tmp_path / "api.json"]).hosts
    assert result.run_of("remote-device").reason == "it needs kubelet's device checkpoint"


@pytest.mark.parametrize(
    ("caches", "expected"),
    [(("0-7", "8-15"), []), (("0-5", "6-7", "8-15"), ["its CPUs are under 2 L3 caches: 4-5; 6-7"])],
)
def test_split_l3_caches(scanned, caches, expected):
    assert messages(scanned(Host([DU], files=l3_caches(*caches))), "split-cache") == expected


def test_caches_that_lack_a_pinned_cpu_prove_nothing(scanned):
    assert scanned(Host([DU], files=l3_caches("0-5"))).run_of("split-cache").outcome == "skipped"


def test_spanning_numa_nodes_and_their_caches_is_one_fault(scanned):
    host = scanned(Host([Container("ran/wide-0", entry="6-9", limit="4")], files=l3_caches("0-7", "8-15")))
    assert [each.rule for each in host.findings] == ["split-numa", "split-cache"] and len(host.remedies) == 1


@pytest.mark.parametrize(
    ("files", "names"),
    [({}, None), (process(700, "poller", "15"), "poller"), (interrupt(201, "eth0", "15"), "interrupt 201 (eth0)")],
)
def test_host_work_on_a_spare_sibling_splits_the_core(scanned, files, names):
    l1 = Container("ran/l1-0", request="1", isolcpus="14", entry="14")
    expected = [f"it has CPU 14, and others use the sibling CPU 15: {names}"] if names else []
    assert messages(scanned(Host([l1], isolated="14-15", files=files)), "split-core") == expected
