"""Every fixture host gives one result, however it is read."""

from contextlib import closing

import pytest
import yaml

from cpuaudit.monitor import metrics
from cpuaudit.monitor.monitor import Monitor
from cpuaudit.render import json_result
from tests.support.command import cpuaudit, essence, problems, scan
from tests.support.hosts import Container, Host
from tests.support.kernel import devices, l3_caches, pci_device
from tests.support.tools import FIXTURES, run

pytestmark = pytest.mark.slow

REAL = [
    path.name.removesuffix(".tar.xz")
    for folder in ("nodes", "starlingx")
    for path in sorted((FIXTURES / folder).glob("*.tar.xz"))
    if not path.name.endswith(("-bundle.tar.xz", "-kube-cpusets.tar.xz"))
]
# A live read waits a reconcile period for a second sample, which can make a warning an error. Each host gets a period
# longer than the default --timeout, so every reader judges one sample and none waits. A live read then notes that.
LONG_PERIOD = "etc/systemd/system/kubelet.service.d/99-period.conf"
NO_SECOND_SAMPLE = "--timeout left no time to confirm a disagreement with a second sample"


def under_crun():
    """crun keeps the processes in a child of the container's cgroup, whose CPUs are the ones that count."""
    upf = Container("telco/upf-0", entry="4-7", limit="4", threads=["0-1"])
    host = Host([upf], release=None, runtime="crio", cgroup_version=2, driver="systemd")
    _, scope = host.cgroup_of(upf, upf.id)
    pid = host.contents()[f"sys/fs/cgroup{scope}/cgroup.procs"].strip()
    host.files = {
        f"sys/fs/cgroup{scope}/cgroup.procs": "",
        f"sys/fs/cgroup{scope}/container/cgroup.procs": f"{pid}\n",
        f"sys/fs/cgroup{scope}/container/cpuset.cpus.effective": "0-1\n",
        f"proc/{pid}/cgroup": f"0::{scope}/container\n",
    }
    return host


def with_a_remote_nic():
    """Only sysfs has its NUMA node, under a path with colons in it."""
    du, address = Container("ran/du-0", entry="4-7", limit="4"), "0000:af:02.1"
    files = {**devices((du, "intel.com/sriov", {"-1": [address]})), **pci_device(address, 1)}
    return Host([du], files={**files, **l3_caches("0-5", "6-7", "8-15")})


@pytest.fixture(scope="module")
def roots(real_node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    for name in REAL:
        run("cp", "-al", real_node(name) / "root", folder / name)
    for path in (FIXTURES / "bugs").glob("*.yaml"):
        case = yaml.safe_load(path.read_text())
        Host(**{**case["healthy"], **case["faulty"]}).write(folder / path.stem)
    under_crun().write(folder / "crun")
    with_a_remote_nic().write(folder / "remote-nic")
    for root in folder.iterdir():
        (root / LONG_PERIOD).parent.mkdir(parents=True, exist_ok=True)
        (root / LONG_PERIOD).write_text('Environment="PERIOD=--cpu-manager-reconcile-period=10m"\n')
    return {root.name: root for root in sorted(folder.iterdir())}


@pytest.fixture(scope="module")
def as_folders(roots):
    return scan(*roots.values())


@pytest.fixture(scope="module")
def differences(roots, as_folders):
    """Compares one result for each root, in order, with the folders'. Gives both values of each key that differs."""

    def compare(hosts):
        assert len(hosts) == len(roots)
        return {
            (name, key): (value, found[key])
            for name, expected, found in zip(roots, as_folders.json["hosts"], map(as_if_offline, hosts))
            for key, value in essence(as_named_in(found, expected)).items()
            if key != "follow_up" and found[key] != value  # only a copy of a host's evidence has a follow-up
        }

    return compare


def as_named_in(other, host):
    """Hosts that share a name are told apart by their target: in `system`, and so in the IDs of their own findings."""
    if host["system"] == other["system"] or len(host["findings"]) != len(other["findings"]):
        return {**host, "system": other["system"]}
    pairs = zip(host["findings"], other["findings"])
    findings = [each if each["pod"] else {**each, "id": twin["id"]} for each, twin in pairs]
    return {**host, "system": other["system"], "findings": findings}


def as_if_offline(host):
    return {**host, "notes": [note for note in host["notes"] if note != NO_SECOND_SAMPLE]}


def test_the_folders_give_results_worth_comparing(roots, as_folders):
    hosts = dict(zip(roots, as_folders.json["hosts"]))
    assert [host["source"] for host in hosts.values()] == list(map(str, roots.values()))
    assert [name for name, host in hosts.items() if not {"state", "cgroups", "masks"} <= {*host["witnesses"]}] == []
    assert [(each["state"], each["assigned"], each["cgroup"]) for each in hosts["crun"]["containers"]] == [
        ("running", "4-7", "0-1")
    ]
    assert "error workload-on-platform telco/upf-0" in problems(hosts["crun"])


def test_a_tar_gives_what_the_folder_gives(roots, differences, tmp_path):
    for name, root in roots.items():
        run("tar", "-cf", tmp_path / f"{name}.tar", "-C", root, ".")
    assert differences(scan(*(tmp_path / f"{name}.tar" for name in roots)).json["hosts"]) == {}


def test_ssh_gives_what_the_folder_gives(roots, differences, sshd):
    port = sshd.start()
    for name, root in roots.items():
        run("cp", "-a", f"{root}/.", sshd.add(name, None, port))
    assert differences(scan(*roots, *sshd.options, "--no-api", "--jobs", 4).json["hosts"]) == {}


def test_a_local_scan_gives_what_the_folder_gives(roots, differences):
    assert differences([scan("--local", "--root", root, "--no-api").host for root in roots.values()]) == {}


def test_a_capture_gives_what_the_folder_gives(roots, differences, tmp_path):
    assert cpuaudit("capture", *roots.values(), "-o", tmp_path / "saved.tar.gz").status == 0
    assert differences(scan(tmp_path / "saved.tar.gz").json["hosts"]) == {}


def test_the_monitor_gives_the_gauges_of_the_folders_result(roots, as_folders):
    hosts = json_result.parse("the scan", as_folders.stdout).hosts
    found = {}
    for name, root in roots.items():
        with closing(Monitor(str(root), None, persist=1)) as monitor:
            found[name] = monitor.read(0).gauges
    assert found == {name: list(metrics.gauges(host)) for name, host in zip(roots, hosts)}
