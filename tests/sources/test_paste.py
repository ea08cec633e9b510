"""Text as people really paste and save it."""

import gzip
import os
import textwrap
from pathlib import Path

import pytest

from cpuaudit.model import limits
from tests.support import bundles
from tests.support.command import cpuaudit, problems, scan
from tests.support.hosts import STATE as STATE_PATH
from tests.support.hosts import Container, Host, healthy, misplaced, state_file
from tests.support.tools import FIXTURES

pytestmark = pytest.mark.slow

BUG = (FIXTURES / "founding-bug/paste.txt").read_text()
LOG, STATE = BUG.split("\n\n", 1)
CLEAN = state_file("0-1,4-7", {"0a1b2c3d-1111-2222-3333-444455556666": {"app": "2-3"}})


def paste(text, *arguments):
    return scan("-", *arguments, stdin=text if isinstance(text, bytes) else text.encode())


def summary(result):
    host = result.host
    return (
        result.status,
        host["name"],
        host["cpus"],
        host["gaps"],
        host["checksum_valid"],
        [(f["id"], f["pod"], f["cpus"]) for f in host["findings"]],
    )


def hard_wrapped(text, width):
    return "\n".join(
        line[start : start + width].rstrip() for line in text.split("\n") for start in range(0, len(line) or 1, width)
    )


@pytest.fixture(scope="module")
def expected():
    return summary(paste(BUG))


SAME = {
    "prose": f"Brief Description\n{{see below}} 12:00:00\n\n{BUG}\nSeverity\nMajor {{",
    "fenced": f"```\n{BUG}```\n",
    "windows": BUG.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": BUG.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": BUG.encode("cp1252"),
    "quoted": textwrap.indent(BUG, "> "),
    "indented": textwrap.indent(BUG, "    "),
    "coloured": BUG.replace("namespace: monitor", "\x1b[01;31m\x1b[Knamespace: monitor\x1b[m\x1b[K"),
    "state first": f"{STATE}\n{LOG}",
    "word-wrapped": "\n".join(
        textwrap.fill(line, 72, break_on_hyphens=False, break_long_words=False) for line in LOG.split("\n")
    )
    + "\n"
    + STATE,
    **{f"wrapped at {width}": hard_wrapped(LOG, width) + "\n" + STATE for width in (80, 100, 132, 157)},
    "gzipped": gzip.compress(BUG.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_the_founding_bug_however_it_was_saved(expected, form):
    assert summary(paste(SAME[form])) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_two_files_in_either_order(expected, tmp_path, order):
    (tmp_path / "log").write_text(LOG)
    (tmp_path / "state").write_text(STATE)
    assert summary(scan(*[tmp_path / "log", tmp_path / "state"][::order])) == expected


def test_the_state_file_alone_proves_nothing():
    for arguments in ((), ("--platform-cpus", "0,2,4,6")):
        result = paste(STATE, *arguments)
        assert (result.status, result.host["findings"]) == (3, [])
    assert "the platform CPUs are unknown; give them with --platform-cpus" in paste(STATE).host["gaps"]


@pytest.mark.parametrize("cut", ["0", "0,", "0,2", "0,2,4"])
@pytest.mark.parametrize("ending", ["", "\n", ">\n"])
def test_a_line_cut_inside_its_cpu_list_gives_no_wrong_list(cut, ending):
    host = paste(LOG.removesuffix("0,2,4,6") + cut + ending).host
    assert {host["cpus"]["platform"], *(finding["cpus"] for finding in host["findings"])} == {"0,2,4,6"}


def test_a_lone_line_that_may_be_cut_says_so():
    host = paste(LOG.split("\n")[1].removesuffix(",4,6")).host
    assert host["cpus"]["platform"] is None and "stops inside a CPU list" in " ".join(host["gaps"])


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        (f"Password: {CLEAN}sysadmin@compute-0:~$ ", 0, []),
        (hard_wrapped(CLEAN, 40), 0, []),
        (CLEAN[:-1] + "\n", 0, []),
        (CLEAN.replace("0-1,4-7", "0-1,4-8"), 0, ["warning state-checksum"]),
        ('{\n "policyName": "static", // note\n "defaultCpuSet": "0-7"\n}', 0, []),
        ('{"policyName":"Static","machineState":{"0":{}},"checksum":1}\n' + CLEAN, 0, []),
        (CLEAN.partition(',"checksum')[0], 3, []),
        (state_file("0-1", {"u": {"a": "2-7"}}), 3, []),
    ],
    ids=[
        "prompts",
        "wrapped",
        "lost-brace",
        "edited",
        "comment",
        "memory-manager",
        "cut",
        "pool-is-platform",
    ],
)
def test_state_files(text, status, expected):
    result = paste(text, "--platform-cpus", "0-1")
    assert (result.status, problems(result.host)) == (status, expected)


