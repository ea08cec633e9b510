"""What customers attach: every container format, loose files, and other distributions' layouts."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import pytest
import yaml
import zstandard

from cpuaudit import api
from cpuaudit.model import limits
from tests.support.bundles import bundle, collected, lscpu, tar
from tests.support.command import problems, scan
from tests.support.hosts import SECRET, STATE, Container, Host, healthy, misplaced, state_file, without

pytestmark = pytest.mark.slow

FOUND = ["error workload-on-platform monitor/mon-filebeat-j8kxj"]
FILES = misplaced("worker-0").contents()
TAR = tar(FILES)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def scan_file(tmp_path, data, *arguments):
    """Its name says nothing, since a format is known by its content."""
    (tmp_path / "attachment").write_bytes(data)
    return scan(tmp_path / "attachment", *arguments)


PACKED = {
    "zip": zipped(FILES),
    "zip, stored": zipped(FILES, zipfile.ZIP_STORED),
    "zip from PowerShell": zipped({f"node\\{path}".replace("/", "\\"): text for path, text in FILES.items()}),
    "zip from macOS": zipped({**FILES, "__MACOSX/etc/._hostname": b"\0\5\26\7", ".DS_Store": b"\0\0\0\1Bud1" * 99}),
    "zstd": zstandard.compress(TAR),
    "zstd, two frames": zstandard.compress(TAR[:5000]) + zstandard.compress(TAR[5000:]),
    **{f"bzip2 -{level}": bz2.compress(TAR, level) for level in range(1, 10)},
    "zstd in zip": zipped({"node.tar.zst": zstandard.compress(TAR)}),
    "zip in tar": tar({"node.zip": zipped(FILES)}),
    "zip in zip in bzip2": bz2.compress(tar({"case.zip": zipped({"node.zip": zipped(FILES)})})),
    "bundle in zip": zipped({"ALL_NODES.tar": bundle({"worker-0": collected(misplaced("worker-0"))})}),
}


@pytest.mark.parametrize("form", PACKED)
def test_a_host_however_it_is_packed(tmp_path, form):
    result = scan_file(tmp_path, PACKED[form])
    host = result.host
    assert (result.status, host["name"], host["status"], problems(host)) == (1, "worker-0", "audited", FOUND)


@pytest.mark.parametrize("form", ["zip", "zstd"])
def test_from_standard_input(form):
    assert problems(scan("-", stdin=PACKED[form]).host) == FOUND


@pytest.mark.parametrize(
    "pack", [zipped, lambda files: zstandard.compress(tar(files)), lambda files: tar(files, "w:bz2")]
)
@pytest.mark.parametrize("lost", [4, 300])
def test_an_archive_that_is_cut_short_never_passes(tmp_path, pack, lost):
    result = scan_file(tmp_path, pack(healthy().contents())[:-lost])
    assert result.status == 3 and "cut short" in result.stdout + result.stderr


def test_a_zstd_text_that_is_cut_short_never_passes(tmp_path):
    """What is left of it, whole blocks of 128 KiB, would pass by itself."""
    text = state_file("0-1,4-7", {"u": {"app": "2-3"}}) + "\n" + "".join(f"line {n}\n" for n in range(30_000))
    packed = zstandard.compress(text.encode())
    statuses = [scan_file(tmp_path, data, "--platform-cpus", "0-1").status for data in (packed, packed[:-9])]
    assert statuses == [0, 3]


@pytest.mark.parametrize("pack", [zipped, tar])
def test_loose_files_are_one_host(tmp_path, pack):
    loose = {
        "case 42/state.txt": FILES[STATE],
        "case 42/kubelet.log.gz": gzip.compress(FILES["var/log/daemon.log"].encode()),
        "case 42/pods.yaml": yaml.safe_dump({"apiVersion": "v1", **misplaced("worker-0").objects()}),
        "case 42/screenshot.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9,
        "case 42/notes.txt": "It is slow.\n",
    }
    result = scan_file(tmp_path, pack(loose))
    host = result.host
    assert (host["name"], host["cpus"]["platform"], problems(host)) == ("worker-0", "0-1", FOUND)
    assert {each["container"] for each in host["containers"] if each["pod"]} == {"coredns", "nginx", "dpdk", "filebeat"}
    assert SECRET not in result.stdout


def test_k0ss_paths(tmp_path):
    def moved(path):
        path = path.replace("var/lib/kubelet/config.yaml", "run/k0s/kubelet/config.yaml")
        return path.replace("var/lib/kubelet", "var/lib/k0s/kubelet").replace("run/containerd", "run/k0s/containerd")

    pods = [Container("telco/upf-0", entry="4-7", limit="4"), Container("monitor/mon-filebeat-j8kxj", threads=["0"])]
    contents = without(Host(pods, release=None), "var/lib/kubelet/device-plugins").contents()
    usual = scan_file(tmp_path, zipped(contents)).host
    assert set(FOUND) <= set(problems(usual))
    files = {moved(path): text for path, text in contents.items() if not path.startswith("var/log")}
    host = scan_file(tmp_path, zipped(files)).host
    assert (host["status"], host["cpus"], problems(host)) == ("audited", usual["cpus"], problems(usual))


@pytest.mark.parametrize("folder", ["dev", "opt", "var"])
def test_loose_files_in_a_folder_named_like_a_system_folder_do_not_vanish(tmp_path, folder):
    files = {f"prod/{path}": content for path, content in healthy().contents().items()}
    loose = {f"{folder}/cpu_manager_state": FILES[STATE], f"{folder}/log": FILES["var/log/daemon.log"]}
    result = scan_file(tmp_path, zipped({**files, **loose}))
    assert (result.status, problems(result.hosts["worker-0"])) == (1, FOUND)


def test_a_host_in_a_folder_named_like_a_system_folder_passes(tmp_path):
    files = {"boot/config": "x", "home/notes.txt": "x", **healthy().contents()}
    result = scan_file(tmp_path, zipped({f"dev/controller-0/{path}": content for path, content in files.items()}))
    assert (result.status, list(result.hosts)) == (0, ["controller-0"])


def must_gather():
    """Two nodes. The master's kubelet will not start, and its log is only in the journal of its role."""
    worker = healthy("worker-0.example", Container("telco/du-0", limit="2"), release=None)
    master = healthy("master-0", release=None)
    refusal = (
        '"Failed to start ContainerManager" err="start cpu manager error: could not restore state from checkpoint"'
    )
    journal = "Jan 05 10:00:00.000000 {} kubenswrapper[77]: E0105 10:00:00.000000 77 kubelet.go:1480] {}\n".format
    files = {
        "nodes/worker-0.example/worker-0.example_logs_kubelet.gz": gzip.compress(
            journal("worker-0", '"Kubelet version" kubeletVersion="v1.29.5"').encode()
        ),
        "nodes/worker-0.example/lscpu": lscpu(worker),
        "host_service_logs/masters/kubelet_service.log": journal("master-0", refusal),
        "namespaces/telco/pods/du-0/main/main/logs/current.log": journal("other", refusal) + SECRET,
        "namespaces/telco/core/secrets.yaml": f"apiVersion: v1\nkind: Secret\ndata: {{key: {SECRET}}}\n",
    }
    for host in (worker, master):
        node = {"apiVersion": "v1", **host.objects()["items"][0]}
        files[f"cluster-scoped-resources/core/nodes/{host.name}.yaml"] = "---\n" + yaml.safe_dump(node)
    for namespace in ("kube-system", "shop", "telco"):
        pods = [pod for pod in worker.pod_objects() if pod["metadata"]["namespace"] == namespace]
        listing = {"apiVersion": "v1", "items": pods, "kind": "PodList"}
        files[f"namespaces/{namespace}/core/pods.yaml"] = "---\n" + yaml.safe_dump(listing)
    return {f"must-gather.local.5421/quay-io-ocp-sha256-0a1b/{path}": content for path, content in files.items()}


