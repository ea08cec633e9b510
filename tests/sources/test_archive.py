import gzip
import io
import os
import tarfile

import pytest

from cpuaudit.model import limits
from cpuaudit.sources.archive import sorter, streams
from cpuaudit.sources.archive.members import Budget
from tests.support.bundles import STAMP, bundle, collected, info, tar
from tests.support.command import cpuaudit, essence, problems, scan
from tests.support.hosts import SECRET, STATE, Container, Host, healthy, misplaced

pytestmark = pytest.mark.slow

CONTROLLER, WORKER = healthy("controller-0"), misplaced("worker-0")
FOUND = ["error workload-on-platform monitor/mon-filebeat-j8kxj"]
SYSTEM = {"controller-0": collected(CONTROLLER, [CONTROLLER, WORKER]), "worker-0": collected(WORKER)}


def test_every_host_of_a_bundle_packed_or_not(tmp_path):
    hosts = scan("-", stdin=bundle(SYSTEM)).hosts
    assert {name: (host["status"], problems(host)) for name, host in hosts.items()} == {
        "controller-0": ("audited", []),
        "worker-0": ("audited", FOUND),
    }
    worker = hosts["worker-0"]
    assert [each["affinity"] for each in worker["containers"]] == ["0-1", "0-1", "2-3,8-15", "4-7"]
    assert (worker["cpus"]["online"], len(worker["numa"]), worker["taken_at"]) == ("0-15", 2, "2026-01-05T10:15:00")

    (tmp_path / "all.tar").write_bytes(bundle(SYSTEM))
    for command in ("tar -xf all.tar && rm all.tar", "cd ALL_* && tar -xf worker-0_*"):
        assert os.system(f"cd {tmp_path} && {command}") == 0
        unpacked = scan(tmp_path / f"ALL_NODES_{STAMP}").hosts
        assert {name: (problems(host), host["system"]) for name, host in unpacked.items()} == {
            "controller-0": ([], None),
            "worker-0": (FOUND, None),
        }


@pytest.mark.parametrize(
    ("without", "status"),
    [
        # Without cgls and crictl, nothing ties the masks of ps-sched.sh to containers.
        (("var/log", "kube-cpusets", "cgls", "crictl"), "partial"),  # only the controller's YAML names it
        (("cpu_manager_state", "var/log", "cgls", "crictl"), "partial"),  # stx 4
        (("var/log/containers", "var/log/pods", "kube-cpusets", "cgls"), "audited"),
    ],
)
def test_whatever_evidence_a_release_collects(without, status):
    files = {**SYSTEM, "worker-0": collected(WORKER, without=without)}
    worker = scan("-", stdin=bundle(files)).hosts["worker-0"]
    assert (worker["status"], problems(worker)) == (status, FOUND)
    assert all(gap.startswith("no thread masks") for gap in worker["gaps"])


def test_described_pods_name_containers_by_id():
    controller = collected(CONTROLLER, [CONTROLLER, WORKER], without=("_api",))
    files = {"controller-0": controller, "worker-0": collected(WORKER, without=("var/log", "kube-cpusets"))}
    assert problems(scan("-", stdin=bundle(files)).hosts["worker-0"]) == FOUND


def test_stx_3_has_docker_and_masks_but_no_state_file():
    host = Host([Container("default/app-0", threads=["0-1"])], policy="none", release="19.12")
    app = host.containers[0]
    docker = f'{app.id[:12]}  img  "run {SECRET}"  2 days ago  Up 2 days    k8s_main_app-0_default_{app.uid}_0\n'
    shim = f"9 9 1 S TS 0 - 19 0x3 0 containerd-shim containerd-shim -workdir /var/lib/docker/moby/{app.id}\n"
    files = collected(host, without=("extra", "var/log"))
    files["var/extra/containerization.info"] = info(host, {"docker container ps -a": docker})
    files["var/extra/process.info"] = info(host, {"ps-sched.sh": shim + "10 10 9 S TS 0 - 19 0x3 0 app app\n"})
    found = scan("-", stdin=bundle({"controller-0": files})).host
    assert problems(found) == ["error workload-on-platform default/app-0"]


@pytest.mark.parametrize("without", [(), ("cgls",)])
def test_masks_are_tied_to_containers_by_cgroup_or_by_shim(without):
    host = Host([Container("default/app-0", threads=["0-1", "0-1"]), Container("default/fine-0")], policy="none")
    found = scan("-", stdin=bundle({host.name: collected(host, without=without)})).host
    assert (found["status"], problems(found)) == ("audited", ["error workload-on-platform default/app-0"])


def test_subclouds_are_told_apart():
    subclouds = {"subcloud1": healthy(), "subcloud2": misplaced()}
    members = {
        f"SUBCLOUDS_{STAMP}/{name}_{STAMP}.tar": bundle({"controller-0": collected(host)}, name)
        for name, host in subclouds.items()
    }
    hosts = scan("-", stdin=tar(members)).json["hosts"]
    assert [(host["system"], host["name"], problems(host)) for host in hosts] == [
        ("subcloud1", "controller-0", []),
        ("subcloud2", "controller-0", FOUND),
    ]