@pytest.mark.parametrize("cut", [CLEAN[:60], CLEAN[20:]], ids=["its end", "its beginning"])
def test_a_second_state_file_that_is_cut_never_passes(cut):
    assert paste(f"{CLEAN}\n{cut}\n", "--platform-cpus", "0-1").status == 3


def test_a_log_alone_shows_a_removed_container_as_exited():
    line = Host().log_line
    text = line(f'[cpumanager] updated desired cpuset (container id: {"a" * 64}, cpuset: "0-1")')
    text += line(f"[cpumanager] static policy: RemoveContainer (container id: {'a' * 64})", 1)
    result = paste(text, "--platform-cpus", "0-1")
    assert (result.status, result.host["containers"][0]["state"], result.host["findings"]) == (3, "exited", [])


@pytest.mark.parametrize(
    "layout",
    [
        "[cpumanager] static policy: CPUSet: allCPUs:0-7, reserved:0-1,6-7, isolcpus:6-7, default:2-5, CPUsPerCore:2",
        '"[cpumanager] static policy: CPUSet" allCPUs="0-7" reserved="0-1,6-7" isolcpus="6-7" default="2-5"',
    ],
)
def test_starlingxs_reservation_is_not_taken_for_the_platform(layout):
    result = paste(Host().log_line(layout) + state_file("2-5", {"u": {"du": "6"}}))
    assert (result.status, result.host["cpus"]["platform"], result.host["cpus"]["reserved"]) == (0, "0-1", "0-1,6-7")


def test_a_table_names_the_entries_of_a_state_file_and_the_rest_have_exited():
    finished = [
        Container("t/job-0", "init", entry="0-1", state="exited"),
        Container("t/c-0", entry="9", state="exited"),
    ]
    host = healthy("h", *finished)
    found = paste(f"{host.contents()[STATE_PATH]}\n{bundles.kube_cpusets(host)}").host
    assert (found["status"], problems(found), len(found["containers"])) == ("audited", [], 5)


def test_a_kube_cpusets_table_and_one_that_is_cut():
    table = bundles.kube_cpusets(misplaced())
    host = paste(table).host
    assert (host["status"], host["cpus"]["platform"], len(host["containers"])) == ("audited", "0-1", 4)
    assert problems(host) == ["error workload-on-platform monitor/mon-filebeat-j8kxj"]
    assert paste(table[: table.index("| monitor")]).status == 3


@pytest.mark.parametrize("other", [LOG.replace("controller-1", "worker-0"), CLEAN], ids=["a log", "a state file"])
def test_files_that_are_not_one_host_are_each_judged(tmp_path, other):
    (tmp_path / "other").write_text(other)
    result = scan(FIXTURES / "founding-bug/paste.txt", tmp_path / "other")
    assert (result.status, len(result.json["hosts"]), len(result.hosts["controller-1"]["findings"])) == (1, 2, 17)