def scan_must_gather(tmp_path, files, form):
    if form == "folder":
        zipfile.ZipFile(io.BytesIO(zipped(files))).extractall(tmp_path)
        return scan(tmp_path / "must-gather.local.5421")
    return scan_file(tmp_path, zipped(files) if form == "zip" else tar(files, "w:gz"))


@pytest.mark.parametrize("form", ["zip", "tar.gz", "folder"])
def test_a_must_gather(tmp_path, form):
    result = scan_must_gather(tmp_path, must_gather(), form)
    assert (result.status, list(result.hosts)) == (1, ["master-0", "worker-0.example"])
    assert problems(result.hosts["master-0"]) == ["error kubelet-will-not-restart"]
    worker = result.hosts["worker-0.example"]
    assert (worker["status"], worker["kubelet_version"], worker["cpus"]["online"]) == ("partial", "v1.29.5", "0-15")
    assert sorted(each["container"] for each in worker["containers"]) == ["coredns", "dpdk", "main", "nginx"]
    assert SECRET not in result.stdout


def with_ppc(*threads, **files):
    """The same with the files of gather_ppc. The UPF has CPUs 4-7; each thread is (process, name, CPUs)."""
    usual = [("/usr/bin/crio", "crio", [0, 1]), (f"nginx: {SECRET}", "nginx", [0, 1, 2, 3]), ("", "ksoftirqd/5", [5])]
    rows = [
        {"pid": pid, "tid": pid, "process": process, "thread": name, "affinity": cpus}
        for pid, (process, name, cpus) in enumerate((*usual, *threads), 100)
    ]
    pods = [
        {
            "namespace": each.namespace,
            "name": each.pod_name,
            "containers": [{"name": each.name, **({"cpu_ids": [4, 5, 6, 7]} if each.name == "dpdk" else {})}],
        }
        for each in healthy("worker-0.example", Container("telco/du-0", limit="2")).containers
    ]
    files = {
        "cpu_affinities": json.dumps(rows),
        "irq_affinities": json.dumps([{"irq": 201, "source": "ice-TxRx-3", "affinity": [5]}]),
        "podresources": json.dumps({"pod_resources": pods}),
        **files,
    }
    node = "must-gather.local.5421/quay-io-ocp-sha256-0a1b/nodes/worker-0.example"
    return {**must_gather(), **{f"{node}/{name}.json": text for name, text in files.items()}}