def test_a_sosreport():
    files = {
        f"sosreport-w-2026-01-05-abc/{path}": text
        for path, text in WORKER.contents().items()
        if not path.startswith(("run/", "var/log"))
    }
    files["sosreport-w-2026-01-05-abc/sos_commands/kubernetes/journalctl_--no-pager_--unit_kubelet"] = (
        WORKER.contents()["var/log/daemon.log"]
    )
    assert problems(scan("-", stdin=tar(files, "w:xz")).host) == FOUND


def test_a_cut_bundle_gives_what_was_read_and_never_passes():
    whole = bundle({name: collected(healthy(name)) for name in ("worker-0", "worker-1")})
    second = whole.index(f"ALL_NODES_{STAMP}/worker-1".encode())
    assert scan("-", stdin=whole).status == 0
    for length in (second, second + 100, second + 512, second + 1500, len(whole.rstrip(b"\0")) - 4):
        result = scan("-", stdin=whole[:length])
        assert result.status == 3 and "cut short" in result.stdout
        assert len(result.hosts["worker-0"]["containers"]) == 3


def test_a_host_whose_archive_is_empty_is_not_forgotten():
    members = {
        f"ALL_NODES_{STAMP}/controller-0_{STAMP}.tgz": tar(
            {f"c/{p}": t for p, t in SYSTEM["controller-0"].items()}, "w:gz"
        ),
        f"ALL_NODES_{STAMP}/worker-9_{STAMP}.tgz": b"",
    }
    result = scan("-", stdin=tar(members))
    assert (result.status, result.hosts["worker-9"]["status"]) == (3, "failed")


def test_limits(monkeypatch):
    nested = b""
    for _ in range(6):
        nested = tar({"inner.tar": nested})
    assert "limit of 4 nested archives" in scan("-", stdin=nested).stderr
    huge = tarfile.TarInfo("var/log/daemon.log")
    huge.size = 2 * limits.MEMBER_BYTES
    assert "limit of 16 GiB for one member" in scan("-", stdin=huge.tobuf(tarfile.GNU_FORMAT)).stderr
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 5)
    stream = streams.uncompressed(io.BytesIO(tar({str(n): "" for n in range(6)})))
    assert "5 members" in sorter.sort_archive("x", stream, Budget("x")).damage


def test_no_link_leads_out_of_a_folder(tmp_path):
    root = healthy().write(tmp_path / "host")
    (root / STATE).rename(tmp_path / "outside")
    (root / STATE).symlink_to(tmp_path / "outside")
    result = scan(root)
    assert (result.status, result.host["cpus"]["shared"]) == (3, None) and "leaves the folder" in result.stderr


@pytest.mark.parametrize("source", ["folder", "bundle"])
def test_a_capture_holds_no_secret_and_scans_the_same(tmp_path, source):
    target = tmp_path / "target"
    if source == "bundle":
        target.write_bytes(bundle(SYSTEM))
    else:
        kubeconfig = f"kind: Config\nusers: [{{user: {{token: {SECRET}}}}}]\n"
        kubelet = {
            "proc/7/status": "Name:\tkubelet\n",
            "proc/7/cmdline": f"kubelet\0--token={SECRET}\0--reserved-cpus=0-1",
        }
        files = {
            "etc/kubernetes/kubelet.conf": kubeconfig,
            "etc/rancher/k3s/config.yaml": f"token: {SECRET}",
            **kubelet,
        }
        healthy("h", Container("t/du-0", request="1", isolcpus="14", entry="14"), isolated="14-15", files=files).write(
            target
        )
    assert cpuaudit("capture", target, "-o", tmp_path / "saved.tar.gz").status == 0
    assert SECRET.encode() not in gzip.decompress((tmp_path / "saved.tar.gz").read_bytes())
    saved, direct = (scan(path).json["hosts"] for path in (tmp_path / "saved.tar.gz", target))
    assert list(map(essence, saved)) == list(map(essence, direct))


@pytest.mark.parametrize("loss", ["empty", "link", "linked archive"])
def test_a_host_that_an_unpacked_bundle_has_lost_is_not_forgotten(tmp_path, loss):
    CONTROLLER.write(tmp_path / f"bundle/controller-0_{STAMP}")
    lost = tmp_path / f"bundle/worker-0_{STAMP}{'.tgz' if loss == 'linked archive' else ''}"
    lost.mkdir() if loss == "empty" else lost.symlink_to(WORKER.write(tmp_path / "outside"))
    result = scan(tmp_path / "bundle")
    assert (result.status, result.hosts["worker-0"]["status"]) == (3, "failed")
    assert lost.name in result.stderr


def test_an_archive_is_read_although_an_empty_folder_has_its_name(tmp_path):
    folder = tmp_path / f"worker-0.telco_{STAMP}"
    folder.mkdir()
    packed = tar({f"w/{path}": text for path, text in SYSTEM["worker-0"].items()}, "w:gz")
    (tmp_path / f"{folder.name}.tgz").write_bytes(packed)
    assert [problems(host) for host in scan(tmp_path).json["hosts"]] == [FOUND]