def test_a_log_beyond_the_size_of_a_paste(tmp_path):
    noise = Host().log_line("noise", file="other.go") * (limits.PASTE_BYTES // 80)
    (tmp_path / "daemon.log").write_text(noise + LOG + "\n")
    for result in (scan(tmp_path / "daemon.log"), paste(noise + LOG + "\n")):
        lines = sorted(finding["evidence"][0]["line"] for finding in result.host["findings"])
        assert (len(lines), lines[0]) == (17, noise.count("\n") + 2)


BAD = {
    "empty": (b"", "is empty"),
    "binary": (bytes(range(256)) * 99, "binary"),
    "prose": (b"the pods are slow\n", "found no state file"),
    "huge list": (b'{"policyName":"static","defaultCpuSet":"0-99999999999"}', "goes past CPU"),
    "backwards": (b'{"policyName":"static","defaultCpuSet":"5-2"}', "runs backwards"),
    "deep": (
        b'{"policyName":"static","defaultCpuSet":"0","entries":' + b'{"a":' * 200000 + b"1" + b"}" * 200001,
        "nested too deeply",
    ),
    "wrong type": (b'{"policyName":"static","defaultCpuSet":"0","entries":{"a":[1]}}', "not a CPU manager state"),
    "escape": (state_file("0-3", {"u": {"\x1b]0;x\x07": "4"}}).encode(), "control characters"),
    "cut gzip": (gzip.compress(BUG.encode())[:-300], "cut short"),
    "zip": (b"PK\x03\x04" + b"x" * 99, "zip"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_gets_one_line_and_never_passes(name):
    data, cause = BAD[name]
    result = cpuaudit("scan", "-", "--platform-cpus", "0", "--fail-on", "never", "--all", stdin=data)
    assert (result.status, result.stderr.count("\n")) == (3, 1) and cause in result.stderr
    assert "\x1b" not in result.stdout + result.stderr


# Other people's pastes are not ours to ship. They are tried too if this names their folder.
_PUBLIC = os.environ.get("CPUAUDIT_PUBLIC_PASTES")
_PUBLIC_CASES = [
    ("k8s-103910*", "0-4", 0, []),
    ("k8s-103910*", None, 3, []),
    ("k8s-109562*", "0", 0, []),
    ("k8s-120230*", "0", 0, ["warning state-checksum"]),
    ("k8s-122171*", "0", 0, ["warning state-checksum"]),
    ("k8s-123530*", "0", 3, []),
    ("k8s-71622*", "0", 0, []),
    ("k8s-87249*", "0-1", 0, []),
    ("kep-4540*", "0,1,16,32,33,48", 0, []),
    ("k8s-89949*", "0-1", 3, []),
    ("k8s-140495*", None, 3, []),
    ("k8s-79603*", None, 1, ["error kubelet-will-not-restart"]),
    ("talos*", None, 1, ["error kubelet-will-not-restart"]),
    ("stx-kube-cpusets*", None, 0, []),
]

if _PUBLIC:

    @pytest.mark.parametrize(("pattern", "platform", "status", "expected"), _PUBLIC_CASES)
    def test_public_pastes(pattern, platform, status, expected):
        result = scan(*Path(_PUBLIC).glob(pattern), *(("--platform-cpus", platform) if platform else ()))
        assert (result.status, problems(result.host)) == (status, expected)


@pytest.mark.parametrize(("more", "where"), [("", "notes"), (STATE + "\n", "gaps")], ids=["a log", "more than that"])
def test_text_that_is_too_large_for_a_paste_says_that_it_was_read_as_a_log(more, where):
    noise = Host().log_line("noise", file="other.go") * (limits.PASTE_BYTES // 80)
    host = paste(misplaced().contents()["var/log/daemon.log"] + noise + more).host
    assert "standard input is over the limit of 16 MiB for a paste, so only kubelet's log" in " ".join(host[where])


def test_an_empty_file_beside_a_paste_is_a_gap_and_costs_no_finding(tmp_path):
    (tmp_path / "daemon.log").touch()
    hosts = scan(FIXTURES / "founding-bug/paste.txt", tmp_path / "daemon.log").hosts
    assert len(hosts["controller-1"]["findings"]) == 17 and "daemon.log is empty" in hosts[None]["gaps"][0]