@pytest.mark.parametrize("form", ["tar.gz", "folder"])
def test_a_must_gathers_masks_and_assignments(tmp_path, form):
    files = with_ppc(("dpdk", "lcore-worker", [5]), ("/usr/sbin/chronyd", "chronyd", [6]), ("", "ice-ptp", [7]))
    result = scan_must_gather(tmp_path, files, form)
    worker = result.hosts["worker-0.example"]
    assert {each["rule"]: each["message"] for each in worker["findings"]} == {
        "not-pinned": "it qualifies for 2 exclusive CPUs, but has no entry and runs in the shared pool",
        "exclusive-intruder": "its CPUs 4-7 are also used by chronyd on CPU 6, kernel thread ice-ptp on CPU 7",
        "host-work-on-exclusive": "host processes (chronyd) and 1 device interrupt may run on exclusive CPUs 5-6",
    }
    assert worker["status"] == "partial" and SECRET not in result.stdout


def test_a_process_that_is_only_taken_for_the_hosts_is_named_as_such(tmp_path):
    files = with_ppc(("dpdk", "lcore-worker", [5]), ("/opt/agent", "agent", [0, 1, 5]))
    worker = scan_must_gather(tmp_path, files, "tar.gz").hosts["worker-0.example"]
    assert (
        "a must-gather does not say which processes are in pods; these are assumed to be the host's: agent"
        in worker["gaps"]
    )


def test_a_must_gather_in_which_no_process_is_on_a_containers_cpus(tmp_path):
    gaps = scan_must_gather(tmp_path, with_ppc(), "tar.gz").hosts["worker-0.example"]["gaps"]
    assert any(gap.startswith("no process is confined to CPUs 4-7 of telco/upf-") for gap in gaps)


@pytest.mark.parametrize("name", ["cpu_affinities", "irq_affinities", "podresources"])
@pytest.mark.parametrize("text", ["", '[{"pid": 1', '[{"irq": "x", "pid": null}]'])
def test_a_damaged_file_of_gather_ppc_is_named(tmp_path, name, text):
    gaps = scan_must_gather(tmp_path, with_ppc(**{name: text}), "tar.gz").hosts["worker-0.example"]["gaps"]
    assert any(f"{name}.json is cut short, or is not as gather_ppc writes it" in gap for gap in gaps)


