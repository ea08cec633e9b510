"""Whatever could hold a host is used or reported, and a damaged part costs only its own host."""

import gzip
import json

import pytest

import cpuaudit as library
from cpuaudit.model import limits
from tests.support.bundles import bundle, collected, kube_cpusets, tar
from tests.support.cases import under, zipped
from tests.support.command import cpuaudit, essence, problems, scan
from tests.support.hosts import STATE, healthy, misplaced
from tests.support.tools import run

pytestmark = pytest.mark.slow

GOOD, BAD = healthy("good"), misplaced("bad")
FOUND = ["error workload-on-platform monitor/mon-filebeat-j8kxj"]
RESERVED, LOG = "etc/platform/worker_reserved.conf", "var/log/daemon.log"


def pasted(host):
    return "".join(f"{host.name}:~$ cat /{path}\n{host.contents()[path]}\n" for path in (RESERVED, STATE, LOG))


@pytest.fixture(params=["folder", "tar"])
def beside_a_good_host(request, tmp_path):
    def scan_of(files, link=None):
        hosts = tmp_path / "hosts"
        for path, content in {**under("good", GOOD.contents()), **files}.items():
            (hosts / path).parent.mkdir(parents=True, exist_ok=True)
            (hosts / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        if link:
            (hosts / "bad").symlink_to(link)
        if request.param == "tar":
            run("tar", "-cf", "hosts.tar", "hosts", cwd=tmp_path)
        result = scan(hosts if request.param == "folder" else tmp_path / "hosts.tar")
        assert (result.hosts["good"]["status"], problems(result.hosts["good"])) == ("audited", [])
        return result

    return scan_of


READABLE = {
    "a zip": {"bad.zip": zipped(under("bad", BAD.contents()))},
    "an archive with no suffix": {"bad": tar(BAD.contents(), "w:gz")},
    "an archive with a wrong suffix": {"bad.txt": tar(BAD.contents(), "w:xz")},
    "a hidden folder": under(".bad", BAD.contents()),
    "a deeper folder": under("site/rack/bad", BAD.contents()),
    "loose files": {f"bad/{path.rpartition('/')[2]}": BAD.contents()[path] for path in (RESERVED, STATE, LOG)},
    "a paste": {"bad.txt": pasted(BAD)},
    "a gzipped paste": {"bad.txt.gz": gzip.compress(pasted(BAD).encode())},
}
UNREADABLE = {
    "an empty archive": {"bad.tgz": b""},
    "a cut archive": {"bad.tgz": tar(BAD.contents(), "w:gz")[:40]},
    "a cut zip": {"bad.zip": zipped(BAD.contents())[:2000]},
    "a 7z archive": {"bad.7z": b"7z\xbc\xaf\x27\x1c" + bytes(600)},
}


@pytest.mark.parametrize("form", READABLE)
def test_a_host_is_judged_whatever_its_form(beside_a_good_host, form):
    result = beside_a_good_host(READABLE[form])
    assert (result.status, sorted(map(problems, result.json["hosts"]))) == (1, [[], FOUND])


def statuses(result):
    return {name.removesuffix(".7z"): host["status"] for name, host in result.hosts.items()}


@pytest.mark.parametrize("form", UNREADABLE)
def test_what_cannot_be_read_is_reported(beside_a_good_host, form):
    result = beside_a_good_host(UNREADABLE[form])
    assert (result.status, statuses(result)) == (3, {"good": "audited", "bad": "failed"})


@pytest.mark.parametrize("form", UNREADABLE)
def test_an_archive_that_cannot_be_read_is_reported_beside_a_hosts_own_folders_too(beside_a_good_host, form):
    result = beside_a_good_host(under("good", UNREADABLE[form]))
    assert (result.status, statuses(result)) == (3, {"good": "audited", "bad": "failed"})


def test_a_hosts_own_damaged_files_are_not_hosts(beside_a_good_host):
    cut = UNREADABLE["a cut archive"]["bad.tgz"]
    result = beside_a_good_host(under("good", {"var/backups/old.tgz": cut, "root/install.log.gz": cut}))
    assert (result.status, list(result.hosts)) == (0, ["good"])


@pytest.mark.parametrize("target", ["outside", "nowhere"])
def test_a_link_that_is_not_followed_is_reported(beside_a_good_host, tmp_path, target):
    BAD.write(tmp_path / "outside")
    result = beside_a_good_host({}, link=tmp_path / target)
    assert (result.status, result.hosts["bad"]["status"]) == (3, "failed")


def test_a_note_beside_the_hosts_is_not_a_host(beside_a_good_host):
    result = beside_a_good_host({"README": "Taken on Monday.\n", ".git/HEAD": "ref: refs/heads/main\n"})
    assert (result.status, list(result.hosts)) == (0, ["good"])


@pytest.mark.parametrize("form", [pasted, kube_cpusets])
@pytest.mark.parametrize("order", [(GOOD, BAD), (BAD, GOOD)], ids=["good first", "bad first"])
def test_two_hosts_in_one_paste_are_both_judged(form, order):
    result = scan("-", stdin="\n".join(map(form, order)).encode())
    assert result.status == 1
    assert {name: problems(host) for name, host in result.hosts.items()} == {"good": [], "bad": FOUND}


def test_a_state_file_alone_passes_and_says_how_little_that_proves(tmp_path):
    limit = "Only kubelet's assignments were checked"
    result = cpuaudit("scan", "-", stdin=pasted(GOOD).encode())
    assert result.status == 0 and limit in result.words
    assert limit not in cpuaudit("scan", GOOD.write(tmp_path / "host")).words


def test_a_cut_pod_listing_does_not_hide_a_fault():
    controller, path = collected(GOOD, [GOOD, BAD]), "var/extra/containerization_api.info"
    controller[path] = controller[path][: controller[path].rindex("containerID") + 5]
    hosts = scan("-", stdin=bundle({"good": controller, "bad": collected(BAD)})).hosts
    assert (problems(hosts["good"]), problems(hosts["bad"])) == ([], FOUND)


def test_lscpu_without_its_last_row_is_no_error():
    files, path = collected(GOOD), "var/extra/host.info"
    assert "15 1 1 7 yes\n" in files[path]
    files[path] = files[path].replace("15 1 1 7 yes\n", "")
    assert problems(scan("-", stdin=bundle({"good": files})).host) == []


@pytest.mark.parametrize("form", ["folder", "tar"])
def test_an_oversized_file_costs_only_its_own_host(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "FILE_BYTES", 100_000)
    healthy("big", files={STATE: GOOD.contents()[STATE] + " " * 200_000}).write(tmp_path / "hosts/big")
    BAD.write(tmp_path / "hosts/bad")
    run("tar", "-cf", "hosts.tar", "hosts", cwd=tmp_path)
    report = library.scan(tmp_path / ("hosts" if form == "folder" else "hosts.tar"))
    assert {host.name: (host.status, [each.rule for each in host.findings]) for host in report.hosts} == {
        "bad": ("audited", ["workload-on-platform"]),
        "big": ("partial", []),
    }


def test_a_capture_larger_than_any_file_may_be_still_opens(tmp_path, monkeypatch):
    for name in ("a", "b", "c"):
        misplaced(name).write(tmp_path / "hosts" / name)
    assert cpuaudit("capture", tmp_path / "hosts", "-o", tmp_path / "saved.tar.gz").status == 0
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    assert [len(host.findings) for host in library.scan(tmp_path / "saved.tar.gz").hosts] == [1, 1, 1]


def test_a_capture_keeps_the_hosts_that_could_not_be_read(tmp_path):
    GOOD.write(tmp_path / "hosts/good")
    (tmp_path / "hosts/bad.tgz").touch()
    cpuaudit("capture", tmp_path / "hosts", "-o", tmp_path / "saved.tar.gz")
    result = scan(tmp_path / "saved.tar.gz")
    assert (result.status, result.hosts["good"]["status"], result.hosts["bad"]["status"]) == (3, "audited", "failed")


def test_kubelets_root_dir_is_followed_in_an_archive_as_in_a_folder(tmp_path):
    files = {
        STATE: None,
        "data/kubelet/cpu_manager_state": BAD.contents()[STATE],
        "var/lib/kubelet/kubeadm-flags.env": 'KUBELET_KUBEADM_ARGS="--root-dir=/data/kubelet"\n',
    }
    host = misplaced("bad", files=files)
    packed = scan("-", stdin=tar(under("bad", host.contents()), "w:gz")).host
    assert (packed["status"], problems(packed), packed["checksum_valid"]) == ("audited", FOUND, True)
    assert essence(packed) == essence(scan(host.write(tmp_path / "bad")).host)


def test_a_capture_of_a_paste_holds_only_what_was_recognised(tmp_path):
    syslog = "2026-01-05T10:00:09.000 bad"
    lines = (
        "bad:~$ export OS_PASSWORD=planted1",
        'PLATFORM_CPU_LIST="0-1"; export OS_PASSWORD=planted2',
        BAD.contents()[STATE] + "bad:~$ echo planted3",
        BAD.contents()[LOG],
        BAD.log_line('"ReconcileState: failed to update container" err="env PW=planted4"', file="cpu_manager.go"),
        BAD.log_line('FLAG: --cpu-manager-policy="static" --token=planted5', file="flags.go"),
        f'{syslog} bash[9]: HISTORY: PID=9 export PW=planted6; grep "Kubelet version" /var/log/daemon.log',
        f'{syslog} sudo: COMMAND=/bin/sh -c curl -u planted7 x; grep "[cpumanager] starting with" log',
        kube_cpusets(BAD).replace("+---+\n", "+---+\nplanted8\n", 1),
        "+---+\n| name | password |\n+---+\n| admin | planted9 |\n+---+\n",
    )
    assert cpuaudit("capture", "-", "-o", tmp_path / "saved.tar.gz", stdin="\n".join(lines).encode()).status == 0
    assert b"planted" not in gzip.decompress((tmp_path / "saved.tar.gz").read_bytes())
    result = scan(tmp_path / "saved.tar.gz")
    assert problems(result.host) == FOUND and "planted" not in json.dumps(result.json)