def test_a_must_gathers_damaged_journal_is_named_on_every_node(tmp_path):
    files = must_gather()
    journal = next(path for path in files if path.endswith("kubelet_service.log"))
    files[f"{journal}.gz"] = gzip.compress(files.pop(journal).encode())[:40]
    result = scan_file(tmp_path, zipped(files))
    assert (result.status, list(result.hosts)) == (3, ["master-0", "worker-0.example"])
    assert all("kubelet_service.log.gz" in " ".join(host["gaps"]) for host in result.hosts.values())


@pytest.mark.parametrize("form", ["zip", "folder"])
@pytest.mark.parametrize("log", ["kubelet_service.log", "worker-0.example_logs_kubelet.gz"])
def test_a_must_gathers_log_is_read_inside_an_archive(tmp_path, form, log):
    files = must_gather()
    path = next(path for path in files if path.endswith(log))
    files[f"{path}.zip"] = zipped({log: files.pop(path)})
    result = scan_must_gather(tmp_path, files, form)
    assert problems(result.hosts["master-0"]) == ["error kubelet-will-not-restart"]
    assert result.hosts["worker-0.example"]["kubelet_version"] == "v1.29.5"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(zipped({"a.log": "a" * 999})[:60], "extra.dat"), (TAR, "holds a host's own files")],
    ids=["cut", "a host"],
)
def test_an_archive_that_a_must_gather_cannot_use_is_reported_on_every_node(tmp_path, content, cause):
    files = must_gather()
    journal = next(path for path in files if path.endswith("kubelet_service.log"))
    files[journal.replace("kubelet_service.log", "extra.dat")] = content
    result = scan_file(tmp_path, zipped(files))
    assert [cause in " ".join(host["gaps"]) for host in result.hosts.values()] == [True, True]


@pytest.mark.parametrize("form", ["zip", "folder"])
@pytest.mark.parametrize("namespace", ["dev", "etc"])
def test_a_must_gathers_namespace_may_be_named_like_a_system_folder(tmp_path, form, namespace):
    files = {path.replace("/shop/", f"/{namespace}/"): content for path, content in must_gather().items()}
    worker = scan_must_gather(tmp_path, files, form).hosts["worker-0.example"]
    assert sorted(each["container"] for each in worker["containers"]) == ["coredns", "dpdk", "main", "nginx"]


UNSUPPORTED = {
    "7-Zip": b"7z\xbc\xaf\x27\x1c\0\4" + bytes(range(256)),
    "RAR": b"Rar!\x1a\x07\x01\0" + bytes(range(256)),
    "LZ4": b"\x04\x22\x4d\x18\x64\x40" + bytes(range(256)),
    "LZMA": lzma.compress(TAR, lzma.FORMAT_ALONE),
    "cpio": b"070701" + b"0" * 104 + b"etc\0",
}


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_a_format_that_is_not_supported_is_named_alone_or_nested(tmp_path, name):
    alone = scan_file(tmp_path, UNSUPPORTED[name])
    assert alone.status == 3 and f"{name} format" in alone.stderr and "binary" not in alone.stderr
    nested = scan_file(tmp_path, zipped({"good.tar": tar(healthy().contents()), "other.dat": UNSUPPORTED[name]}))
    assert (nested.status, sorted(host["status"] for host in nested.json["hosts"])) == (3, ["audited", "failed"])
    assert f"{name} format" in json.dumps(nested.json)


def test_an_encrypted_zip_says_so(tmp_path):
    data = bytearray(zipped({STATE: FILES[STATE]}))
    data[data.index(b"PK\1\2") + 8] |= 1  # the flag in its index
    result = scan_file(tmp_path, data)
    assert result.status == 3 and "encrypted" in result.stderr


@pytest.mark.parametrize(
    "pack", [zipped, tar, lambda files: zstandard.compress(tar(files))], ids=["zip", "tar", "zstd"]
)
@pytest.mark.parametrize("is_loose", [False, True])
def test_the_limit_on_hosts_holds_across_nested_archives(tmp_path, monkeypatch, pack, is_loose):
    def files(name):
        contents = healthy(name).contents()
        return {"state": contents[STATE], "log": contents["var/log/daemon.log"]} if is_loose else contents

    monkeypatch.setattr(limits, "ARCHIVE_HOSTS", 2)
    (tmp_path / "all").write_bytes(pack({f"w{n}.zip": zipped(files(f"w{n}")) for n in range(3)}))
    hosts = api.scan(tmp_path / "all").hosts
    assert sum(host.was_read for host in hosts) == 2
    assert any("limit of 2 hosts" in gap for host in hosts for gap in host.gaps)


def test_zips_have_the_limit_on_nesting_too(tmp_path):
    nested = zipped(FILES)
    for _ in range(limits.ARCHIVE_DEPTH):
        nested = zipped({"inner.zip": nested})
    result = scan_file(tmp_path, nested)
    assert result.status == 3 and "limit of 4 nested archives" in result.stderr


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["tar", "gzip"])
def test_zeros_after_a_tar_are_read_only_up_to_a_limit(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(limits, "PADDING_BYTES", limits.MIB)
    packed = tar({"w0.tgz": tar(healthy("w0").contents(), "w:gz")})
    (tmp_path / "within").write_bytes(compress(packed + bytes(limits.MIB // 2)))
    (tmp_path / "beyond").write_bytes(compress(packed + bytes(limits.MIB)))
    assert api.scan(tmp_path / "within").verdict == "pass"
    report = api.scan(tmp_path / "beyond")
    assert report.verdict == "incomplete"
    assert any("limit of 1 MiB for the zeros" in gap for host in report.hosts for gap in host.gaps)


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["tar", "gzip"])
@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_a_tar_that_turns_to_zeros_in_its_first_header_is_a_gap(tmp_path, form, compress):
    long_name = tarfile.TarInfo("x" * 150).tobuf(form)[: -tarfile.BLOCKSIZE]
    (tmp_path / "cut").write_bytes(compress(long_name + bytes(tarfile.RECORDSIZE)))
    report = api.scan(tmp_path / "cut")
    assert report.verdict == "incomplete"
    assert any("damaged or cut short" in gap for host in report.hosts for gap in host.gaps)


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize("deep_file", ["notes.txt", STATE])
def test_a_path_of_any_depth_is_a_gap_and_costs_no_other_host(tmp_path, pack, deep_file):
    files = {"a/" * 1500 + deep_file: FILES[STATE], "worker-0.tar": TAR}
    (tmp_path / "case").write_bytes(pack(files))
    report = api.scan(tmp_path / "case")
    assert report.verdict == "fail"
    assert any("limit of 64 folders deep" in gap for host in report.hosts for gap in host.gaps)


@pytest.mark.parametrize(("folders", "status"), [(limits.FOLDER_DEPTH - 1, 0), (limits.FOLDER_DEPTH + 1, 3)])
def test_a_folder_and_its_archive_have_one_limit_on_depth(tmp_path, folders, status):
    name = "a/" * folders + "notes.txt"
    (tmp_path / "folder" / name).parent.mkdir(parents=True)
    (tmp_path / "folder" / name).write_text("hello")
    (tmp_path / "packed").write_bytes(tar({name: "hello"}))
    host = healthy("w0").write(tmp_path / "w0")
    assert scan(host, tmp_path / "folder").status == scan(host, tmp_path / "packed").status == status


def test_the_deepest_folders_in_the_most_nested_archives_are_read(tmp_path):
    folders = "a/" * (limits.FOLDER_DEPTH - 1)
    nested = tar({folders + "notes.txt": "hello"})
    for _ in range(limits.ARCHIVE_DEPTH - 1):
        nested = tar({folders + "inner.tar": nested})
    (tmp_path / "case" / folders).mkdir(parents=True)
    (tmp_path / "case" / folders / "outer.tar").write_bytes(nested)
    assert scan(healthy("w0").write(tmp_path / "w0"), tmp_path / "case").status == 0
